#include "text/grammar/schema/numbers.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "text/grammar/expressions.h"
#include "text/jinja/value.h"

namespace hearth::grammar {
namespace {

constexpr uint32_t kMaxDigits = 20;    // on either side of the point
constexpr uint32_t kExactDigits = 15;  // numerals this short stay distinct as doubles, and so compare as written
constexpr uint32_t kMaxDivisor = 10'000;

using Relation = NumberLimits::Relation;

// The comparisons assume a well-formed numeral without an exponent, with which they are intersected.
class Numerals {
 public:
  explicit Numerals(Builder& builder) : b_(builder) {}

  Expr of(const NumberLimits& limits, bool whole, bool fractional) {
    uint32_t whole_digits = kMaxDigits, fraction_digits = kMaxDigits;
    // An exponent is safe where the bounds ask only for a sign, and a negative one where they reach to zero.
    bool reach_zero = limits.multiples.empty() && whole && fractional, only_sign = reach_zero;
    for (const auto& [relation, bound] : limits.bounds) {
      const bool is_zero = bound.text() == "0",
                 is_lower = relation == Relation::at_least || relation == Relation::above;
      only_sign &= is_zero;
      reach_zero &= relation != Relation::other_than && (is_zero || bound.negative == is_lower);
      whole_digits = std::max<uint32_t>(whole_digits, bound.whole.size() + 1);
      fraction_digits = std::max<uint32_t>(fraction_digits, bound.fraction.size() + 1);
    }
    const Expr sign = b_.optional(minus_), fraction = b_.sequence({point_, b_.repeat(digit_, 1, fraction_digits)});
    const Expr magnitude = b_.choice({zero_, b_.sequence({digits(1, 9), b_.repeat(digit_, 0, whole_digits - 1)})});
    Expr all = b_.sequence({sign, magnitude, fractional ? b_.optional(fraction) : kEmpty});

    if (!limits.empty()) all = e_.without(all, b_.sequence({minus_, zeros_and_point_}));
    if (fractional && !only_sign) all = e_.without(all, inexact());
    if (!whole) all = e_.without(all, e_.multiples(1, 0));
    for (const auto& [relation, bound] : limits.bounds) all = limited(all, relation, bound);
    for (const Multiple& step : limits.multiples) all = e_.both(all, e_.multiples(step.divisor, step.places));
    if (only_sign) return b_.sequence({all, b_.optional(exponent(b_.choice({kEmpty, minus_, b_.text("+")})))});
    return reach_zero && fraction_digits == kMaxDigits ? b_.sequence({all, b_.optional(exponent(minus_))}) : all;
  }

 private:
  Expr digits(int first, int last) {
    ByteSet set;
    for (int digit = first; digit <= last; ++digit) set.set('0' + digit);
    return e_.bytes(set);
  }

  // Within a double's range whatever the digits before it.
  Expr exponent(Expr sign) {
    const Expr size = b_.choice({b_.repeat(digit_, 1, 2), b_.sequence({digits(0, 1), digit_, digit_}),
                                 b_.sequence({digits(2, 2), digits(0, 7), digit_})});
    return b_.sequence({b_.choice({b_.text("e"), b_.text("E")}), sign, size});
  }

  // Numerals with a point and too many significant digits.
  Expr inexact() {
    const Expr more = b_.repeat(b_.sequence({b_.optional(point_), digit_}), kExactDigits, kExactDigits);
    return e_.both(b_.sequence({b_.optional(minus_), zeros_and_point_, digits(1, 9), more, anything_}),
                   b_.sequence({anything_, point_, anything_}));
  }

  Expr same_magnitude(const Decimal& number) {
    const Expr fraction = b_.sequence({point_, b_.text(number.fraction), b_.repeat(zero_)});
    return b_.sequence({b_.text(number.whole), number.fraction.empty() ? b_.optional(fraction) : fraction});
  }

  Expr larger_magnitude(const Decimal& number) {
    const auto more_digits = [&](uint32_t count) { return b_.sequence({b_.repeat(digit_, count, count), anything_}); };
    Expr larger = b_.sequence({b_.repeat(zero_), digits(1, 9), anything_});
    const auto prepend = [&](char character, uint32_t digits_after) {
      const int digit = character - '0';
      larger = b_.choice({b_.sequence({digits(digit + 1, 9), more_digits(digits_after)}),
                          b_.sequence({digits(digit, digit), larger})});
    };
    for (size_t i = number.fraction.size(); i-- > 0;) prepend(number.fraction[i], 0);
    larger = b_.sequence({point_, larger});
    const auto count = static_cast<uint32_t>(number.whole.size());
    for (uint32_t i = count; i-- > 0;) prepend(number.whole[i], count - 1 - i);
    return b_.choice({larger, more_digits(count + 1)});
  }

  Expr limited(Expr all, Relation relation, const Decimal& bound) {
    const Expr same = same_magnitude(bound), larger = larger_magnitude(bound);
    const Expr equal = bound.negative ? b_.sequence({minus_, same}) : same;
    const Expr above =
        bound.negative ? e_.without(anything_, b_.sequence({minus_, b_.choice({same, larger})})) : larger;
    switch (relation) {
      case Relation::at_least:
        return e_.both(all, b_.choice({above, equal}));
      case Relation::above:
        return e_.both(all, above);
      case Relation::at_most:
        return e_.without(all, above);
      case Relation::below:
        return e_.without(all, b_.choice({above, equal}));
      default:
        return e_.without(all, equal);
    }
  }

  Builder& b_;
  Expressions& e_ = b_.expressions();
  const Expr digit_ = digits(0, 9), zero_ = digits(0, 0), point_ = b_.text("."), minus_ = b_.text("-");
  const Expr zeros_and_point_ = b_.repeat(b_.choice({zero_, point_}));
  const Expr anything_ = b_.repeat(e_.bytes(ByteSet().set()));
};

}  // namespace

Decimal::Decimal(const jinja::Value& number) {
  char buffer[400];  // a double has up to 309 digits before the point or 324 after it
  const auto written = number.is(jinja::Value::Type::real)
                           ? std::to_chars(buffer, std::end(buffer), number.as_real(), std::chars_format::fixed)
                           : std::to_chars(buffer, std::end(buffer), number.as_integer());
  const std::string_view digits(buffer + (buffer[0] == '-'), written.ptr);
  negative = buffer[0] == '-' && digits != "0";
  whole = digits.substr(0, digits.find('.'));
  if (whole.size() < digits.size()) fraction = digits.substr(whole.size() + 1);
}

std::string Decimal::text() const { return (negative ? "-" : "") + whole + (fraction.empty() ? "" : ".") + fraction; }

Multiple::Multiple(const jinja::Value& number) {
  const Decimal step(number);
  const std::string digits = step.whole + step.fraction;
  const bool fits = std::from_chars(digits.data(), digits.data() + digits.size(), divisor).ec == std::errc();
  if (step.negative || divisor == 0) fail("it must be above 0");
  if (!fits || divisor > kMaxDivisor) fail("its digits, read without the point, must be at most {}", kMaxDivisor);
  places = static_cast<uint32_t>(step.fraction.size());
}

Expr numbers(Builder& builder, const NumberLimits& limits, bool whole, bool fractional) {
  return whole || fractional ? Numerals(builder).of(limits, whole, fractional) : kNever;
}

}  // namespace hearth::grammar
