#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace hearth {

// Hashes are written in lower-case hex.
class Hasher {
 public:
  enum class Kind : uint8_t { sha256, sha1, md5 };

  explicit Hasher(Kind kind = Kind::sha256);

  void add(std::string_view bytes);
  size_t add_file(const std::filesystem::path& path);  // gives its size
  std::string finish();
  std::string finish_as_bytes();

 private:
  std::unique_ptr<void, void (*)(void*)> context_;
};

std::string sha256_of(std::string_view bytes);

// Then it is also safe as the name of a file.
inline bool is_hash(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace hearth
