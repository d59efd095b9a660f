#pragma once

#include "store/http.h"
#include "store/ollama_name.h"

namespace hearth {

// One model's place in the registry that its name has, or for Ollama's own in the mirror that HEARTH_OLLAMA_REGISTRY
// names.
class Registry {
 public:
  static constexpr long kPatienceSeconds = 30;

  // `insecure`, or a name that starts with http://, asks for plain HTTP.
  Registry(std::string_view name, bool insecure);

  const OllamaName& name() const { return name_; }
  std::string url(std::string_view path) const;  // such as that of "manifests/latest"

  // Makes the call once more if the registry wants a login, with a token that it gave for the user's key.
  HttpReply ask(const std::function<HttpReply(HttpClient&)>& call);
  // Tries again while it is busy. A URL that the registry named may be relative; another host's gets no token.
  HttpReply send(HttpCall call, long patience = kPatienceSeconds);
  // Fails unless the reply is good. `verb` is "pull" or "push".
  void check(const HttpReply& reply, std::string_view verb) const;

 private:
  void log_in(const std::string& challenge);

  OllamaName name_;
  std::string origin_;  // without a last slash
  HttpClient client_;
};

}  // namespace hearth
