// OpenAI's chat completions, completions and model list, with llama-server's additions.
#include <fmt/format.h>

#include <ctime>
#include <nlohmann/json.hpp>
#include <random>

#include "format/model_file.h"
#include "server/api/answers.h"
#include "server/api/requests.h"
#include "server/api/routes.h"
#include "text/utf8.h"

namespace hearth::api {
namespace {

std::string new_id(std::string_view prefix) {
  std::random_device random;
  return fmt::format("{}-{:08x}{:08x}{:08x}", prefix, random(), random(), random());
}

const char* finish_reason(const Outcome& outcome) {
  return outcome.finish == Finish::end_of_turn || outcome.finish == Finish::stop_string ? "stop" : "length";
}

// What both kinds of completion share. They differ in how a choice holds its text and log-probabilities.
class OpenAiFormat : public AnswerFormat {
 public:
  bool has_named_error_codes() const override { return true; }

  Json whole(std::span<const Answer> answers) override {
    Json response = envelope_;
    for (size_t index = 0; index < answers.size(); ++index) {
      response["choices"].push_back(choice(index, answers[index], false));
    }
    response["usage"] = usage(answers);
    response["timings"] = timings_json(answers.back().outcome.stats);
    return response;
  }

  void add(size_t index, const Answer& piece, std::string& out) override {
    if (!piece.text.empty() || wants_logprobs_) append_choice(out, choice(index, piece, true));
  }

  void end(std::span<const Answer> so_far, bool last, std::string& out) override {
    Json chunk = envelope_;
    chunk["choices"].push_back(choice(so_far.size() - 1, so_far.back(), true));
    if (last && wants_usage_) {
      append_event(out, std::exchange(chunk, envelope_));
      chunk["usage"] = usage(so_far);
    }
    chunk["timings"] = timings_json(so_far.back().outcome.stats);
    append_event(out, chunk);
    if (last) out += "data: [DONE]\n\n";
  }

 protected:
  OpenAiFormat(const Call& call, const Json& body, const Order& order, std::string id, const char* object)
      : vocabulary_(call.model.chat->tokenizer().vocabulary()),
        envelope_{{"id", std::move(id)},
                  {"object", object},
                  {"created", std::time(nullptr)},
                  {"model", call.model.name},
                  {"system_fingerprint", "hearth"},
                  {"choices", Json::array()}},
        choices_per_prompt_(order.choices_per_prompt),
        wants_logprobs_(order.options.top_logprobs.has_value()),
        wants_usage_(flag_field(field(body, "stream_options"), "include_usage", false)) {}

  virtual void put_text(Json& choice, const std::string& text, bool streamed) const = 0;
  virtual Json logprobs(size_t index, std::span<const GeneratedToken> tokens) = 0;

  Json choice(size_t index, const Answer& answer, bool streamed) {
    Json result;
    result["index"] = index;
    result["finish_reason"] = answer.outcome.finish == Finish::running ? Json() : Json(finish_reason(answer.outcome));
    result["logprobs"] = wants_logprobs_ && !answer.tokens.empty() ? logprobs(index, answer.tokens) : Json();
    put_text(result, answer.text, streamed);
    return result;
  }

  // Borrows the envelope, which costs less for each token than copying it.
  void append_choice(std::string& out, Json one) {
    Json& choices = envelope_["choices"];
    choices.push_back(std::move(one));
    append_event(out, envelope_);
    choices.clear();
  }

  const Vocabulary& vocabulary_;

 private:
  Json usage(std::span<const Answer> answers) const {
    int prompt = 0, cached = 0, completion = 0;
    for (size_t index = 0; index < answers.size(); ++index) {
      const GenerationStats& stats = answers[index].outcome.stats;
      completion += stats.generated_tokens;
      if (index % choices_per_prompt_ != 0) continue;
      prompt += stats.prompt_tokens;
      cached += stats.cached_tokens;
    }
    return {{"prompt_tokens", prompt},
            {"completion_tokens", completion},
            {"total_tokens", prompt + completion},
            {"prompt_tokens_details", {{"cached_tokens", cached}}}};
  }

  Json envelope_;
  size_t choices_per_prompt_;
  bool wants_logprobs_, wants_usage_;
};

class ChatFormat : public OpenAiFormat {
 public:
  ChatFormat(const Call& call, const Json& body, const Order& order)
      : OpenAiFormat(call, body, order, new_id("chatcmpl"),
                     order.stream ? "chat.completion.chunk" : "chat.completion") {}

