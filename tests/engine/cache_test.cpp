#include <fstream>

#include "base/file.h"
#include "engine/rig.h"
#include "scratch.h"

namespace hearth {

INSTANTIATE_TEST_SUITE_P(Engine, EveryShape, testing::Combine(testing::Bool(), testing::Bool(), testing::Bool()));

namespace {

constexpr size_t kAmple = 1 << 20;

TEST_P(EveryShape, CachedEqualsCold) {
  std::mt19937 random(5);
  int reused = 0;
  for (int round = 0; round < 6; ++round) {
    RunnerShape warm_shape = shape();
    warm_shape.capacity.sequences = 1 + round % 3;
    warm_shape.capacity.window_pages = 5 + round;  // five is the least that a window and a step can need
    warm_shape.asynchronous = round % 2 == 0;
    warm_shape.capacity.spill_bytes = round < 2 ? 0 : 700 * round;
    Rig warm(warm_shape);
    Tokens history;
    for (int turn = 0; turn < 25; ++turn) {
      const size_t cuts[] = {0, 0, random() % 12, random() % 12, random() % (history.size() + 1)};
      history.resize(std::min<size_t>(history.size() - std::min(history.size(), cuts[random() % 5]), 450));
      TokenRequest request{.prompt = history + random_tokens(random, history.empty() + random() % 100),
                           .sampling = {.repeat_penalty = 1.1F, .repeat_last_n = static_cast<int>(random() % 5) - 1},
                           .stop_tokens = random_tokens(random, random() % 3),
                           .max_tokens = static_cast<int>(random() % 80)};
      for (size_t mark = random() % 4; mark > 0; --mark) request.checkpoints.push_back(random() % 560);
      const Tokens answer = warm.ask(request);
      ASSERT_EQ(answer, solo(request)) << "round " << round << ", turn " << turn;
      reused += warm.stats.cached_tokens > 0;
      history = request.prompt + answer;
    }
  }
  EXPECT_GT(reused, 30);
}

// The prompt ends in an opening that the next turn's prompt lacks, and the answer is longer than the window.
TEST_P(EveryShape, TheNextTurnReusesThePromptUpToItsLastMessage) {
  std::mt19937 random(6);
  Rig rig(shape());
  Tokens messages = random_tokens(random, 200);
  int expected = 0;
  for (int turn = 0; turn < 3; ++turn) {
    const int size = static_cast<int>(messages.size());
    rig.ask({.prompt = messages + Tokens{48, 49, 49, 49}, .max_tokens = 200, .checkpoints = {size}});
    EXPECT_EQ(rig.stats.cached_tokens, expected);
    expected = size - size % shape().prompt_alignment;
    messages = messages + Tokens(70, turn);
  }
}

TEST_P(EveryShape, ARepeatedPromptIsReusedWithoutAHint) {
  Rig rig(shape());
  for (int repeat = 0; repeat < 3; ++repeat) rig.ask({.prompt = Tokens(270, 2), .max_tokens = 200});
  EXPECT_GE(rig.stats.cached_tokens, 256);
}

TEST_P(EveryShape, AnEditFarBackReusesTheSystemPrompt) {
  std::mt19937 random(7);
  Rig rig(shape_for(1, kAmple));
  const Tokens system = random_tokens(random, 300);
  Tokens messages = system;
  for (int turn = 0; turn < 30; ++turn) {
    const int before = static_cast<int>(messages.size());
    messages = messages + random_tokens(random, 10);
    rig.ask({.prompt = messages + Tokens{48, 49}, .max_tokens = 20, .checkpoints = {300, before + 10}});
    EXPECT_GE(rig.stats.cached_tokens, turn == 0 ? 0 : aligned(before));
  }
  const TokenRequest edited{.prompt = system + Tokens(40, 3), .max_tokens = 20};
  EXPECT_EQ(rig.ask(edited), solo(edited));
  EXPECT_GE(rig.stats.cached_tokens, aligned(300));
}

TEST_P(EveryShape, ConversationsThatTakeTurnsComeBackFromHostMemory) {
  for (const size_t spill_bytes : {size_t{0}, kAmple}) {
    Rig rig(shape_for(1, spill_bytes));
    for (const Token word : {1, 2}) rig.ask({.prompt = Tokens(520, word), .max_tokens = 5});
    rig.ask({.prompt = Tokens(30, 3), .max_tokens = 5});
    for (const Token word : {1, 2}) {
      const TokenRequest next{.prompt = Tokens(520, word) + Tokens(20, 4), .max_tokens = 5};
      EXPECT_EQ(rig.ask(next), solo(next));
      EXPECT_EQ(rig.stats.cached_tokens >= 512, spill_bytes > 0);
    }
  }
}

TEST_P(EveryShape, ASavedSlotServesAfterARestartWhateverBecameOfItsPages) {
  const Scratch scratch;
  const auto path = scratch.path() / "slot";
  const TokenRequest next{.prompt = Tokens(520, 1) + Tokens(20, 4), .max_tokens = 5};
  {
    Rig rig(shape_for(1, kAmple));
    rig.ask({.prompt = Tokens(520, 1), .max_tokens = 1});
    const SlotFile file = rig.engine.save_slot(0, path, "small");
    EXPECT_EQ(file.tokens, 520);
    EXPECT_EQ(file.bytes, std::filesystem::file_size(path));
    EXPECT_EQ(rig.engine.erase_slot(0), 520);
    rig.ask(next);
    EXPECT_EQ(rig.stats.cached_tokens, 0);
  }
  const std::string whole = read_file(path);
  for (const std::string_view change : {"none", "weights", "a byte"}) {
    std::string bytes = whole;
    if (change == "a byte") bytes[bytes.size() - 700] ^= 1;
    scratch.write("slot", bytes);
    Rig rig(shape_for(1, kAmple)), cold(shape());
    rig.runner->weights = cold.runner->weights = change == "weights" ? 1000 : 0;
    EXPECT_EQ(rig.engine.restore_slot(0, path, "small").tokens, 520);
    EXPECT_EQ(rig.engine.metrics().prompt_tokens, change == "none" ? 0 : 520);
    EXPECT_EQ(rig.ask(next), cold.ask(next));
    EXPECT_GE(rig.stats.cached_tokens, 512) << change;
  }

  Rig rig(shape());
  const auto refuses = [&](const std::string& bytes, const char* model, const char* words) {
    scratch.write("slot", bytes);
    EXPECT_THAT([&] { rig.engine.restore_slot(0, path, model); }, FailsWith(words));
  };
  refuses(whole, "large", "another model: small");
  refuses(whole.substr(0, whole.size() - 100), "small", "cut short");
  refuses("<html>", "small", "not a slot file");
  EXPECT_EQ(rig.ask(next), solo(next));
}

// As version 1 was first written, by a build whose pages suit no other.
TEST(SlotFile, Version1Opens) {
  using namespace std::string_literals;
  const Scratch scratch;
  std::ofstream(scratch.path() / "slot", std::ios::binary) << "HEARTHSL\1\0\0\0"
                                                              "\1\0\0\0\0\0\0\0m"
                                                              "\2\0\0\0\0\0\0\0\5\0\0\0\6\0\0\0"
                                                              "\0\0\0\0\0\0\0\0"
                                                              "12345678"
                                                              "\0\0\0\0"
                                                              "12345678"s;
  Rig rig;
  EXPECT_EQ(rig.engine.restore_slot(0, scratch.path() / "slot", "m").tokens, 2);
  rig.ask({.prompt = {5, 6, 7}, .max_tokens = 1});
  EXPECT_EQ(rig.stats.cached_tokens, 2);
}

}  // namespace
}  // namespace hearth
