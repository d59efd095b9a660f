#include "server/router/model_events.h"
#include <chrono>

#include <thread>

#include "base/log.h"
#include "server/errors.h"
#include "server/server.h"
#include "store/download.h"
#include "store/hf.h"

namespace hearth {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr size_t kMostRecent = 256;
constexpr size_t kMostDownloads = 16;

}  // namespace

ModelEvents::~ModelEvents() {
  std::unique_lock lock(mutex_);
  for (auto& [name, goes_on] : downloads_) goes_on = false;
  changed_.wait(lock, [&] { return downloads_.empty(); });
}

void ModelEvents::publish(const std::string& model, const char* event, const JsonText& data) {
  const std::scoped_lock lock(mutex_);
  recent_.push_back("data: " + JsonObject{{"model", model}, {"event", event}, {"data", data}}.str() + "\n\n");
  if (recent_.size() > kMostRecent) recent_.pop_front();
  ++published_;
  changed_.notify_all();
}

HttpResponse ModelEvents::subscribe(const HttpRequest& request, int ping_seconds) {
  const std::scoped_lock held(mutex_);
  const auto stream = [this, seen = published_, hung_up = request.hung_up, ping_seconds](const Send& send) mutable {
    for (auto last_sent = Clock::now(); !is_stopping() && !hung_up();) {
      std::unique_lock lock(mutex_);
      changed_.wait_for(lock, 100ms, [&] { return seen != published_; });
      std::string bytes;
      for (size_t age = std::min(published_ - seen, recent_.size()); age > 0; --age)
        bytes += recent_[recent_.size() - age];
      seen = published_;
      lock.unlock();
      if (bytes.empty() && (ping_seconds == 0 || Clock::now() - last_sent < ping_seconds * 1s)) continue;
      if (!send(bytes.empty() ? stream_ping(Protocol::llama_server) : bytes)) return;
      last_sent = Clock::now();
    }
  };
  return {.content_type = kEventStreamType, .stream = stream};
}

void ModelEvents::download(const std::string& name, const std::string& token) {
  const std::scoped_lock held(mutex_);
  if (downloads_.contains(name)) return;
  if (downloads_.size() == kMostDownloads) throw ApiError(503, "too many downloads are under way");
  std::thread([this, name, token] {
    try {
      resolve_hf({.repo = name, .token = token, .with_drafter = true}, [&, due = Clock::now()](const Download& file,
                                                                                               size_t done) mutable {
        if (Clock::now() < due) return;
        due = Clock::now() + 100ms;
        if (const std::scoped_lock lock(mutex_); !downloads_.at(name)) fail("the download was cancelled");
        publish(name, "download_progress", JsonObject{{file.url, JsonObject{{"done", done}, {"total", file.size}}}});
      });
      publish(name, "download_finished");
    } catch (const std::exception& error) {
      log_warning("{}", error.what());
      publish(name, "download_failed", JsonObject{{"error", error.what()}});
    }
    const std::scoped_lock lock(mutex_);
    downloads_.erase(name);
    changed_.notify_all();
  }).detach();
  downloads_[name] = true;
}

bool ModelEvents::cancel_download(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  const auto found = downloads_.find(name);
  return found != downloads_.end() && std::exchange(found->second, false);
}

std::vector<std::string> ModelEvents::downloads() {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> names;
  for (const auto& [name, goes_on] : downloads_) names.push_back(name);
  return names;
}

}  // namespace hearth
