#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace hearth {

// Direct reads bypass the page cache, where the file system allows that.
enum class ReadMode : uint8_t { cached, direct };

// Owns an open file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  int number() const { return number_; }

 private:
  int number_;
};

// A regular file, open for reading and mapped whole. Safe to use from several threads.
class File {
 public:
  explicit File(std::filesystem::path path, ReadMode mode = ReadMode::cached);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  const std::filesystem::path& path() const { return path_; }
  size_t size() const { return size_; }
  const uint8_t* data() const { return data_; }
  std::string_view text() const { return {reinterpret_cast<const char*>(data_), size_}; }

  // Copies without touching the mapping, so the pages do not count as this process's memory.
  void read(size_t offset, size_t count, uint8_t* out) const;

 private:
  void read_direct(size_t offset, size_t count, uint8_t* out) const;

  std::filesystem::path path_;
  Descriptor cached_;
  Descriptor direct_;
  size_t size_ = 0;
  uint8_t* data_ = nullptr;
};

// Writes at the end of a file, which is made if it is missing.
class AppendFile {
 public:
  explicit AppendFile(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  void write(std::string_view bytes) const;
  void clear() const;
  // Flushes to the disk first, so that a crash never leaves a partial file under the new name.
  void move_to(const std::filesystem::path& target) const;

 private:
  std::filesystem::path path_;
  Descriptor descriptor_;
};

// Takes the place of `path` on commit(). Until then `path` is untouched, and without a commit nothing is left behind.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes) const { draft_.write(bytes); }
  void commit() const { draft_.move_to(path_); }

 private:
  std::filesystem::path path_;
  AppendFile draft_;
};

// Waits for an exclusive lock among processes, and holds it.
class FileLock {
 public:
  explicit FileLock(const std::filesystem::path& path);

 private:
  Descriptor descriptor_;
};

// Reads pipes too.
std::string read_file(const std::filesystem::path& path);

}  // namespace hearth
