#include "base/error.h"
#include "model/blocks/blocks.h"

namespace hearth {

Value gated_mlp(Builder& model, Norm norm, int width, Activation activation, std::string_view suffix) {
  const std::string ending(suffix);
  const Product gate_and_up{.main = model.affine("ffn_gate" + ending, {model.width(), width}),
                            .activation = activation,
                            .up = model.affine("ffn_up" + ending, {model.width(), width})};
  const Value hidden = model.linear(model.stream, std::move(norm), {gate_and_up})[0];
  return model.project(hidden, "ffn_down" + ending, model.width());
}

Product expert_router(Builder& model) {
  return {model.affine("ffn_gate_inp", {model.width(), model.size("expert_count")})};
}

Value routed_experts(Builder& model, Norm norm, Value router_logits, Activation activation) {
  const int experts = router_logits.width;
  const int64_t width =
      model.size(model.has_key("expert_feed_forward_length") ? "expert_feed_forward_length" : "feed_forward_length");
  Experts op{.in = model.stream,
             .norm = std::move(norm),
             .router_logits = router_logits,
             .used = model.size("expert_used_count"),
             .activation = activation};
  if (op.used > experts) fail("the model uses {} experts for each token, but has only {}", op.used, experts);
  if (model.has("ffn_gate_up_exps.weight")) {
    const Tensor fused = model.matrix("ffn_gate_up_exps.weight", {model.width(), 2 * width, experts});
    op.gate = {slice_rows(fused, 0, width)};
    op.up = {slice_rows(fused, width, width)};
  } else {
    op.gate = model.affine("ffn_gate_exps", {model.width(), width, experts});
    op.up = model.affine("ffn_up_exps", {model.width(), width, experts});
  }
  op.down = model.affine("ffn_down_exps", {width, model.width(), experts});
  if (model.has("ffn_down_exps.scale")) op.scale = model.floats("ffn_down_exps.scale", {experts});
  return model.emit(std::move(op), model.width());
}

Value feed_forward(Builder& model, std::string_view norm, Activation activation) {
  const Norm weights = model.norm(norm, model.width());
  if (model.count("expert_count", 0) == 0) {
    return gated_mlp(model, weights, model.size("feed_forward_length"), activation);
  }
  const Value router_logits = model.linear(model.stream, weights, {expert_router(model)})[0];
  return routed_experts(model, weights, router_logits, activation);
}

}  // namespace hearth
