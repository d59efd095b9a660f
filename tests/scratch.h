#pragma once

#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

#include "base/error.h"

namespace hearth {

// A new folder that is removed with everything in it.
class Scratch {
 public:
  Scratch() {
    std::string pattern = testing::TempDir() + "hearth-XXXXXX";
    if (mkdtemp(pattern.data()) == nullptr) fail("cannot make {}", pattern);
    path_ = pattern;
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { std::filesystem::remove_all(path_); }

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }
  auto file_count() const { return std::distance(std::filesystem::directory_iterator(path_), {}); }

  std::filesystem::path write(const std::string& name, std::string_view content) const {
    std::filesystem::create_directories((path_ / name).parent_path());
    std::ofstream(path_ / name, std::ios::binary) << content;
    return path_ / name;
  }

 private:
  std::filesystem::path path_;
};

// Matches a function that fails with one line containing `cause`.
inline auto FailsWith(const std::string& cause) {
  using testing::HasSubstr;
  return testing::ThrowsMessage<Error>(testing::AllOf(HasSubstr(cause), testing::Not(HasSubstr("\n"))));
}

}  // namespace hearth
