#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/file.h"
#include "format/tensor.h"

namespace hearth {

// A tensor as a checkpoint stores it.
struct SafeTensor {
  std::string name;
  std::string dtype;           // "BF16", "U8", ...
  std::vector<int64_t> shape;  // the contiguous dimension last
  std::shared_ptr<const File> file;
  size_t offset = 0;
  size_t bytes = 0;

  // Fails unless it is F32, F16 or BF16. Columns are the last dimension, rows the one before, matrices all the others.
  Tensor tensor() const;
  // Copies stored bytes of any dtype. Safe to call from several threads.
  void read(size_t first_byte, size_t count, uint8_t* out) const;
};

using SafeTensors = std::map<std::string, SafeTensor, std::less<>>;

// `path` is one file, or a folder with model.safetensors or with the shards that model.safetensors.index.json names.
SafeTensors read_safetensors(const std::filesystem::path& path, ReadMode mode = ReadMode::cached);

}  // namespace hearth
