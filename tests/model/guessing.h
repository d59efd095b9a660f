#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "model/harness.h"

namespace hearth {

constexpr int kGuessingContext = 256;

inline Capacity guessing_capacity(int guesses) {
  Capacity capacity = roomy_capacity(kGuessingContext);
  capacity.running = 2;
  capacity.guesses = guesses;
  return capacity;
}

// A sequence's text, with the logits that each token gave.
struct Text {
  static constexpr int kPrompt = 3, kWindow = 5;

  // Takes the token at `position`, and picks with penalties.
  Span span(const Runner& runner, int position) const {
    Span span = span_of(runner, sequence, position, {tokens[position]});
    span.role = Role::generated;
    span.sampling = {.seed = 7U + sequence,
                     .temperature = 0.3F,
                     .top_k = 6,
                     .presence_penalty = -1.5F,
                     .frequency_penalty = 0.8F,
                     .recent = {tokens.begin() + std::max(0, position + 1 - kWindow), tokens.begin() + position + 1},
                     .recent_limit = kWindow};
    return span;
  }
  Span prompt(const Runner& runner) const {
    Span span = span_of(runner, sequence, 0, {tokens.begin(), tokens.begin() + kPrompt});
    span.outputs = 0;
    return span;
  }

  int sequence = 0;
  std::vector<Token> tokens;
  std::vector<std::vector<float>> logits{kPrompt};
};

inline Text decode_plainly(Runner& runner, int sequence, int length) {
  Text text{sequence, some_tokens(Text::kPrompt + 1, runner.shape().vocabulary, sequence + 1)};
  run_span(runner, text.prompt(runner));
  for (int position = Text::kPrompt; position < length; ++position) {
    SpanResult result = run_span(runner, text.span(runner, position));
    text.tokens.push_back(result.picked);
    text.logits.push_back(std::move(result.logits));
  }
  return text;
}

// Two sequences guess in the same steps, rightly up to a random point. Now and then a state is moved away and back.
inline void expect_guesses_change_nothing(Runner& plain, Runner& guessing, int length) {
  const Text texts[] = {decode_plainly(plain, 0, length), decode_plainly(plain, 1, length)};
  const RunnerShape& shape = guessing.shape();
  std::mt19937 random(length);
  const auto below = [&](int end) { return static_cast<int>(random() % end); };
  for (const Text& text : texts) run_span(guessing, text.prompt(guessing));

  for (int positions[] = {Text::kPrompt, Text::kPrompt}; std::ranges::min(positions) < length;) {
    Step step;
    std::vector<int> right;
    for (const Text& text : texts) {
      const int position = positions[text.sequence];
      if (position == length) continue;
      Span& span = step.spans.emplace_back(text.span(guessing, position));
      span.guesses = std::min(below(below(4) == 0 ? shape.capacity.guesses + 1 : 5), length - position - 1);
      span.outputs = span.guesses + 1;
      right.push_back(below(span.guesses + 1));
      for (int i = 1; i <= span.guesses; ++i) {
        span.tokens.push_back((text.tokens[position + i] + (i > right.back() ? 1 : 0)) % shape.vocabulary);
      }
    }
    guessing.submit(step);
    const StepResult results = guessing.collect();
    for (size_t s = 0; s < results.size(); ++s) {
      const Span& span = step.spans[s];
      const Text& text = texts[span.sequence];
      ASSERT_EQ(std::ssize(results[s].picks), span.guesses > 0 ? span.outputs : 0);
      for (int i = 0; i <= right[s]; ++i) {
        const int position = positions[span.sequence]++;
        const auto row = std::span(results[s].logits).subspan(i * text.logits.back().size(), text.logits.back().size());
        ASSERT_TRUE(std::ranges::equal(row, text.logits[position])) << "at " << position << ", output " << i;
        ASSERT_EQ(span.guesses > 0 ? results[s].picks[i] : results[s].picked, text.tokens[position + 1]);
      }
      if (span.guesses > 0) guessing.commit(span.sequence, right[s]);
      if (const int way = below(8); way == 0) {
        guessing.copy(Unit::state, span.sequence, 2);
        guessing.copy(Unit::state, 1 - span.sequence, span.sequence);
        guessing.copy(Unit::state, 2, span.sequence);
      } else if (way == 1) {
        std::vector<uint8_t> bytes(guessing.bytes_of(Unit::state));
        guessing.save(Unit::state, span.sequence, bytes);
        guessing.restore(Unit::state, span.sequence, bytes);
      }
    }
  }
}

}  // namespace hearth
