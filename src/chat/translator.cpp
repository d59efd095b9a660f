#include "chat/translator.h"

#include <algorithm>
#include <cmath>

#include "base/log.h"
#include "chat/answer_constraint.h"
#include "chat/prompt/truncation.h"

namespace hearth {
namespace {

using Mode = ToolChoice::Mode;

Spellings spellings_of(const ChatFormat& format) {
  Spellings spellings = format.dialect->markers;
  if (!format.may_think) spellings[marker_index(kThoughtOpen)] = spellings[marker_index(kThoughtClose)] = {};
  return spellings;
}

// For each length of text, the tokens within it. The last of them may merge with what follows, unless it is special.
std::vector<int> checkpoints_of(const WrittenPrompt& prompt, std::span<const Token> tokens,
                                const Vocabulary& vocabulary) {
  std::vector<int> checkpoints;
  const bool bos_was_added = vocabulary.wants_bos() && !prompt.text.starts_with(vocabulary.piece(*vocabulary.bos()));
  int count = bos_was_added;
  size_t bytes = 0;
  for (const size_t end : prompt.shared_ends) {
    while (count < std::ssize(tokens) && bytes + vocabulary.piece(tokens[count]).size() <= end) {
      bytes += vocabulary.piece(tokens[count++]).size();
    }
    if (count == 0) continue;
    const int checkpoint = vocabulary.is_control(tokens[count - 1]) && count < std::ssize(tokens) ? count : count - 1;
    if (checkpoint > (checkpoints.empty() ? 0 : checkpoints.back())) checkpoints.push_back(checkpoint);
  }
  return checkpoints;
}

}  // namespace

Translator::Translator(const Metadata& metadata, const Tokenizer& tokenizer, const ChatSettings& settings)
    : tokenizer_(tokenizer),
      settings_(settings),
      format_(metadata, settings),
      markers_(spellings_of(format_), tokenizer.vocabulary()),
      writer_(format_, settings_, tokenizer.vocabulary()),
      grammars_(*format_.dialect, markers_) {
  if (const std::string& error = format_.chat_template.syntax_error(); !error.empty()) {
    log_warning("the chat template cannot be read, so only plain prompts will work: {}", error);
  }
}

// Tools that may not be called stay in the prompt, for the cache's sake, if banning one token rules calls out.
WrittenPrompt Translator::write(const Conversation& conversation, const Toolset& tools) const {
  const bool can_ban = format_.dialect->marks_calls && markers_.token(kCallOpen);
  const bool hidden = conversation.tool_choice.mode == Mode::none && !can_ban;
  return hidden ? writer_.write(conversation, {}) : writer_.write(conversation, tools);
}

std::vector<Token> Translator::tokens_of(const WrittenPrompt& prompt) const {
  std::vector<Token> tokens = tokenizer_.encode_shielded(prompt.text);
  tokenizer_.add_bos(tokens);
  return tokens;
}

std::string Translator::prompt_text(const Conversation& conversation) const {
  return Shield::remove(write(conversation, Toolset(conversation.tools)).text);
}

std::vector<Token> Translator::prompt_tokens(const Conversation& conversation) const {
  return tokens_of(write(conversation, Toolset(conversation.tools)));
}

Translation Translator::translate(const Request& request, int context) const {
  const Vocabulary& vocabulary = tokenizer_.vocabulary();
  Translation result{{.sampling = request.sampling,
                      .biases = request.biases,
                      .stop_tokens = vocabulary.end_tokens(),
                      .max_tokens = request.max_tokens,
                      .top_logprobs = request.top_logprobs,
                      .logprobs_after_sampling = request.logprobs_after_sampling,
                      .cache_prompt = request.cache_prompt,
                      .token_text = [&vocabulary](Token token) { return vocabulary.piece(token); },
                      .most_guesses = request.most_guesses,
                      .slot = request.slot,
                      .pooling = request.pooling}};
  TokenRequest& tokens = result.tokens;
  std::vector<Token> banned = vocabulary.suppressed();
  if (request.ignore_eos) banned.insert(banned.end(), tokens.stop_tokens.begin(), tokens.stop_tokens.end());
  AnswerRules rules{.budget_message = settings_.budget_message};
  if (request.format.kind != ResponseFormat::Kind::free) rules.text = grammars_.text(request.format);
  ThoughtFormat thought_format = ThoughtFormat::separate;

  if (const auto* conversation = std::get_if<Conversation>(&request.prompt)) {
    const ToolChoice& choice = conversation->tool_choice;
    const Toolset tools(conversation->tools);
    auto callable = std::make_shared<const Toolset>(tools.callable(choice));
    WrittenPrompt prompt = write(*conversation, tools);
    tokens.prompt = tokens_of(prompt);
    const int room = context - (request.max_tokens < 0 ? context / 4 : std::clamp(context / 4, 0, request.max_tokens));
    if (request.truncate && std::ssize(tokens.prompt) > room) {
      const Conversation kept =
          truncated(*conversation, tokenizer_, std::max(1, context / 4),
                    [&](const Conversation& part) { return std::ssize(tokens_of(write(part, tools))) <= room; });
      result.dropped_messages = static_cast<int>(conversation->messages.size() - kept.messages.size());
      prompt = write(kept, tools);
      tokens.prompt = tokens_of(prompt);
    }
    tokens.checkpoints = checkpoints_of(prompt, tokens.prompt, vocabulary);

    if (!callable->empty()) rules.calls = grammars_.calls(*callable, choice.parallel);
    if (callable->empty() && !tools.empty() && markers_.token(kCallOpen)) banned.push_back(*markers_.token(kCallOpen));
    rules.call_required = choice.mode == Mode::required;
    if (rules.call_required) rules.text.reset();
    rules.begun_text = prompt.begun_text;
    rules.thought_budget = format_.may_think ? prompt.reasoning.budget.value_or(-1) : -1;
    rules.may_think = format_.thinks && !prompt.has_thought && rules.thought_budget != 0;
    rules.reading = {format_.dialect, &markers_,      std::move(callable),
                     prompt.place,    format_.thinks, rules.text.has_value()};
    if (!rules.text) thought_format = prompt.reasoning.format.value_or(thought_format);
  } else {
    tokens.prompt = std::get<std::vector<Token>>(request.prompt);
  }
  for (const Token token : banned) tokens.biases.push_back({token, -INFINITY});
  result.events = std::make_unique<EventMaker>(vocabulary, settings_.parses_answers ? rules.reading : std::nullopt,
                                               request.stop, thought_format);
  tokens.constraint = make_constraint(std::move(rules), tokenizer_, grammars_.trie());
  return result;
}

}  // namespace hearth
