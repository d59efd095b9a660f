#pragma once

#include <memory>

#include "options/options.h"
#include "server/errors.h"
#include "server/json_text.h"
#include "server/json_value.h"
#include "server/router/exchange.h"

namespace hearth {

class Router;

// Speaks Ollama's API to the server that is running, or else to a router within this process. An answer that is an
// error is thrown as an ApiError.
class OllamaClient {
 public:
  enum class Needs : uint8_t { store, server };

  OllamaClient(const Options& options, Needs needs);
  ~OllamaClient();

  JsonValue get(const std::string& path) { return call({"GET", path}); }
  JsonValue post(const std::string& path, const JsonObject& body) { return call({"POST", path, body.str()}); }
  JsonValue call(const Outgoing& request);  // the last line of the answer
  void call(Outgoing request, const std::function<void(JsonValue line)>& on_line);
  // Prints the statuses, and a bar for each blob.
  void post_with_progress(const std::string& path, const JsonObject& body);

  std::function<bool()> gives_up = [] { return false; };

 private:
  HttpResponse respond_here(const Outgoing& request) const;

  Endpoint endpoint_;
  std::string key_;
  std::unique_ptr<Router> router_;
};

// Fails with the usage unless there are so many.
const std::vector<std::string>& arguments_of(const Options& options, size_t least, size_t most, std::string_view usage);

// Columns four spaces apart.
void print_table(const std::vector<std::vector<std::string>>& rows);

// What `ollama show` prints of the answer of /api/show.
void print_description(const JsonValue& model, bool verbose);

}  // namespace hearth
