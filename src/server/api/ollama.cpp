// Ollama's chat and generate.
#include "server/api/ollama.h"

#include <algorithm>
#include <cstdlib>

#include "format/model_file.h"
#include "server/api/conversations.h"
#include "server/api/delivery.h"
#include "server/api/infill.h"
#include "server/api/reports.h"
#include "server/router/times.h"

namespace hearth::api {
namespace {

int64_t nanoseconds(double seconds) { return static_cast<int64_t>(seconds * 1e9); }

// Calls arrive whole, so one that was cut off never does.
void add_call(JsonList& calls, const Block& call, int index) {
  const std::optional<JsonValue> arguments = whole_arguments(call.text);
  if (!arguments) return;
  const JsonObject function{
      {"index", index}, {"name", call.name}, {"arguments", JsonText::verbatim(arguments->dump())}};
  calls.add(JsonObject{{"id", call.call_id}, {"function", function}});
}

class OllamaFormat : public AnswerFormat {
 public:
  OllamaFormat(const Call& call, const Order& order)
      : envelope_(call),
        vocabulary_(call.chat().tokenizer().vocabulary()),
        is_chat_(call.http.path == "/api/chat"),
        wants_logprobs_(order.options.top_logprobs.has_value()) {}

  JsonText whole(std::span<const Answer> answers) override {
    const Answer& answer = answers[0];
    JsonList calls;
    int index = 0;
    for (const Block& block : answer.blocks) {
      if (block.part == Part::call) add_call(calls, block, index++);
    }
    return line(answer.text_of(Part::text), answer.text_of(Part::thought), calls, answer.tokens)
        .add_all(ending(answer));
  }

  void add(const Answer&, const Event& event) override {
    const std::string_view text = event.text, none;
    const std::string_view said = event.part == Part::text ? text : none,
                           thought = event.part == Part::thought ? text : none;
    if (said.empty() && thought.empty() && !(wants_logprobs_ && event.token)) return;
    send_line(line(said, thought, {}, tokens_of(event)).add("done", false));
  }

  void close_block(const Answer& answer) override {
    JsonList calls;
    if (answer.blocks.back().part == Part::call) add_call(calls, answer.blocks.back(), answer.calls - 1);
    if (!calls.empty()) send_line(line("", "", calls, {}).add("done", false));
  }

  void end(std::span<const Answer> so_far, bool) override {
    send_line(line("", "", {}, {}).add_all(ending(so_far[0])));
  }

  // A request without a prompt only asks for the model to be loaded.
  HttpResponse loaded() const {
    return json_response(line("", "", {}, {}).add("done", true).add("done_reason", "load"));
  }

  std::optional<std::vector<Token>> context;  // the prompt, if the last line is to hand it back with the answer

 private:
  JsonObject line(std::string_view text, std::string_view thought, const JsonList& calls,
                  std::span<const GeneratedToken> tokens) const {
    JsonObject said = is_chat_ ? JsonObject{{"role", "assistant"}, {"content", text}} : JsonObject{{"response", text}};
    if (!thought.empty()) said.add("thinking", thought);
    if (!calls.empty()) said.add("tool_calls", calls);
    JsonObject result = envelope_.opening().add_all(is_chat_ ? JsonObject{{"message", said}} : said);
    if (wants_logprobs_ && !tokens.empty()) result.add("logprobs", logprobs_json(tokens, vocabulary_));
    return result;
  }

  JsonObject ending(const Answer& answer) const {
    const GenerationStats& stats = answer.outcome.stats;
    JsonObject result{
        {"done", true},
        {"done_reason", answer.is_cut_off() ? "length" : "stop"},
        {"prompt_eval_count", stats.prompt_tokens},
        {"prompt_eval_cached_count", stats.cached_tokens},
        {"prompt_eval_duration", nanoseconds(stats.prompt_seconds)},
        {"eval_count", stats.generated_tokens},
        {"eval_duration", std::max<int64_t>(nanoseconds(stats.generation_seconds), 1)}};  // clients divide
    if (context) {
      std::vector<Token> tokens = *context;
      for (const GeneratedToken& token : answer.tokens) tokens.push_back(token.token);
      result.add("context", tokens);
    }
    return result.add_all(envelope_.durations());
  }

  void send_line(const JsonObject& object) { out.append(object.str()).append("\n"); }

