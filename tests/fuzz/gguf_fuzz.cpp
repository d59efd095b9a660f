#include "base/error.h"
#include "format/gguf_header.h"

// Decodes every tensor that the parser accepts, so that a wrong bound shows as a bad read.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    const auto header = hearth::parse_gguf_header({reinterpret_cast<const char*>(data), size}, "input");
    for (const auto& [shape, offset] : header.tensors) {
      std::vector<float> weights(shape.columns * shape.rows * shape.matrices);
      hearth::decode_weights(shape.type, data + offset, std::ssize(weights), weights.data());
    }
  } catch (const hearth::Error&) {
    return 0;  // a refusal is a right answer; any other exception is a finding
  }
  return 0;
}
