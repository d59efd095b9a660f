#pragma once

#include <filesystem>

#include "base/environment.h"
#include "base/error.h"

namespace hearth {

// Empty if none of the variables is set. A leading ~ is the home folder.
inline std::filesystem::path path_variable(std::initializer_list<const char*> names) {
  const std::string value = first_variable(names);
  return value.starts_with("~/") ? first_variable({"HOME"}) + value.substr(1) : value;
}

inline bool has_size(const std::filesystem::path& path, size_t size) {
  std::error_code missing;
  return std::filesystem::file_size(path, missing) == size && !missing;
}

inline void make_folder(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) fail("cannot make the folder {}: {}", path.string(), error.message());
}

}  // namespace hearth
