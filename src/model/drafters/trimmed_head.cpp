#include "model/drafters/trimmed_head.h"

#include <algorithm>

#include "model/checkpoint/rearrange.h"

namespace hearth {
namespace {

constexpr float kForgetting = 1.0F / 48;  // for each token
constexpr float kMostLacking = 0.1F;      // about where lost guesses cost what the whole head does

bool is_one_character(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; }) == 1;
}

// Tokenizers number their merges from the commonest down. Single characters (in SentencePiece) and special tokens may
// come after all of them, so the first of each of those kinds are kept too.
std::vector<int64_t> common_tokens(const Metadata& metadata, int vocabulary, int size) {
  constexpr int64_t kControl = 3, kUserDefined = 4;
  const std::span<const std::string_view> texts = metadata.texts("tokenizer.ggml.tokens");
  const std::span<const int64_t> kinds = metadata.integers("tokenizer.ggml.token_type");
  int characters = size / 32, specials = size / 64;
  std::vector<int64_t> tokens;
  for (int token = 0; token < vocabulary; ++token) {
    const bool is_special = token < std::ssize(kinds) && (kinds[token] == kControl || kinds[token] == kUserDefined);
    const bool is_character = token < std::ssize(texts) && is_one_character(texts[token]);
    if (token < size || (is_character && characters-- > 0) || (is_special && specials-- > 0)) tokens.push_back(token);
  }
  return tokens;
}

}  // namespace

void add_trimmed_head(Model& model, const Metadata& metadata, int size) {
  const int vocabulary = model.facts.vocabulary;
  if (size == 0 || size > vocabulary * 3 / 4) return;
  const std::vector<int64_t> tokens = common_tokens(metadata, vocabulary, size);
  const auto count = static_cast<int>(tokens.size());
  std::vector<Op>& ops = model.program.stages[0].ops;
  std::vector<ValueShape>& values = model.program.values;
  Linear linear = std::get<Linear>(ops[ops.size() - 2]);
  Logits logits = std::get<Logits>(ops.back());
  values[logits.in.id].head = Head::whole;
  logits.in = linear.products[0].out = {static_cast<int>(values.size()), 0, count};
  values.push_back({count, Rows::outputs, Head::trimmed});

  Affine& head = linear.products[0].main;
  head.weight = pick_rows(head.weight, count, [&](int64_t row) { return tokens[row]; });
  head.weight.name += " trimmed";
  logits.columns.assign(vocabulary, -1);
  for (int column = 0; column < count; ++column) {
    logits.columns[tokens[column]] = column;
    if (!head.bias.empty()) head.bias[column] = head.bias[tokens[column]];
  }
  if (!head.bias.empty()) head.bias.resize(count);
  ops.emplace_back(std::move(linear));
  ops.emplace_back(std::move(logits));
  model.op_layers.resize(ops.size(), model.facts.layers);
}

HeadChooser::HeadChooser(const Program& program, int sequences)
    : columns_(std::get<Logits>(program.stages.back().ops.back()).columns), lacking_(sequences) {}

void HeadChooser::watch(const Step& step) {
  if (columns_.empty()) return;
  for (const Span& span : step.spans) {
    if (span.role == Role::draft) continue;
    float& share = lacking_.at(span.sequence);
    for (const Token token : span.tokens) {
      if (token >= 0 && token < std::ssize(columns_)) share += kForgetting * ((columns_[token] < 0 ? 1.0F : 0) - share);
    }
  }
}

bool HeadChooser::wants_whole_vocabulary(const Step& step) const {
  return std::ranges::any_of(step.spans, [&](const Span& span) { return lacking_.at(span.sequence) > kMostLacking; });
}

}  // namespace hearth
