#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "chat/reading/answer_reader.h"
#include "text/constraint.h"
#include "text/grammar/grammar.h"

namespace hearth {

class Tokenizer;
namespace grammar {
class TokenTrie;
}

struct AnswerRules {
  std::optional<Reading> reading;         // none for a plain prompt, whose answer is all text
  std::optional<grammar::Grammar> calls;  // binds once a call opens
  std::optional<grammar::Grammar> text;
  std::string begun_text;
  bool call_required = false;
  bool may_think = false;  // where the rules above would otherwise apply at once
  int thought_budget = -1;
  std::string budget_message;
};

// Null if the rules leave the model free. The tokenizer and the trie must outlive it.
std::shared_ptr<Constraint> make_constraint(AnswerRules rules, const Tokenizer& tokenizer,
                                            const grammar::TokenTrie& trie);

}  // namespace hearth
