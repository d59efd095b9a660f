// Anthropic's Messages.
#include "server/api/conversations.h"
#include "server/api/delivery.h"
#include "server/api/reports.h"

namespace hearth::api {
namespace {

// Claude Code opens its system prompt with "x-anthropic-billing-header: cc_version=2.1; cch=1a2b3;". The values change
// between requests, and nothing behind them could come from the cache.
std::string_view without_billing_header(std::string_view text) {
  constexpr std::string_view kHeader = "x-anthropic-billing-header:";
  if (!text.starts_with(kHeader)) return text;
  for (text.remove_prefix(kHeader.size());;) {
    text.remove_prefix(std::min(text.find_first_not_of("; \r\n"), text.size()));
    const std::string_view word = text.substr(0, text.find_first_of("; \r\n"));
    if (word.find('=') == std::string_view::npos) return text;
    text.remove_prefix(word.size());
  }
}

// A block of a kind that is unknown here, such as a search result, reaches the model as JSON.
void add_block(const JsonValue& block, Message& message) {
  if (!add_part(block, message)) add_paragraph(message.content, block.dump());
}

Message read_tool_result(const JsonValue& block) {
  Message result{.speaker = Speaker::tool, .tool_call_id = block["tool_use_id"].text()};
  const JsonValue& content = block["content"];
  if (!content.is_list()) add_content(content, result);
  for (size_t i = 0; content.is_list() && i < content.items().size(); ++i) add_block(content.items()[i], result);
  return result;
}

// Each result of a tool becomes a message of its own.
void add_messages(const JsonValue& given, std::vector<Message>& messages) {
  const JsonValue& content = given["content"];
  if (!given.has("content")) fail("a message has no \"content\"");
  const Speaker speaker = read_speaker(given);
  if (!content.is_list() || content.items().empty()) return add_content(content, messages.emplace_back(speaker));
  bool is_open = false;
  for (const JsonValue& block : content.items()) {
    const std::string& type = block["type"].text();
    if (type == "tool_result") {
      messages.push_back(read_tool_result(block));
      is_open = false;
      continue;
    }
    Message& message = std::exchange(is_open, true) ? messages.back() : messages.emplace_back(speaker);
    if (type == "tool_use") {
      message.tool_calls.push_back({block["id"].text(), block["name"].text(), read_arguments(block["input"])});
    } else if (type == "thinking") {
      add_paragraph(message.reasoning, block["thinking"].text());
    } else if (type != "redacted_thinking") {
      add_block(block, message);
    }
  }
}

void read_thinking(const JsonValue& body, Reasoning& reasoning) {
  const JsonValue &thinking = body["thinking"], &type = thinking["type"];
  reasoning.format = ThoughtFormat::separate;
  if (const std::string& effort = body["output_config"]["effort"].text(); !effort.empty()) reasoning.effort = effort;
  if (thinking.is_null()) return;
  if (!type.is("enabled") && !type.is("adaptive") && !type.is("disabled")) {
    thinking.must_be("of the type enabled, adaptive or disabled");
  }
  reasoning.enabled = !type.is("disabled");
  if (type.is("enabled")) reasoning.budget = thinking["budget_tokens"].integer();
}

Conversation read_conversation(const Call& call) {
  const JsonValue& body = call.body;
  Conversation conversation = start_conversation(call);
  for (const JsonValue& message : body["messages"].items()) add_messages(message, conversation.messages);
  Message system{Speaker::system};
  add_content(body["system"], system);
  system.content = without_billing_header(system.content);
  if (!system.content.empty() && !conversation.messages.empty()) {
    conversation.messages.insert(conversation.messages.begin(), std::move(system));
  }
  for (const JsonValue& tool : body["tools"].items()) {
    if (tool["input_schema"].is_null() && !tool["type"].is_null() && !tool["type"].is("custom")) {
      log_skipped_tool(tool);
    } else {
      conversation.tools.push_back(read_tool(tool, "input_schema"));
    }
  }
  read_thinking(body, conversation.reasoning);
  finish_conversation(conversation, call, "messages");
  return conversation;
}

// A call that has only begun, or that was cut off, has an empty input.
JsonObject block_json(const Block& block, std::string_view text) {
  if (block.part == Part::text) return {{"type", "text"}, {"text", text}};
  if (block.part == Part::thought) return {{"type", "thinking"}, {"thinking", text}, {"signature", ""}};
  const std::optional<JsonValue> input = whole_arguments(text);
  return {{"type", "tool_use"},
          {"id", block.call_id},
          {"name", block.name},
          {"input", JsonText::verbatim(input ? input->dump() : "{}")}};
}

JsonObject stop_json(const Answer& answer) {
  const Outcome& outcome = answer.outcome;
  const bool by_string = answer.ended && outcome.finish == Finish::stop_string;
  const char* reason = answer.is_cut_off()                    ? "max_tokens"
                       : outcome.finish == Finish::tool_calls ? "tool_use"
                       : by_string                            ? "stop_sequence"
                                                              : "end_turn";
  return {{"stop_reason", answer.ended ? reason : JsonText()},
          {"stop_sequence", by_string ? outcome.stop_string : JsonText()}};
}

JsonObject usage_json(const Answer& answer) {
  const GenerationStats& stats = answer.outcome.stats;
  return {{"input_tokens", stats.prompt_tokens - stats.cached_tokens},
          {"cache_creation_input_tokens", 0},
          {"cache_read_input_tokens", stats.cached_tokens},
          {"output_tokens", answer.tokens.size()}};
}

class MessageFormat : public AnswerFormat {
 public:
  explicit MessageFormat(const std::string& model) : model_(model) {}

