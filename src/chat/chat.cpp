#include "chat/chat.h"

#include <cmath>

#include "chat/prompt_writer.h"
#include "format/model_file.h"

namespace hearth {
namespace {

// The next turn's prompt repeats this one up to the control token that opens the answer, and often no further.
std::vector<int> checkpoints_of(const std::vector<Token>& prompt, const Vocabulary& vocabulary) {
  for (int at = static_cast<int>(prompt.size()) - 1; at > 0; --at) {
    if (vocabulary.is_control(prompt[at])) return {at};
  }
  return {};
}

}  // namespace

Chat::Chat(const ModelFile& file, std::unique_ptr<Engine> engine, const ChatSettings& settings)
    : tokenizer_(file),
      capabilities_(chat_capabilities(file.metadata, settings)),
      writer_(std::make_unique<PromptWriter>(capabilities_.chat_template, tokenizer_)),
      engine_(std::move(engine)) {}

Chat::~Chat() = default;

std::string Chat::prompt_text(const Conversation& conversation) const {
  return Tokenizer::unshield(writer_->write(conversation));
}

std::vector<Token> Chat::prompt_tokens(const Conversation& conversation) const {
  std::vector<Token> tokens = tokenizer_.encode_shielded(writer_->write(conversation));
  tokenizer_.add_bos(tokens);
  return tokens;
}

Reply Chat::start(const Request& request) const {
  const Vocabulary& vocabulary = tokenizer_.vocabulary();
  AnswerText text(request.stop);
  TokenRequest tokens{.sampling = request.sampling,
                      .biases = request.biases,
                      .stop_tokens = vocabulary.end_tokens(),
                      .max_tokens = request.max_tokens,
                      .top_logprobs = request.top_logprobs,
                      .cache_prompt = request.cache_prompt,
                      .most_guesses = request.most_guesses,
                      .slot = request.slot,
                      .pooling = request.pooling};
  if (const auto* conversation = std::get_if<Conversation>(&request.prompt)) {
    tokens.prompt = prompt_tokens(*conversation);
    tokens.checkpoints = checkpoints_of(tokens.prompt, vocabulary);
  } else {
    tokens.prompt = std::get<std::vector<Token>>(request.prompt);
  }
  const auto ban = [&](const std::vector<Token>& banned) {
    for (const Token token : banned) {
      if (token < engine_->vocabulary()) tokens.biases.push_back({token, -INFINITY});
    }
  };
  ban(vocabulary.suppressed());
  if (request.ignore_eos) ban(vocabulary.end_tokens());
  return {engine_->start(std::move(tokens)), vocabulary, std::move(text)};
}

}  // namespace hearth
