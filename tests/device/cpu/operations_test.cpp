#include "device/cpu/rig.h"

namespace hearth {
namespace {

class Operations : public EachInstructionSet {
 protected:
  // Close to the reference, and the same bits however the tokens are cut and shared among threads.
  static void check(const Rig& rig, double tolerance) {
    const auto whole = rig.run(cpu());
    expect_close(whole, rig.run(make_reference_device()), tolerance);
    EXPECT_EQ(rig.run(cpu(2), {1}), whole);
    EXPECT_EQ(rig.run(cpu(19), {2, 61, 3, 1, 130}), whole);
  }
};
INSTANTIATE_TEST_SUITE_P(Cpu, Operations, testing::ValuesIn(cpu_instruction_sets()),
                         [](const auto& each) { return each.param; });

TEST_P(Operations, Combine) {
  Rig rig(70);
  rig.add(Combine{.base = rig.input(123), .first = {rig.input(123)}, .branch_scale = 0.3F, .out = rig.output(123)});
  rig.add(Combine{rig.input(123),
                  {rig.input(123), rig.norm(41)},
                  {rig.input(123), {41, 0.1F}, rig.input(1, 3)},
                  rig.norm(41),
                  2,
                  0.7F,
                  rig.output(123)});
  check(rig, 1e-5);
}

Attention attention_in(Rig& rig, KvCache cache, int heads, bool gated = false) {
  rig.program.caches.push_back(cache);
  return {.q = rig.input(heads * cache.head_size * (gated ? 2 : 1), 3),
          .k = rig.input(cache.heads * cache.head_size),
          .v = rig.input(cache.heads * cache.head_size),
          .heads = heads,
          .gated = gated,
          .scale = 0.2F,
          .out = rig.output(heads * cache.head_size)};
}

// A key that rounds to the other f16 neighbour moves a score by a thousandth of itself.
constexpr double kCacheRounding = 5e-3;

TEST_P(Operations, AttentionOverSeveralSegments) {
  Rig rig(530);
  Attention op = attention_in(rig, {1, 32}, 3);
  op.rope = {rig.uniform(10, 0, 1), true, 1.1F};
  op.temperature = 0.3F;
  op.temperature_span = 100;
  rig.add(op);
  check(rig, kCacheRounding);
}

TEST_P(Operations, AttentionWithWindowSinksNormsAndGates) {
  for (const int window : {1, 70}) {
    Rig rig(340);
    Attention op = attention_in(rig, {2, 96, window}, 4, true);
    op.rope = {rig.uniform(22, 0, 1)};
    op.q_norm = rig.norm(96);
    op.k_norm = rig.norm(96);
    op.v_norm = {96, 1e-6F};
    op.sinks = rig.uniform(4, -3, 3);
    rig.add(op);
    op.k = op.v = {};
    op.rope = {};
    op.out = rig.output(4 * 96);
    rig.add(op);
    check(rig, kCacheRounding);
  }
}

TEST_P(Operations, AttentionWithHugeScoresAndManyHeads) {
  Rig rig(9);
  Attention op = attention_in(rig, {1, 512}, 40);
  op.scale = 20;
  rig.add(op);
  check(rig, kCacheRounding);
}

TEST_P(Operations, ShortConvolution) {
  Rig rig(70);
  rig.add(ShortConvolution{rig.input(3 * 555), {3, rig.uniform(3 * 555, -1, 1)}, rig.output(555)});
  check(rig, 1e-5);
}

TEST_P(Operations, DeltaRule) {
  for (const int size : {20, 128}) {
    Rig rig(70);
    rig.add(DeltaRule{rig.input(8 * size),
                      rig.input(4 * size),
                      rig.input(4, 3),
                      rig.input(4, 3),
                      2,
                      4,
                      size,
                      {4, rig.uniform(32 * size, -1, 1)},
                      {-0.01F, -0.3F, -1, -50},
                      {-1, 0, 1, 30},
                      rig.norm(size),
                      rig.output(4 * size)});
    check(rig, 5e-4);
  }
}

}  // namespace
}  // namespace hearth
