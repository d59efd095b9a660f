#include "chat/prompt/prompt_writer.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/ascii.h"
#include "base/error.h"
#include "chat/prompt/history.h"
#include "chat/prompt/tool_listing.h"

namespace hearth {
namespace {

constexpr std::string_view kImageLeftOut = "[An image was left out here, because this server takes only text.]";

// Templates that do not write these still look for them in messages, and cut the text there.
constexpr std::string_view kCommonMarkers[] = {"<think>",      "</think>",        "<tool_call>",
                                               "</tool_call>", "<tool_response>", "</tool_response>"};

// Other user-defined tokens, such as Gemma's HTML tags and runs of blanks, are how the model expects such text.
Shield shield_for(const ChatFormat& format, const Vocabulary& vocabulary, bool guards_calls) {
  const Spellings& markers = format.dialect->markers;
  std::vector<std::string_view> guarded(markers.begin(), markers.end());
  guarded.insert(guarded.end(), std::begin(kCommonMarkers), std::end(kCommonMarkers));
  std::vector<std::string_view> controls;
  for (Token token = 0; token < vocabulary.size(); ++token) {
    const std::string_view piece = vocabulary.piece(token);
    if (vocabulary.is_control(token)) controls.push_back(piece);
    if (vocabulary.kind(token) == TokenKind::user_defined && looks_like_a_marker(piece) &&
        format.source.find(piece) != std::string::npos) {
      guarded.push_back(piece);
    }
  }
  if (!guards_calls) {
    for (const char marker : {kCallOpen, kCallClose}) std::erase(guarded, markers[marker_index(marker)]);
  }
  guarded.insert(guarded.end(), controls.begin(), controls.end());
  return Shield(guarded);
}

jinja::Value arguments_of(const ToolCall& call) {
  if (trimmed(call.arguments).empty() || call.arguments == "null") return jinja::Value::dict({});
  try {
    jinja::Value parsed = jinja::from_json(call.arguments);
    if (parsed.is_string()) parsed = jinja::from_json(parsed.as_string());  // some clients encode them twice
    return jinja::Value::dict(parsed.as_dict());
  } catch (const Error&) {
    jinja::Dict wrapped;  // templates need a dictionary
    wrapped.set("malformed_arguments", jinja::Value::string(call.arguments));
    return jinja::Value::dict(std::move(wrapped));
  }
}

std::string_view without_leading_newlines(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of('\n'), text.size()));
}

// Undoes ThoughtFormat::in_text. Returns the thought and the rest; a thought that is not closed leaves no rest.
std::pair<std::string_view, std::string_view> split_thought(std::string_view text, const Dialect& dialect) {
  const std::string_view opening = trimmed(dialect.thought.opening), closing = trimmed(dialect.thought.closing);
  if (!text.starts_with(opening)) return {{}, text};
  text.remove_prefix(opening.size());
  const size_t end = text.find(closing);
  if (end == text.npos) return {without_leading_newlines(text), {}};
  std::string_view rest = text.substr(end + closing.size());
  for (const std::string_view layout : {dialect.thought.gap, dialect.text_opening}) {
    if (rest.starts_with(layout)) rest.remove_prefix(layout.size());
  }
  return {trimmed(text.substr(0, end)), rest};
}

void refuse_new_images(const std::vector<Message>& messages) {
  const auto newest = std::find_if(messages.rbegin(), messages.rend(),
                                   [](const Message& message) { return message.speaker == Speaker::user; });
  if (newest != messages.rend() && newest->images > 0) {
    fail("images are not supported, and the newest user message has one; send it as text only");
  }
}

// The offsets as they are without the shield's marks.
std::vector<size_t> unshielded_offsets(std::string_view text, std::vector<size_t> offsets) {
  std::erase(offsets, text.npos);
  std::ranges::sort(offsets);
  size_t marks = 0, mark = text.find(Shield::kMark);
  for (size_t& offset : offsets) {
    for (; mark < offset; mark = text.find(Shield::kMark, mark + 1)) ++marks;
    offset -= marks;
  }
  return offsets;
}

size_t end_of(size_t start, std::string_view found) {
  return start == found.npos || found.empty() ? found.npos : start + found.size();
}

}  // namespace

PromptWriter::PromptWriter(const ChatFormat& format, const ChatSettings& settings, const Vocabulary& vocabulary)
    : format_(format),
      settings_(settings),
      shield_(shield_for(format, vocabulary, true)),
      answer_shield_(shield_for(format, vocabulary, false)) {}

jinja::Value PromptWriter::shielded(const jinja::Value& value) const {
  if (value.is_string())
    return shield_.would_change(value.as_string()) ? jinja::Value::string(shield_(value.as_string())) : value;
  if (value.is_list()) {
    jinja::List elements;
    for (const jinja::Value& element : value.as_list()) elements.push_back(shielded(element));
    return jinja::Value::list(std::move(elements));
  }
  if (!value.is(jinja::Value::Type::dict)) return value;
  jinja::Dict entries;
  for (const auto& [key, element] : value.as_dict()) entries.set(shielded(key), shielded(element));
  return jinja::Value::dict(std::move(entries));
}

