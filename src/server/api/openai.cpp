// OpenAI's chat completions and completions, with llama-server's additions.
#include <ctime>
#include <set>

#include "server/api/conversations.h"
#include "server/api/delivery.h"
#include "server/api/infill.h"
#include "server/api/reports.h"
#include "text/utf8.h"

namespace hearth::api {
namespace {

JsonText finish_reason(const Answer& answer) {
  if (!answer.ended) return nullptr;
  return answer.is_cut_off() ? "length" : answer.outcome.finish == Finish::tool_calls ? "tool_calls" : "stop";
}

// What both kinds of completion share. They differ in how a choice holds its text and log-probabilities.
class OpenAiFormat : public AnswerFormat {
 public:
  JsonText whole(std::span<const Answer> answers) override {
    JsonList choices;
    for (const Answer& answer : answers) choices.add(choice(answer, whole_text(answer), answer.tokens));
    return enveloped(choices).add("usage", usage(answers)).add("timings", timings_json(answers.back().outcome.stats));
  }

  void report_progress(const Answer& answer, const JsonObject& progress) override {
    send_event(chunk_of(choice(answer, piece(answer, {}), {})).add("prompt_progress", progress));
  }

  void add(const Answer& answer, const Event& event) override {
    if (event.text.empty() && !(wants_logprobs_ && event.token)) return;
    JsonObject chunk = chunk_of(choice(answer, piece(answer, event), tokens_of(event)));
    if (wants_timings_) chunk.add("timings", timings_json(answer.outcome.stats));
    send_event(chunk);
  }

  void end(std::span<const Answer> so_far, bool last) override {
    const Answer& answer = so_far.back();
    JsonObject chunk = chunk_of(choice(answer, piece(answer, {}), {}));
    if (last && wants_usage_) {
      send_event(chunk);
      chunk = enveloped({}).add("usage", usage(so_far));
    }
    send_event(chunk.add("timings", timings_json(answer.outcome.stats)));
    if (last) out += "data: [DONE]\n\n";
  }

 protected:
  OpenAiFormat(const Call& call, const Order& order, const char* id_prefix, const char* object)
      : vocabulary_(call.chat().tokenizer().vocabulary()),
        envelope_{{"id", new_id(id_prefix)},
                  {"object", object},
                  {"created", std::time(nullptr)},
                  {"model", call.model.name},
                  {"system_fingerprint", call.settings.build}},
        choices_per_prompt_(order.choices_per_prompt),
        wants_logprobs_(order.options.top_logprobs.has_value()),
        wants_probabilities_(order.options.logprobs_after_sampling),
        wants_timings_(order.wants_timings),
        wants_usage_(call.body["stream_options"]["include_usage"].flag().value_or(false)) {}

  // Each gives the members of a choice that hold its text.
  virtual JsonObject whole_text(const Answer& answer) const = 0;
  virtual JsonObject piece(const Answer& answer, const Event& event) const = 0;

  virtual JsonObject logprobs(const Answer&, std::span<const GeneratedToken> tokens) {
    return {{"content", logprobs_json(tokens, vocabulary_, wants_probabilities_)}};
  }

  JsonObject choice(const Answer& answer, const JsonObject& text, std::span<const GeneratedToken> tokens) {
    return JsonObject{{"index", answer.index},
                      {"finish_reason", finish_reason(answer)},
                      {"logprobs", wants_logprobs_ && !tokens.empty() ? logprobs(answer, tokens) : JsonText()}}
        .add_all(text);
  }

  JsonObject enveloped(const JsonList& choices) const { return JsonObject(envelope_).add("choices", choices); }
  JsonObject chunk_of(const JsonObject& one) const { return enveloped(JsonList().add(one)); }

  const Vocabulary& vocabulary_;

 private:
  JsonObject usage(std::span<const Answer> answers) const {
    int prompt = 0, cached = 0, completion = 0, thought = 0;
    for (const Answer& answer : answers) {
      const GenerationStats& stats = answer.outcome.stats;
      completion += stats.generated_tokens;
      thought += answer.outcome.thought_tokens;
      if (answer.index % choices_per_prompt_ != 0) continue;
      prompt += stats.prompt_tokens;
      cached += stats.cached_tokens;
    }
    return {{"prompt_tokens", prompt},
            {"completion_tokens", completion},
            {"total_tokens", prompt + completion},
            {"prompt_tokens_details", JsonObject{{"cached_tokens", cached}}},
            {"completion_tokens_details", JsonObject{{"reasoning_tokens", thought}}}};
  }

