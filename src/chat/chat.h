#pragma once

#include <memory>
#include <string>
#include <vector>

#include "chat/reply.h"
#include "chat/request.h"
#include "chat/settings.h"
#include "engine/engine.h"
#include "text/tokenizer.h"

namespace hearth {

class ModelFile;
class Translator;

// A loaded model that deals in text. It keeps no reference to the file. Any thread may call it.
class Chat {
 public:
  Chat(const ModelFile& file, std::unique_ptr<Engine> engine, const ChatSettings& settings = {});
  ~Chat();

  // Returns at once; the reply must not outlive this. Throws as Engine::start does, and Error for anything wrong with
  // the conversation, its tools or the response format.
  Reply start(const Request& request) const;

  std::string prompt_text(const Conversation& conversation) const;
  std::vector<Token> prompt_tokens(const Conversation& conversation) const;

  const Tokenizer& tokenizer() const { return tokenizer_; }
  const ChatCapabilities& capabilities() const { return capabilities_; }
  Engine& engine() const { return *engine_; }

 private:
  Tokenizer tokenizer_;
  std::unique_ptr<const Translator> translator_;
  ChatCapabilities capabilities_;
  std::unique_ptr<Engine> engine_;
};

}  // namespace hearth
