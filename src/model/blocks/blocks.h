#pragma once

#include "model/blocks/builder.h"

// The parts that families are made of. A mixer or a feed-forward block reads the residual stream through a norm and
// returns its branch, which the family adds to the stream.
namespace hearth {

// Starts the stream.
void embed_tokens(Builder& model, float scale = 1);

// Ends the program. Without output.weight, the embedding serves as the head.
void output_head(Builder& model, std::string_view norm = "output_norm", Logits logits = {});

struct RopeOptions {
  int dimensions = 0;
  float base = 0;
  bool adjacent = false;
  std::vector<float> divisors;  // [dimensions / 2], or empty
  bool scaled = false;          // by the rope.scaling.* keys
};

// From the rope.* keys and rope_freqs. Call it before the first layer is opened.
RopeOptions read_rope_options(Builder& model, int head_size);
Rope make_rope(const Builder& model, const RopeOptions& options);

struct AttentionOptions {
  int head_size = 0;
  Rope rope;
  std::optional<float> scale;  // unset: 1 / sqrt(head_size)
  int window = 0;
  bool head_norms = false;  // attn_q_norm and attn_k_norm
  bool value_norm = false;  // has no weight
  bool keys_as_values = false;
  bool gated = false;
  bool sinks = false;
  float temperature = 0;
  int temperature_span = 1;
  std::optional<int> shared_cache;  // an earlier layer's, which this one only reads
  std::optional<int> own_cache;     // an existing one, which this layer writes too
  bool cache_only = false;          // no queries and no output
  int ahead = 0;
};

// The head size and rotation that the file gives for every layer.
AttentionOptions read_attention_options(Builder& model, bool adjacent_pairs = false);

struct AttentionBranch {
  Value out;
  int cache = 0;
};

AttentionBranch attention(Builder& model, const AttentionOptions& options);
Value short_convolution(Builder& model);
Value gated_delta_net(Builder& model);

// ffn_gate, ffn_up and ffn_down, with `suffix` after each name.
Value gated_mlp(Builder& model, Norm norm, int width, Activation activation, std::string_view suffix = "");

// ffn_gate_inp, whose output routed_experts() takes.
Product expert_router(Builder& model);
Value routed_experts(Builder& model, Norm norm, Value router_logits, Activation activation);

// Routed experts if the file has any, and otherwise one gated MLP.
Value feed_forward(Builder& model, std::string_view norm, Activation activation = Activation::silu);

// Every layer as attention and then feed_forward(), each behind a norm.
void decoder_layers(Builder& model, const AttentionOptions& options, float residual_scale = 1);

}  // namespace hearth
