#pragma once

#include <string>
#include <vector>

namespace hearth {

struct QuantizeOptions {
  bool requantize = false;
  bool pure = false;
  bool leave_head = false;
  bool keep_split = false;
  bool dry_run = false;
  std::string head_type, embedding_type;  // empty: the mix decides
  std::vector<std::string> tensor_types;  // PATTERN=FORMAT
  std::string importance_file;
  std::vector<std::string> included, excluded;  // parts of the names of tensors that use the importance, or do not
};

}  // namespace hearth
