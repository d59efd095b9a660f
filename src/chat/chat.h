#pragma once

#include <memory>
#include <string>
#include <vector>

#include "chat/reply.h"
#include "chat/request.h"
#include "engine/engine.h"
#include "text/tokenizer.h"

namespace hearth {

class ModelFile;
class PromptWriter;

// A loaded model that deals in text. It keeps no reference to the file. Any thread may call it.
class Chat {
 public:
  // A `chat_template` (Jinja source) replaces the file's. With neither, conversations are written as ChatML.
  Chat(const ModelFile& file, std::unique_ptr<Engine> engine, const std::string& chat_template = {});
  ~Chat();

  // Returns at once; the reply must not outlive this. Throws as Engine::start does, and Error if the template refuses
  // the conversation.
  Reply start(const Request& request) const;

  std::string prompt_text(const Conversation& conversation) const;
  std::vector<Token> prompt_tokens(const Conversation& conversation) const;

  const Tokenizer& tokenizer() const { return tokenizer_; }
  const Engine& engine() const { return *engine_; }

 private:
  Tokenizer tokenizer_;
  std::unique_ptr<const PromptWriter> writer_;
  std::unique_ptr<Engine> engine_;
};

}  // namespace hearth
