#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "base/file.h"
#include "format/tensor.h"

namespace hearth {

inline constexpr std::string_view kSafetensorsName = "model.safetensors";
inline constexpr std::string_view kSafetensorsIndexName = "model.safetensors.index.json";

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

// The tensors that a file's bytes describe, without their `file`. Each lies within `content`.
SafeTensors parse_safetensors(std::string_view content, std::string_view source);

// The files that an index names, all in its own folder.
std::set<std::string> shard_names(const std::filesystem::path& index_path);

// `path` is one file, or a folder with model.safetensors or with the shards that model.safetensors.index.json names.
SafeTensors read_safetensors(const std::filesystem::path& path, ReadMode mode = ReadMode::cached);

}  // namespace hearth
