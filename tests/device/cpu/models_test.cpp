#include "base/error.h"
#include "base/thread_pool.h"
#include "device/cpu/rig.h"
#include "model/harness.h"
#include "model/random/random_model.h"

namespace hearth {
namespace {

FOR_EACH_INSTRUCTION_SET(WholeModels);

TEST_P(WholeModels, MakeEveryFamilysLogits) {
  for (const std::string& name : tiny_model_names()) {
    SCOPED_TRACE(name);
    const Model model = build_model(tiny_model(name, WeightType::F16));
    const std::vector<Token> tokens = some_tokens(20, 256);
    expect_close({all_logits(*run_on(cpu(2), model, 64), tokens, 13)},
                 {all_logits(*run_on(make_reference_device(), model, 64), tokens, 20)}, 0.01);
  }
}

TEST_P(WholeModels, GiveTheSameLogitsWholeInPiecesAndInACrowd) {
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

TEST(CpuDevice, RunsPromptsOnThreadsOfTheirOwn) {
  const Model model = build_model(tiny_model("tiny-llama", WeightType::F32));
  const auto meetings_and_logits = [&](int threads, int prompt_threads, Role role) {
    const auto runner = run_on(make_cpu_device({.threads = threads, .prompt_threads = prompt_threads}), model, 64);
    Span span = span_of(*runner, 0, 0, some_tokens(40, 256));
    span.role = role;
    ThreadPool::Tally tally;
    ThreadPool::tally = &tally;
    runner->submit({{span}});
    ThreadPool::tally = nullptr;
    return std::pair{tally.meetings, runner->collect()[0].logits};
  };
  const auto [meetings, logits] = meetings_and_logits(1, 3, Role::prompt);
  EXPECT_GT(meetings, 0);
  EXPECT_EQ(meetings_and_logits(1, 3, Role::generated), std::pair(0, logits));
  EXPECT_EQ(meetings_and_logits(3, 1, Role::prompt), std::pair(0, logits));
}

TEST(CpuDevice, CanBeHeldToAnInstructionSet) {
  const std::vector<std::string> sets = cpu_instruction_sets();
  hold_to_instruction_set(sets.back());
  EXPECT_TRUE(make_cpu_device(1)->description().ends_with("(" + sets.back() + ")"));
  hold_to_instruction_set("");
  EXPECT_TRUE(make_cpu_device(1)->description().ends_with("(" + sets.front() + ")"));
}

TEST(CpuDevice, NamesWhatIsWrong) {
  EXPECT_THROW(make_cpu_device({.instruction_set = "MMX"}), Error);
  const auto runner = run_on(make_cpu_device(2), build_model(tiny_model("tiny-llama", WeightType::Q8_0)), 128);
  EXPECT_THROW(run_span(*runner, span_of(*runner, 0, 0, std::vector<Token>(100, 1 << 20))), Error);
}

}  // namespace
}  // namespace hearth
