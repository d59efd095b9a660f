#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "text/constraint.h"
#include "text/grammar/grammar.h"
#include "text/grammar/token_trie.h"

namespace hearth::grammar {

// Holds one answer to a grammar. A grammar that needs more than its limits of work or memory, or that leaves no token
// to choose, makes a method fail.
class Matcher final : public Constraint {
 public:
  Matcher(const Grammar& grammar, const TokenTrie& trie);  // `trie` must outlive it
  ~Matcher() override;

  bool binds() const override { return true; }
  bool allows(Token token) override;
  void mask(std::span<float> logits) override;
  void accept(Token token) override;  // fails on a token that allows() refuses

  // Takes bytes that were written before the grammar came into force. False, with nothing changed, if they do not fit.
  bool accept_text(std::string_view bytes);

  bool can_end() const;  // what has come so far is a whole match

  // Back to the start. What it has learnt about the grammar stays.
  void restart();

 private:
  class Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace hearth::grammar
