#include "base/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <memory>
#include <new>

#include "base/error.h"
#include "base/log.h"
#include "base/portable.h"

namespace hearth {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_to(const char* action, const fs::path& path) {
  fail("cannot {} {}: {}", action, path.string(), std::generic_category().message(errno));
}

int open_or_fail(const fs::path& path, int flags) {
  const int number = open(path.c_str(), flags | O_CLOEXEC, 0666);
  if (number < 0) fail_to((flags & O_CREAT) != 0 ? "write" : "open", path);
  return number;
}

// Reads at least `needed` bytes and at most `room`.
void read_at(const Descriptor& descriptor, const fs::path& path, size_t offset, size_t needed, size_t room,
             uint8_t* out) {
  for (size_t done = 0; done < needed;) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(pread(descriptor.number(), out + done, room - done, static_cast<off_t>(offset + done)));
    if (count < 0) fail_to("read", path);
    if (count == 0) fail("{} was cut short while it was being read", path.string());
    done += count;
  }
}

fs::path draft_for(const fs::path& path) {
  if (fs::exists(path) && !fs::is_regular_file(path)) fail("cannot write {}: it is not a regular file", path.string());
  return path.string() + "." + std::to_string(getpid()) + ".partial";
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

File::File(fs::path path, ReadMode mode)
    : path_(std::move(path)),
      cached_(open_or_fail(path_, O_RDONLY | O_NONBLOCK)),  // a named pipe must not make this wait
      direct_(mode == ReadMode::direct ? open(path_.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC | O_DIRECT) : -1) {
  struct stat status{};
  if (fstat(cached_.number(), &status) != 0) fail_to("read", path_);
  if (!S_ISREG(status.st_mode)) fail("{} is not a regular file", path_.string());
  if (mode == ReadMode::direct && direct_.number() < 0) {
    log_info("{} is on a file system without direct I/O; reading it through the page cache", path_.string());
  }
  size_ = status.st_size;
  if (size_ == 0) return;
  void* mapping = mmap(nullptr, size_, PROT_READ, MAP_SHARED, cached_.number(), 0);
  if (mapping == MAP_FAILED) fail_to("map", path_);
  data_ = static_cast<uint8_t*>(mapping);
}

File::~File() {
  if (data_ != nullptr) munmap(data_, size_);
}

void File::read(size_t offset, size_t count, uint8_t* out) const {
  if (direct_.number() >= 0) {
    read_direct(offset, count, out);
  } else {
    read_at(cached_, path_, offset, count, count, out);
  }
}

// Direct reads must start, end and land on sector boundaries, so they pass through a buffer.
void File::read_direct(size_t offset, size_t count, uint8_t* out) const {
  constexpr size_t kSector = 4096;
  constexpr size_t kMostAtOnce = 4 << 20;
  const size_t room = round_up(std::min(count, kMostAtOnce), kSector) + kSector;
  const std::unique_ptr<uint8_t, void (*)(void*)> buffer(static_cast<uint8_t*>(std::aligned_alloc(kSector, room)),
                                                         std::free);
  if (!buffer) throw std::bad_alloc();
  for (size_t done = 0; done < count; done += kMostAtOnce) {
    const size_t lead = offset % kSector;
    const size_t piece = std::min(count - done, kMostAtOnce);
    read_at(direct_, path_, offset + done - lead, lead + piece, round_up(lead + piece, kSector), buffer.get());
    std::copy_n(buffer.get() + lead, piece, out + done);
  }
}

AppendFile::AppendFile(fs::path path)
    : path_(std::move(path)), descriptor_(open_or_fail(path_, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW)) {}

void AppendFile::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(::write(descriptor_.number(), bytes.data(), bytes.size()));
    if (count < 0) fail_to("write", path_);
    bytes.remove_prefix(count);
  }
}

void AppendFile::clear() const {
  if (ftruncate(descriptor_.number(), 0) != 0) fail_to("write", path_);
}

void AppendFile::move_to(const fs::path& target) const {
  if (fsync(descriptor_.number()) != 0 || rename(path_.c_str(), target.c_str()) != 0) fail_to("write", target);
}

AtomicFile::AtomicFile(fs::path path) : path_(std::move(path)), draft_(draft_for(path_)) { draft_.clear(); }

AtomicFile::~AtomicFile() { unlink(draft_.path().c_str()); }

FileLock::FileLock(const fs::path& path) : descriptor_(open_or_fail(path, O_RDWR | O_CREAT)) {
  if (flock(descriptor_.number(), LOCK_EX | LOCK_NB) == 0) return;
  if (errno == EWOULDBLOCK) log_info("waiting for the process that holds {}", path.string());
  if (TEMP_FAILURE_RETRY(flock(descriptor_.number(), LOCK_EX)) != 0) fail_to("lock", path);
}

std::string read_file(const fs::path& path) {
  const Descriptor descriptor(open_or_fail(path, O_RDONLY));
  std::string content;
  std::array<char, 1 << 16> buffer{};
  while (const ssize_t count = TEMP_FAILURE_RETRY(read(descriptor.number(), buffer.data(), buffer.size()))) {
    if (count < 0) fail_to("read", path);
    content.append(buffer.data(), count);
  }
  return content;
}

}  // namespace hearth