  JsonObject envelope_;
  size_t choices_per_prompt_;
  bool wants_logprobs_, wants_probabilities_, wants_timings_, wants_usage_;
};

JsonObject call_json(const Block& call) {
  return {{"id", call.call_id},
          {"type", "function"},
          {"function", JsonObject{{"name", call.name}, {"arguments", call.text}}}};
}

class ChatFormat : public OpenAiFormat {
 public:
  ChatFormat(const Call& call, const Order& order)
      : OpenAiFormat(call, order, "chatcmpl-", order.stream ? "chat.completion.chunk" : "chat.completion") {}

  void begin(const Answer& answer) override {
    send_event(chunk_of(choice(answer, {{"delta", JsonObject{{"role", "assistant"}, {"content", nullptr}}}}, {})));
  }

 private:
  JsonObject whole_text(const Answer& answer) const override {
    const std::string text = answer.text_of(Part::text), thought = answer.text_of(Part::thought);
    JsonObject message{{"role", "assistant"}, {"content", text.empty() && answer.calls > 0 ? JsonText() : text}};
    if (!thought.empty()) message.add("reasoning_content", thought);
    JsonList calls;
    for (const Block& block : answer.blocks) {
      if (block.part == Part::call) calls.add(call_json(block));
    }
    if (!calls.empty()) message.add("tool_calls", calls);
    return {{"message", message}};
  }

  JsonObject piece(const Answer& answer, const Event& event) const override {
    JsonObject delta;
    if (event.text.empty()) return {{"delta", delta}};
    if (event.part == Part::text || event.part == Part::thought) {
      delta.add(event.part == Part::text ? "content" : "reasoning_content", event.text);
    } else {
      JsonObject call = event.part == Part::call ? call_json(answer.blocks.back())
                                                 : JsonObject{{"function", JsonObject{{"arguments", event.text}}}};
      delta.add("tool_calls", JsonList().add(call.add("index", answer.calls - 1)));
    }
    return {{"delta", delta}};
  }
};

class CompletionFormat : public OpenAiFormat {
 public:
  CompletionFormat(const Call& call, const Order& order) : OpenAiFormat(call, order, "cmpl-", "text_completion") {}

 private:
  JsonObject whole_text(const Answer& answer) const override { return {{"text", answer.text_of(Part::text)}}; }
  JsonObject piece(const Answer&, const Event& event) const override { return {{"text", event.text}}; }

  // llama-server's `content`, beside OpenAI's four lists.
  JsonObject logprobs(const Answer& answer, std::span<const GeneratedToken> tokens) override {
    if (std::exchange(index_, answer.index) != answer.index) characters_ = 0;
    JsonList pieces, chosen, likeliest, offsets;
    for (const GeneratedToken& token : tokens) {
      JsonObject top;
      std::set<std::string> listed;  // parts of characters all read as U+FFFD
      for (const TokenLogprob& other : token.top) {
        const auto [name, is_new] = listed.insert(valid_utf8(vocabulary_.piece(other.token)));
        if (is_new) top.add(*name, other.logprob);
      }
      pieces.add(vocabulary_.piece(token.token));
      chosen.add(token.logprob);
      likeliest.add(top);
      offsets.add(characters_);
      for (const char byte : vocabulary_.shown_piece(token.token)) characters_ += !is_continuation_byte(byte);
    }
    return OpenAiFormat::logprobs(answer, tokens)
        .add_all(
            {{"tokens", pieces}, {"token_logprobs", chosen}, {"top_logprobs", likeliest}, {"text_offset", offsets}});
  }

  size_t index_ = 0;
  size_t characters_ = 0;  // of that choice so far
};

}  // namespace

HttpResponse openai_chat(const Call& call) {
  Order order = read_order(call);
  order.prompts.emplace_back(read_chat(call));
  order.options.top_logprobs = read_top_logprobs(call.body);
  const auto format = std::make_shared<ChatFormat>(call, order);
  return answer(call, std::move(order), format);
}

HttpResponse openai_chat_tokens(const Call& call) { return count_tokens(read_chat(call), call); }

HttpResponse openai_completion(const Call& call) {
  const JsonValue& body = call.body;
  Order order = read_order(call);
  if (const std::string& suffix = body["suffix"].text(); !suffix.empty()) {
    order.prompts.emplace_back(infill_prompt(call.model, {.prefix = body["prompt"].text(), .suffix = suffix}));
  } else {
    order.prompts = read_prompts(body["prompt"], "prompt", call.chat().tokenizer(), kMaxChoices);
  }
  order.options.top_logprobs = body["logprobs"].integer();
  const auto format = std::make_shared<CompletionFormat>(call, order);
  return answer(call, std::move(order), format);
}

}  // namespace hearth::api
