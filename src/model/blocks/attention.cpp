#include <cmath>

#include "base/error.h"
#include "model/blocks/blocks.h"

namespace hearth {
namespace {

constexpr int kLargestHead = 512;

Product rows_of(const Affine& fused, int64_t first, int64_t count) {
  Affine part{slice_rows(fused.weight, first, count)};
  if (!fused.bias.empty()) part.bias.assign(fused.bias.begin() + first, fused.bias.begin() + first + count);
  return {part};
}

// q; then k unless the cache is shared; then v unless the keys serve as values.
std::vector<Product> projections(Builder& model, const AttentionOptions& options, int64_t q_rows, int64_t kv_rows) {
  if (!model.has("attn_q.weight") && model.has("attn_qkv.weight")) {
    const Affine fused = model.affine("attn_qkv", {model.width(), q_rows + 2 * kv_rows});
    return {rows_of(fused, 0, q_rows), rows_of(fused, q_rows, kv_rows), rows_of(fused, q_rows + kv_rows, kv_rows)};
  }
  std::vector<Product> products{{model.affine("attn_q", {model.width(), q_rows})}};
  if (options.shared_cache) return products;
  products.push_back({model.affine("attn_k", {model.width(), kv_rows})});
  if (!options.keys_as_values) products.push_back({model.affine("attn_v", {model.width(), kv_rows})});
  return products;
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

  Attention op{.q = projected[0],
               .heads = heads,
               .gated = options.gated,
               .rope = options.rope,
               .scale = options.scale.value_or(1 / std::sqrt(static_cast<float>(head_size))),
               .temperature = options.temperature,
               .temperature_span = options.temperature_span};
  if (options.head_norms) op.q_norm = model.norm("attn_q_norm", options.head_size);
  if (options.sinks) op.sinks = model.floats("attn_sinks.weight", {heads});
  const int cache = op.cache = model.use_cache({kv_heads, options.head_size, options.window}, options.shared_cache);
  if (!options.shared_cache) {
    op.k = projected[1];
    op.v = projected.back();
    if (options.head_norms) op.k_norm = model.norm("attn_k_norm", options.head_size);
    if (options.value_norm) op.v_norm = model.weightless_norm(options.head_size);
  }
  const Value mixed = model.after_mixer(model.emit(std::move(op), heads * head_size));
  return {model.project(mixed, "attn_output", model.width()), cache};
}

}  // namespace hearth
