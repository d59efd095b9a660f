#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/budget.h"
#include "text/jinja/value.h"

namespace hearth::jinja {

struct Statement;

// A Jinja template, under the settings that transformers gives to chat templates. Any thread may render it.
class Template {
 public:
  explicit Template(std::string_view source);  // fails on a syntax error, naming the line
  ~Template();

  // Fails, naming the line, where Jinja would raise an exception or a limit is passed.
  std::string render(const Dict& variables, const Limits& limits = {}) const;

 private:
  std::vector<Statement> body_;
};

}  // namespace hearth::jinja
