#include "text/grammar/schema/pattern.h"

#include <utf8proc.h>

#include <cctype>

#include "base/error.h"
#include "text/grammar/expressions.h"
#include "text/grammar/scanner.h"

namespace hearth::grammar {
namespace {

CharacterSet perl_class(char letter) {
  if (letter == 'd') return {{'0', '9'}};
  if (letter == 'w') return {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
  return {{'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},     {0x1680, 0x1680}, {0x2000, 0x200A},
          {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}, {0xFEFF, 0xFEFF}};
}

CharacterSet general_category(std::string_view name) {
  static const std::map<std::string_view, CharacterSet> kCategories = [] {
    std::map<std::string_view, CharacterSet> categories;
    for (utf8proc_int32_t first = 0, next = 0; first <= utf8proc_int32_t{kLastCharacter}; first = next) {
      const utf8proc_category_t category = utf8proc_category(first);
      while (next <= utf8proc_int32_t{kLastCharacter} && utf8proc_category(next) == category) ++next;
      const std::string_view letters = utf8proc_category_string(first);
      for (const std::string_view group : {letters, letters.substr(0, 1)}) {
        categories[group].push_back({static_cast<char32_t>(first), static_cast<char32_t>(next - 1)});
      }
    }
    return categories;
  }();
  const auto found = kCategories.find(name == "Letter" ? "L" : name == "Number" ? "N" : name);
  if (found == kCategories.end()) fail("the only Unicode properties are general categories, such as \\p{{L}}");
  return found->second;
}

// What holds no assertion is an expression at once. The rest is built from right to left, as an assertion speaks of all
// that follows it.
struct Part {
  enum class Kind : uint8_t { plain, sequence, choice, start, end, ahead, not_ahead };

  Kind kind = Kind::plain;
  Expr expr = kEmpty;
  std::vector<Part> parts;
};

// The rest of the text from some point on, if that is the text's start and if it is not.
struct Rest {
  Expr at_start, later;
};

class Parser : Scanner {
 public:
  Parser(Speller& speller, std::string_view pattern) : Scanner{pattern}, speller_(speller) {}

  Expr texts() {
    const Part whole = alternatives(0);
    if (!rest.empty()) fail("a ) closes no group");
    return before(any_text_, before(whole, {any_text_, any_text_})).at_start;
  }

 private:
  using Kind = Part::Kind;

  Part joined(Kind kind, std::vector<Part> parts) {
    std::vector<Expr> exprs;
    for (const Part& part : parts) {
      if (part.kind != Kind::plain) return {kind, kEmpty, std::move(parts)};
      exprs.push_back(part.expr);
    }
    return {.expr = kind == Kind::choice ? builder_.choice(exprs) : builder_.sequence(exprs)};
  }

  Part alternatives(int depth) {
    if (depth > kMaxGroupNesting) fail("groups are nested more than {} deep", kMaxGroupNesting);
    std::vector<Part> options;
    do {
      std::vector<Part> parts;
      while (!rest.empty() && rest[0] != '|' && rest[0] != ')') parts.push_back(repeated(item(depth)));
      options.push_back(joined(Kind::sequence, std::move(parts)));
    } while (take("|"));
    return joined(Kind::choice, std::move(options));
  }

  Part repeated(Part part) {
    const std::optional<Counts> counts = take_repetition("");
    if (!counts) return part;
    take("?");  // laziness changes which match is found, not whether one is
    if (counts->least > counts->most) fail("the counts of a repetition are in the wrong order");
    if (part.kind == Kind::plain) return {.expr = builder_.repeat(part.expr, counts->least, counts->most)};
    if (counts->most != 1) fail("an anchor or a look-ahead inside a repetition is not supported");
    return counts->least == 1 ? part : Part{Kind::choice, kEmpty, {std::move(part), Part{}}};
  }

  Part item(int depth) {
    if (take("^") || take("\\A")) return {Kind::start};
    if (take("$") || take("\\z") || take("\\Z")) return {Kind::end};
    if (take("(")) return group(depth);
    if (take_repetition("")) fail("a repetition has nothing to repeat");
    if (take(".")) return {.expr = speller_.one_of(complement({{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}}))};
    if (rest.starts_with("\\b") || rest.starts_with("\\B")) fail("word boundaries are not supported");
    return {.expr = speller_.one_of(take("[") ? character_class() : characters())};
  }

  Part group(int depth) {
    if (take("?<=") || take("?<!")) fail("look-behinds are not supported");
    const Kind kind = take("?=") ? Kind::ahead : take("?!") ? Kind::not_ahead : Kind::plain;
    if (kind == Kind::plain && (take("?<") || take("?P<"))) {
      take_until(">");
      take(">");
    } else if (kind == Kind::plain && !take("?:") && take("?")) {
      fail("flags and special groups are not supported");
    }
    Part inside = alternatives(depth + 1);
    if (!take(")")) fail("a ( is not closed");
    if (kind == Kind::plain) return inside;
    Part assertion{kind};
    assertion.parts.push_back(std::move(inside));
    return assertion;
  }

  CharacterSet character_class() {
    const auto is_one = [](const CharacterSet& set) { return set.size() == 1 && set[0].first == set[0].last; };
    const bool negated = take("^");
    CharacterSet set;
    while (!take("]")) {
      if (rest.empty()) fail("a [ is not closed");
      CharacterSet first = characters();
      if (is_one(first) && rest.size() > 1 && rest[1] != ']' && take("-")) {
        const CharacterSet last = characters();
        if (is_one(last) && last[0].first < first[0].first) fail("the ends of a range are in the wrong order");
        first.push_back(is_one(last) ? CharacterRange{first[0].first, last[0].first} : CharacterRange{'-', '-'});
        first.insert(first.end(), last.begin(), last.end());
      }
      expressions_.spend(first.size());
      set.insert(set.end(), first.begin(), first.end());
    }
    return negated ? complement(std::move(set)) : set;
  }

  // One character, or the class that an escape stands for.
  CharacterSet characters() {
    const bool escaped = take("\\");
    const std::optional<char32_t> next = take_character();
    if (!next) fail("it ends in a backslash");
    if (!escaped || *next >= 0x80 || std::isalnum(static_cast<int>(*next)) == 0) return {{*next, *next}};
    const char letter = static_cast<char>(*next), lower = static_cast<char>(std::tolower(letter));
    if (std::string_view("dswp").find(lower) == std::string_view::npos) {
      const char32_t code = escaped_character(letter);
      return {{code, code}};
    }
    CharacterSet set = lower == 'p' ? general_category(take("{") ? braced() : take_bytes(1)) : perl_class(lower);
    return letter == lower ? set : complement(std::move(set));
  }

  std::string_view braced() {
    const std::string_view inside = take_until("}");
    if (!take("}")) fail("a {{ is not closed");
    return inside;
  }

  char32_t escaped_character(char letter) {
    constexpr std::string_view kLetters = "0btnvfr", kCodes{"\0\b\t\n\v\f\r", 7};
    if (const size_t i = kLetters.find(letter); i != std::string_view::npos) return kCodes[i];
    if (letter == 'k' || std::isdigit(letter) != 0) fail("back references are not supported");
    if (letter == 'c' && !rest.empty()) return take_bytes(1)[0] & 0x1F;
    if (letter != 'x' && letter != 'u') fail("the escape \\{} is unknown", letter);
    std::optional<char32_t> code;
    if (take("{")) {
      std::string_view digits = braced();
      code = take_hexadecimal(digits, digits.size());
    } else {
      code = take_hexadecimal(rest, letter == 'x' ? 2 : 4);
    }
    if (!code) fail("the escape \\{} lacks its digits", letter);
    Scanner ahead = *this;
    const char32_t low = *code >> 10 == 0x36 && ahead.take("\\u") ? take_hexadecimal(ahead.rest, 4).value_or(0) : 0;
    if (low >> 10 != 0x37) return *code;
    rest = ahead.rest;
    return 0x10000 + ((*code & 0x3FF) << 10 | (low & 0x3FF));
  }

  Rest before(Expr expr, Rest after) {
    const Expr later = expressions_.then(expr, after.later);
    if (after.at_start == after.later || !expressions_.nullable(expr)) return {later, later};
    return {builder_.choice({after.at_start, expressions_.then(expressions_.without(expr, kEmpty), after.later)}),
            later};
  }

  Rest before(const Part& part, Rest after) {
    switch (part.kind) {
      case Kind::plain:
        return before(part.expr, after);
      case Kind::sequence:
        for (size_t i = part.parts.size(); i-- > 0;) after = before(part.parts[i], after);
        return after;
      case Kind::choice: {
        std::vector<Expr> at_start, later;
        for (const Part& option : part.parts) {
          const Rest one = before(option, after);
          at_start.push_back(one.at_start);
          later.push_back(one.later);
        }
        return {builder_.choice(at_start), builder_.choice(later)};
      }
      case Kind::start:
        return {after.at_start, kNever};
      case Kind::end:
        return {expressions_.nullable(after.at_start) ? kEmpty : kNever,
                expressions_.nullable(after.later) ? kEmpty : kNever};
      default: {
        const Rest seen = before(part.parts[0], {any_text_, any_text_});
        const auto combine = part.kind == Kind::ahead ? &Expressions::both : &Expressions::without;
        return {(expressions_.*combine)(after.at_start, seen.at_start),
                (expressions_.*combine)(after.later, seen.later)};
      }
    }
  }

  Speller& speller_;
  Builder& builder_ = speller_.builder();
  Expressions& expressions_ = builder_.expressions();
  const Expr any_text_ = builder_.repeat(speller_.any());
};

}  // namespace

Expr pattern_texts(Speller& speller, std::string_view pattern) { return Parser(speller, pattern).texts(); }

}  // namespace hearth::grammar
