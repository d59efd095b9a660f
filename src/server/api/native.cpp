// llama-server's own routes for text.
#include "server/api/conversations.h"
#include "server/api/delivery.h"
#include "server/api/infill.h"
#include "server/api/reports.h"
#include "text/utf8.h"

namespace hearth::api {
namespace {

// The members that `paths` name, such as "timings/prompt_n"; all if there is no path.
JsonText only(const std::vector<std::string>& paths, const JsonObject& result) {
  if (paths.empty()) return result;
  const JsonValue all = JsonValue::parse_object(result.str(), "the answer");
  JsonObject chosen;
  for (const std::string& path : paths) {
    const JsonValue* value = &all;
    for (size_t at = 0, end = 0; end != std::string::npos; at = end + 1) {
      end = path.find('/', at);
      value = &(*value)[path.substr(at, end - at)];
    }
    if (!value->is_null()) chosen.add(path, JsonText::verbatim(value->dump()));
  }
  return chosen;
}

class NativeFormat : public AnswerFormat {
 public:
  static constexpr size_t kMaxFields = 64;

  NativeFormat(const Call& call, const Order& order)
      : model_(call.model),
        request_(order.options),
        choices_per_prompt_(order.choices_per_prompt),
        wants_timings_(order.wants_timings),
        wants_tokens_(call.body["return_tokens"].flag().value_or(false)) {
    for (const Prompt& prompt : order.prompts) {
      prompts_.push_back(call.chat().tokenizer().decode(std::get<std::vector<Token>>(prompt)));
    }
    for (const JsonValue& path : call.body["response_fields"].items()) fields_.push_back(path.text());
    if (fields_.size() > kMaxFields) fail("\"response_fields\" names more than {} fields", kMaxFields);
  }

  JsonText whole(std::span<const Answer> answers) override {
    JsonList all;
    for (const Answer& answer : answers) {
      JsonText result = finished(answer, answer.text_of(Part::text), answer.tokens);
      if (answers.size() == 1) return result;
      all.add(result);
    }
    return all;
  }

  void report_progress(const Answer& answer, const JsonObject& progress) override {
    send_event(common(answer, "", {}, true).add("prompt_progress", progress));
  }

  void add(const Answer& answer, const Event& event) override {
    JsonObject chunk = common(answer, event.text, tokens_of(event), true);
    if (wants_timings_) chunk.add("timings", timings_json(answer.outcome.stats));
    send_event(chunk);
  }

  void end(std::span<const Answer> so_far, bool) override { send_event(finished(so_far.back(), "", {})); }

 private:
  JsonObject common(const Answer& answer, std::string_view text, std::span<const GeneratedToken> tokens,
                    bool with_ids) const {
    JsonList ids;
    for (size_t i = 0; with_ids && i < tokens.size(); ++i) ids.add(tokens[i].token);
    JsonObject result{{"index", answer.index},
                      {"id_slot", answer.outcome.stats.slot},
                      {"content", text},
                      {"tokens", ids},
                      {"stop", answer.ended},
                      {"tokens_predicted", answer.tokens.size()},
                      {"tokens_evaluated", answer.outcome.stats.prompt_tokens}};
    if (request_.top_logprobs && !tokens.empty()) {
      const Vocabulary& vocabulary = model_.chat->tokenizer().vocabulary();
      result.add("completion_probabilities", logprobs_json(tokens, vocabulary, request_.logprobs_after_sampling));
    }
    return result;
  }

  JsonText finished(const Answer& answer, std::string_view text, std::span<const GeneratedToken> tokens) const {
    const Outcome& outcome = answer.outcome;
    const GenerationStats& stats = outcome.stats;
    SamplingSettings sampling = request_.sampling.or_else(model_.chat->engine().defaults());
    sampling.seed = static_cast<int64_t>(stats.seed);
    JsonObject result = common(answer, text, tokens, wants_tokens_);
    result.add_all(
        {{"model", model_.name},
         {"prompt", prompts_[answer.index / choices_per_prompt_]},
         {"stop_type", answer.is_cut_off()                     ? "limit"
                       : outcome.finish == Finish::stop_string ? "word"
                                                               : "eos"},
         {"stopping_word", outcome.stop_string},
         {"truncated", outcome.finish == Finish::context_full},
         {"has_new_line", answer.text_of(Part::text).find('\n') != std::string::npos},
         {"tokens_cached", stats.prompt_tokens + std::max(stats.generated_tokens - 1, 0)},  // now, not before
         {"generation_settings", settings_json(request_, sampling)},
         {"timings", timings_json(stats)}});
    return only(fields_, result);
  }

  const ServedModel& model_;
  Request request_;
  std::vector<std::string> prompts_;
  size_t choices_per_prompt_;
  bool wants_timings_, wants_tokens_;
  std::vector<std::string> fields_;
};

HttpResponse complete(const Call& call, std::vector<Prompt> prompts) {
  Order order = read_order(call);
  order.prompts = std::move(prompts);
  if (const std::optional<int> top = call.body["n_probs"].integer(); top > 0) order.options.top_logprobs = top;
  const auto format = std::make_shared<NativeFormat>(call, order);
  return answer(call, std::move(order), format);
}

}  // namespace

HttpResponse native_completion(const Call& call) {
  return complete(call, read_prompts(call.body["prompt"], "prompt", call.chat().tokenizer(), kMaxChoices));
}

HttpResponse infill(const Call& call) {
  const JsonValue& body = call.body;
  if (!body.has("input_prefix") || !body.has("input_suffix")) fail(R"("input_prefix" and "input_suffix" are required)");
  Gap gap{body["input_prefix"].text(), body["input_suffix"].text(), body["prompt"].text()};
  for (const JsonValue& file : body["input_extra"].items()) {
    if (!file.has("text")) file.must_be(R"(a list of {"filename", "text"})");
    gap.other_files.push_back({file["filename"].text(), file["text"].text()});
  }
  return complete(call, {infill_prompt(call.model, gap)});
}

HttpResponse tokenize(const Call& call) {
  const JsonValue& body = call.body;
  const Tokenizer& tokenizer = call.chat().tokenizer();
  const Controls controls = body["parse_special"].flag().value_or(true) ? Controls::as_tokens : Controls::as_text;
  const auto tokens = read_tokens(body["content"], tokenizer, controls, body["add_special"].flag().value_or(false));
  if (body["with_pieces"].flag() != true) return json_response(JsonObject{{"tokens", tokens}});
  JsonList listed;
  for (const Token token : tokens) {
    const std::string_view piece = tokenizer.vocabulary().piece(token);
    listed.add(JsonObject{{"id", token}, {"piece", valid_utf8(piece) == piece ? JsonText(piece) : bytes_json(piece)}});
  }
  return json_response(JsonObject{{"tokens", listed}});
}

HttpResponse detokenize(const Call& call) {
  const Tokenizer& tokenizer = call.chat().tokenizer();
  const auto tokens = read_tokens(call.body["tokens"], tokenizer, Controls::as_tokens, false);
  return json_response(JsonObject{{"content", tokenizer.decode(tokens)}});
}

HttpResponse apply_template(const Call& call) {
  return json_response(JsonObject{{"prompt", call.chat().prompt_text(read_chat(call))}});
}

}  // namespace hearth::api
