#include <hearth/hearth.h>

#include "cli/loading.h"
#include "cli/recipes.h"
#include "cli/serve.h"

namespace hearth {
namespace {

Speaker speaker_of(LanguageModel::Role role) {
  constexpr Speaker kSpeakers[] = {Speaker::system, Speaker::user, Speaker::assistant, Speaker::tool};
  return kSpeakers[static_cast<int>(role)];
}

// `system` is the system message of a request that brings none.
Conversation conversation_of(const LanguageModel::Request& request, const std::string& system) {
  if (request.messages.empty()) fail("a request needs at least one message");
  Conversation conversation;
  if (!system.empty() && request.messages.front().role != LanguageModel::Role::system) {
    conversation.messages.push_back({Speaker::system, system});
  }
  for (const auto& [role, content, reasoning, calls, call_id] : request.messages) {
    Message message{.speaker = speaker_of(role), .content = content, .reasoning = reasoning, .tool_call_id = call_id};
    for (const auto& [id, name, arguments] : calls) message.tool_calls.push_back({id, name, arguments});
    conversation.messages.push_back(std::move(message));
  }
  for (const auto& [name, description, parameters] : request.tools) {
    conversation.tools.push_back({name, description, parameters});
  }
  return conversation;
}

LanguageModel::Answer answer_of(const Message& message, const Outcome& outcome) {
  const Finish finish = outcome.finish;
  LanguageModel::Answer answer{
      .message = {LanguageModel::Role::assistant, message.content, message.reasoning},
      .is_whole = finish == Finish::end_of_turn || finish == Finish::stop_string || finish == Finish::tool_calls,
      .prompt_tokens = outcome.stats.prompt_tokens,
      .cached_tokens = outcome.stats.cached_tokens,
      .generated_tokens = outcome.stats.generated_tokens};
  for (const ToolCall& call : message.tool_calls) answer.message.calls.push_back({call.id, call.name, call.arguments});
  return answer;
}

}  // namespace

struct LanguageModel::Loaded {
  std::shared_ptr<const Chat> chat;
  hearth::Request defaults;
  std::string system;
};

LanguageModel::LanguageModel(const std::string& name, const std::vector<std::string>& flags) {
  std::vector<std::string> words{name, "--verbosity", "2"};
  words.insert(words.end(), flags.begin(), flags.end());
  Options options = parse_options(kServe, words);
  set_log_level(options.log_level);
  apply_recipe(options);
  prepare_process(options.memory);
  Loaded loaded{load_served_model(options).chat, api_settings(options).defaults, options.run.system_prompt};
  loaded.defaults.stop = options.run.stop;
  loaded_ = std::make_unique<const Loaded>(std::move(loaded));
}

LanguageModel::LanguageModel(LanguageModel&&) noexcept = default;
LanguageModel& LanguageModel::operator=(LanguageModel&&) noexcept = default;
LanguageModel::~LanguageModel() = default;

LanguageModel::Answer LanguageModel::chat(const Request& request, const Listener& listener) const {
  hearth::Request whole = loaded_->defaults;
  whole.prompt = conversation_of(request, loaded_->system);
  whole.sampling = SamplingSettings{.temperature = request.temperature, .seed = request.seed}.or_else(whole.sampling);
  whole.max_tokens = request.max_tokens.value_or(whole.max_tokens);
  if (!request.stop.empty()) whole.stop = request.stop;
  if (!request.json_schema.empty()) whole.format = {ResponseFormat::Kind::json_schema, request.json_schema};

  Reply reply = loaded_->chat->start(whole);
  hearth::Message message{Speaker::assistant};
  bool is_wanted = true;
  while (is_wanted) {
    const std::optional<Event> event = reply.next();
    if (!event) break;
    append(message, *event);
    if (listener && event->part == Part::text && !event->text.empty()) is_wanted = listener(event->text);
  }
  Outcome outcome = reply.outcome();
  if (!is_wanted) outcome.finish = Finish::cancelled;  // the engine runs ahead, and may have ended the answer
  return answer_of(message, outcome);
}

int LanguageModel::count_tokens(const Request& request) const {
  return static_cast<int>(loaded_->chat->prompt_tokens(conversation_of(request, loaded_->system)).size());
}

int LanguageModel::context() const { return loaded_->chat->engine().context(); }

}  // namespace hearth
