#include <algorithm>

#include "device/cuda/executable.h"
#include "device/cuda/harness.h"
#include "device/cuda/self_check.h"
#include "model/model.h"
#include "model/random/random_model.h"

namespace hearth::cuda {
namespace {

class EachFamily : public OnGpu, public testing::WithParamInterface<std::string> {
 protected:
  // A format without offsets. Random offsets in both the embedding and the next matrix triple the queries and keys,
  // and so sharp a softmax magnifies any rounding twentyfold.
  const Program program = build_program(tiny_model(GetParam(), WeightType::Q6_K));
};

TEST_P(EachFamily, MatchesTheReference) {
  const int prompt = emulated() ? 5 : 140;
  expect_like_reference(*load(program, kTestCapacity), program,
                        {make_span(0, 0, prompt, Role::prompt, 2), make_span(0, prompt, 1, Role::generated, 1),
                         make_span(0, prompt + 1, 2, Role::generated, 2)},
                        0.01);
}

// A real card runs the paths that it was compiled for.
TEST_P(EachFamily, MatchesTheReferenceWithinTheLimitsOfOtherCards) {
  if (!emulated()) GTEST_SKIP();
  for (const auto& [capability, shared_kib] : {std::pair{75, 64}, {120, 99}}) {
    gpu.compute_capability = capability;
    gpu.shared_memory = size_t{1024} * shared_kib;
    expect_like_reference(*load(program, kTestCapacity), program,
                          {make_span(0, 0, 1, Role::prompt, 1), make_span(0, 1, 2, Role::generated, 2)}, 0.01);
  }
}

TEST_P(EachFamily, GivesTheSameBitsAloneAndInACrowd) {
  const auto executable = load(program, kTestCapacity);
  const auto first = run_step(*executable, {{make_span(0, 0, 1, Role::generated, 1)}})[0].logits;
  const auto second = run_step(*executable, {{make_span(0, 1, 1, Role::generated, 1)}})[0].logits;
  const StepResult crowd =
      run_step(*executable, {{make_span(1, 0, 1, Role::generated, 1), make_span(2, 0, 2, Role::generated, 1)}});
  EXPECT_EQ(crowd[0].logits, first);
  EXPECT_EQ(crowd[1].logits, second);
}

TEST_P(EachFamily, GivesTheSameBitsHoweverAPromptIsCutOrKernelsOverlap) {
  const int count = emulated() ? 67 : 300, cut = emulated() ? 64 : 192;
  const auto whole = load(program, kTestCapacity);
  CudaExecutable in_parts(program, kTestCapacity, gpu, {.overlap = false});
  run_step(in_parts, {{make_span(3, 0, cut, Role::prompt, 0)}});
  in_parts.copy(Unit::state, 3, 1);
  Span rest = make_span(3, cut, count - cut, Role::prompt, 1);
  rest.sequence = 1;
  EXPECT_EQ(run_step(in_parts, {{rest}})[0].logits,
            run_step(*whole, {{make_span(0, 0, count, Role::prompt, 1)}})[0].logits);
  for (int position = count; position < count + (emulated() ? 1 : 100); ++position) {
    Span next = make_span(3, position, 1, Role::generated, 1);
    next.sequence = 1;
    ASSERT_EQ(run_step(in_parts, {{next}})[0].logits,
              run_step(*whole, {{make_span(0, position, 1, Role::generated, 1)}})[0].logits);
  }
}

TEST_P(EachFamily, PassesTheSelfCheck) { EXPECT_NO_THROW(self_check(program, gpu)); }

INSTANTIATE_TEST_SUITE_P(Cuda, EachFamily, testing::ValuesIn(tiny_model_names()), [](const auto& each) {
  std::string name = each.param;
  std::ranges::replace(name, '-', '_');
  return name;
});

}  // namespace
}  // namespace hearth::cuda
