#include "base/error.h"
#include "model/blocks/blocks.h"

namespace hearth {
namespace {

Convolution read_convolution(Builder& model, std::string_view taps_key, std::string_view name, int64_t channels) {
  const int taps = model.size(taps_key);
  return {taps, model.floats(name, {taps, channels})};
}

}  // namespace

Value short_convolution(Builder& model) {
  const int64_t width = model.width();
  const Product in_projection{model.affine("shortconv.in_proj", {width, 3 * width})};
  const Value in = model.linear(model.stream, model.norm("attn_norm", model.width()), {in_projection})[0];
  ShortConvolution op{in, read_convolution(model, "shortconv.l_cache", "shortconv.conv.weight", width)};
  return model.project(model.after_mixer(model.emit(std::move(op), width)), "shortconv.out_proj", model.width());
}

Value gated_delta_net(Builder& model) {
  // The keys are borrowed from state-space models.
  DeltaRule op{.key_heads = model.size("ssm.group_count"),
               .value_heads = model.size("ssm.time_step_rank"),
               .head_size = model.size("ssm.state_size")};
  if (op.value_heads % op.key_heads != 0) {
    fail("the model's {} delta-rule value heads cannot share {} key heads evenly", op.value_heads, op.key_heads);
  }
  const int64_t width = model.width();
  const int64_t inner = int64_t{op.value_heads} * op.head_size;
  const int64_t channels = inner + int64_t{2} * op.key_heads * op.head_size;
  const std::vector<Value> projected = model.linear(model.stream, model.norm("attn_norm", model.width()),
                                                    {{model.affine("attn_qkv", {width, channels})},
                                                     {model.affine("attn_gate", {width, inner})},
                                                     {model.affine("ssm_alpha", {width, op.value_heads})},
                                                     {model.affine("ssm_beta", {width, op.value_heads})}});
  op.qkv = projected[0];
  op.z = projected[1];
  op.alpha = projected[2];
  op.beta = projected[3];
  op.convolution = read_convolution(model, "ssm.conv_kernel", "ssm_conv1d.weight", channels);
  op.decay = model.floats("ssm_a", {op.value_heads});
  op.alpha_bias = model.floats("ssm_dt.bias", {op.value_heads});
  op.norm = model.norm("ssm_norm", op.head_size);
  return model.project(model.after_mixer(model.emit(std::move(op), inner)), "ssm_out", model.width());
}

}  // namespace hearth
