#include <cstdlib>

#include "base/error.h"
#include "format/safetensors.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::string content(reinterpret_cast<const char*>(data), size);
  // Mutations seldom keep the length in step with the header, so a bare header gets its length and some data here.
  if (content.starts_with("{\"")) {
    const uint64_t length = size;
    content = std::string(reinterpret_cast<const char*>(&length), sizeof length) + content + std::string(64, '\0');
  }
  try {
    for (const auto& [name, tensor] : hearth::parse_safetensors(content, "input")) {
      if (tensor.offset > content.size() || tensor.bytes > content.size() - tensor.offset) std::abort();
    }
  } catch (const hearth::Error&) {
    return 0;  // a refusal is a right answer; any other exception is a finding
  }
  return 0;
}
