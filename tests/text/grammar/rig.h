#pragma once

#include <algorithm>
#include <cmath>
#include <random>

#include "base/error.h"
#include "text/grammar/gbnf.h"
#include "text/grammar/matcher.h"
#include "text/grammar/schema.h"
#include "text/small_vocabulary.h"

namespace hearth::grammar {

constexpr Token kBos = 256, kEos = 257, kThink = 258, kMarker = 259, kCall = 260;

// Every byte, and a few longer tokens.
inline const TokenTrie& small_trie() {
  using enum TokenKind;
  static const Vocabulary vocabulary(small_vocabulary({{"<think>", user_defined},
                                                       {"<|mark|>", control},
                                                       {"<|call|>", control},
                                                       {"<unused>", unused},
                                                       {"a", normal},
                                                       {"ab", normal},
                                                       {"abc", normal},
                                                       {"é", normal},
                                                       {"\":", normal},
                                                       {"\"}", normal},
                                                       {"12", normal}})
                                         .metadata);
  static const TokenTrie trie(vocabulary);
  return trie;
}

enum class Source : uint8_t { gbnf, schema, tool };

inline Grammar compile(Source source, std::string_view text, const Vocabulary& vocabulary = small_trie().vocabulary()) {
  Builder builder;
  const Expr root = source == Source::gbnf     ? parse_gbnf(builder, text, vocabulary)
                    : source == Source::schema ? schema_values(builder, text, json_notation(builder))
                                               : tool_arguments(builder, text, json_notation(builder));
  return std::move(builder).finish(root);
}

inline bool matches(Matcher& matcher, std::string_view text) {
  matcher.restart();
  return matcher.accept_text(text) && matcher.can_end();
}

// What a model without wits would write; nothing if it has not ended within `most_tokens`. It is fond of what closes a
// value, and of the characters on which limits turn.
inline std::optional<std::string> random_text(Matcher& matcher, std::mt19937& random, int most_tokens = 400) {
  static constexpr std::string_view kFavourites = "\"\"\"]]}},,019.-\\ab";
  const Vocabulary& vocabulary = small_trie().vocabulary();
  matcher.restart();
  std::string text;
  std::vector<float> logits;
  for (int i = 0; i < most_tokens; ++i) {
    Token token = random() % 6 == 0   ? kEos
                  : random() % 2 == 0 ? kFavourites[random() % kFavourites.size()]
                                      : random() % 128;
    if (random() % 16 == 0 || !matcher.allows(token)) {
      logits.assign(vocabulary.size(), 0);
      matcher.mask(logits);
      const auto allowed = std::ranges::count(logits, 0.0F);
      token = -1;
      for (auto skipped = random() % allowed + 1; skipped > 0;) skipped -= logits[++token] == 0;
    }
    matcher.accept(token);
    if (small_trie().is_end(token)) return text;
    text += vocabulary.piece(token);
  }
  return std::nullopt;
}

}  // namespace hearth::grammar
