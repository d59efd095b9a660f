// llama-server's own routes.
#include <nlohmann/json.hpp>

#include "server/api/answers.h"
#include "server/api/requests.h"
#include "server/api/routes.h"
#include "text/utf8.h"

namespace hearth::api {
namespace {

const char* stop_type(Finish finish) {
  return finish == Finish::end_of_turn ? "eos" : finish == Finish::stop_string ? "word" : "limit";
}

Json settings_json(const Request& request, const Engine& engine) {
  const SamplingSettings sampling = request.sampling.or_else(engine.defaults());
  return {{"temperature", *sampling.temperature},
          {"top_k", *sampling.top_k},
          {"top_p", *sampling.top_p},
          {"min_p", *sampling.min_p},
          {"repeat_penalty", *sampling.repeat_penalty},
          {"presence_penalty", *sampling.presence_penalty},
          {"frequency_penalty", *sampling.frequency_penalty},
          {"repeat_last_n", *sampling.repeat_last_n},
          {"n_predict", request.max_tokens},
          {"n_probs", request.top_logprobs.value_or(0)},
          {"ignore_eos", request.ignore_eos},
          {"stop", request.stop}};
}

class NativeFormat : public AnswerFormat {
 public:
  NativeFormat(const ServedModel& model, const Request& request, bool return_tokens)
      : model_(model),
        settings_(settings_json(request, model.chat->engine())),
        wants_logprobs_(request.top_logprobs.has_value()),
        return_tokens_(return_tokens) {}

  Json whole(std::span<const Answer> answers) override {
    Json all;
    for (size_t index = 0; index < answers.size(); ++index) all.push_back(finished(index, answers[index]));
    return answers.size() == 1 ? std::move(all[0]) : std::move(all);
  }

  void begin(size_t, std::string&) override { streamed_tokens_ = 0; }

  void add(size_t index, const Answer& piece, std::string& out) override {
    Json chunk = common(index, piece, true);
    chunk["tokens_predicted"] = streamed_tokens_ += piece.tokens.size();
    append_event(out, chunk);
  }

  void end(std::span<const Answer> so_far, bool, std::string& out) override {
    append_event(out, finished(so_far.size() - 1, so_far.back()));
  }

 private:
  Json common(size_t index, const Answer& answer, bool with_tokens) const {
    Json result;
    result["index"] = index;
    result["id_slot"] = 0;
    result["content"] = answer.text;
    result["stop"] = answer.outcome.finish != Finish::running;
    Json& tokens = result["tokens"] = Json::array();
    for (size_t i = 0; with_tokens && i < answer.tokens.size(); ++i) tokens.push_back(answer.tokens[i].token);
    if (wants_logprobs_ && !answer.tokens.empty()) {
      result["completion_probabilities"] = logprobs_json(answer.tokens, model_.chat->tokenizer().vocabulary());
    }
    return result;
  }

  Json finished(size_t index, const Answer& answer) const {
    const auto& [finish, stop_string, stats] = answer.outcome;
    Json result = common(index, answer, return_tokens_);
    result["model"] = model_.name;
    result["stop_type"] = stop_type(finish);
    result["stopping_word"] = stop_string;
    result["truncated"] = finish == Finish::context_full;
    result["tokens_predicted"] = stats.generated_tokens;
    result["tokens_evaluated"] = stats.prompt_tokens;
    result["tokens_cached"] = stats.prompt_tokens + std::max(stats.generated_tokens - 1, 0);  // now, not before
    result["generation_settings"] = settings_;
    result["generation_settings"]["seed"] = stats.seed;
    result["timings"] = timings_json(stats);
    return result;
  }

  const ServedModel& model_;
  Json settings_;
  bool wants_logprobs_, return_tokens_;
  size_t streamed_tokens_ = 0;
};

}  // namespace

HttpResponse health(const Call&) { return json_response({{"status", "ok"}}); }

HttpResponse native_completion(const Call& call) {
  const Json body = parse_body(call.http.body);
  Order order = read_order(body, call);
  order.prompts = read_prompts(body, call.model.chat->tokenizer());
  if (const std::optional<int> top = integer_field(body, "n_probs"); top > 0) order.options.top_logprobs = top;
  const auto format =
      std::make_shared<NativeFormat>(call.model, order.options, flag_field(body, "return_tokens", false));
  return answer(call, std::move(order), format);
}

HttpResponse tokenize(const Call& call) {
  const Json body = parse_body(call.http.body);
  const Tokenizer& tokenizer = call.model.chat->tokenizer();
  const Controls controls = flag_field(body, "parse_special", true) ? Controls::as_tokens : Controls::as_text;
  const auto tokens = read_tokens(field(body, "content"), tokenizer, controls, flag_field(body, "add_special", false));
  Json response;
  Json& listed = response["tokens"] = tokens;
  if (flag_field(body, "with_pieces", false)) {
    for (size_t i = 0; i < tokens.size(); ++i) {
      const std::string_view piece = tokenizer.vocabulary().piece(tokens[i]);
      listed[i] = {{"id", tokens[i]}, {"piece", valid_utf8(piece) == piece ? Json(piece) : bytes_json(piece)}};
    }
  }
  return json_response(response);
}

HttpResponse detokenize(const Call& call) {
  const Json body = parse_body(call.http.body);
  const Tokenizer& tokenizer = call.model.chat->tokenizer();
  const auto tokens = read_tokens(field(body, "tokens"), tokenizer, Controls::as_tokens, false);
  return json_response({{"content", valid_utf8(tokenizer.decode(tokens))}});
}

HttpResponse apply_template(const Call& call) {
  return json_response({{"prompt", call.model.chat->prompt_text(read_conversation(parse_body(call.http.body), call))}});
}

}  // namespace hearth::api
