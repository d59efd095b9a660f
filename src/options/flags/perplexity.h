#pragma once

#include <string>

namespace hearth {

struct PerplexityOptions {
  std::string text_file;
  int chunks = -1;
  std::string base_file;  // logits to write, or with `compare` to read
  bool compare = false;
};

}  // namespace hearth