  void begin(size_t index, std::string& out) override {
    Json opening = choice(index, {}, true);
    opening["delta"] = {{"role", "assistant"}, {"content", nullptr}};
    append_choice(out, std::move(opening));
  }

 private:
  void put_text(Json& choice, const std::string& text, bool streamed) const override {
    Json& message = choice[streamed ? "delta" : "message"] = Json::object();
    if (!streamed) message["role"] = "assistant";
    if (!streamed || !text.empty()) message["content"] = text;
  }

  Json logprobs(size_t, std::span<const GeneratedToken> tokens) override {
    return {{"content", logprobs_json(tokens, vocabulary_)}};
  }
};

class CompletionFormat : public OpenAiFormat {
 public:
  CompletionFormat(const Call& call, const Json& body, const Order& order)
      : OpenAiFormat(call, body, order, new_id("cmpl"), "text_completion") {}

 private:
  void put_text(Json& choice, const std::string& text, bool) const override { choice["text"] = text; }

  // llama-server's `content`, beside OpenAI's four lists.
  Json logprobs(size_t index, std::span<const GeneratedToken> tokens) override {
    if (std::exchange(index_, index) != index) characters_ = 0;
    Json result = {{"content", logprobs_json(tokens, vocabulary_)}};
    for (const GeneratedToken& token : tokens) {
      Json top = Json::object();
      for (const TokenLogprob& other : token.top)
        top.emplace(valid_utf8(vocabulary_.piece(other.token)), other.logprob);
      result["tokens"].push_back(vocabulary_.piece(token.token));
      result["token_logprobs"].push_back(token.logprob);
      result["top_logprobs"].push_back(std::move(top));
      result["text_offset"].push_back(characters_);
      for (const char byte : vocabulary_.shown_piece(token.token)) characters_ += !is_continuation_byte(byte);
    }
    return result;
  }

  size_t index_ = 0;
  size_t characters_ = 0;  // of that choice so far
};

}  // namespace

HttpResponse openai_chat(const Call& call) {
  const Json body = parse_body(call.http.body);
  Order order = read_order(body, call);
  order.prompts.emplace_back(read_conversation(body, call));
  const std::optional<int> top = integer_field(body, "top_logprobs");
  if (flag_field(body, "logprobs", false)) {
    order.options.top_logprobs = top.value_or(0);
  } else if (top > 0) {
    fail(R"("top_logprobs" needs "logprobs": true)");
  }
  const auto format = std::make_shared<ChatFormat>(call, body, order);
  return answer(call, std::move(order), format);
}

HttpResponse openai_completion(const Call& call) {
  const Json body = parse_body(call.http.body);
  Order order = read_order(body, call);
  order.prompts = read_prompts(body, call.model.chat->tokenizer());
  order.options.top_logprobs = integer_field(body, "logprobs");
  const auto format = std::make_shared<CompletionFormat>(call, body, order);
  return answer(call, std::move(order), format);
}

HttpResponse list_models(const Call& call) {
  static const std::time_t created = std::time(nullptr);
  const auto& [name, file, chat] = call.model;
  const Vocabulary& vocabulary = chat->tokenizer().vocabulary();
  const std::string family(file->metadata.text("general.architecture", ""));
  const Json meta = {{"vocab_type", vocabulary.model() == TokenizerModel::sentence_piece ? 1 : 2},
                     {"n_vocab", vocabulary.size()},
                     {"n_ctx", chat->engine().context()},
                     {"n_ctx_train", file->metadata.integer(family + ".context_length", 0)},
                     {"n_embd", file->metadata.integer(family + ".embedding_length", 0)},
                     {"n_params", file->parameter_count()},
                     {"size", file->tensor_bytes()}};
  // Clients recognise this dialect of the API by `owned_by`.
  const Json model = {{"id", name},         {"aliases", Json::array()}, {"tags", Json::array()}, {"object", "model"},
                      {"created", created}, {"owned_by", "llamacpp"},   {"meta", meta}};
  const Json ollama_model = {{"name", name}, {"model", name}, {"capabilities", Json::array({"completion"})}};
  return json_response({{"object", "list"}, {"data", Json::array({model})}, {"models", Json::array({ollama_model})}});
}

}  // namespace hearth::api
