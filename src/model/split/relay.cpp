#include "model/split/relay.h"

#include <algorithm>
#include <span>

#include "base/portable.h"

namespace hearth {

std::vector<Step> cut_for_relay(const Step& step, const Relay& relay) {
  constexpr int kPiecesForDevice = 4;  // the others idle during the first piece and the last
  const auto silent = [](const Span& span) {
    return span.role == Role::prompt ? static_cast<int>(span.tokens.size()) - span.outputs : 0;
  };
  const auto longest = std::ranges::max_element(step.spans, {}, silent);
  if (relay.devices < 2 || longest == step.spans.end()) return {};
  const int piece =
      std::max(relay.least_piece, round_up(silent(*longest) / (kPiecesForDevice * relay.devices), kPageTokens));
  const int cuts = (silent(*longest) - piece / 2) / piece;
  if (cuts < 1) return {};

  std::vector<Step> pieces;
  for (int first = 0; first < cuts * piece; first += piece) {
    const auto tokens = std::span(longest->tokens).subspan(first, piece);
    pieces.push_back({{{.sequence = longest->sequence,
                        .position = longest->position + first,
                        .tokens = {tokens.begin(), tokens.end()},
                        .pages = longest->pages,
                        .window_pages = longest->window_pages}}});
  }
  Span& rest = pieces.emplace_back(step).spans[longest - step.spans.begin()];
  rest.position += cuts * piece;
  rest.tokens.erase(rest.tokens.begin(), rest.tokens.begin() + cuts * piece);
  return pieces;
}

}  // namespace hearth
