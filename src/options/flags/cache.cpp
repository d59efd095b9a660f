#include "base/log.h"
#include "device/cache_code.h"
#include "options/flags/table.h"

namespace hearth {
namespace {

using namespace flag_table;

CacheType to_cache_type(V text) {
  const CacheType type = cache_type_named(text);
  if (name_of(type) != text)
    log_info("the cache type {} is served by {}, which is smaller and closer to f16", text, name_of(type));
  return type;
}

// As in llama.cpp, `unset` leaves the model's own value.
std::optional<float> to_positive(V text, float unset = 0) {
  const float number = to_float(text);
  if (number == unset) return std::nullopt;
  if (!(number >= 1e-6F && number <= 1e12F)) fail("'{}' is not a number from 1e-6 to 1e12", text);
  return number;
}

// clang-format off
constexpr Flag kFlags[] = {
  {"-ctk --cache-type-k", "TYPE", "LLAMA_ARG_CACHE_TYPE_K", kLoading,
   "How keys are cached: f16, bf16, f32, q8_0, q5_1, q5_0, q4_1, iq4_nl, q4_0, turbo4, turbo3 or turbo2 (default: f16)",
   [](O& o, V v) { o.load.cache.keys = to_cache_type(v); }, {}, kSweeps},
  {"-ctv --cache-type-v", "TYPE", "LLAMA_ARG_CACHE_TYPE_V", kLoading, "How values are cached, likewise (default: f16)",
   [](O& o, V v) { o.load.cache.values = to_cache_type(v); }, {}, kSweeps},
  {"--rope-scaling", "none|linear|yarn", "LLAMA_ARG_ROPE_SCALING_TYPE", kSized,
   "How positions are stretched (default: the model's way, or linear)",
   [](O& o, V v) { to_choice(v, "none linear yarn"), o.load.rope.scaling = v; }},
  {"--rope-scale", "N", "LLAMA_ARG_ROPE_SCALE", kSized, "Stretch the context N times (default: the model's factor)",
   [](O& o, V v) { o.load.rope.factor = to_positive(v); }},
  {"--rope-freq-scale", "N", "LLAMA_ARG_ROPE_FREQ_SCALE", kSized, "The same as --rope-scale 1/N",
   [](O& o, V v) {
     const std::optional<float> scale = to_positive(v);
     o.load.rope.factor = scale ? 1 / *scale : scale;
   }},
  {"--rope-freq-base", "N", "LLAMA_ARG_ROPE_FREQ_BASE", kSized, "RoPE's base (default: the model's)",
   [](O& o, V v) {
     o.load.rope.base = to_positive(v);
     if (o.load.rope.base.value_or(2) <= 1) fail("'{}' is not above 1", v);
   }},
  {"--yarn-orig-ctx", "N", "LLAMA_ARG_YARN_ORIG_CTX", kSized, "The context that YaRN stretches (default: the model's)",
   [](O& o, V v) {
     o.load.rope.original_context = to_int(v, 0, kMaxPositions);
     if (o.load.rope.original_context == 0) o.load.rope.original_context.reset();
   }},
  {"--yarn-beta-fast", "N", "LLAMA_ARG_YARN_BETA_FAST", kSized,
   "YaRN keeps the pairs that turn more often than this in that context (default: the model's, or 32)",
   [](O& o, V v) { o.load.rope.beta_fast = to_positive(v, -1); }},
  {"--yarn-beta-slow", "N", "LLAMA_ARG_YARN_BETA_SLOW", kSized,
   "YaRN slows those in full that turn less often than this (default: the model's, or 1)",
   [](O& o, V v) { o.load.rope.beta_slow = to_positive(v, -1); }},
  {"--yarn-ext-factor", "N", "LLAMA_ARG_YARN_EXT_FACTOR", kSized, "", nullptr, "-1 -1.0 1 1.0"},
  {"--yarn-attn-factor", "N", "LLAMA_ARG_YARN_ATTN_FACTOR", kSized, "", nullptr, "-1 -1.0 1 1.0"},
  {"-fa --flash-attn", "[on|off|auto]", "LLAMA_ARG_FLASH_ATTN", kLoading, "attention is always tiled", nullptr, "on auto"},
  {"--swa-full", "", "LLAMA_ARG_SWA_FULL", kChatting, "sliding windows hold only their window", nullptr, "off"},
  {"-dt --defrag-thold", "N", "LLAMA_ARG_DEFRAG_THOLD", kSized, "a cache of pages needs no defragmenting", nullptr},
};
// clang-format on

}  // namespace

std::span<const Flag> cache_flags() { return kFlags; }

}  // namespace hearth
