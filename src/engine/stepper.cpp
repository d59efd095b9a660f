#include "engine/stepper.h"

#include <algorithm>

#include "base/error.h"

namespace hearth {

Stepper::Stepper(Runner& runner) : runner_(runner), tree_(runner), cache_(tree_, 0) {
  const RunnerShape& shape = runner.shape();
  const int most = shape.capacity.step_tokens;
  piece_tokens_ = most >= shape.capacity.context ? most : most - most % shape.prompt_alignment;
  if (piece_tokens_ == 0) fail("a step must hold at least {} tokens on this device", shape.prompt_alignment);
}

Span Stepper::next_piece(std::span<const Token> prompt) {
  if (!has_room()) collect();
  const auto rest = prompt.subspan(cache_.length());
  return cache_.append(rest.first(std::min<size_t>(rest.size(), piece_tokens_)), Role::prompt);
}

void Stepper::submit(Span span) {
  Step step;
  step.spans.push_back(std::move(span));
  runner_.submit(std::move(step));
  ++outstanding_;
}

SpanResult Stepper::collect() {
  --outstanding_;
  return std::move(runner_.collect().front());
}

SpanResult Stepper::drain() {
  SpanResult last;
  while (outstanding_ > 0) last = collect();
  return last;
}

}  // namespace hearth
