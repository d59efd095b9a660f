#pragma once

#include <string>

namespace hearth {

struct QuantizeOptions {
  bool requantize = false;
  bool pure = false;
  bool dry_run = false;
  std::string head_type, embedding_type;  // empty: the mix decides
};

}  // namespace hearth
