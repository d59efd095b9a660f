#include "base/error.h"
#include "device/cpu/rig.h"
#include "model/harness.h"
#include "model/random/random_model.h"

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

TEST_P(Operations, MakeEveryFamilysLogits) {
  for (const std::string& name : tiny_model_names()) {
    SCOPED_TRACE(name);
    const Model model = build_model(tiny_model(name, WeightType::F16));
    const std::vector<Token> tokens = some_tokens(20, 256);
    expect_close({all_logits(*run_on(cpu(2), model, 64), tokens, 13)},
                 {all_logits(*run_on(make_reference_device(), model, 64), tokens, 20)}, 0.01);
  }
}

TEST_P(Operations, GiveTheSameLogitsWholeInPiecesAndInACrowd) {
  for (const std::string& name : tiny_model_names()) {
    SCOPED_TRACE(name);
    const Model model = build_model(tiny_model(name, WeightType::Q4_K));
    const std::vector<Token> tokens = some_tokens(70, 256);
    const Floats whole = all_logits(*run_on(cpu(), model, 128), tokens, 70);
    EXPECT_EQ(all_logits(*run_on(cpu(2), model, 128), tokens, 1), whole);

    // The first half as sequence 0, whose state and pages sequence 2 then takes over, beside another sequence.
    const auto runner = run_on(cpu(5), model, 128);
    Span first = span_of(*runner, 0, 0, {tokens.begin(), tokens.begin() + 33});
    first.outputs = 0;
    run_span(*runner, first);
    runner->copy(Unit::state, 0, 2);
    Span second = span_of(*runner, 0, 33, {tokens.begin() + 33, tokens.end()});
    second.sequence = 2;
    second.outputs = 1;
    runner->submit({{span_of(*runner, 1, 0, some_tokens(11, 256, 7)), second}});
    const Floats last = runner->collect()[1].logits;
    EXPECT_EQ(last, Floats(whole.end() - std::ssize(whole) / 70, whole.end()));
  }
}

TEST(CpuDevice, NamesWhatIsWrong) {
  EXPECT_THROW(make_cpu_device({.instruction_set = "MMX"}), Error);
  const auto runner = run_on(make_cpu_device(2), build_model(tiny_model("tiny-llama", WeightType::Q8_0)), 128);
  EXPECT_THROW(run_span(*runner, span_of(*runner, 0, 0, std::vector<Token>(100, 1 << 20))), Error);
}

}  // namespace
}  // namespace hearth
