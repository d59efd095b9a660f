#include "chat/chat.h"

#include "chat/translator.h"
#include "format/model_file.h"

namespace hearth {

Chat::Chat(const ModelFile& file, std::unique_ptr<Engine> engine, const ChatSettings& settings)
    : tokenizer_(file),
      translator_(std::make_unique<Translator>(file.metadata, tokenizer_, settings)),
      capabilities_(translator_->format().capabilities()),
      engine_(std::move(engine)) {}

Chat::~Chat() = default;

std::string Chat::prompt_text(const Conversation& conversation) const { return translator_->prompt_text(conversation); }

std::vector<Token> Chat::prompt_tokens(const Conversation& conversation) const {
  return translator_->prompt_tokens(conversation);
}

Reply Chat::start(const Request& request) const {
  auto [tokens, events, dropped_messages] = translator_->translate(request, engine_->context());
  // Of the bans that were added, those beyond the model's head are no fault of the request.
  const auto added = tokens.biases.begin() + std::ssize(request.biases);
  const auto is_beyond = [&](const LogitBias& bias) { return bias.token >= engine_->vocabulary(); };
  tokens.biases.erase(std::remove_if(added, tokens.biases.end(), is_beyond), tokens.biases.end());
  return {engine_->start(std::move(tokens)), std::move(events), dropped_messages};
}

}  // namespace hearth
