#pragma once

#include <gtest/gtest.h>

#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <set>

#include "device/noise.h"
#include "device/pick.h"
#include "model/runner.h"

namespace hearth {

// A model made of hashes. A token's output depends on every cache row that it can see and on the recurrent state, so a
// wrong page, a stale row or a wrong state changes the text. Its drafter is right and wrong at random.
class FakeRunner : public Runner {
 public:
  explicit FakeRunner(const RunnerShape& shape)
      : shape_(shape),
        memory_{Numbers(shape.capacity.pages * kPageTokens), Numbers(shape.capacity.window_pages * kPageTokens),
                Numbers(shape.capacity.sequences)},
        sequences_(shape.capacity.running) {}

  std::function<void(const Step& step, int already_outstanding)> on_submit;
  std::function<Token(int position)> script;  // if set, makes that token far the likeliest at each position
  uint64_t weights = 0;

  const RunnerShape& shape() const override { return shape_; }

  void submit(Step step) override {
    if (on_submit) on_submit(step, static_cast<int>(results_.size()));
    EXPECT_LT(results_.size(), shape_.asynchronous ? 2U : 1U);
    check_step(step, shape_.capacity);
    std::set<int> seen;
    StepResult& results = results_.emplace_back();
    for (const Span& span : step.spans) {
      EXPECT_TRUE(seen.insert(span.sequence).second);
      EXPECT_EQ(span.role == Role::draft, step.spans[0].role == Role::draft);
      EXPECT_TRUE(span.role != Role::prompt || span.position % shape_.prompt_alignment == 0);
      EXPECT_LE(span.guesses, shape_.capacity.guesses);
      EXPECT_TRUE(sequences_.at(span.sequence).uncommitted.empty());
      results.push_back(span.role == Role::draft ? draft(span) : run(span));
    }
  }

  StepResult collect() override {
    StepResult result = results_.at(0);
    results_.pop_front();
    return result;
  }

  void commit(int sequence, int kept) override {
    numbers(Unit::state, sequence)[0] = std::exchange(sequences_.at(sequence).uncommitted, {}).at(kept);
  }

  size_t bytes_of(Unit unit) const override {
    const bool absent = (unit == Unit::state && !shape_.recurrent) || (unit == Unit::window_page && shape_.window == 0);
    return absent ? 0 : sizeof(uint64_t) * (unit == Unit::state ? 1 : kPageTokens);
  }
  void copy(Unit unit, int from, int to) override {
    std::memmove(numbers(unit, to), numbers(unit, from), bytes_of(unit));
  }
  void save(Unit unit, int index, std::span<uint8_t> bytes) override {
    std::copy_n(reinterpret_cast<uint8_t*>(numbers(unit, index)), bytes_of(unit), bytes.begin());
  }
  void restore(Unit unit, int index, std::span<const uint8_t> bytes) override {
    std::copy_n(bytes.begin(), bytes_of(unit), reinterpret_cast<uint8_t*>(numbers(unit, index)));
  }

 private:
  using Numbers = std::vector<uint64_t>;

  struct Sequence {
    Token last_pick = 0;
    Numbers uncommitted;  // the state after each token of a span with guesses
    uint64_t draft_state = 0;
  };

  static uint64_t mix(uint64_t a, uint64_t b) { return mix_bits(a * 31 + b + 1); }

  uint64_t* numbers(Unit unit, int index) {
    return &memory_[static_cast<int>(unit)].at(static_cast<size_t>(index) * (unit == Unit::state ? 1 : kPageTokens));
  }

  // Writes a row and hashes it with the rows from `first` on.
  uint64_t attend(Unit unit, const std::vector<int32_t>& pages, int first, int position, uint64_t row) {
    numbers(unit, pages.at(position / kPageTokens))[position % kPageTokens] = row;
    uint64_t sum = 0;
    for (int p = first; p <= position;) {
      const uint64_t* page = numbers(unit, pages.at(p / kPageTokens));
      for (int slot = p % kPageTokens; slot < kPageTokens && p <= position; ++slot, ++p) sum = sum * 31 + page[slot];
    }
    return sum;
  }

  uint64_t advance(const Span& span, Token token, int position, uint64_t& state) {
    const uint64_t row = mix(mix(token + weights, position), shape_.roles_agree || span.role == Role::prompt ? 0 : 1);
    uint64_t output = attend(Unit::page, span.pages, 0, position, row);
    if (shape_.window > 0) {
      const int first = std::max(position - shape_.window + 1, 0);
      output = mix(output, attend(Unit::window_page, span.window_pages, first, position, row));
    }
    return shape_.recurrent ? state = mix(position == 0 ? 0 : state, output) : output;
  }

  std::vector<float> logits_of(uint64_t output, int position) const {
    std::vector<float> logits(shape_.embedding != 0 ? shape_.embedding : shape_.vocabulary);
    for (size_t token = 0; token < logits.size(); ++token)
      logits[token] = static_cast<float>(mix(output, token) % 1000) / 100;
    if (script) logits.at(script(position)) = 100;
    return logits;
  }

  SpanResult run(const Span& span) {
    Sequence& sequence = sequences_.at(span.sequence);
    uint64_t& state = *numbers(Unit::state, span.sequence);
    std::optional<Sampling> sampling = span.sampling;
    if (sampling) std::ranges::replace(sampling->recent, kLastPick, sequence.last_pick);
    const int count = static_cast<int>(span.tokens.size());
    SpanResult result;
    for (int i = 0; i < count; ++i) {
      const Token token = span.tokens[i] == kLastPick ? sequence.last_pick : span.tokens[i];
      const uint64_t output = advance(span, token, span.position + i, state);
      if (span.guesses > 0) sequence.uncommitted.push_back(state);
      if (i < count - span.outputs) continue;
      std::vector<float> logits = logits_of(output, span.position + i + 1);
      if (span.return_logits) result.logits.insert(result.logits.end(), logits.begin(), logits.end());
      if (!sampling) continue;
      if (span.guesses > 0 && i > 0) sampling->recent.push_back(token);
      if (std::ssize(sampling->recent) > sampling->recent_limit) sampling->recent.erase(sampling->recent.begin());
      sequence.last_pick = pick_token(logits, *sampling, span.position + i + 1);
      if (span.guesses > 0) result.picks.push_back(sequence.last_pick);
      if (span.guesses == 0) result.picked = sequence.last_pick;
    }
    return result;
  }

  // The model itself on a copy of the state, with one guess in four spoilt.
  SpanResult draft(const Span& span) {
    Sequence& sequence = sequences_.at(span.sequence);
    if (span.draft_depth == 0) sequence.draft_state = *numbers(Unit::state, span.sequence);
    const Token token = span.tokens.at(0) == kLastPick ? sequence.last_pick : span.tokens[0];
    std::vector<float> logits = logits_of(advance(span, token, span.position, sequence.draft_state), span.position + 1);
    const Token pick = pick_token(logits, *span.sampling, span.position + 1);
    sequence.last_pick = mix_bits(++drafts_) % 4 == 0 ? (pick + 1) % shape_.vocabulary : pick;
    return {.picked = sequence.last_pick};
  }

  RunnerShape shape_;
  std::array<Numbers, 3> memory_;  // by unit
  std::vector<Sequence> sequences_;
  std::deque<StepResult> results_;
  uint64_t drafts_ = 0;
};

}  // namespace hearth
