#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>

#include "server/http.h"
#include "server/json_text.h"

namespace hearth {

// What GET /models/sse tells, and the downloads that POST /models starts. Any thread may call it.
class ModelEvents {
 public:
  ~ModelEvents();  // stops the downloads

  void publish(const std::string& model, const char* event, const JsonText& data = {});
  // From now until the client hangs up. One that reads too slowly misses some.
  HttpResponse subscribe(const HttpRequest& request, int ping_seconds);

  // From the Hugging Face hub, in the background, unless that is under way.
  void download(const std::string& name, const std::string& token);
  bool cancel_download(const std::string& name);
  std::vector<std::string> downloads();

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::string> recent_;
  size_t published_ = 0;
  std::map<std::string, bool> downloads_;  // whether each is to go on
};

}  // namespace hearth
