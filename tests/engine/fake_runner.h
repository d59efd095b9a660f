#pragma once

#include <gtest/gtest.h>

#include <deque>
#include <functional>

#include "device/noise.h"
#include "model/runner.h"

namespace hearth {

// A model made of hashes. A token's output depends on every cache row that it can see and on the recurrent state, so a
// wrong page, a stale row or a wrong state changes the text.
class FakeRunner : public Runner {
 public:
  explicit FakeRunner(const RunnerShape& shape)
      : shape_(shape),
        rows_(shape.capacity.pages * kPageTokens),
        window_rows_(shape.capacity.window_pages * kPageTokens),
        states_(shape.capacity.sequences) {}

  std::function<void(const Span& span, int already_outstanding)> on_submit;

  const RunnerShape& shape() const override { return shape_; }

  void submit(Step step) override {
    ASSERT_EQ(step.spans.size(), 1U);
    const Span& span = step.spans[0];
    if (on_submit) on_submit(span, static_cast<int>(results_.size()));
    EXPECT_LT(results_.size(), 2U);
    EXPECT_LE(std::ssize(span.tokens), shape_.capacity.step_tokens);
    EXPECT_LE(span.position + std::ssize(span.tokens), shape_.capacity.context);
    EXPECT_TRUE(span.role == Role::generated || span.position % shape_.prompt_alignment == 0);
    results_.push_back({run(span)});
  }

  StepResult collect() override {
    StepResult result = results_.at(0);
    results_.pop_front();
    return result;
  }

  void commit(int, int) override {}
  size_t bytes_of(Unit) const override { return 0; }
  void copy(Unit, int from, int to) override { states_.at(to) = states_.at(from); }
  void save(Unit, int, std::span<uint8_t>) override {}
  void restore(Unit, int, std::span<const uint8_t>) override {}

 private:
  static uint64_t mix(uint64_t a, uint64_t b) { return mix_bits(a * 31 + b + 1); }
  Token resolve(Token token) const { return token == kLastPick ? last_pick_ : token; }

  // Writes a row and hashes it with the rows from `first` on.
  static uint64_t attend(std::vector<uint64_t>& rows, const std::vector<int32_t>& pages, int first, int position,
                         uint64_t row) {
    rows.at(pages.at(position / kPageTokens) * kPageTokens + position % kPageTokens) = row;
    uint64_t sum = 0;
    for (int p = first; p <= position;) {
      const uint64_t* page = &rows.at(pages.at(p / kPageTokens) * kPageTokens);
      for (int slot = p % kPageTokens; slot < kPageTokens && p <= position; ++slot, ++p) sum = sum * 31 + page[slot];
    }
    return sum;
  }

  SpanResult run(const Span& span) {
    uint64_t& state = states_.at(span.sequence);
    if (span.position == 0) state = 0;
    uint64_t output = 0;
    int position = span.position;
    for (const Token token : span.tokens) {
      const uint64_t row = mix(mix(resolve(token), position), shape_.roles_agree ? 0 : static_cast<int>(span.role));
      output = attend(rows_, span.pages, 0, position, row);
      if (shape_.window > 0) {
        const int first = std::max(position - shape_.window + 1, 0);
        output = mix(output, attend(window_rows_, span.window_pages, first, position, row));
      }
      if (shape_.recurrent) output = state = mix(state, output);
      ++position;
    }

    SpanResult result;
    for (int token = 0; span.return_logits && token < shape_.vocabulary; ++token) {
      result.logits.push_back(static_cast<float>(mix(output, token) % 1000) / 100);
    }
    if (span.sampling) {
      for (const Token token : span.sampling->recent) output = mix(output, resolve(token));
      result.picked = last_pick_ = static_cast<Token>(mix(output, span.sampling->seed) % shape_.vocabulary);
    }
    return result;
  }

  RunnerShape shape_;
  std::vector<uint64_t> rows_, window_rows_, states_;
  Token last_pick_ = 0;
  std::deque<StepResult> results_;
};

}  // namespace hearth