// Without tools, a call marker that the model wrote reached the client as text, and must become that token again.
Turn PromptWriter::turn_of(const Message& message, bool has_tools) const {
  Turn turn{
      .speaker = message.speaker, .call_id = shield_(message.tool_call_id), .tool_name = shield_(message.tool_name)};
  if (message.speaker == Speaker::assistant) {
    const Shield& shield = has_tools ? shield_ : answer_shield_;
    const auto [thought, text] = format_.thinks ? split_thought(message.content, *format_.dialect)
                                                : std::pair<std::string_view, std::string_view>("", message.content);
    turn.thought = shield(message.reasoning.empty() ? thought : message.reasoning);
    turn.content = shield(text);
    for (const ToolCall& call : message.tool_calls) {
      turn.calls.push_back({shield_(call.id), shield_(call.name), shielded(arguments_of(call))});
    }
  } else {
    turn.content = shield_(message.content);
  }
  if (message.images > 0) turn.content.append(turn.content.empty() ? "" : "\n").append(kImageLeftOut);
  return turn;
}

// From weakest to strongest: the command line's variables and settings, then the request's.
jinja::Dict PromptWriter::variables_of(const Conversation& conversation, Reasoning& reasoning) const {
  jinja::Dict variables;
  const auto apply = [&](const std::string& json, const Reasoning& given) {
    const jinja::Value parsed = shielded(jinja::from_json(json.empty() ? "{}" : json));
    if (!parsed.is(jinja::Value::Type::dict)) fail("the template's variables must be a JSON object");
    for (const auto& [name, value] : parsed.as_dict()) variables.set(name, value);
    const jinja::Value enabled = member(parsed, "enable_thinking"), effort = member(parsed, "reasoning_effort");
    if (enabled.is_string()) fail("enable_thinking must be true or false, not a string");
    if (!enabled.is_absent()) reasoning.enabled = enabled.truth();
    if (effort.is_string()) reasoning.effort = effort.as_string();
    if (!given.effort.empty()) {
      reasoning.effort = shield_(given.effort);
      if (enabled.is_absent()) reasoning.enabled = true;
    }
    if (given.enabled) reasoning.enabled = given.enabled;
    if (reasoning.effort == "none") reasoning = {false, {}, reasoning.budget, reasoning.format, reasoning.preserve};
    if (given.budget) reasoning.budget = given.budget;
    if (given.format) reasoning.format = given.format;
    if (given.preserve) reasoning.preserve = given.preserve;
  };
  apply(settings_.template_variables, settings_.reasoning);
  apply(conversation.template_variables, conversation.reasoning);
  reasoning.enabled = reasoning.enabled.value_or(true);
  if (!*reasoning.enabled) reasoning.budget = 0;
  if (format_.dialect->has_only_three_efforts) {
    if (!*reasoning.enabled || reasoning.effort == "minimal") reasoning.effort = "low";
    if (reasoning.effort == "max" || reasoning.effort == "xhigh") reasoning.effort = "high";
  }
  variables.set("enable_thinking", jinja::Value::boolean(*reasoning.enabled));
  if (!reasoning.effort.empty()) variables.set("reasoning_effort", jinja::Value::string(reasoning.effort));
  if (const std::optional<bool> preserve = reasoning.preserve) {  // each maker has a name of its own for this
    for (const char* name : {"preserve_thinking", "keep_past_thinking"})
      variables.set(name, jinja::Value::boolean(*preserve));
    for (const char* name : {"clear_thinking", "truncate_history_thinking"})
      variables.set(name, jinja::Value::boolean(!*preserve));
  }
  return variables;
}

jinja::Value PromptWriter::tool_values(const Toolset& tools, bool plain) const {
  jinja::List values;
  for (const DeclaredTool& tool : tools) {
    jinja::Value schema = shielded(plain ? plain_schema(tool.schema) : tool.schema);
    if (format_.dialect->hides_keyword_names) schema = with_marked_names(schema);
    values.push_back(tool_value(shield_(tool.name), shield_(tool.description), std::move(schema)));
  }
  return values.empty() ? jinja::Value::none() : jinja::Value::list(std::move(values));
}

