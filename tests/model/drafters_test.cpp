// tests/oracle/test_drafters.py checks the drafters' logits themselves.
#include <gmock/gmock.h>

#include <cmath>

#include "base/error.h"
#include "device/cpu/cpu_device.h"
#include "model/drafting.h"

namespace hearth {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

std::unique_ptr<Runner> on_cpu(const Model& model, const Placement& placement = {}) {
  return make_staged_runner(model, placement, guessing_capacity(7), {make_cpu_device(1), make_cpu_device(1)});
}

class EachDrafter : public testing::TestWithParam<Pairing> {
 protected:
  static constexpr int kEnd = 70;  // past a page and a window

  std::vector<float> draft_logits(Runner& runner, const Text& text) const {
    std::vector<float> logits;
    for (const SpanResult& result : draft_round(runner, text, kEnd, 3)) {
      logits.insert(logits.end(), result.logits.begin(), result.logits.end());
    }
    return logits;
  }

  const Model model_ = GetParam().drafted();
  const std::unique_ptr<Runner> plain_ = on_cpu(GetParam().plain());
};

TEST_P(EachDrafter, ChangesNothingOfTheModel) {
  const auto drafted = on_cpu(model_);
  EXPECT_TRUE(drafted->shape().has_drafter);
  EXPECT_EQ(drafted->shape().recurrent, plain_->shape().recurrent);
  EXPECT_EQ(drafted->shape().window, plain_->shape().window);
  expect_guesses_change_nothing(*plain_, *drafted, 30);
}

TEST_P(EachDrafter, DraftsTheSameHoweverTheTextCameAbout) {
  const Text text = decode_plainly(*plain_, 1, kEnd + 1);
  const auto whole = on_cpu(model_);
  Span prompt = span_of(*whole, 1, 0, {text.tokens.begin(), text.tokens.begin() + kEnd});
  prompt.outputs = 1;
  run_span(*whole, prompt);
  const std::vector<float> expected = draft_logits(*whole, text);
  EXPECT_TRUE(draft_logits(*whole, text) == expected);

  const int layers = model_.facts.layers;
  for (const auto& [guesses, kept, placement] :
       {std::tuple{0, 0, Placement{}}, {3, 1, {1}}, {2, 2, {layers + 1, layers}}, {7, 4, {layers + 1, 0, true}}}) {
    const auto runner = on_cpu(model_, placement);
    follow_text(*runner, text, kEnd, guesses, kept);
    EXPECT_TRUE(draft_logits(*runner, text) == expected) << guesses << " guesses";
  }
}

TEST_P(EachDrafter, MovesWithTheModelsPagesAndState) {
  Text text = decode_plainly(*plain_, 1, kEnd + 1);
  const Model model = GetParam().drafted(0);
  const auto first = on_cpu(model), second = on_cpu(model);
  follow_text(*first, text, kEnd, 3, 2);
  const auto move = [&](Unit unit, int from, int to) {
    std::vector<uint8_t> bytes(first->bytes_of(unit));
    first->save(unit, from, bytes);
    second->restore(unit, to, bytes);
  };
  move(Unit::state, 1, 0);
  const Span old_place = text.span(*first, 0);
  const std::vector<float> expected = draft_logits(*first, text);
  text.sequence = 0;
  for (const Unit unit : {Unit::page, Unit::window_page}) {
    for (const int page : {0, 1}) move(unit, old_place.pages[page], text.span(*second, 0).pages[page]);
  }
  const std::vector<float> found = draft_round(*second, text, kEnd, 1)[0].logits;
  EXPECT_TRUE(std::ranges::equal(found, std::span(expected).first(found.size())));
}

// Token 257 is special, and the next ones are not.
TEST_P(EachDrafter, TrimsItsHeadWhileTheTextKeepsToCommonTokens) {
  const auto trimmed = on_cpu(model_), whole = on_cpu(GetParam().drafted(0));
  for (const Token first : {100, 400}) {
    Text text{0, some_tokens(kEnd + 1, 100)};
    for (Token& token : text.tokens) token += first;
    std::vector<float> logits[2];
    for (Runner* runner : {trimmed.get(), whole.get()}) {
      run_span(*runner, span_of(*runner, 0, 0, {text.tokens.begin(), text.tokens.end() - 1}));
      logits[runner == whole.get() ? 1 : 0] = draft_round(*runner, text, kEnd, 1)[0].logits;
    }
    for (const Token token : {0, 199, 257}) EXPECT_EQ(logits[0][token], logits[1][token]);
    EXPECT_EQ(logits[0][300], first == 100 ? -INFINITY : logits[1][300]);
  }
}

INSTANTIATE_TEST_SUITE_P(Tiny, EachDrafter,
                         testing::Values(Pairing{"tiny-qwen35-MTP"}, Pairing{"tiny-qwen35moe-MTP"},
                                         Pairing{"tiny-gemma4", "tiny-gemma4-assistant"},
                                         Pairing{"tiny-gemma4-moe", "tiny-gemma4-moe-assistant"},
                                         Pairing{"tiny-qwen2", "tiny-gpt-oss"}, Pairing{"tiny-gpt-oss", "tiny-lfm2"}));

// With the same weights and the same noise, every guess is right.
TEST(Drafters, AModelGuessesItsOwnSampledText) {
  for (const char* name : {"tiny-llama", "tiny-lfm2"}) {
    const Pairing twins{name, name};
    const Text text = decode_plainly(*on_cpu(twins.plain()), 0, 12);
    const auto runner = on_cpu(twins.drafted(0));
    follow_text(*runner, text, 9, 2, 1);
    for (int depth = 0; depth < 3; ++depth) {
      Span span = text.span(*runner, 9 + depth);
      span.role = Role::draft;
      span.draft_depth = depth;
      EXPECT_EQ(run_span(*runner, span).picked, text.tokens[10 + depth]) << name;
    }
  }
}

TEST(Drafters, AMismatchIsRefusedWithItsReason) {
  const auto refusal = [](Pairing pairing) { return [pairing] { pairing.drafted(); }; };
  EXPECT_THAT(refusal({"tiny-qwen35"}), ThrowsMessage<Error>(HasSubstr("no MTP block")));
  EXPECT_THAT(refusal({"tiny-llama", "tiny-gemma4-assistant"}), ThrowsMessage<Error>(HasSubstr("for gemma4 models")));
  EXPECT_THAT(refusal({"tiny-gemma4:embedding_length=512", "tiny-gemma4-assistant"}),
              ThrowsMessage<Error>(HasSubstr("width 256, not 512")));
  EXPECT_THAT(refusal({"tiny-gemma4-moe", "tiny-gemma4-assistant"}), ThrowsMessage<Error>(HasSubstr("key heads")));
  EXPECT_THAT(refusal({"tiny-llama", "tiny-llama:vocab_size=2000"}), ThrowsMessage<Error>(HasSubstr("2000 tokens")));
  EXPECT_THAT([] { build_model(random_model("tiny-gemma4-assistant")); }, ThrowsMessage<Error>(HasSubstr("-md")));

  const ModelFile file = random_model("tiny-llama");
  ModelFile other = file;
  const auto texts = file.metadata.texts("tokenizer.ggml.tokens");
  std::vector<std::string> tokens(texts.begin(), texts.end());
  tokens[300] = "else";
  other.metadata.set_texts("tokenizer.ggml.tokens", tokens);
  EXPECT_THAT([&] { with_drafter(build_model(file), file, other, {}); }, ThrowsMessage<Error>(HasSubstr("token 300")));
}

}  // namespace
}  // namespace hearth
