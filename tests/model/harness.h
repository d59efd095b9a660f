#pragma once

#include <numeric>

#include "base/portable.h"
#include "device/noise.h"
#include "model/staged_runner.h"

namespace hearth {

// Room for two sequences of `context` positions and a spare state. Sequence s owns the pages from s * pages on.
inline Capacity roomy_capacity(int context) {
  const int pages = 3 * ceil_div(context, kPageTokens);
  return {2 * context, 2 * context, 3, context, pages, pages};
}

inline std::unique_ptr<Runner> run_on(std::unique_ptr<Device> device, const Model& model, int context) {
  return make_staged_runner(model, {}, roomy_capacity(context), {std::move(device), nullptr});
}

inline std::vector<Token> some_tokens(int count, int vocabulary, uint64_t seed = 1) {
  std::vector<Token> tokens(count);
  for (Token& token : tokens) token = static_cast<Token>((seed = mix_bits(seed + 1)) % vocabulary);
  return tokens;
}

// Asks for the logits of every token.
inline Span span_of(const Runner& runner, int sequence, int position, std::vector<Token> tokens) {
  Span span{
      .sequence = sequence, .position = position, .outputs = static_cast<int>(tokens.size()), .return_logits = true};
  span.tokens = std::move(tokens);
  span.pages.resize(ceil_div(runner.shape().capacity.context, kPageTokens));
  std::iota(span.pages.rbegin(), span.pages.rend(), sequence * static_cast<int>(span.pages.size()));
  span.window_pages = span.pages;
  return span;
}

inline SpanResult run_span(Runner& runner, Span span) {
  runner.submit({{std::move(span)}});
  return runner.collect()[0];
}

// [token][vocabulary], from steps of `piece` tokens.
inline std::vector<float> all_logits(Runner& runner, const std::vector<Token>& tokens, int piece) {
  std::vector<float> logits;
  for (int start = 0; start < std::ssize(tokens); start += piece) {
    const auto end = tokens.begin() + std::min<ptrdiff_t>(start + piece, std::ssize(tokens));
    const SpanResult result = run_span(runner, span_of(runner, 0, start, {tokens.begin() + start, end}));
    logits.insert(logits.end(), result.logits.begin(), result.logits.end());
  }
  return logits;
}

}  // namespace hearth
