#include <cmath>

#include "device/cache_code.h"
#include "device/cuda/harness.h"
#include "device/cuda/self_check.h"
#include "model/load.h"
#include "model/random/random_model.h"

namespace hearth::cuda {
namespace {

using enum CacheType;

struct PackedCase {
  CacheType keys, values;
  int heads, kv_heads, size, window;
  bool shares;
};

// One attention with centres, gains, sinks and gates. `ahead` splits it into a writer and a reader.
Program program_of(const PackedCase& shape, int ahead = 0) {
  const size_t channels = static_cast<size_t>(shape.kv_heads) * shape.size;
  KvCache cache{shape.kv_heads, shape.size, shape.window, shape.keys, shape.values};
  if (cache_code(shape.keys).quantised()) {
    cache.centre = random_floats(channels, -0.5F, 0.5F, 5);
    cache.first_centre = random_floats(channels, -0.5F, 0.5F, 6);
    cache.gain = random_floats(channels, 0.7F, 1.4F, 7);
  }
  ProgramBuilder builder;
  Attention op{.k = builder.noise(shape.kv_heads * shape.size),
               .heads = shape.heads,
               .gated = true,
               .k_norm = {shape.size, 1e-6F, random_floats(shape.size, 0.5F, 1.5F, 3)},
               .v_norm = {shape.size, 1e-6F},
               .rope = {random_floats(shape.size / 2, 0, 0.1F, 1)},
               .scale = 1 / std::sqrt(static_cast<float>(shape.size)),
               .sinks = random_floats(shape.heads, 0, 2, 4),
               .out = builder.value(shape.heads * shape.size)};
  op.v = shape.shares ? op.k : builder.noise(shape.kv_heads * shape.size);
  if (shape.shares) {
    cache.turning_pairs = 64;
    cache.key_weight = op.k_norm.weight;
    std::fill(op.rope.frequencies.begin() + 64, op.rope.frequencies.end(), 0);
  }
  builder.program.caches = {cache};
  if (ahead != 0) {
    builder.add(Attention{.k = op.k, .v = op.v, .k_norm = op.k_norm, .v_norm = op.v_norm, .rope = op.rope});
    op.k = op.v = {};
    op.ahead = ahead;
  }
  op.q = builder.noise(2 * shape.heads * shape.size);  // a reader needs a kernel between it and the writer
  builder.add(op);
  return builder.finish(op.out);
}

// A number on the edge between two codes may go either way, and a trial with it.
double tolerance_of(const PackedCase& shape) {
  return 4e-3 + 0.3 / (1 << std::min(cache_code(shape.keys).bits, cache_code(shape.values).bits));
}

class EachPackedCache : public OnGpu, public testing::WithParamInterface<PackedCase> {};

TEST_P(EachPackedCache, MatchesTheReference) {
  const Program program = program_of(GetParam());
  expect_like_reference(*load(program, kTestCapacity), program,
                        {make_span(1, 0, 64, Role::prompt, 5), make_span(1, 64, 62, Role::prompt, 8),
                         make_span(1, 126, 1, Role::generated, 1), make_span(1, 127, 4, Role::generated, 4),
                         make_span(1, 0, 1, Role::generated, 1), make_span(1, 1, 2, Role::prompt, 2)},
                        tolerance_of(GetParam()));
}

INSTANTIATE_TEST_SUITE_P(Cuda, EachPackedCache,
                         testing::Values(PackedCase{q8_0, q8_0, 6, 2, 64, 40}, PackedCase{turbo4, q5_0, 18, 1, 64},
                                         PackedCase{q4_0, f16, 2, 2, 96}, PackedCase{f32, turbo2, 2, 1, 128},
                                         PackedCase{turbo3, iq4_nl, 2, 1, 256},
                                         PackedCase{turbo3, q8_0, 2, 1, 512, 0, true}),
                         [](const auto& each) {
                           return std::string(name_of(each.param.keys)) + "_" + std::string(name_of(each.param.values));
                         });

using PackedCache = OnGpu;

TEST_F(PackedCache, TokensOfOneSpanGetTheBitsThatTheyGetAlone) {
  const Program program = program_of({turbo4, q8_0, 3, 1, 64, 66});
  const auto executable = load(program, kTestCapacity);
  run_step(*executable, {{make_span(1, 0, 124, Role::prompt, 1)}});
  const Span together = make_span(1, 124, 9, Role::generated, 9);
  std::vector<float> alone;
  for (int i = 0; i < 9; ++i) {
    Span one = make_span(1, 124 + i, 1, Role::generated, 1);
    one.tokens = {together.tokens[i]};
    const std::vector<float> logits = run_step(*executable, {{one}})[0].logits;
    alone.insert(alone.end(), logits.begin(), logits.end());
  }
  EXPECT_EQ(run_step(*executable, {{together}})[0].logits, alone);
}

TEST_F(PackedCache, AQueryMayLookFromOnePositionAhead) {
  for (const CacheType type : {f16, q8_0}) {
    const PackedCase shape{type, type, 2, 1, 256, 5};
    const Program program = program_of(shape, 1);
    expect_like_reference(*load(program, kTestCapacity), program,
                          {make_span(1, 0, 7, Role::generated, 7), make_span(1, 7, 1, Role::generated, 1)},
                          tolerance_of(shape));
  }
}

TEST_F(PackedCache, PassesTheSelfCheck) {
  const ModelFile file = tiny_model("tiny-gemma4-moe", WeightType::Q8_0);
  EXPECT_NO_THROW(self_check(build_model(file, {.cache = {turbo3, turbo2}}).program, gpu));
}

}  // namespace
}  // namespace hearth::cuda