  JsonText whole(std::span<const Answer> answers) override { return message_json(answers[0]); }

  // Not at once, because it says how much of the prompt came from the cache.
  void start(const Answer& answer) override { send_typed_event("message_start", {{"message", message_json(answer)}}); }

  void open_block(const Answer& answer) override {
    send_typed_event("content_block_start",
                     {{"index", answer.blocks.size() - 1}, {"content_block", block_json(answer.blocks.back(), "")}});
  }

  void add(const Answer& answer, const Event& event) override {
    if (event.text.empty() || event.part == Part::call) return;
    if (event.part == Part::text) return send_delta(answer, "text_delta", "text", event.text);
    if (event.part == Part::thought) return send_delta(answer, "thinking_delta", "thinking", event.text);
    send_delta(answer, "input_json_delta", "partial_json", event.text);
  }

  void close_block(const Answer& answer) override {
    if (answer.blocks.back().part == Part::thought) send_delta(answer, "signature_delta", "signature", "");
    send_typed_event("content_block_stop", {{"index", answer.blocks.size() - 1}});
  }

  void end(std::span<const Answer> so_far, bool) override {
    send_typed_event("message_delta", {{"delta", stop_json(so_far[0])}, {"usage", usage_json(so_far[0])}});
    send_typed_event("message_stop", {});
  }

 private:
  JsonObject message_json(const Answer& answer) const {
    JsonList content;
    for (const Block& block : answer.blocks) content.add(block_json(block, block.text));
    return JsonObject{{"id", new_id("msg_")}, {"type", "message"},  {"role", "assistant"},
                      {"model", model_},      {"content", content}, {"usage", usage_json(answer)}}
        .add_all(stop_json(answer));
  }

  void send_delta(const Answer& answer, const char* type, const char* key, std::string_view text) {
    send_typed_event("content_block_delta",
                     {{"index", answer.blocks.size() - 1}, {"delta", JsonObject{{"type", type}, {key, text}}}});
  }

  const std::string& model_;
};

}  // namespace

HttpResponse anthropic_message(const Call& call) {
  constexpr int kDefaultLimit = 4096;
  const JsonValue& body = call.body;
  Order order = read_order(call);
  order.choices_per_prompt = 1;
  if (order.options.max_tokens < 0) order.options.max_tokens = kDefaultLimit;
  read_response_format(body["output_config"]["format"].or_else(body["output_format"]), order.options);
  order.prompts.emplace_back(read_conversation(call));
  return answer(call, std::move(order), std::make_shared<MessageFormat>(call.model.name));
}

HttpResponse anthropic_tokens(const Call& call) { return count_tokens(read_conversation(call), call); }

}  // namespace hearth::api
