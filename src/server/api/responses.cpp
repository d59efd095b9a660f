// OpenAI's Responses.
#include <ctime>

#include "server/api/conversations.h"
#include "server/api/delivery.h"
#include "server/api/reports.h"
#include "server/api/responses_input.h"

namespace hearth::api {
namespace {

JsonObject part_json(Part part, std::string_view text) {
  if (part == Part::thought) return {{"type", "reasoning_text"}, {"text", text}};
  return {{"type", "output_text"}, {"text", text}, {"annotations", JsonList()}, {"logprobs", JsonList()}};
}

// A call that was cut off keeps its JSON, so that no client takes half of the text for the whole.
std::string custom_input(const Block& call) {
  const std::optional<JsonValue> arguments = whole_arguments(call.text);
  return arguments && (*arguments)["input"].is_text() ? (*arguments)["input"].text() : call.text;
}

JsonObject usage_json(const Outcome& outcome) {
  const GenerationStats& stats = outcome.stats;
  return {{"input_tokens", stats.prompt_tokens},
          {"input_tokens_details", JsonObject{{"cached_tokens", stats.cached_tokens}}},
          {"output_tokens", stats.generated_tokens},
          {"output_tokens_details", JsonObject{{"reasoning_tokens", outcome.thought_tokens}}},
          {"total_tokens", stats.prompt_tokens + stats.generated_tokens}};
}

// A response repeats what its request said, and some libraries need that to read the calls.
JsonObject repeated_fields(const JsonValue& body) {
  constexpr std::pair<const char*, const char*> kDefaults[] = {
      {"tools", "[]"},         {"tool_choice", "\"auto\""}, {"parallel_tool_calls", "true"}, {"instructions", "null"},
      {"temperature", "null"}, {"top_p", "null"},           {"max_output_tokens", "null"},   {"metadata", "{}"}};
  JsonObject fields;
  for (const auto& [name, absent] : kDefaults) {
    fields.add(name, JsonText::verbatim(body[name].is_null() ? absent : body[name].dump()));
  }
  return fields;
}

class ItemsFormat : public AnswerFormat {
 public:
  ItemsFormat(const Call& call, const Order& order, std::map<std::string, DeclaredTool> tools)
      : tools_(std::move(tools)),
        envelope_{{"id", "resp_" + id_},      {"object", "response"}, {"created_at", std::time(nullptr)},
                  {"model", call.model.name}, {"store", false},       {"error", nullptr}},
        wants_timings_(order.wants_timings) {
    envelope_.add_all(repeated_fields(call.body));
  }

  JsonText whole(std::span<const Answer> answers) override {
    return response_json(answers[0]).add("timings", timings_json(answers[0].outcome.stats));
  }

  void begin(const Answer& answer) override {
    for (const char* type : {"response.created", "response.in_progress"})
      send(type, {{"response", response_json(answer)}});
  }

  void report_progress(const Answer& answer, const JsonObject& progress) override {
    send("response.in_progress", {{"response", response_json(answer)}, {"prompt_progress", progress}});
  }

  void open_block(const Answer& answer) override {
    const size_t index = answer.blocks.size() - 1;
    const Block& block = answer.blocks[index];
    send("response.output_item.added", {{"output_index", index}, {"item", item_json(answer, index, false)}});
    if (block.part == Part::text)
      send_to_item(answer, "response.content_part.added", {{"part", part_json(block.part, "")}});
  }

  void add(const Answer& answer, const Event& event) override {
    if (event.text.empty() || event.part == Part::call) return;
    JsonObject delta{{"delta", event.text}};
    if (wants_timings_) delta.add("timings", timings_json(answer.outcome.stats));
    if (event.part == Part::text) {
      send_to_item(answer, "response.output_text.delta", delta.add("logprobs", JsonList()));
    } else if (event.part == Part::thought) {
      send_to_item(answer, "response.reasoning_text.delta", delta);
    } else if (!declared(answer.blocks.back()).takes_text) {
      send_to_item(answer, "response.function_call_arguments.delta", delta);
    }
  }