  OllamaEnvelope envelope_;
  const Vocabulary& vocabulary_;
  bool is_chat_, wants_logprobs_;
};

Order read_ollama_order(const Call& call) {
  const JsonValue &body = call.body, &format = body["format"];
  Order order{.options = call.settings.defaults,
              .stream = body["stream"].flag().value_or(true),
              .ping_seconds = call.settings.ping_seconds};
  Request& request = order.options;
  read_ollama_options(body["options"], request);
  SamplingSettings built_in;  // where Ollama's differ from llama.cpp's
  built_in.top_p = 0.9F;
  built_in.min_p = 0.0F;
  request.sampling = request.sampling.or_else(recommended_sampling(call.model.file->metadata)).or_else(built_in);
  request.top_logprobs = read_top_logprobs(body);
  request.truncate = body["truncate"].flag().value_or(false);
  if (format.is_object() || format.is("json")) {
    request.format = {ResponseFormat::Kind::json_schema, format.is_object() ? format.dump() : ""};
  } else if (!format.is_null() && !format.is("")) {
    format.must_be("\"json\" or a JSON Schema object");
  }
  return order;
}

void read_think(const Call& call, Reasoning& reasoning) {
  const JsonValue& think = call.body["think"];
  reasoning.format = ThoughtFormat::separate;
  if (think.is_null()) return;
  if (!think.is_flag() && !think.is("low") && !think.is("medium") && !think.is("high") && !think.is("max")) {
    think.must_be("true, false, low, medium, high or max");
  }
  reasoning.enabled = think.is_text() || *think.flag();
  if (think.is_text()) reasoning.effort = think.text();
  if (*reasoning.enabled && !call.chat().capabilities().thinking)
    fail("{:?} does not support thinking", call.model.name);
}

Conversation read_one_turn(const Call& call) {
  const JsonValue& body = call.body;
  Conversation conversation = start_conversation(call);
  if (!body["system"].text().empty()) conversation.messages.push_back({Speaker::system, body["system"].text()});
  conversation.messages.push_back({Speaker::user, body["prompt"].text()});
  read_think(call, conversation.reasoning);
  if (body["context"].items().empty()) finish_conversation(conversation, call, "prompt");
  return conversation;
}

// Tokens are not parsed for thoughts, so a turn that follows them has none.
std::vector<Token> continue_context(const Call& call, Conversation turn) {
  const Tokenizer& tokenizer = call.chat().tokenizer();
  std::vector<Token> tokens = read_tokens(call.body["context"], tokenizer, Controls::as_tokens, false);
  turn.reasoning.enabled = false;
  const std::vector<Token> more = call.chat().prompt_tokens(turn);
  const bool has_bos = tokenizer.vocabulary().wants_bos() && !more.empty() && more[0] == tokenizer.vocabulary().bos();
  tokens.insert(tokens.end(), more.begin() + has_bos, more.end());
  return tokens;
}

}  // namespace

OllamaEnvelope::OllamaEnvelope(const Call& call)
    : model_(call.body["model"].text().empty() ? call.model.name : call.body["model"].text().substr(0, 400)),
      load_nanoseconds_(std::clamp(std::atoll(call.http.header("X-Hearth-Waited-Ns").c_str()), 0LL, 1LL << 60)) {}

JsonObject OllamaEnvelope::opening() const {
  return {{"model", model_}, {"created_at", to_rfc3339(std::chrono::system_clock::now())}};
}

JsonObject OllamaEnvelope::durations() const {
  const std::chrono::nanoseconds taken = std::chrono::steady_clock::now() - began_;
  return {{"total_duration", load_nanoseconds_ + taken.count()}, {"load_duration", load_nanoseconds_}};
}

HttpResponse ollama_chat(const Call& call) {
  Order order = read_ollama_order(call);
  const auto format = std::make_shared<OllamaFormat>(call, order);
  if (call.body["messages"].items().empty()) return format->loaded();
  Conversation conversation = read_chat(call);
  read_think(call, conversation.reasoning);
  order.prompts.emplace_back(std::move(conversation));
  return answer(call, std::move(order), format);
}

HttpResponse ollama_generate(const Call& call) {
  const JsonValue& body = call.body;
  Order order = read_ollama_order(call);
  const auto format = std::make_shared<OllamaFormat>(call, order);
  const std::string &prompt = body["prompt"].text(), &suffix = body["suffix"].text(), &layout = body["template"].text();
  if (prompt.empty() && suffix.empty()) return format->loaded();
  if (!body["images"].items().empty()) fail("\"images\" are not supported: this server takes text only");
  const bool is_raw = body["raw"].flag() == true || layout == "{{ .Prompt }}";
  if (!is_raw && !layout.empty()) fail(R"("template" is not supported; write the prompt out and set "raw": true)");

  if (!suffix.empty()) {
    order.prompts.emplace_back(infill_prompt(call.model, {prompt, suffix}));
  } else if (is_raw) {
    order.prompts.emplace_back(read_tokens(body["prompt"], call.chat().tokenizer(), Controls::as_tokens, true));
  } else if (Conversation turn = read_one_turn(call); body["context"].items().empty()) {
    format->context = call.chat().prompt_tokens(turn);
    order.prompts.emplace_back(std::move(turn));
  } else {
    format->context = continue_context(call, std::move(turn));
    order.prompts.emplace_back(*format->context);
  }
  return answer(call, std::move(order), format);
}

}  // namespace hearth::api
