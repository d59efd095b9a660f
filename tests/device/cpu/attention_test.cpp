#include "device/cache_code.h"
#include "device/cpu/rig.h"

namespace hearth {
namespace {

using enum CacheType;

class CacheTypes : public EachInstructionSet {};
INSTANTIATE_TEST_SUITE_P(Cpu, CacheTypes, testing::ValuesIn(cpu_instruction_sets()),
                         [](const auto& each) { return each.param; });

double relative_error(const Floats& found, const Floats& expected) {
  double error = 0, size = 0;
  for (size_t i = 0; i < found.size(); ++i) {
    error += std::pow(found[i] - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  return std::sqrt(error / size);
}

// With centres and gains, which must change nothing but the rounding.
Attention attention_in(Rig& rig, KvCache cache, int heads) {
  const size_t channels = static_cast<size_t>(cache.heads) * cache.head_size;
  cache.centre = rig.uniform(channels, -0.3F, 0.3F);
  cache.first_centre = rig.uniform(channels, -0.3F, 0.3F);
  cache.gain = rig.uniform(channels, 0.8F, 1.25F);
  if (!cache_code(cache.key_type).quantised()) cache.gain.clear();
  rig.program.caches.push_back(cache);
  return {.q = rig.input(heads * cache.head_size, 3),
          .k = rig.input(cache.heads * cache.head_size),
          .v = rig.input(cache.heads * cache.head_size),
          .heads = heads,
          .rope = {rig.uniform(cache.head_size / 2, 0, 0.1F), false, 1.1F},
          .scale = 1 / std::sqrt(static_cast<float>(cache.head_size)),
          .out = rig.output(heads * cache.head_size)};
}

// The noise of a type's rounding on Gaussian numbers.
double noise_of(CacheType type) {
  const int bits = cache_code(type).bits;
  return type == bf16 ? 2e-3 : bits > 8 ? 3e-4 : 1.7 / (1 << bits);
}

// Like the reference, as near to an f32 cache as the bits allow, and the same bits however the tokens are cut.
void check(const Rig& rig, const std::function<std::unique_ptr<Device>(int)>& cpu) {
  const KvCache& cache = rig.program.caches[0];
  const double noise = std::hypot(noise_of(cache.key_type), noise_of(cache.value_type));
  const auto whole = rig.run(cpu(1));
  EXPECT_LT(relative_error(whole[0], rig.run(make_reference_device())[0]), 1e-4 + noise / 30);
  Rig exact = rig;
  exact.program.caches[0] = {cache.heads, cache.head_size, cache.window, f32, f32};
  EXPECT_LT(relative_error(whole[0], exact.run(cpu(1))[0]), 1.5 * noise);
  EXPECT_EQ(rig.run(cpu(1), {1}), whole);
  EXPECT_EQ(rig.run(cpu(3), {2, 61, 3, 1, 130, 9}), whole);
}

TEST_P(CacheTypes, EachWorksAsKeysAndAsValues) {
  constexpr CacheType kAll[] = {f16, bf16, f32, q8_0, q5_0, iq4_nl, q4_0, turbo4, turbo3, turbo2};
  constexpr int kSizes[] = {64, 128, 96, 256, 32};
  for (size_t i = 0; i < std::size(kAll); ++i) {
    for (const CacheType values : {kAll[i], kAll[(i + 3) % std::size(kAll)]}) {
      SCOPED_TRACE(std::string(name_of(kAll[i])) + " and " + std::string(name_of(values)));
      Rig rig(i % 5 == 0 || i == 3 ? 300 : 80);
      rig.add(attention_in(rig, {1, kSizes[i % 5], 0, kAll[i], values}, static_cast<int>(i % 3 + 1)));
      check(rig, [](int threads) { return cpu(threads); });
    }
  }
}

TEST_P(CacheTypes, WorkWithWindowsSinksAndGates) {
  Rig rig(340);
  Attention op = attention_in(rig, {2, 64, 70, q8_0, q8_0}, 14);
  op.q = rig.input(2 * 14 * 64);
  op.gated = true;
  op.sinks = rig.uniform(14, -3, 3);
  rig.add(op);
  check(rig, [](int threads) { return cpu(threads); });
}

TEST_P(CacheTypes, ChannelsThatDoNotRotateAreStoredOnce) {
  for (const auto& [keys, values] : {std::pair{f16, f16}, {q8_0, turbo3}, {turbo4, bf16}, {q4_0, turbo2}}) {
    SCOPED_TRACE(name_of(keys));
    Rig rig(70);
    Attention op = attention_in(rig, {1, 512, 0, keys, values}, 9);
    op.v = op.k;
    op.k_norm = rig.norm(512);
    op.v_norm = {512, 1e-6F};
    op.rope.magnitude = 1;
    op.scale /= 2;
    std::fill(op.rope.frequencies.begin() + 64, op.rope.frequencies.end(), 1e-32F);
    rig.add(op);
    const size_t apart = cpu()->measure(rig.program, rig.capacity()).cache;
    rig.program.caches[0].turning_pairs = 64;
    rig.program.caches[0].key_weight = op.k_norm.weight;
    if (keys == values) {
      EXPECT_EQ(cpu()->measure(rig.program, rig.capacity()).cache, apart / 1024 * 640);
    }
    check(rig, [](int threads) { return cpu(threads); });
  }
}

TEST_P(CacheTypes, ARowDoesNotDependOnWhatItReplaces) {
  for (const CacheType type : {f16, q8_0, q5_0, turbo3}) {
    Rig rig(100);
    const Attention op = attention_in(rig, {1, 64, 0, type, type}, 2);
    // The same cache is first filled with numbers at the limit of every type.
    rig.add(Attention{.k = rig.input(64, 1e30F), .v = rig.input(64, 1e30F)});
    rig.add(op);
    const auto overwritten = rig.run(cpu(), {7});
    rig.program.stages[0].ops.erase(rig.program.stages[0].ops.begin());
    EXPECT_EQ(rig.run(cpu(), {7}), overwritten);
  }
}

TEST_P(CacheTypes, SegmentsThatDoNotFitOneRoundAreMergedInOrder) {
  Rig rig(1400);
  rig.add(attention_in(rig, {1, 32, 0, q8_0, q8_0}, 1));
  EXPECT_EQ(rig.run(cpu(5), {1272, 64}), rig.run(cpu()));
}

TEST_P(CacheTypes, AQueryMayLookFromOnePositionAhead) {
  Rig rig(90);
  Attention op = attention_in(rig, {1, 64, 40, q8_0, f16}, 2);
  rig.add(Attention{.k = op.k, .v = op.v, .rope = op.rope});
  op.k = op.v = {};
  op.ahead = 1;
  rig.add(op);
  check(rig, [](int threads) { return cpu(threads); });
}

}  // namespace
}  // namespace hearth
