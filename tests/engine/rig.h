#pragma once

#include <gmock/gmock.h>

#include <random>

#include "engine/engine.h"
#include "engine/fake_runner.h"

namespace hearth {

using Tokens = std::vector<Token>;

constexpr int kVocabulary = 50;

inline RunnerShape plain_shape() {
  return {.vocabulary = kVocabulary,
          .capacity = {.step_tokens = 128, .sequences = 2, .context = 640, .pages = 11, .window_pages = 8}};
}

inline Tokens read_answer(Generation& generation) {
  Tokens answer;
  while (const auto next = generation.next()) answer.push_back(next->token);
  return answer;
}

struct Rig {
  explicit Rig(const RunnerShape& shape = plain_shape(), const SamplingSettings& defaults = {.seed = 1},
               const EngineSettings& settings = {})
      : runner(new FakeRunner(shape)), engine(std::unique_ptr<Runner>(runner), defaults, settings) {}

  Tokens ask(TokenRequest request) {
    Generation generation = engine.start(std::move(request));
    Tokens answer = read_answer(generation);
    stats = generation.stats();
    return answer;
  }

  FakeRunner* runner;
  Engine engine;
  GenerationStats stats;
};

inline Tokens random_tokens(std::mt19937& random, size_t count) {
  Tokens tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(random() % kVocabulary);
  return tokens;
}

inline Tokens operator+(Tokens a, const Tokens& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

// After a multiple of 7, the next three tokens are even.
class EvenAfterSeven : public Constraint {
 public:
  bool binds() const override { return left_ > 0; }
  bool allows(Token token) override { return token % 2 == 0; }
  void mask(std::span<float> logits) override {
    for (size_t token = 1; token < logits.size(); token += 2) logits[token] = -INFINITY;
  }
  void accept(Token token) override { left_ = left_ > 0 ? left_ - 1 : token % 7 == 0 ? 3 : 0; }

 private:
  int left_ = 0;
};

// A sliding window?, recurrent state?, a GPU?
class EveryShape : public testing::TestWithParam<std::tuple<bool, bool, bool>> {
 protected:
  static RunnerShape shape() {
    const auto [windowed, recurrent, gpu] = GetParam();
    RunnerShape shape = plain_shape();
    shape.window = windowed ? 70 : 0;
    shape.recurrent = recurrent;
    shape.prompt_alignment = gpu ? 64 : 1;
    shape.roles_agree = !gpu;
    shape.asynchronous = gpu;
    return shape;
  }

  static RunnerShape shape_for(int slots, size_t spill_bytes = 0) {
    RunnerShape wide = shape();
    wide.capacity.running = slots;
    wide.capacity.sequences = slots + 1;
    wide.capacity.step_outputs = slots;
    wide.capacity.spill_bytes = spill_bytes;
    return wide;
  }

  // What a request gives alone, cold and undrafted.
  static Tokens solo(TokenRequest request, const EngineSettings& settings = {}) {
    RunnerShape cold = shape();
    cold.capacity.step_tokens = 64;
    cold.asynchronous = false;
    if (request.constraint) request.constraint = std::make_shared<EvenAfterSeven>();
    request.slot = -1;
    return Rig(cold, {.seed = 1}, settings).ask(std::move(request));
  }

  static int aligned(int position) { return position - position % shape().prompt_alignment; }
};

}  // namespace hearth
