#pragma once

#include <map>
#include <string>
#include <string_view>

#include "format/metadata.h"
#include "format/tensor.h"

namespace hearth {

// A model in GGUF's terms, whether read from a file or built in memory.
class ModelFile {
 public:
  Metadata metadata;
  std::map<std::string, Tensor, std::less<>> tensors;  // by Tensor::name

  // Replaces any tensor of the same name.
  void add(Tensor tensor);
  // An empty handle if there is none.
  Tensor find(std::string_view name) const;
  // Does nothing if `from` is missing.
  void rename(std::string_view from, std::string_view to);

  size_t tensor_bytes() const;
  int64_t parameter_count() const;
};

// "blk.7.attn_q.weight" is layer 7 and the kind "attn_q.weight". A name outside the layers has layer -1.
struct NameParts {
  int layer;
  std::string_view kind;
};

NameParts name_parts(std::string_view tensor_name);

}  // namespace hearth
