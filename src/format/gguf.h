#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "base/file.h"
#include "format/model_file.h"

namespace hearth {

// Reads the header of a GGUF file, version 2 or 3; weights are read on demand. Any part of a split file opens them all.
ModelFile read_gguf(const std::filesystem::path& path, ReadMode mode = ReadMode::cached);

// `path` appears whole or not at all. `on_progress` hears how many bytes of tensors are written so far.
void write_gguf(const ModelFile& model, const std::filesystem::path& path,
                const std::function<void(size_t)>& on_progress = {});

// The name of a part: STEM-00001-of-00003.gguf
struct SplitName {
  std::string stem;
  int part = 0;  // from 1
  int parts = 0;

  static std::optional<SplitName> parse(std::string_view name);
  std::string name_of_part(int number) const;
};

}  // namespace hearth
