#pragma once

#include <functional>
#include <list>
#include <mutex>
#include <string>

#include "chat/dialects/dialect.h"
#include "chat/reading/markers.h"
#include "text/grammar/token_trie.h"

namespace hearth {

class Toolset;
struct ResponseFormat;

// Builds one model's grammars and keeps the latest, since an agent sends the same tools in every turn. Any thread may
// call it.
class AnswerGrammars {
 public:
  AnswerGrammars(const Dialect& dialect, const Markers& markers)
      : dialect_(dialect), markers_(markers), trie_(markers.vocabulary()) {}

  grammar::Grammar calls(const Toolset& tools, bool parallel) const;
  grammar::Grammar text(const ResponseFormat& format) const;  // fails on what cannot be enforced

  const grammar::TokenTrie& trie() const { return trie_; }

 private:
  static constexpr size_t kKept = 8;
  static constexpr size_t kMaxKeyBytes = size_t{1} << 20;

  grammar::Grammar recall(std::string key, const std::function<grammar::Grammar()>& build) const;

  const Dialect& dialect_;
  const Markers& markers_;
  grammar::TokenTrie trie_;
  mutable std::mutex mutex_;
  mutable std::list<std::pair<std::string, grammar::Grammar>> kept_;  // the latest first
};

}  // namespace hearth
