#include "model/drafting.h"

#include "device/cpu/cpu_device.h"
#include "device/cuda/executable.h"
#include "device/cuda/harness.h"
#include "device/cuda/self_check.h"
#include "device/reference/reference_device.h"

namespace hearth::cuda {
namespace {

// Skips the self-check, which has tests of its own.
class UncheckedDevice final : public Device {
 public:
  explicit UncheckedDevice(GpuInfo gpu) : gpu_(std::move(gpu)) {}

  std::string name() const override { return "CUDA"; }
  std::string description() const override { return gpu_.name; }
  Footprint measure(const Program& /*program*/, const Capacity& /*capacity*/) const override { return {}; }
  std::unique_ptr<Executable> load(Program program, const Capacity& capacity) override {
    return std::make_unique<CudaExecutable>(std::move(program), capacity, gpu_);
  }

 private:
  GpuInfo gpu_;
};

class Drafting : public OnGpu {
 protected:
  std::unique_ptr<Runner> on_gpu(const Model& model, std::optional<Placement> placement = {}) const {
    return make_staged_runner(model, placement.value_or(Placement{model.facts.layers + 1, 0, true}),
                              guessing_capacity(kNarrowRows - 1),
                              {make_cpu_device(1), std::make_unique<UncheckedDevice>(gpu)});
  }

  // The model's bits are those without a drafter, and the drafts those of the reference device.
  void expect_right_drafts(const Pairing& pairing, std::optional<Placement> placement = {}) const {
    const int end = emulated() ? 7 : 150;
    const auto plain = on_gpu(pairing.plain(), placement), drafted = on_gpu(pairing.drafted(), placement);
    const auto reference =
        make_staged_runner(pairing.drafted(), {}, guessing_capacity(0), {make_reference_device(), nullptr});
    Text text = decode_plainly(*plain, 1, end + 1);
    follow_text(*drafted, text, end, 2, 1);
    Span prompt = span_of(*reference, 1, 0, {text.tokens.begin(), text.tokens.begin() + end});
    prompt.outputs = 1;
    run_span(*reference, prompt);
    const std::vector<SpanResult> drafts = draft_round(*drafted, text, end, 2);
    for (int depth = 0; depth < 2; ++depth) {
      Span span = text.span(*reference, end);
      span.role = Role::draft;
      span.position += span.draft_depth = depth;
      if (depth > 0) span.tokens = {drafts[0].picked};
      std::vector<float> expected = run_span(*reference, span).logits, found = drafts[depth].logits;
      for (size_t token = 0; token < expected.size(); ++token) {
        if (std::isinf(expected[token]) && found[token] == expected[token]) found[token] = expected[token] = 0;
      }
      EXPECT_LT(worst_error(found, expected, 1), placement ? 0.1 : 0.01) << "at depth " << depth;  // the CPU quantises
    }
    EXPECT_EQ(run_span(*drafted, prompt).logits, run_span(*plain, prompt).logits);
  }
};

TEST_F(Drafting, GuessesChangeNoBit) {
  for (const char* name : {"tiny-lfm2:Q6_K:block_count=3", "tiny-qwen35:Q6_K:block_count=2:ssm.time_step_rank=2"}) {
    const Model model = build_model(random_model(name));
    expect_guesses_change_nothing(*on_gpu(model), *on_gpu(model), emulated() ? 16 : 250);
  }
}

TEST_F(Drafting, AnMtpBlockDrafts) { expect_right_drafts({"tiny-qwen35-MTP:Q6_K:block_count=2:ssm.time_step_rank=2"}); }

TEST_F(Drafting, AnMtpBlockDraftsWithExpertsOnTheCpu) {
  expect_right_drafts({"tiny-qwen35moe-MTP:Q6_K:ssm.time_step_rank=2"}, Placement{3, 2});
}

TEST_F(Drafting, AnAssistantDrafts) { expect_right_drafts({"tiny-gemma4:Q6_K", "tiny-gemma4-assistant:Q6_K"}); }

TEST_F(Drafting, ASmallModelDrafts) { expect_right_drafts({"tiny-llama:Q6_K:block_count=1", "tiny-lfm2:Q6_K"}); }

TEST_F(Drafting, ADrafterPassesTheSelfCheck) {
  EXPECT_NO_THROW(
      self_check(Pairing{"tiny-qwen35-MTP:Q6_K:block_count=1:ssm.time_step_rank=2"}.drafted().program, gpu));
}

TEST_F(Drafting, AModelMayEndBeforeItsHead) {
  const Program program = without_head(build_model(random_model("tiny-llama:Q6_K"))).program;
  expect_like_reference(*load(program, kTestCapacity), program, {make_span(0, 0, 18, Role::prompt, 18)}, 0.01);
}

}  // namespace
}  // namespace hearth::cuda
