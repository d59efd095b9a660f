#include "grammar_walk.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace hearth::grammar;
  compile_and_walk(Source::gbnf, "root ::= " + std::string(reinterpret_cast<const char*>(data), size));
  return 0;
}
