#include "chat/reasoning.h"

#include "base/error.h"

namespace hearth {

ThoughtFormat thought_format_named(std::string_view name) {
  if (name == "auto" || name == "deepseek") return ThoughtFormat::separate;
  if (name == "none") return ThoughtFormat::in_text;
  if (name == "deepseek-legacy") return ThoughtFormat::both;
  fail("the reasoning format must be auto, deepseek, deepseek-legacy or none, not {:?}", name.substr(0, 40));
}

}  // namespace hearth