  void close_block(const Answer& answer) override {
    const size_t index = answer.blocks.size() - 1;
    const Block& block = answer.blocks[index];
    if (block.part == Part::text) {
      send_to_item(answer, "response.output_text.done", {{"text", block.text}, {"logprobs", JsonList()}});
      send_to_item(answer, "response.content_part.done", {{"part", part_json(block.part, block.text)}});
    } else if (block.part == Part::thought) {
      send_to_item(answer, "response.reasoning_text.done", {{"text", block.text}});
    } else if (const DeclaredTool tool = declared(block); tool.takes_text) {
      const std::string input = custom_input(block);
      send_to_item(answer, "response.custom_tool_call_input.delta", {{"delta", input}});
      send_to_item(answer, "response.custom_tool_call_input.done", {{"input", input}});
    } else {
      send_to_item(answer, "response.function_call_arguments.done", {{"name", tool.name}, {"arguments", block.text}});
    }
    send("response.output_item.done", {{"output_index", index}, {"item", item_json(answer, index, true)}});
  }

  void end(std::span<const Answer> so_far, bool) override {
    const Answer& answer = so_far[0];
    send(answer.is_cut_off() ? "response.incomplete" : "response.completed",
         {{"response", response_json(answer)}, {"timings", timings_json(answer.outcome.stats)}});
  }

  // OpenAI's own ping. Codex's clock for a silent stream takes no notice of comments.
  void ping(Protocol) override { send("keepalive", {}); }

 private:
  DeclaredTool declared(const Block& call) const {
    const auto found = tools_.find(call.name);
    return found == tools_.end() ? DeclaredTool{call.name} : found->second;
  }

  std::string item_id(const Block& block, size_t index) const {
    return (block.part == Part::text      ? "msg_"
            : block.part == Part::thought ? "rs_"
                                          : "fc_") +
           id_ + std::to_string(index);
  }

  JsonObject item_json(const Answer& answer, size_t index, bool closed) const {
    const Block& block = answer.blocks[index];
    const bool is_cut = answer.is_cut_off() && index + 1 == answer.blocks.size();
    JsonObject item{{"id", item_id(block, index)},
                    {"status", !closed  ? "in_progress"
                               : is_cut ? "incomplete"
                                        : "completed"}};
    if (block.part != Part::call) {
      item.add("content", closed ? JsonList().add(part_json(block.part, block.text)) : JsonList());
      if (block.part == Part::text) return item.add("type", "message").add("role", "assistant");
      return item.add("type", "reasoning").add("summary", JsonList());
    }
    const DeclaredTool tool = declared(block);
    item.add("call_id", block.call_id).add("name", tool.name);
    if (!tool.space.empty()) item.add("namespace", tool.space);
    if (tool.takes_text) return item.add("type", "custom_tool_call").add("input", custom_input(block));
    return item.add("type", "function_call").add("arguments", block.text);
  }

  JsonObject response_json(const Answer& answer) const {
    JsonList output;
    for (size_t index = 0; index < answer.blocks.size(); ++index) output.add(item_json(answer, index, true));
    return JsonObject(envelope_).add_all(
        {{"status", !answer.ended         ? "in_progress"
                    : answer.is_cut_off() ? "incomplete"
                                          : "completed"},
         {"incomplete_details", answer.is_cut_off() ? JsonObject{{"reason", "max_output_tokens"}} : JsonText()},
         {"output", output},
         {"usage", answer.ended ? usage_json(answer.outcome) : JsonText()}});
  }

  void send(const char* type, JsonObject fields) { send_typed_event(type, fields.add("sequence_number", events_++)); }

  void send_to_item(const Answer& answer, const char* type, JsonObject fields) {
    const size_t index = answer.blocks.size() - 1;
    fields.add("item_id", item_id(answer.blocks[index], index)).add("output_index", index);
    if (answer.blocks[index].part != Part::call) fields.add("content_index", 0);
    send(type, std::move(fields));
  }

  std::string id_ = new_id("");
  std::map<std::string, DeclaredTool> tools_;
  JsonObject envelope_;
  bool wants_timings_;
  int events_ = 0;
};

}  // namespace

HttpResponse openai_response(const Call& call) {
  Order order = read_order(call);
  order.choices_per_prompt = 1;
  read_response_format(call.body["text"]["format"], order.options);
  order.options.truncate = call.body["truncation"].is("auto");
  ResponseInput input = read_response_input(call);
  order.prompts.emplace_back(std::move(input.conversation));
  const auto format = std::make_shared<ItemsFormat>(call, order, std::move(input.tools));
  return answer(call, std::move(order), format);
}

HttpResponse openai_response_tokens(const Call& call) {
  return count_tokens(read_response_input(call).conversation, call);
}

}  // namespace hearth::api
