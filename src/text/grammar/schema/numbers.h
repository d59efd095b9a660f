#pragma once

#include <string>
#include <vector>

#include "text/grammar/grammar.h"

namespace hearth::jinja {
class Value;
}

namespace hearth::grammar {

// A number as a schema's author wrote it.
struct Decimal {
  explicit Decimal(const jinja::Value& number);

  std::string text() const;

  bool negative = false;
  std::string whole, fraction;  // digits, with no zero at the fraction's end
};

// A step of `divisor` / 10^places.
struct Multiple {
  explicit Multiple(const jinja::Value& number);  // fails unless it is positive and has few digits

  uint32_t divisor = 1, places = 0;
};

struct NumberLimits {
  enum class Relation : uint8_t { at_least, above, at_most, below, other_than };

  std::vector<std::pair<Relation, Decimal>> bounds;
  std::vector<Multiple> multiples;

  bool empty() const { return bounds.empty() && multiples.empty(); }
};

// JSON's numerals, of bounded length, for the whole numbers, the others or both.
Expr numbers(Builder& builder, const NumberLimits& limits, bool whole, bool fractional);

}  // namespace hearth::grammar
