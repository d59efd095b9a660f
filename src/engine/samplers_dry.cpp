#include "engine/samplers_dry.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

namespace hearth {
namespace {

using Breakers = std::vector<std::string>;

// Whether a breaker ends within the last `fresh` bytes of `text`.
bool has_breaker(std::string_view text, size_t fresh, const Breakers& breakers) {
  return std::ranges::any_of(breakers, [&](const std::string& breaker) {
    const size_t reach = std::min(text.size(), fresh + breaker.size() - 1);
    return !breaker.empty() && text.find(breaker, text.size() - reach) != std::string_view::npos;
  });
}

// How many tokens follow the one in which the newest breaker ends.
size_t tokens_since_breaker(std::span<const Token> newest_first, const Breakers& breakers, const TokenText& text) {
  size_t longest = 0;
  for (const std::string& breaker : breakers) longest = std::max(longest, breaker.size());
  std::string spelled;
  for (size_t i = 0; i < newest_first.size(); ++i) {
    spelled = text(newest_first[i]);
    const size_t fresh = spelled.size();
    for (size_t older = i + 1; older < std::min(newest_first.size(), i + longest); ++older) {
      if (spelled.size() + 1 >= fresh + longest) break;
      spelled.insert(0, text(newest_first[older]));
    }
    if (has_breaker(spelled, fresh, breakers)) return i;
  }
  return newest_first.size();
}

// Entry i: the length of the common prefix of `tokens` and what starts at i. This is the Z algorithm.
std::vector<size_t> prefix_matches(std::span<const Token> tokens) {
  std::vector<size_t> lengths(tokens.size());
  size_t start = 0, end = 0;  // of the match that reaches furthest
  for (size_t i = 1; i < tokens.size(); ++i) {
    size_t length = i < end ? std::min(lengths[i - start], end - i) : 0;
    while (i + length < tokens.size() && tokens[length] == tokens[i + length]) ++length;
    lengths[i] = length;
    if (i + length > end) start = i, end = i + length;
  }
  return lengths;
}

}  // namespace

std::vector<LogitBias> dry_biases(std::span<const Token> history, const SamplingSettings& settings,
                                  const TokenText& text) {
  if (*settings.dry_penalty_last_n >= 0) {
    history = history.last(std::min<size_t>(history.size(), *settings.dry_penalty_last_n));
  }
  const std::vector<Token> newest_first(history.rbegin(), history.rend());
  const Breakers& breakers = *settings.dry_sequence_breakers;
  const size_t limit = text ? tokens_since_breaker(newest_first, breakers, text) : history.size();
  const auto allowed = static_cast<size_t>(*settings.dry_allowed_length);
  if (limit < allowed) return {};

  const std::vector<size_t> lengths = prefix_matches(newest_first);
  std::unordered_map<Token, size_t> longest;  // of the repetitions that a token would lengthen
  for (size_t i = 1; i < lengths.size(); ++i) {
    if (lengths[i] < allowed) continue;
    size_t& length = longest[newest_first[i - 1]];
    length = std::max(length, std::min(lengths[i], limit));
  }

  constexpr double kLargest = 1e30;  // finite, so that a grammar can still force the token
  std::vector<LogitBias> biases;
  for (const auto& [token, length] : longest) {
    if (text && has_breaker(text(token), text(token).size(), breakers)) continue;
    const double penalty = *settings.dry_multiplier * std::pow(*settings.dry_base, length - allowed);
    biases.push_back({token, static_cast<float>(-std::clamp(penalty, -kLargest, kLargest))});
  }
  return biases;
}

}  // namespace hearth
