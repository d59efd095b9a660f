#include <fmt/format.h>

#include "grammar_walk.h"
#include "text/jinja/print.h"

// Random bytes are seldom JSON, so the input is also tried as a pattern.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace hearth;
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  if (input.starts_with('{')) {
    grammar::compile_and_walk(grammar::Source::schema, input);
    grammar::compile_and_walk(grammar::Source::tool, input);
  } else {
    const std::string pattern = jinja::to_json(jinja::Value::string(valid_utf8(input)), {});
    grammar::compile_and_walk(grammar::Source::schema, fmt::format(R"({{"pattern":{},"maxLength":8}})", pattern));
  }
  return 0;
}
