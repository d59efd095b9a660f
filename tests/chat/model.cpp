#include "chat/model.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "text/small_vocabulary.h"

namespace hearth {
namespace {

constexpr Token kEos = 257;
constexpr int kContext = 1 << 20;
const std::filesystem::path kPublished = "../shared/data/chat-templates";

ModelFile file_with(const Strings& words, Spelled spelled) {
  ExtraTokens extra;
  const auto add = [&](const char* spellings, TokenKind kind) {
    std::istringstream list(spellings);
    for (std::string spelling; spelled == Spelled::no && list >> spelling;) extra.emplace_back(spelling, kind);
  };
  add("<think> </think> <tool_call> </tool_call> <tool_response> </tool_response> <|channel> <channel|> <|tool_call> "
      "<tool_call|> <|\"|> <tool_response|>",
      TokenKind::user_defined);
  add("<|im_start|> <|im_end|> <|turn> <turn|> <|tool_response> <|start|> <|end|> <|channel|> <|constrain|> "
      "<|message|> "
      "<|call|> <|return|> <|tool_call_start|> <|tool_call_end|> [THINK] [/THINK] [TOOL_CALLS] [ARGS] [CALL_ID] [INST] "
      "[/INST] <|start_of_role|> <|end_of_role|> <|end_of_text|> <|start_header_id|> <|end_header_id|> <|eot_id|> "
      "<|python_tag|>",
      TokenKind::control);
  for (const std::string& word : words) extra.emplace_back(word, TokenKind::normal);
  return small_vocabulary(extra);
}

Said collect(EventMaker& events, Said answer, bool cut_off) {
  for (const Token token : answer.tokens) {
    if (!events.stopped_at()) events.add({token});
  }
  const Ending ending = cut_off ? Ending::max_tokens : Ending::stop_token;
  if (!events.stopped_at()) events.finish(ending);
  while (std::optional<Event> event = events.next()) append(answer.message, answer.events.emplace_back(*event));
  answer.finish = events.finish_of(ending);
  answer.thought_tokens = events.thought_tokens();
  return answer;
}

}  // namespace

std::string Said::summary() const {
  std::string summary = message.reasoning + '|' + message.content + '|';
  for (const ToolCall& call : message.tool_calls) summary += call.name + call.arguments;
  return summary;
}

TestModel::TestModel(const std::string& chat_template, const Strings& words, Spelled spelled)
    : file(file_with(words, spelled)), translator(file.metadata, tokenizer, {chat_template}) {}

std::vector<Token> TestModel::tokens(const Strings& pieces) const {
  const Vocabulary& vocabulary = tokenizer.vocabulary();
  std::vector<Token> tokens;
  for (const std::string& piece : pieces) {
    Token word = vocabulary.size() - 1;
    while (vocabulary.kind(word) == TokenKind::normal && vocabulary.piece(word) != piece) --word;
    const std::vector<Token> more =
        vocabulary.kind(word) == TokenKind::normal ? std::vector{word} : tokenizer.encode(piece, Controls::as_tokens);
    tokens.insert(tokens.end(), more.begin(), more.end());
  }
  return tokens;
}

Said TestModel::read(const std::vector<Token>& tokens, const Request& request, bool cut_off) const {
  return collect(*translator.translate(request, kContext).events, {.tokens = tokens}, cut_off);
}

Said TestModel::generate(const Request& request, const Logits& fill, int limit) const {
  const Translation translation = translator.translate(request, kContext);
  Constraint* const constraint = translation.tokens.constraint.get();
  Said answer;
  for (std::vector<float> logits(tokenizer.vocabulary().size()); std::ssize(answer.tokens) < limit;) {
    fill(answer.tokens.empty() ? -1 : answer.tokens.back(), logits);
    for (const LogitBias& bias : translation.tokens.biases) logits[bias.token] += bias.bias;
    const auto best = [&] { return static_cast<Token>(std::ranges::max_element(logits) - logits.begin()); };
    if (constraint && constraint->binds() && !constraint->allows(best())) {
      ++answer.refusals;
      constraint->mask(logits);
      EXPECT_TRUE(logits[best()] > -INFINITY && constraint->allows(best())) << tokenizer.decode(answer.tokens);
    }
    const Token token = answer.tokens.emplace_back(best());
    if (constraint) constraint->accept(token);
    if (std::ranges::count(translation.tokens.stop_tokens, token) > 0)
      return collect(*translation.events, answer, false);
  }
  return collect(*translation.events, answer, true);
}

Said TestModel::say(const Strings& pieces, const Request& request) const {
  std::vector<Token> script = tokens(pieces);
  script.push_back(kEos);
  size_t at = 0;
  const auto fill = [&](Token last, std::span<float> logits) {
    at += last == script[at] && at + 1 < script.size();
    std::ranges::fill(logits, 0);
    for (const char ending : {'"', '}', '<', ')'}) logits[ending] = 1;
    logits[kEos] = 2;
    logits[script[at]] = 3;
  };
  return generate(request, fill, 1000);
}

std::string published(const std::string& name) {
  std::ostringstream text;
  text << std::ifstream(kPublished / (name + ".jinja")).rdbuf();
  return text.str();
}

Strings published_names() {
  Strings names;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(kPublished, absent))
    names.push_back(entry.path().stem());
  std::ranges::sort(names);
  return names;
}

}  // namespace hearth
