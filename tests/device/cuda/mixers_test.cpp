#include <cmath>

#include "device/cuda/harness.h"

namespace hearth::cuda {
namespace {

constexpr double kTolerance = 4e-3;

// A prompt in two cuts, then generated tokens alone and together, across the edge of a page.
std::vector<Span> conversation() {
  return {make_span(1, 0, 64, Role::prompt, 5),     make_span(1, 64, 126, Role::prompt, 20),
          make_span(1, 190, 1, Role::generated, 1), make_span(1, 191, 1, Role::generated, 1),
          make_span(1, 192, 1, Role::generated, 1), make_span(1, 193, 3, Role::generated, 3),
          make_span(1, 196, 2, Role::prompt, 2),    make_span(1, 0, 1, Role::generated, 1),
          make_span(1, 1, 2, Role::prompt, 2)};
}

struct AttentionCase {
  int heads, kv_heads, size, window, rotated;
  bool gated, adjacent, extras;
};

class EachAttention : public OnGpu, public testing::WithParamInterface<AttentionCase> {};

TEST_P(EachAttention, MatchesTheReference) {
  const AttentionCase& shape = GetParam();
  ProgramBuilder builder;
  builder.program.caches = {{shape.kv_heads, shape.size, shape.window}};
  Attention op{.q = builder.noise(shape.heads * shape.size * (shape.gated ? 2 : 1)),
               .k = builder.noise(shape.kv_heads * shape.size),
               .v = builder.noise(shape.kv_heads * shape.size),
               .heads = shape.heads,
               .gated = shape.gated,
               .rope = {random_floats(shape.rotated / 2, 0, 1, 1), shape.adjacent, 1.2F},
               .scale = 1 / std::sqrt(static_cast<float>(shape.size)),
               .out = builder.value(shape.heads * shape.size)};
  if (shape.extras) {
    op.q_norm = {shape.size, 1e-6F, random_floats(shape.size, 0.5F, 1.5F, 2)};
    op.k_norm = {shape.size, 1e-6F, random_floats(shape.size, 0.5F, 1.5F, 3)};
    op.v_norm = {shape.size, 1e-6F};
    op.sinks = random_floats(shape.heads, 0, 5, 4);
    op.temperature = 0.3F;
    op.temperature_span = 50;
  }
  builder.add(op);
  const Program program = builder.finish(op.out);
  expect_like_reference(*load(program, kTestCapacity), program, conversation(), kTolerance);
}

INSTANTIATE_TEST_SUITE_P(Cuda, EachAttention,
                         testing::Values(AttentionCase{6, 2, 64, 0, 64, false, true, false},
                                         AttentionCase{18, 1, 64, 70, 64, false, false, true},
                                         AttentionCase{2, 2, 96, 0, 96, false, true, true},
                                         AttentionCase{2, 1, 128, 48, 128, false, false, false},
                                         AttentionCase{2, 1, 256, 0, 64, true, false, true},
                                         AttentionCase{1, 1, 512, 0, 512, false, false, true}),
                         [](const auto& each) {
                           return std::to_string(each.param.heads) + "x" + std::to_string(each.param.size);
                         });

using Mixers = OnGpu;

TEST_F(Mixers, ShortConvolutionMatchesTheReference) {
  ProgramBuilder builder;
  const Value in = builder.noise(3 * 160), out = builder.value(160);
  builder.add(ShortConvolution{in, {3, random_floats(size_t{3} * 160, -1, 1, 1)}, out});
  const Program program = builder.finish(out);
  expect_like_reference(*load(program, kTestCapacity), program, conversation(), kTolerance);
}

TEST_F(Mixers, DeltaRuleMatchesTheReference) {
  ProgramBuilder builder;
  const int key_heads = 2, value_heads = 6, channels = (2 * key_heads + value_heads) * 128;
  const DeltaRule op{builder.noise(channels),
                     builder.noise(value_heads * 128),
                     builder.noise(value_heads),
                     builder.noise(value_heads),
                     key_heads,
                     value_heads,
                     128,
                     {4, random_floats(size_t{4} * channels, -1, 1, 1)},
                     {-0.001F, -0.01F, -0.1F, -0.5F, -3, -30},
                     random_floats(value_heads, -1, 1, 3),
                     {128, 1e-6F, random_floats(128, 0.5F, 1.5F, 4)},
                     builder.value(value_heads * 128)};
  builder.add(op);
  const Program program = builder.finish(op.out);
  expect_like_reference(*load(program, kTestCapacity), program, conversation(), kTolerance);
}

}  // namespace
}  // namespace hearth::cuda
