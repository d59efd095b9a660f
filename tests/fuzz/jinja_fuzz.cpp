#include "base/error.h"
#include "text/jinja/template.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace jinja = hearth::jinja;
  static const jinja::Value variables = jinja::from_json(R"({
    "messages": [{"role": "user", "content": " Größe?\n"},
                 {"role": "assistant", "content": null, "tool_calls": [{"function": {"name": "f", "arguments": {"a": 1.5}}}]}],
    "add_generation_prompt": true, "s": "a, é\nb", "l": [2, -1, "x", [], {}], "d": {"a": 1, "b": [null]},
    "n": -9223372036854775808})");
  constexpr jinja::Limits kSmall{.steps = 20'000, .string_bytes = 1 << 16, .memory_bytes = 1 << 22};
  try {
    jinja::Template({reinterpret_cast<const char*>(data), size}).render(variables.as_dict(), kSmall);
  } catch (const hearth::Error&) {
    return 0;  // a refusal is a right answer; any other exception is a finding
  }
  return 0;
}
