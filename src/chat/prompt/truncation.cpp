#include "chat/prompt/truncation.h"

#include <algorithm>

#include "text/tokenizer.h"

namespace hearth {
namespace {

constexpr int64_t kTokensAroundAMessage = 5;

int64_t tokens_of(const Message& message, const Tokenizer& tokenizer) {
  int64_t tokens = kTokensAroundAMessage + std::ssize(tokenizer.encode(message.content, Controls::as_text));
  for (const ToolCall& call : message.tool_calls)
    tokens += std::ssize(tokenizer.encode(call.arguments, Controls::as_text));
  return tokens;
}

}  // namespace

Conversation truncated(const Conversation& conversation, const Tokenizer& tokenizer, int step,
                       const std::function<bool(const Conversation&)>& fits) {
  const std::vector<Message>& messages = conversation.messages;
  size_t newest_question = 0;
  for (size_t i = 0; i < messages.size(); ++i) {
    if (messages[i].speaker == Speaker::user) newest_question = i;
  }
  // A cut falls before a user's message, or within the newest turn before a step of its tool loop.
  std::vector<size_t> cuts;
  size_t last_possible = 0;
  int64_t tokens = 0, steps = 0;
  for (size_t i = 0; i < messages.size(); ++i) {
    const bool loop_step = i > newest_question + 1 && messages[i].speaker == Speaker::assistant &&
                           messages[i - 1].speaker != Speaker::assistant;
    if (messages[i].speaker == Speaker::user || loop_step) {
      last_possible = i;
      if (tokens / step > steps || i == newest_question) cuts.push_back(i);
      steps = tokens / step;
    }
    if (messages[i].speaker != Speaker::system) tokens += tokens_of(messages[i], tokenizer);
  }
  cuts.push_back(last_possible);

  Conversation kept = conversation;
  const auto cut_at = [&](size_t cut) -> const Conversation& {
    kept.messages.clear();
    for (size_t i = 0; i < messages.size(); ++i) {
      if (i >= cut || i == newest_question || messages[i].speaker == Speaker::system)
        kept.messages.push_back(messages[i]);
    }
    return kept;
  };
  return cut_at(*std::partition_point(cuts.begin(), cuts.end() - 1, [&](size_t cut) { return !fits(cut_at(cut)); }));
}

}  // namespace hearth
