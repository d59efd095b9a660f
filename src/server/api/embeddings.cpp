// Embeddings, in each protocol that has them.
#include <openssl/evp.h>

#include <cmath>

#include "format/model_file.h"
#include "server/api/delivery.h"
#include "server/api/ollama.h"

namespace hearth {
namespace {

const std::string kPoolingKey = ".pooling_type";  // after the architecture's name

std::optional<Pooling> pooling_in(const Metadata& metadata) {
  constexpr Pooling kByNumber[] = {Pooling::none, Pooling::mean, Pooling::first, Pooling::last};
  const int64_t number = metadata.integer(std::string(metadata.text("general.architecture", "")) + kPoolingKey, 0);
  return number >= 1 && number <= 3 ? std::optional(kByNumber[number]) : std::nullopt;
}

}  // namespace

bool is_embedding_model(const ModelFile& file) { return pooling_in(file.metadata).has_value(); }

namespace api {
namespace {

constexpr size_t kMaxInputs = 2048;
constexpr int kEuclidean = 2;

using Writer = std::function<JsonText(std::span<const Answer>)>;

class EmbeddingFormat : public AnswerFormat {
 public:
  explicit EmbeddingFormat(Writer write) : write_(std::move(write)) {}

  JsonText whole(std::span<const Answer> answers) override { return write_(answers); }

 private:
  Writer write_;
};

// The first `dimensions` values, divided by their `norm`: llama-server's number for none (-1), for the largest value
// brought to 32760 (0), or the p of a p-norm.
struct Scaling {
  size_t dimensions;
  int norm;

  std::vector<float> operator()(std::span<const float> embedding) const {
    std::vector<float> values(embedding.begin(),
                              embedding.begin() + static_cast<ptrdiff_t>(std::min(dimensions, embedding.size())));
    if (norm < 0) return values;
    double largest = 0, sum = 0;
    for (const double value : values) largest = std::max(largest, std::abs(value));
    if (largest == 0) return values;
    for (const double value : values) sum += std::pow(std::abs(value) / largest, norm);
    const double size = norm == 0 ? largest / 32760 : largest * std::pow(sum, 1.0 / norm);
    for (float& value : values) value = static_cast<float>(value / size);
    return values;
  }
};

Scaling read_scaling(const Call& call, int norm) {
  const int width = call.chat().engine().embedding_width(),
            dimensions = call.body["dimensions"].integer().value_or(width);
  if (dimensions < 1 || dimensions > width) fail("\"dimensions\" must be from 1 to {}", width);
  return {static_cast<size_t>(dimensions), call.body["embd_normalize"].integer().value_or(norm)};
}

std::string base64(std::span<const float> values) {
  std::string text((values.size_bytes() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()), reinterpret_cast<const unsigned char*>(values.data()),
                  static_cast<int>(values.size_bytes()));
  return text;
}

int prompt_tokens(std::span<const Answer> answers) {
  int tokens = 0;
  for (const Answer& answer : answers) tokens += answer.outcome.stats.prompt_tokens;
  return tokens;
}

void require_pooling(const Call& call) {
  if (call.settings.defaults.pooling == Pooling::none)
    fail("this route gives one vector for each input, so it needs a --pooling other than none");
}

HttpResponse embed(const Call& call, const char* name, bool truncate, Writer write) {
  const Tokenizer& tokenizer = call.chat().tokenizer();
  Order order{.options = {.max_tokens = 0, .pooling = call.settings.defaults.pooling},
              .prompts = read_prompts(call.body[name], name, tokenizer, kMaxInputs)};
  // A model that pools at its last token was trained with this one there.
  const std::optional<Token> last = call.model.file->metadata.flag("tokenizer.ggml.add_eos_token", false)
                                        ? tokenizer.vocabulary().eos()
                                        : std::nullopt;
  const size_t room = call.chat().engine().context() - 1 - last.has_value();
  for (Prompt& prompt : order.prompts) {
    auto& tokens = std::get<std::vector<Token>>(prompt);
    if (truncate && tokens.size() > room) tokens.resize(room);
    if (last && (tokens.empty() || tokens.back() != *last)) tokens.push_back(*last);
  }
  return answer(call, std::move(order), std::make_shared<EmbeddingFormat>(std::move(write)));
}

bool is_empty(const JsonValue& input) { return input.is("") || input.one_or_more().empty(); }

}  // namespace

Pooling pooling_of(const ModelFile& file) { return pooling_in(file.metadata).value_or(Pooling::last); }

HttpResponse openai_embeddings(const Call& call) {
  require_pooling(call);
  const JsonValue& encoding = call.body["encoding_format"];
  if (!encoding.is_null() && !encoding.is("float") && !encoding.is("base64")) encoding.must_be("float or base64");
  const Scaling scaled = read_scaling(call, kEuclidean);
  return embed(call, "input", false, [&](std::span<const Answer> answers) {
    JsonList data;
    for (const Answer& answer : answers) {
      const std::vector<float> values = scaled(answer.embedding);
      data.add(JsonObject{{"object", "embedding"},
                          {"index", answer.index},
                          {"embedding", encoding.is("base64") ? JsonText(base64(values)) : values}});
    }
    const int tokens = prompt_tokens(answers);
    return JsonObject{{"object", "list"},
                      {"model", call.model.name},
                      {"data", data},
                      {"usage", JsonObject{{"prompt_tokens", tokens}, {"total_tokens", tokens}}}};
  });
}

// A list of vectors for each input: one, or without pooling one for each token, as the model gave it.
HttpResponse native_embeddings(const Call& call) {
  const Scaling scaled = read_scaling(call, call.settings.defaults.pooling == Pooling::none ? -1 : kEuclidean);
  const size_t width = call.chat().engine().embedding_width();
  return embed(call, call.body.has("content") ? "content" : "input", false, [&](std::span<const Answer> answers) {
    JsonList results;
    for (const Answer& answer : answers) {
      JsonList rows;
      for (size_t at = 0; at < answer.embedding.size(); at += width) {
        rows.add(scaled(std::span(answer.embedding).subspan(at, width)));
      }
      results.add(JsonObject{{"index", answer.index}, {"embedding", rows}});
    }
    return results;
  });
}

HttpResponse ollama_embed(const Call& call) {
  require_pooling(call);
  const OllamaEnvelope envelope(call);
  const Scaling scaled = read_scaling(call, kEuclidean);
  const auto write = [&](std::span<const Answer> answers) {
    JsonList vectors;
    for (const Answer& answer : answers) vectors.add(scaled(answer.embedding));
    return envelope.opening()
        .add("embeddings", vectors)
        .add("prompt_eval_count", prompt_tokens(answers))
        .add_all(envelope.durations());
  };
  if (is_empty(call.body["input"])) return json_response(write({}));
  return embed(call, "input", call.body["truncate"].flag().value_or(true), write);
}

HttpResponse ollama_embedding(const Call& call) {
  require_pooling(call);
  if (call.body["prompt"].text().empty()) return json_response(JsonObject{{"embedding", JsonList()}});
  return embed(call, "prompt", false,
               [](std::span<const Answer> answers) { return JsonObject{{"embedding", answers[0].embedding}}; });
}

}  // namespace api
}  // namespace hearth
