#include "model/random/shapes.h"

namespace hearth {

// clang-format off
std::span<const ModelShape> published_shapes() {
  static constexpr ModelShape kShapes[] = {
    // name             family       vocab layers context width    MLP heads  KV size  RoPE epsilon
    {"SmolLM2-135M",    "llama",      49152, 30,   8192,  576,  1536,  9,  3,  64,  1e5F, 1e-5F},
    {"Llama-3.2-1B",    "llama",     128256, 16, 131072, 2048,  8192, 32,  8,  64,  5e5F, 1e-5F, "rope_freqs.weight"},
    {"Llama-3.1-8B",    "llama",     128256, 32, 131072, 4096, 14336, 32,  8, 128,  5e5F, 1e-5F,
     "rope_freqs.weight output.weight"},
    {"Ministral-3-3B",  "mistral3",  131072, 26, 262144, 3072,  9216, 32,  8, 128,  1e6F, 1e-5F},
    {"granite-4.1-8b",  "granite",   100352, 40, 131072, 4096, 12800, 32,  8, 128,  1e7F, 1e-5F, "output.weight"},
    {"LFM2.5-1.2B",     "lfm2",       65536, 16, 128000, 2048,  8192, 32,  8,  64,  1e6F, 1e-5F,
     "attention.head_count_kv=0,0,8,0,0,8,0,0,8,0,8,0,8,0,8,0"},
    {"Qwen2.5-0.5B",    "qwen2",     151936, 24,  32768,  896,  4864, 14,  2,  64,  1e6F, 1e-6F},
    {"Qwen3-0.6B",      "qwen3",     151936, 28,  40960, 1024,  3072, 16,  8, 128,  1e6F, 1e-6F},
    {"Qwen3-30B-A3B",   "qwen3moe",  151936, 48,  40960, 2048,  6144, 32,  4, 128,  1e6F, 1e-6F,
     "output.weight expert_count=128 expert_used_count=8 expert_feed_forward_length=768"},
    {"Qwen3.5-0.8B",    "qwen35",    248320, 24, 262144, 1024,  3584,  8,  2, 256,  1e7F, 1e-6F,
     "ssm.time_step_rank=16 ssm.inner_size=2048"},
    {"Qwen3.5-4B",      "qwen35",    248320, 32, 262144, 2560,  9216, 16,  4, 256,  1e7F, 1e-6F},
    {"Qwen3.5-9B",      "qwen35",    248320, 32, 262144, 4096, 12288, 16,  4, 256,  1e7F, 1e-6F, "output.weight"},
    {"Qwen3.6-27B",     "qwen35",    248320, 64, 262144, 5120, 17408, 24,  4, 256,  1e7F, 1e-6F,
     "output.weight ssm.time_step_rank=48 ssm.inner_size=6144"},
    {"Qwen3.6-35B-A3B", "qwen35moe", 248320, 40, 262144, 2048,   512, 16,  2, 256,  1e7F, 1e-6F,
     "output.weight expert_count=256 expert_used_count=8 expert_feed_forward_length=512 "
     "expert_shared_feed_forward_length=512"},
    {"gemma-4-E4B",     "gemma4",    262144, 42, 131072, 2560, 10240,  8,  2, 512,  1e6F, 1e-6F,
     "attn_v.weight attention.sliding_window=512 attention.shared_kv_layers=18 embedding_length_per_layer_input=256"},
    {"gemma-4-12B",     "gemma4",    262144, 48, 262144, 3840, 15360, 16,  8, 512,  1e6F, 1e-6F,
     "attention.head_count_kv=8,8,8,8,8,1"},
    {"gemma-4-26B-A4B", "gemma4",    262144, 30, 262144, 2816,  2112, 16,  8, 512,  1e6F, 1e-6F,
     "attention.head_count_kv=8,8,8,8,8,2 expert_count=128 expert_used_count=8 expert_feed_forward_length=704 "
     "ffn_gate_inp.weight"},
    {"gemma-4-31B",     "gemma4",    262144, 60, 262144, 5376, 21504, 32, 16, 512,  1e6F, 1e-6F,
     "attention.head_count_kv=16,16,16,16,16,4"},
    {"gpt-oss-20b",     "gpt-oss",   201088, 24, 131072, 2880,  2880, 64,  8,  64, 1.5e5F, 1e-5F,
     "expert_count=32 expert_used_count=4 expert_feed_forward_length=2880 attention.sliding_window=128"},
  };
  return kShapes;
}

std::span<const ModelShape> tiny_shapes() {
  static constexpr ModelShape kShapes[] = {
    {"tiny-llama",      "llama",     600, 2, 4096, 256, 512, 4, 2,  64, 5e5F, 1e-5F, "rope_freqs.weight"},
    {"tiny-mistral3",   "mistral3",  600, 2, 4096, 256, 256, 4, 1, 128, 1e6F, 1e-5F,
     "attn_qkv.weight rope.scaling.original_context_length=40"},
    {"tiny-granite",    "granite",   600, 2, 4096, 288, 352, 3, 1,  64, 1e7F, 1e-5F,
     "output.weight attention.scale=0.1 logit_scale=2.0"},
    {"tiny-qwen2",      "qwen2",     603, 2, 4096, 448, 256, 7, 1,  64, 1e6F, 1e-6F},
    {"tiny-qwen3",      "qwen3",     600, 2, 4096, 512, 256, 4, 2, 128, 1e6F, 1e-6F},
    {"tiny-qwen3moe",   "qwen3moe",  600, 2, 4096, 256, 256, 2, 2, 128, 1e6F, 1e-6F,
     "output.weight expert_count=8 expert_used_count=3 expert_feed_forward_length=256"},
    {"tiny-lfm2",       "lfm2",      600, 4, 4096, 256, 256, 4, 2,  64, 1e6F, 1e-5F, "attention.head_count_kv=0,0,2,0"},
    {"tiny-qwen35",     "qwen35",    600, 3, 4096, 256, 256, 2, 1, 256, 1e7F, 1e-6F,
     "full_attention_interval=2 ssm.group_count=2 ssm.time_step_rank=6 ssm.inner_size=768"},
    {"tiny-qwen35moe",  "qwen35moe", 600, 2, 4096, 256, 256, 2, 1, 256, 1e7F, 1e-6F,
     "output.weight full_attention_interval=2 ssm.group_count=2 ssm.time_step_rank=4 ssm.inner_size=512 "
     "expert_count=8 expert_used_count=2 expert_feed_forward_length=256 expert_shared_feed_forward_length=256"},
    {"tiny-gemma4",     "gemma4",    600, 5, 4096, 256, 256, 2, 1, 512, 1e6F, 1e-6F,
     "attn_v.weight attention.sliding_window=48 attention.shared_kv_layers=2 "
     "attention.sliding_window_pattern=1,1,0,1,0 embedding_length_per_layer_input=256"},
    {"tiny-gemma4-moe", "gemma4",    600, 2, 4096, 256, 160, 2, 2, 512, 1e6F, 1e-6F,
     "attention.head_count_kv=2,1 attention.sliding_window=48 attention.sliding_window_pattern=1,0 "
     "expert_count=16 expert_used_count=4 expert_feed_forward_length=96 ffn_gate_inp.weight"},
    {"tiny-gpt-oss",    "gpt-oss",   600, 2, 4096, 320, 160, 8, 1,  64, 1.5e5F, 1e-5F,
     "expert_count=8 expert_used_count=4 expert_feed_forward_length=160 attention.sliding_window=48"},
  };
  return kShapes;
}
// clang-format on

std::string_view common_extras(std::string_view architecture) {
  if (architecture == "mistral3") {
    return "rope.scaling.type=yarn rope.scaling.factor=16.0 rope.scaling.original_context_length=16384 "
           "rope.scaling.yarn_log_multiplier=1.0 attention.temperature_scale=0.1";
  }
  if (architecture == "granite") {
    return "attention.scale=0.0078125 embedding_scale=12.0 residual_scale=0.22 logit_scale=16.0";
  }
  if (architecture == "lfm2") return "shortconv.l_cache=3";
  if (architecture == "qwen2") return "attn_q.bias attn_k.bias attn_v.bias";
  if (architecture.starts_with("qwen35")) {
    return "rope.dimension_count=64 rope.dimension_sections=11,11,10,0 full_attention_interval=4 ssm.conv_kernel=4 "
           "ssm.state_size=128 ssm.group_count=16 ssm.time_step_rank=32 ssm.inner_size=4096";
  }
  if (architecture == "gemma4") {
    return "attention.key_length_swa=256 attention.value_length_swa=256 rope.dimension_count_swa=256 "
           "rope.freq_base_swa=10000.0 attention.sliding_window=1024 attention.sliding_window_pattern=1,1,1,1,1,0 "
           "attention.shared_kv_layers=0 embedding_length_per_layer_input=0 final_logit_softcapping=30.0 "
           "rope_freqs.weight layer_output_scale.weight ffn_gate_up_exps.weight ffn_down_exps.scale";
  }
  if (architecture == "gpt-oss") {
    return "rope.scaling.type=yarn rope.scaling.factor=32.0 rope.scaling.original_context_length=4096 output.weight "
           "attn_q.bias attn_k.bias attn_v.bias attn_output.bias ffn_gate_inp.bias ffn_gate_exps.bias "
           "ffn_up_exps.bias ffn_down_exps.bias";
  }
  return {};
}

}  // namespace hearth
