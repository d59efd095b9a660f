#include "engine/logprobs.h"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace hearth {

float log_sum_exp(std::span<const float> logits) {
  const float peak = std::ranges::max(logits);
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - peak);
  return peak + static_cast<float>(std::log(sum));
}

GeneratedToken with_logprobs(Token token, std::span<const float> logits, int top) {
  const float total = log_sum_exp(logits);
  const auto all = std::views::iota(Token{0}, static_cast<Token>(logits.size()));
  std::vector<Token> best(std::min<size_t>(top, logits.size()));
  std::ranges::partial_sort_copy(
      all, best, [&](Token a, Token b) { return logits[a] == logits[b] ? a < b : logits[a] > logits[b]; });
  GeneratedToken result{token, logits[token] - total};
  for (const Token rival : best) result.top.push_back({rival, logits[rival] - total});
  return result;
}

}  // namespace hearth
