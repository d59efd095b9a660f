#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace hearth {

// Where thoughts go: to events of their own, into the text with their tags, or both.
enum class ThoughtFormat : uint8_t { separate, in_text, both };

ThoughtFormat thought_format_named(std::string_view name);  // by llama.cpp's names; fails on others

// What is unset falls to ChatSettings, and then to the template.
struct Reasoning {
  std::optional<bool> enabled;
  std::string effort;         // such as "low" or "high"; "none" is the same as not enabled
  std::optional<int> budget;  // tokens of thought; negative: no limit
  std::optional<ThoughtFormat> format;
  std::optional<bool> preserve;  // whether the thoughts of earlier turns stay in the prompt
};

}  // namespace hearth
