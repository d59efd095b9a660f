#pragma once

#include <span>

#include "base/token.h"

namespace hearth {

// What one answer may say next: a grammar, a dialect's call syntax, a budget for thoughts. The engine samples freely,
// asks allows(), and only on a refusal masks the logits and samples again. It never takes a token back.
class Constraint {
 public:
  virtual ~Constraint() = default;

  // False if the next token may be any, which lets a GPU run ahead of the host.
  virtual bool binds() const = 0;

  virtual bool allows(Token token) = 0;

  // Sets the logits of the tokens that allows() refuses to minus infinity. `logits` may be longer than the vocabulary.
  virtual void mask(std::span<float> logits) = 0;

  // Is told every token of the answer, in order.
  virtual void accept(Token token) = 0;
};

}  // namespace hearth
