#include "device/cuda/harness.h"
#include "model/random/random_tensor.h"

namespace hearth::cuda {
namespace {

// Weights and inputs are each rounded to f16 once or twice, by at most 2^-11.
constexpr double kTolerance = 2e-3;

std::vector<Span> every_role(int prompt) {
  return {make_span(0, 0, prompt, Role::prompt, prompt), make_span(0, prompt, 1, Role::generated, 1),
          make_span(0, prompt + 1, 11, Role::generated, 11)};
}

Affine affine(const std::string& name, WeightType type, int columns, int rows, int matrices = 1) {
  return {random_tensor(name, type, columns, rows, matrices),
          random_floats(static_cast<size_t>(rows) * matrices, -0.5F, 0.5F, name.size())};
}

Norm norm(int width, uint64_t seed) { return {width, 1e-5F, random_floats(width, 0.5F, 1.5F, seed)}; }

class EachFormat : public OnGpu, public testing::WithParamInterface<WeightInfo> {
 protected:
  // Where the format allows it, the row ends in half a chunk.
  static int columns() { return GetParam().block_weights == 256 ? 768 : 608; }
};

TEST_P(EachFormat, EmbedsLikeTheReference) {
  ProgramBuilder builder;
  const Program program = builder.finish(builder.embed(random_tensor("table", GetParam().type, columns(), 70), 3));
  expect_like_reference(*load(program, kTestCapacity), program, {make_span(0, 0, 16, Role::generated, 16)}, kTolerance);
}

TEST_P(EachFormat, MultipliesLikeTheReference) {
  ProgramBuilder builder;
  const Value in = builder.noise(columns()), out = builder.value(107);
  builder.add(Linear{in, norm(columns(), 1), {{.main = affine("w", GetParam().type, columns(), 107), .out = out}}});
  const Program program = builder.finish(out);
  expect_like_reference(*load(program, kTestCapacity), program, every_role(emulated() ? 9 : 150), kTolerance);
}

// The kernels for one token and for several differ, and tensor cores truncate: so try small inputs too.
TEST_P(EachFormat, GivesTheSameBitsAloneAndInACrowd) {
  for (const float size : {1e-4F, 1.0F, 3000.0F}) {
    ProgramBuilder builder;
    const Value in = builder.noise(columns()), out = builder.value(64);
    const Norm scale{columns(), 0, std::vector(columns(), size)};
    builder.add(Linear{in, scale, {{.main = {random_tensor("w", GetParam().type, columns(), 64)}, .out = out}}});
    const auto executable = load(builder.finish(out), kTestCapacity);
    EXPECT_EQ(run_step(*executable, {{make_span(0, 12, 1, Role::generated, 1)}})[0].logits,
              run_step(*executable, {{make_span(0, 0, 13, Role::generated, 1)}})[0].logits);
  }
}

INSTANTIATE_TEST_SUITE_P(Cuda, EachFormat, testing::ValuesIn(weight_types().begin(), weight_types().end()),
                         [](const auto& each) { return std::string(each.param.name); });

using Products = OnGpu;

TEST_F(Products, SixteenTokensMeetTheLargestGridOnTheSmallestCard) {
  if (!emulated()) GTEST_SKIP();
  gpu.compute_capability = 75;
  gpu.shared_memory = size_t{64} << 10;
  ProgramBuilder builder;
  const Value in = builder.noise(256), out = builder.value(32);
  builder.add(Linear{in, {}, {{.main = affine("w", WeightType::IQ1_S, 256, 32), .out = out}}});
  const Program program = builder.finish(out);
  expect_like_reference(*load(program, kTestCapacity), program, {make_span(0, 0, 16, Role::generated, 16)}, kTolerance);
}

TEST_F(Products, GateWithEveryActivationAndMixedTypes) {
  for (const Activation activation : {Activation::silu, Activation::gelu, Activation::clamped_silu}) {
    ProgramBuilder builder;
    const Value in = builder.noise(256), hidden = builder.value(160), out = builder.value(40);
    const WeightType up = activation == Activation::gelu ? WeightType::Q6_K : WeightType::Q4_K;
    // The large weights of the norm take the products past the clamps.
    builder.add(
        Linear{in,
               {256, 1e-5F, random_floats(256, 3, 6, 1)},
               {{affine("gate", WeightType::Q4_K, 256, 160), activation, affine("up", up, 256, 160), {}, hidden}}});
    builder.add(Linear{hidden, {}, {{.main = affine("down", WeightType::Q5_0, 160, 40), .out = out}}});
    const Program program = builder.finish(out);
    expect_like_reference(*load(program, kTestCapacity), program, every_role(activation == Activation::silu ? 133 : 5),
                          2 * kTolerance);
  }
}

TEST_F(Products, FuseAResidualSumWithAllItsOptions) {
  for (const int width : {320, 5376}) {
    ProgramBuilder builder;
    const Value base = builder.noise(width), first = builder.noise(width), second = builder.noise(width);
    const Value gate = builder.noise(1), sum = builder.value(width), product = builder.value(64),
                out = builder.value(64);
    builder.add(
        Combine{base, {first, norm(width, 1)}, {second, norm(width, 2), gate}, norm(width, 3), 0.7F, 1.3F, sum});
    builder.add(Linear{sum, norm(width, 4), {{.main = affine("w", WeightType::Q8_0, width, 64), .out = product}}});
    builder.add(Combine{.base = sum.columns(128, 64), .first = {product}, .out = out});
    const Program program = builder.finish(out);
    expect_like_reference(*load(program, kTestCapacity), program, every_role(3), kTolerance);
  }
}

TEST_F(Products, RouteTokensToExperts) {
  for (const auto& [experts, used, prompt] : {std::array{3, 2, 200}, {40, 8, 3}, {300, 3, 3}}) {
    ProgramBuilder builder;
    const Value in = builder.noise(256), logits = builder.noise(experts), out = builder.value(72);
    const WeightType up = experts == 40 ? WeightType::Q5_K : WeightType::Q4_K;
    builder.add(Experts{in, norm(256, 1), logits, used, affine("gate", WeightType::Q4_K, 256, 32, experts),
                        affine("up", up, 256, 32, experts), affine("down", WeightType::MXFP4, 32, 72, experts),
                        Activation::silu, random_floats(experts, 0.5F, 1.5F, 2), out});
    const Program program = builder.finish(out);
    expect_like_reference(*load(program, kTestCapacity), program, every_role(prompt), 2 * kTolerance);
  }
}

TEST_F(Products, CutAWideMatrixIntoSeveralWavesOfBlocks) {
  ProgramBuilder builder;
  const int rows = 16 * 33 * gpu.multiprocessors;
  const Value in = builder.noise(256), out = builder.value(rows);
  builder.add(Linear{in, {}, {{.main = affine("w", WeightType::Q6_K, 256, rows), .out = out}}});
  const Program program = builder.finish(out, 2, 1.5F);
  expect_like_reference(*load(program, kTestCapacity), program, every_role(2), kTolerance);
}

}  // namespace
}  // namespace hearth::cuda
