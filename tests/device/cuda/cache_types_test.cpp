#include <cmath>
#include <cstring>

#include "device/cache_code.h"
#include "device/cuda/executable.h"
#include "device/cuda/harness.h"
#include "device/cuda/self_check.h"
#include "model/load.h"
#include "model/random/random_model.h"

namespace hearth::cuda {
namespace {

using enum CacheType;

struct CacheCase {
  CacheType keys, values;
  int heads, kv_heads, size, window;
  bool shares;
};

// One attention with centres, gains, sinks and gates. `ahead` splits it into a writer and a reader.
Program program_of(const CacheCase& shape, int ahead = 0) {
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
double tolerance_of(const CacheCase& shape) {
  return 4e-3 + 0.3 / (1 << std::min(cache_code(shape.keys).bits, cache_code(shape.values).bits));
}

class EachCacheType : public OnGpu, public testing::WithParamInterface<CacheCase> {};

TEST_P(EachCacheType, MatchesTheReference) {
  const Program program = program_of(GetParam());
  expect_like_reference(*load(program, kTestCapacity), program,
                        {make_span(1, 0, 64, Role::prompt, 5), make_span(1, 64, 62, Role::prompt, 8),
                         make_span(1, 126, 1, Role::generated, 1), make_span(1, 127, 4, Role::generated, 4),
                         make_span(1, 0, 1, Role::generated, 1), make_span(1, 1, 2, Role::prompt, 2)},
                        tolerance_of(GetParam()));
}

INSTANTIATE_TEST_SUITE_P(Cuda, EachCacheType,
                         testing::Values(CacheCase{q8_0, q8_0, 6, 2, 64, 40}, CacheCase{turbo4, q5_0, 18, 1, 64},
                                         CacheCase{q4_0, f16, 2, 2, 96}, CacheCase{f32, turbo2, 2, 1, 128},
                                         CacheCase{turbo3, iq4_nl, 2, 1, 256},
                                         CacheCase{turbo3, q8_0, 2, 1, 512, 0, true},
                                         CacheCase{bf16, f32, 2, 1, 256, 0, true},
                                         CacheCase{f16, f16, 2, 1, 512, 0, true}),
                         [](const auto& each) {
                           return std::string(name_of(each.param.keys)) + "_" + std::string(name_of(each.param.values));
                         });

using CacheTypes = OnGpu;

// The span crosses into a page, and the window of its first tokens reaches one that the others do not see.
TEST_F(CacheTypes, TokensOfOneSpanGetTheBitsThatTheyGetAloneOrInACrowd) {
  struct Case {
    CacheCase shape;
    int position;
    size_t shared_kib;
  };
  for (const auto& [shape, position, shared_kib] : {Case{{turbo4, q8_0, 7, 1, 64, 61}, 121, 227},
                                                    {{f16, f16, 3, 1, 64, 0}, 444, 227},
                                                    {{f16, f16, 18, 1, 64, 187}, 312, 227},
                                                    {{f16, f16, 3, 1, 512, 0, true}, 183, 64}}) {
    GpuInfo card = gpu;
    card.shared_memory = std::min(card.shared_memory, shared_kib * 1024);
    CudaExecutable executable(program_of(shape), kTestCapacity, card, {.max_splits = 2});
    for (int first = 0; first < position; first += 256)
      run_step(executable, {{make_span(1, first, std::min(256, position - first), Role::prompt, 0)}});
    const Span together = make_span(1, position, 9, Role::generated, 9);
    std::vector<float> alone;
    for (int i = 0; i < 9; ++i) {
      Step step{{make_span(1, position + i, 1, Role::generated, 1)}};
      if (i % 2 == 1) step.spans.push_back(make_span(2, 0, 1, Role::generated, 1));
      const StepResult one = run_step(executable, step);
      alone.insert(alone.end(), one[0].logits.begin(), one[0].logits.end());
    }
    EXPECT_TRUE(run_step(executable, {{make_span(2, 0, 1, Role::generated, 1), together}})[1].logits == alone)
        << shape.heads << " heads of " << shape.size;
  }
}

TEST_F(CacheTypes, AQueryMayLookFromOnePositionAhead) {
  for (const CacheCase& shape :
       {CacheCase{f16, f16, 2, 1, 64, 5}, {q8_0, q8_0, 2, 1, 256, 5}, {f16, f16, 2, 1, 512, 0, true}}) {
    const Program program = program_of(shape, 1);
    expect_like_reference(*load(program, kTestCapacity), program,
                          {make_span(1, 0, 7, Role::generated, 7), make_span(1, 7, 1, Role::generated, 1)},
                          tolerance_of(shape));
  }
}

TEST_F(CacheTypes, FloatsAreStoredAsTheyAreNamed) {
  for (const CacheType type : {f16, bf16, f32}) {
    ProgramBuilder builder;
    builder.program.caches = {{1, 64, 0, f16, type}};
    const Value in = builder.noise(96).columns(0, 64);  // whose scale leaves no half as it was
    builder.add(Attention{.k = in, .v = in});
    const auto executable = load(builder.finish(in), kTestCapacity);
    const Span span = make_span(0, 0, 1, Role::generated, 1);
    const std::vector<float> values = run_step(*executable, {{span}})[0].logits;
    std::vector<uint8_t> page(executable->bytes_of(Unit::page));
    executable->save(Unit::page, span.pages[0], page);

    const size_t bytes = type == f32 ? 4 : 2;
    ASSERT_EQ(page.size(), (2 + bytes) * 64 * kPageTokens);
    const uint32_t expected = type == f32    ? bits_of_float(values[0])
                              : type == bf16 ? float_to_bf16(values[0])
                                             : float_to_f16(values[0]);
    uint32_t stored = 0;
    std::memcpy(&stored, &page[size_t{2} * 64 * kPageTokens], bytes);
    EXPECT_EQ(stored, expected) << name_of(type);
  }
}

TEST_F(CacheTypes, GemmasGlobalHeadsTake640NumbersInThePlanAndOnTheCard) {
  for (const auto& [type, bytes] : {std::pair{f16, size_t{2}}, {bf16, 2}, {f32, 4}}) {
    const Program program = program_of({type, type, 2, 1, 512, 0, true});
    Capacity deep = kTestCapacity;
    deep.pages = 1024;
    EXPECT_EQ(make_cuda_device(gpu)->measure(program, deep).cache, bytes * 640 * kPageTokens * deep.pages);
    EXPECT_EQ(load(program, kTestCapacity)->bytes_of(Unit::page), bytes * 640 * kPageTokens);
  }
}

// Planning fails if a kernel asks for more shared memory than the card has.
TEST_F(CacheTypes, TheWidestHeadsFitTheSmallestCard) {
  gpu.shared_memory = size_t{64} << 10;
  for (const CacheType type : {f16, bf16, f32, q8_0}) {
    for (const bool shares : {false, true})
      EXPECT_NO_THROW(make_cuda_device(gpu)->measure(program_of({type, type, 16, 1, 512, 0, shares}), kTestCapacity));
  }
}

TEST_F(CacheTypes, PassTheSelfCheck) {
  const ModelFile file = tiny_model("tiny-gemma4-moe", WeightType::Q8_0);
  EXPECT_NO_THROW(self_check(build_model(file, {.cache = {turbo3, turbo2}}).program, gpu));
}

}  // namespace
}  // namespace hearth::cuda
