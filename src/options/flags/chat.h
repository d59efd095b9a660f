#pragma once

#include <optional>
#include <string>

namespace hearth {

struct TemplateOptions {
  std::string source;     // Jinja; empty: the model's
  std::string variables;  // a JSON object, or empty
  std::optional<bool> thinking;
};

}  // namespace hearth
