#include <bit>
#include <cmath>

#include "base/error.h"
#include "device/cache_layout.h"
#include "model/blocks/blocks.h"

namespace hearth {
namespace {

Product rows_of(const Affine& fused, int64_t first, int64_t count) {
  Affine part{slice_rows(fused.weight, first, count)};
  if (!fused.bias.empty()) part.bias.assign(fused.bias.begin() + first, fused.bias.begin() + first + count);
  return {part};
}

// q unless only the cache is written; then k unless the cache is shared; then v unless the keys serve as values.
std::vector<Product> projections(Builder& model, const AttentionOptions& options, int64_t q_rows, int64_t kv_rows) {
  std::optional<Affine> fused;
  if (!model.has("attn_q.weight") && model.has("attn_qkv.weight")) {
    fused = model.affine("attn_qkv", {model.width(), q_rows + 2 * kv_rows});
  }
  std::vector<Product> products;
  const auto add = [&](std::string_view stem, int64_t first, int64_t rows) {
    products.push_back(fused ? rows_of(*fused, first, rows) : Product{model.affine(stem, {model.width(), rows})});
  };
  if (!options.cache_only) add("attn_q", 0, q_rows);
  if (options.shared_cache) return products;
  add("attn_k", q_rows, kv_rows);
  if (fused || !options.keys_as_values) add("attn_v", q_rows + kv_rows, kv_rows);
  return products;
}

// Where keys and values come from one projection, they differ by a weight in the channels that do not rotate.
void share_still_channels(const Attention& op, KvCache& cache) {
  constexpr float kStill = 1e-20F;  // files stop a pair by dividing its frequency by 1e30
  const std::vector<float>& frequencies = op.rope.frequencies;
  if (op.k.id != op.v.id || !op.k_norm || !op.v_norm || op.rope.adjacent ||
      2 * std::ssize(frequencies) != cache.head_size)
    return;
  int turning = cache.head_size / 2;
  while (turning > 1 && frequencies[turning - 1] < kStill) --turning;
  turning = round_up(turning, 32);
  if (2 * turning >= cache.head_size || !std::has_single_bit(static_cast<unsigned>(cache.head_size))) return;
  cache.turning_pairs = turning;
  cache.key_weight = op.k_norm.weight;
  for (float& weight : cache.key_weight) weight *= op.rope.magnitude;
}

void check_heads(const AttentionOptions& options, int heads, int kv_heads) {
  if (options.head_size % 32 != 0 || options.head_size > kLargestHead) {
    fail("attention heads of size {} are not supported, only multiples of 32 up to {}", options.head_size,
         kLargestHead);
  }
  if (heads % kv_heads != 0) fail("the model's {} attention heads cannot share {} key heads evenly", heads, kv_heads);
  if (2 * std::ssize(options.rope.frequencies) > options.head_size) {
    fail("the model rotates {} dimensions of heads that have {}", 2 * options.rope.frequencies.size(),
         options.head_size);
  }
}

}  // namespace

AttentionOptions read_attention_options(Builder& model, bool adjacent_pairs) {
  const int head_size = model.size("attention.key_length", model.width() / model.size("attention.head_count"));
  RopeOptions rope = read_rope_options(model, head_size);
  rope.adjacent = adjacent_pairs;
  return {.head_size = head_size, .rope = make_rope(model, rope)};
}

AttentionBranch attention(Builder& model, const AttentionOptions& options) {
  const int heads = model.size("attention.head_count");
  const int kv_heads = model.size("attention.head_count_kv", heads);
  check_heads(options, heads, kv_heads);
  const int64_t head_size = options.head_size;
  const std::vector<Value> projected =
      model.linear(model.stream, model.norm("attn_norm", model.width()),
                   projections(model, options, heads * head_size * (options.gated ? 2 : 1), kv_heads * head_size));

  Attention op{.rope = options.rope};
  op.ahead = options.ahead;
  KvCache shape{kv_heads, options.head_size, options.window};
  if (!options.shared_cache) {
    op.k = projected[options.cache_only ? 0 : 1];
    op.v = projected.back();
    if (options.head_norms) op.k_norm = model.norm("attn_k_norm", options.head_size);
    if (options.value_norm) op.v_norm = model.weightless_norm(options.head_size);
    share_still_channels(op, shape);
  }
  const int cache = op.cache = model.use_cache(shape, options.shared_cache ? options.shared_cache : options.own_cache);
  if (options.cache_only) {
    model.add(std::move(op));
    return {.cache = cache};
  }
  op.q = projected[0];
  op.heads = heads;
  op.gated = options.gated;
  op.scale = options.scale.value_or(1 / std::sqrt(static_cast<float>(head_size)));
  op.temperature = options.temperature;
  op.temperature_span = options.temperature_span;
  if (options.head_norms) op.q_norm = model.norm("attn_q_norm", options.head_size);
  if (options.sinks) op.sinks = model.floats("attn_sinks.weight", {heads});
  const Value mixed = model.after_mixer(model.emit(std::move(op), heads * head_size));
  return {model.project(mixed, "attn_output", model.width()), cache};
}

}  // namespace hearth