// What a template raises an error on, in spite of its traits, is tried again in plainer forms.
std::string PromptWriter::render(const std::vector<Turn>& turns, const Toolset& tools, const jinja::Dict& variables,
                                 bool all_thoughts, bool open_answer) const {
  enum Attempt : uint8_t { kAsItIs, kStrictOrder, kPlainSchemas, kInlineCalls };
  History::Style style{*format_.dialect, format_.traits,
                       format_.thinks && format_.traits.tools && !format_.traits.thoughts, all_thoughts};
  std::string first_error;
  for (const Attempt attempt : {kAsItIs, kStrictOrder, kPlainSchemas, kInlineCalls}) {
    if (attempt == kStrictOrder) style.traits.any_order = style.traits.late_system = false;
    if (attempt == kInlineCalls) style.traits.calls = style.traits.results = false;
    const jinja::Value declared = tool_values(tools, attempt >= kPlainSchemas);
    if (!style.traits.tools && !tools.empty()) style.tool_listing = tool_listing(declared);
    const History history(turns, style);
    try {
      return history.complete(format_.chat_template.render(
          history.turns(), style.traits.tools ? declared : jinja::Value::none(), variables, open_answer));
    } catch (const Error& error) {
      if (first_error.empty()) first_error = error.what();
    }
  }
  fail("the chat template refuses this conversation: {}", Shield::remove(first_error));
}

// Sees whether the template has opened a thought, or closed one too, and returns where that begins.
size_t PromptWriter::find_place(WrittenPrompt& prompt) const {
  const ThoughtSyntax& syntax = format_.dialect->thought;
  std::string_view rest = prompt.text;
  const auto remove_ending = [&](std::string_view ending) {
    const std::string_view bare = rest.substr(0, rest.find_last_not_of(" \n") + 1);
    if (!format_.may_think || !bare.ends_with(trimmed(ending))) return false;
    rest = bare.substr(0, bare.size() - trimmed(ending).size());
    return true;
  };
  prompt.has_thought = remove_ending(syntax.closing);
  if (remove_ending(syntax.opening) && !prompt.has_thought) prompt.place = AnswerPlace::thought;
  return rest.size();
}

// The prompt goes on as the model itself would have written it, so that a cut answer is continued from the cache.
void PromptWriter::begin_answer(const Turn& begun, WrittenPrompt& prompt) const {
  const Dialect& dialect = *format_.dialect;
  const bool off = !*prompt.reasoning.enabled, has_text = !begun.content.empty();
  const bool always_has_block = format_.thinks && format_.has_switch && !dialect.thought.gap.empty();
  if (prompt.place == AnswerPlace::boundary && !prompt.has_thought && format_.thinks &&
      (!begun.thought.empty() || (has_text && always_has_block))) {
    prompt.text += dialect.thought.opening;
    prompt.place = AnswerPlace::thought;
  }
  if (prompt.place == AnswerPlace::thought) {
    prompt.text += begun.thought;
    if (!has_text && !off) return;
    prompt.text.append(dialect.thought.closing).append(dialect.thought.gap);
    prompt.place = AnswerPlace::boundary;
    prompt.has_thought = true;
  }
  if (!has_text) return;
  prompt.text.append(dialect.text_opening).append(begun.content);
  prompt.place = AnswerPlace::text;
  prompt.begun_text = Shield::remove(begun.content);
}

WrittenPrompt PromptWriter::write(const Conversation& conversation, const Toolset& tools) const {
  if (const std::string& error = format_.chat_template.syntax_error(); !error.empty()) {
    fail("the chat template cannot be read: {}", error);
  }
  if (conversation.messages.empty()) fail("the conversation has no messages");
  refuse_new_images(conversation.messages);
  WrittenPrompt prompt;
  const jinja::Dict variables = variables_of(conversation, prompt.reasoning);
  std::vector<Turn> turns;
  for (const Message& message : conversation.messages) turns.push_back(turn_of(message, !tools.empty()));
  Turn begun;
  while (conversation.open_answer && settings_.continues_answers && !turns.empty() &&
         turns.back().speaker == Speaker::assistant && turns.back().calls.empty()) {
    begun.thought.insert(0, turns.back().thought);
    begun.content.insert(0, turns.back().content);
    turns.pop_back();
  }
  prompt.text = render(turns, tools, variables, prompt.reasoning.preserve.value_or(false), conversation.open_answer);

  const std::string_view opening = format_.chat_template.user_opening();
  std::vector<size_t> ends = {end_of(prompt.text.find(opening), opening), find_place(prompt)};
  // The next turn drops the thoughts of this one's tool loop, and so repeats it only up to the user's message.
  const auto asked =
      std::find_if(turns.rbegin(), turns.rend(), [](const Turn& turn) { return turn.speaker == Speaker::user; });
  if (asked != turns.rend() && asked != turns.rbegin()) {
    const std::string_view question = trimmed(asked->content);
    const std::string ending(question.substr(question.size() - std::min<size_t>(question.size(), 200)));
    const std::string sought = (ending == question ? std::string(opening) : "") + ending;
    ends.push_back(end_of(prompt.text.rfind(sought), sought));
  }
  prompt.shared_ends = unshielded_offsets(prompt.text, std::move(ends));
  if (conversation.open_answer) begin_answer(begun, prompt);
  return prompt;
}

}  // namespace hearth
