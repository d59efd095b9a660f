#include "store/download.h"

#include <fmt/format.h>

#include <optional>

#include "base/environment.h"
#include "base/error.h"
#include "base/file.h"
#include "base/log.h"
#include "base/progress.h"
#include "store/hash.h"
#include "store/paths.h"

namespace hearth {
namespace {

namespace fs = std::filesystem;

// A file that grows, and the hash of what it holds.
class PartialFile {
 public:
  PartialFile(const fs::path& path, const Download& source) : file_(path), source_(source) {
    restart_hash();
    size_ = hasher_.add_file(path);
  }

  const AppendFile& file() const { return file_; }
  size_t size() const { return size_; }

  void write(size_t position, std::string_view bytes) {
    if (position != size_) clear();
    if (bytes.size() > source_.size - size_) {
      clear();
      fail("the server sent more of {} than its {} bytes", source_.name, source_.size);
    }
    file_.write(bytes);
    hasher_.add(bytes);
    size_ += bytes.size();
  }

  void clear() {
    file_.clear();
    size_ = 0;
    restart_hash();
  }

  // On file systems whose locks do nothing, such as Lustre, another writer may have added to the file.
  bool finish_and_check() { return hasher_.finish() == source_.hash && has_size(file_.path(), size_); }

 private:
  void restart_hash() {
    const bool git = source_.hash.size() == 40;
    hasher_ = Hasher(git ? Hasher::Kind::sha1 : Hasher::Kind::sha256);
    if (git) hasher_.add(fmt::format("blob {}", source_.size) + '\0');
  }

  AppendFile file_;
  const Download& source_;
  size_t size_ = 0;
  Hasher hasher_;
};

// A try that gets further than all before it is not counted, so a long download outlives a shaky connection.
HttpReply fetch_rest(HttpClient& client, const Download& source, PartialFile& partial, const DownloadWatcher& watcher) {
  constexpr int kTries = 3;
  constexpr size_t kLongestReply = 40'000'000'000;  // the hub's storage sends at most 50 GB at once
  if (partial.size() >= source.size) return {.status = 200};
  if (const size_t room = fs::space(partial.file().path()).available; room < source.size - partial.size()) {
    fail("{} needs {} more, but the disk of {} has {} free", source.name,
         format_bytes(static_cast<double>(source.size - partial.size())), partial.file().path().parent_path().string(),
         format_bytes(static_cast<double>(room)));
  }
  std::optional<Progress> bar;
  if (!watcher)
    bar.emplace(fmt::format("{} {}", partial.size() == 0 ? "downloading" : "resuming", source.name), source.size);
  const long patience = patience_from("HF_HUB_DOWNLOAD_TIMEOUT", 30);
  size_t furthest = partial.size();
  for (int failures = 0;;) {
    const size_t end = source.size > kLongestReply ? std::min(partial.size() + kLongestReply, source.size) : 0;
    HttpReply reply =
        client.get(source.url, {partial.size(), end}, patience, [&](size_t position, std::string_view bytes) {
          partial.write(position, bytes);
          bar ? bar->update(partial.size()) : watcher(source, partial.size());
        });
    if (partial.size() == source.size) return {.status = 200};
    if (reply.ok()) reply.fault = "the transfer ended early";
    failures = partial.size() > furthest ? 0 : failures + 1;
    furthest = std::max(furthest, partial.size());
    if (failures == kTries || (reply.fault.empty() && !reply.server_is_busy())) return reply;
    reply.back_off(failures);
  }
}

}  // namespace

HttpReply download(HttpClient& client, const Download& source, const fs::path& target, const DownloadWatcher& watcher) {
  PartialFile partial(target.string() + ".incomplete", source);
  for (bool inherited = partial.size() != 0;; inherited = false) {
    HttpReply reply = fetch_rest(client, source, partial, watcher);
    if (!reply.ok()) return reply;
    if (partial.finish_and_check()) {
      partial.file().move_to(target);
      return reply;
    }
    if (!inherited) {
      fs::remove(partial.file().path());
      fail("{} arrived damaged: its hash is not {}; try again", source.name, source.hash);
    }
    log_warning("the part of {} from an earlier download is damaged; starting over", source.name);
    partial.clear();
  }
}

long patience_from(const char* variable, long fallback) {
  const long seconds = std::strtol(first_variable({variable}).c_str(), nullptr, 10);
  return seconds > 0 ? seconds : fallback;
}

}  // namespace hearth
