#pragma once

#include <string_view>
#include <vector>

#include "server/api/service.h"

namespace hearth::api {

// A gap in a file, for a model that was trained to fill in the middle.
struct Gap {
  struct OtherFile {
    std::string_view name, text;
  };

  std::string_view prefix, suffix;
  std::string_view begun;  // the start of what fills it
  std::vector<OtherFile> other_files;
};

// Throws a 501 if the model has no tokens for that.
std::vector<Token> infill_prompt(const ServedModel& model, const Gap& gap);

}  // namespace hearth::api
