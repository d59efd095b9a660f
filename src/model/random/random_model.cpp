#include "model/random/random_model.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "model/drafters/mtp_layout.h"
#include "model/families/families.h"
#include "model/random/random_source.h"
#include "model/random/shapes.h"

namespace hearth {
namespace {

constexpr std::string_view kChatTemplate =
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";

using Words = std::vector<std::string_view>;

Words split(std::string_view text, char separator) {
  Words words;
  for (size_t start = 0; start < text.size();) {
    words.push_back(text.substr(start, text.find(separator, start) - start));
    start += words.back().size() + 1;
  }
  return words;
}

bool same_letters(std::string_view a, std::string_view b) {
  return std::ranges::equal(a, b, [](unsigned char x, unsigned char y) { return std::tolower(x) == std::tolower(y); });
}

template <class T>
std::optional<T> parse(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

// A name may go on as its repository's does: "gemma-4-31B-it".
const ModelShape& shape_named(std::string_view name) {
  for (const auto shapes : {tiny_shapes(), published_shapes()}) {
    for (const ModelShape& shape : shapes) {
      if (same_letters(name, shape.name)) return shape;
    }
  }
  std::string known;
  for (const ModelShape& shape : published_shapes()) {
    if (same_letters(name.substr(0, shape.name.size() + 1), std::string(shape.name) + '-')) return shape;
    known.append(known.empty() ? "" : ", ").append(shape.name);
  }
  fail("there is no random model '{}'; choose from {}", name, known);
}

std::optional<TypeMix> mix_named(std::string_view name) {
  if (same_letters(name, "Q4_K_M")) return TypeMix{TypeMix::Recipe::q4_k_m};
  if (same_letters(name, "UD-Q4_K_M")) return TypeMix{TypeMix::Recipe::ud_q4_k_m};
  for (const WeightInfo& info : weight_types()) {
    if (same_letters(name, info.name)) return TypeMix{TypeMix::Recipe::uniform, info.type};
  }
  return std::nullopt;
}

// Byte-level BPE spells each byte as a printable character: itself, or one from U+0100 on.
std::vector<std::string> byte_tokens() {
  std::vector<std::string> tokens;
  int next_spare = 256;
  for (int byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
    const int code = printable ? byte : next_spare++;
    tokens.push_back(code < 128
                         ? std::string{static_cast<char>(code)}
                         : std::string{static_cast<char>(0xC0 | code >> 6), static_cast<char>(0x80 | (code & 63))});
  }
  return tokens;
}

void add_vocabulary(Metadata& metadata, int64_t size) {
  constexpr int kStart = 256;
  constexpr int kEnd = 257;
  std::vector<std::string> tokens = byte_tokens();
  tokens.insert(tokens.end(), {"<|im_start|>", "<|im_end|>", "~~"});
  if (size < std::ssize(tokens) || size > 1 << 20)
    fail("a random model's vocabulary must have from 259 to 1048576 tokens");
  while (std::ssize(tokens) < size) tokens.push_back(tokens[' '] + 'w' + std::to_string(tokens.size()));
  std::vector<int64_t> kinds(size, 1);  // normal
  kinds[kStart] = kinds[kEnd] = 3;      // control
  metadata.set_text("tokenizer.ggml.model", "gpt2");
  metadata.set_text("tokenizer.ggml.pre", "qwen2");
  metadata.set_texts("tokenizer.ggml.tokens", std::move(tokens));
  metadata.set_integers("tokenizer.ggml.token_type", std::move(kinds));
  metadata.set_texts("tokenizer.ggml.merges", {"~ ~"});
  metadata.set_integer("tokenizer.ggml.bos_token_id", kStart);
  metadata.set_integer("tokenizer.ggml.eos_token_id", kEnd);
  metadata.set_flag("tokenizer.ggml.add_bos_token", false);
  metadata.set_text("tokenizer.chat_template", std::string(kChatTemplate));
}

bool take_ending(std::string_view& name, std::string_view ending) {
  if (name.size() <= ending.size() || !same_letters(name.substr(name.size() - ending.size()), ending)) return false;
  name.remove_suffix(ending.size());
  return true;
}

// The published assistants have three sliding layers and a global one, and are narrower for the smallest model.
Metadata assistant_header(const Metadata& target) {
  Metadata header;
  for (const auto& [key, value] : target.entries()) {
    header.set(key.starts_with("gemma4.") ? "gemma4-assistant" + key.substr(key.find('.')) : key, value);
  }
  const std::span<const int64_t> slides = target.integers("gemma4.attention.sliding_window_pattern");
  const std::span<const int64_t> kv_heads = target.integers("gemma4.attention.head_count_kv");
  const auto kv_heads_of = [&](int kind) {
    return kv_heads[std::min<size_t>(std::ranges::find(slides, kind) - slides.begin(), kv_heads.size() - 1)];
  };
  const int64_t outer = target.integer("gemma4.embedding_length"),
                heads = target.integer("gemma4.attention.head_count");
  const bool is_narrow = outer <= 2560;
  const int64_t width = is_narrow ? std::min<int64_t>(256, outer / 2) : 1024;
  const std::string prefix = "gemma4-assistant.";
  for (const auto& [key, value] : {std::pair<const char*, int64_t>{"block_count", 4},
                                   {"nextn_predict_layers", 4},
                                   {"attention.shared_kv_layers", 4},
                                   {"embedding_length", width},
                                   {"embedding_length_out", outer},
                                   {"embedding_length_per_layer_input", 0},
                                   {"feed_forward_length", 8 * width},
                                   {"attention.head_count", is_narrow ? std::max(heads / 2, kv_heads_of(1)) : heads}}) {
    header.set_integer(prefix + key, value);
  }
  header.set_integers(prefix + "attention.sliding_window_pattern", {1, 1, 1, 0}, ValueType::boolean);
  header.set_integers(prefix + "attention.head_count_kv",
                      {kv_heads_of(1), kv_heads_of(1), kv_heads_of(1), kv_heads_of(0)});
  header.set_text("general.architecture", "gemma4-assistant");
  return header;
}

class RandomModel {
 public:
  explicit RandomModel(std::string_view name)
      : with_mtp_(take_ending(name, "-MTP")), as_assistant_(take_ending(name, "-assistant")) {
    const ModelShape& shape = shape_named(name);
    if ((with_mtp_ && !shape.architecture.starts_with("qwen35")) || (as_assistant_ && shape.architecture != "gemma4")) {
      fail("{} has no {}", shape.name, with_mtp_ ? "MTP block" : "assistant");
    }
    prefix_ = std::string(shape.architecture) + '.';
    Metadata& metadata = file_.metadata;
    metadata.set_text("general.architecture", std::string(shape.architecture));
    metadata.set_text("general.name", std::string(shape.name) + " (random weights)");
    for (const auto& [key, value] : {std::pair{"vocab_size", shape.vocabulary},
                                     {"block_count", shape.layers},
                                     {"context_length", shape.context},
                                     {"embedding_length", shape.width},
                                     {"feed_forward_length", shape.mlp_width},
                                     {"attention.head_count", shape.heads},
                                     {"attention.head_count_kv", shape.kv_heads},
                                     {"attention.key_length", shape.head_size},
                                     {"attention.value_length", shape.head_size},
                                     {"rope.dimension_count", shape.head_size}}) {
      metadata.set_integer(prefix_ + key, value);
    }
    metadata.set_number(prefix_ + "rope.freq_base", shape.rope_base);
    metadata.set_number(prefix_ + "attention.layer_norm_rms_epsilon", shape.epsilon);
    for (const std::string_view extras : {common_extras(shape.architecture), shape.extras}) {
      for (const std::string_view word : split(extras, ' ')) apply(word);
    }
  }

  // A word as in ModelShape::extras.
  void apply(std::string_view word) {
    const size_t equals = word.find('=');
    if (equals == std::string_view::npos) {
      optional_tensors_.emplace(word);
      return;
    }
    const std::string key = prefix_ + std::string(word.substr(0, equals));
    const std::string_view value = word.substr(equals + 1);
    if (const auto integer = parse<uint32_t>(value)) return file_.metadata.set_integer(key, *integer);
    if (const auto number = parse<double>(value)) return file_.metadata.set_number(key, *number);
    std::vector<int64_t> list;
    for (const std::string_view entry : split(value, ',')) {
      const auto integer = parse<int>(entry);
      if (!integer) return file_.metadata.set_text(key, std::string(value));
      list.push_back(*integer);
    }
    file_.metadata.set_integers(key, std::move(list));
  }

  // Few layers, narrow MLPs and a short window; every kind of layer stays.
  void shrink() {
    const int shared = file_.metadata.integer(prefix_ + "attention.shared_kv_layers", 0) != 0 ? 6 : 0;
    for (const auto& [name, limit] : {std::pair{"block_count", prefix_ == "gemma4." ? 6 + shared : 4},
                                      {"vocab_size", 2048},
                                      {"feed_forward_length", 512},
                                      {"expert_count", 16},
                                      {"expert_feed_forward_length", 704},
                                      {"attention.sliding_window", 48},
                                      {"attention.shared_kv_layers", shared}}) {
      if (file_.metadata.integer(prefix_ + name, 0) > limit) file_.metadata.set_integer(prefix_ + name, limit);
    }
  }

  ModelFile finish(TypeMix mix, uint64_t seed) && {
    repeat_over_layers("attention.head_count_kv", ValueType::i32);
    repeat_over_layers("attention.sliding_window_pattern", ValueType::boolean);
    add_vocabulary(file_.metadata, file_.metadata.integer(prefix_ + "vocab_size"));
    optional_tensors_.emplace("nextn.shared_head_norm.weight");
    RandomSource source(file_, std::move(optional_tensors_), mix, seed);
    Model model = build_model(file_.metadata, source);
    if (as_assistant_) {
      ModelFile assistant{assistant_header(file_.metadata)};
      RandomSource own(assistant, {"rope_freqs.weight", "layer_output_scale.weight"}, mix, seed + 1);
      attach_drafter(std::move(model), assistant.metadata, own);
      return assistant;
    }
    if (with_mtp_) {
      count_mtp_layer(file_.metadata);
      attach_drafter(std::move(model), file_.metadata, source);
    }
    return std::move(file_);
  }

 private:
  void repeat_over_layers(const char* name, ValueType type) {
    const std::span<const int64_t> pattern = file_.metadata.integers(prefix_ + name);
    if (pattern.size() < 2) return;
    std::vector<int64_t> entries(std::clamp<int64_t>(file_.metadata.integer(prefix_ + "block_count"), 0, kMostLayers));
    for (size_t layer = 0; layer < entries.size(); ++layer) entries[layer] = pattern[layer % pattern.size()];
    file_.metadata.set_integers(prefix_ + name, std::move(entries), type);
  }

  bool with_mtp_, as_assistant_;
  std::string prefix_;
  ModelFile file_;
  std::set<std::string, std::less<>> optional_tensors_;
};

}  // namespace

ModelFile random_model(std::string_view description, uint64_t seed) {
  const Words parts = split(description, ':');
  RandomModel model(parts.empty() ? "" : parts[0]);
  TypeMix mix;
  for (const std::string_view part : std::span(parts).subspan(1)) {
    if (same_letters(part, "small")) {
      model.shrink();
    } else if (const auto named = mix_named(part)) {
      mix = *named;
    } else if (part.find('=') != std::string_view::npos) {
      model.apply(part);
    } else {
      fail("'{}' in random:{} is not a weight type, Q4_K_M, UD-Q4_K_M, small or KEY=VALUE", part, description);
    }
  }
  return std::move(model).finish(mix, seed);
}

std::vector<std::string> tiny_model_names() {
  std::vector<std::string> names;
  for (const ModelShape& shape : tiny_shapes()) names.emplace_back(shape.name);
  return names;
}

ModelFile tiny_model(std::string_view name, WeightType type, uint64_t seed) {
  return RandomModel(name).finish({TypeMix::Recipe::uniform, type}, seed);
}

}  // namespace hearth
