#include "text/grammar/characters.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "text/grammar/expressions.h"
#include "text/utf8.h"

namespace hearth::grammar {
namespace {

constexpr CharacterRange kSurrogates{0xD800, 0xDFFF};
constexpr std::string_view kEscaped = "\"\\\b\f\n\r\t", kEscapeLetters = "\"\\bfnrt";

// The part of a normalised set that lies in `window`.
CharacterSet clipped(const CharacterSet& set, CharacterRange window) {
  CharacterSet part;
  auto range = std::ranges::lower_bound(set, window.first, {}, &CharacterRange::last);
  for (; range != set.end() && range->first <= window.last; ++range) {
    part.push_back({std::max(range->first, window.first), std::min(range->last, window.last)});
  }
  return part;
}

CharacterSet minus(CharacterSet set, const CharacterSet& removed) {
  set = complement(std::move(set));
  set.insert(set.end(), removed.begin(), removed.end());
  return complement(std::move(set));
}

// Numbers as a fixed count of digits: UTF-8 is base 64 and an escape base 16.
struct Numerals {
  Expressions& expressions;
  int digits, bits;
  uint8_t lead = 0;  // of UTF-8: the marks of the first byte

  void add_digit(ByteSet& bytes, uint32_t digit, int left) const {
    if (bits == 4) {
      bytes.set("0123456789abcdef"[digit]).set("0123456789ABCDEF"[digit]);
    } else {
      bytes.set((left == digits ? lead : 0x80) | digit);
    }
  }

  // The last `left` digits of the numbers in `set`, which all start as `base` does.
  Expr tails(const CharacterSet& set, char32_t base, int left) const {
    if (set.empty()) return kNever;
    if (left == 0) return kEmpty;
    const int shift = bits * (left - 1);
    std::map<Expr, ByteSet> by_rest;
    Expr whole = kNever;
    for (uint32_t digit = (set.front().first - base) >> shift; digit <= (set.back().last - base) >> shift; ++digit) {
      const CharacterRange block{base + (digit << shift), base + ((digit + 1) << shift) - 1};
      const auto range = std::ranges::lower_bound(set, block.first, {}, &CharacterRange::last);
      if (range->first > block.last) continue;
      const bool is_whole = range->first <= block.first && range->last >= block.last;
      const Expr rest = is_whole && whole != kNever ? whole : tails(clipped(set, block), block.first, left - 1);
      if (is_whole) whole = rest;
      add_digit(by_rest[rest], digit, left);
    }
    std::vector<Expr> options;
    for (const auto& [rest, bytes] : by_rest) options.push_back(expressions.then(expressions.bytes(bytes), rest));
    return expressions.choice(std::move(options));
  }

  Expr of(const CharacterSet& set) const { return tails(set, 0, digits); }
};

}  // namespace

CharacterSet normalised(CharacterSet set) {
  std::ranges::sort(set);
  CharacterSet merged;
  for (const CharacterRange& range : set) {
    if (merged.empty() || range.first > merged.back().last + 1) merged.push_back(range);
    merged.back().last = std::max(merged.back().last, range.last);
  }
  return merged;
}

CharacterSet complement(CharacterSet set) {
  CharacterSet gaps;
  char32_t next = 0;
  for (const CharacterRange& range : normalised(std::move(set))) {
    if (range.first > next) gaps.push_back({next, range.first - 1});
    next = range.last + 1;
  }
  if (next <= kLastCharacter) gaps.push_back({next, kLastCharacter});
  return gaps;
}

std::optional<char32_t> take_hexadecimal(std::string_view& text, size_t digits) {
  uint32_t code = 0;
  if (text.size() < digits || digits == 0) return std::nullopt;
  const auto [end, error] = std::from_chars(text.data(), text.data() + digits, code, 16);
  if (end != text.data() + digits || error != std::errc() || code > kLastCharacter) return std::nullopt;
  text.remove_prefix(digits);
  return code;
}

Expr Builder::characters(std::span<const CharacterRange> ranges) {
  const CharacterSet set = minus({ranges.begin(), ranges.end()}, {kSurrogates});
  expressions_->spend(8 * set.size());
  return choice({Numerals{*expressions_, 1, 7}.of(clipped(set, {0, 0x7F})),
                 Numerals{*expressions_, 2, 6, 0xC0}.of(clipped(set, {0x80, 0x7FF})),
                 Numerals{*expressions_, 3, 6, 0xE0}.of(clipped(set, {0x800, 0xFFFF})),
                 Numerals{*expressions_, 4, 6, 0xF0}.of(clipped(set, {0x10000, kLastCharacter}))});
}

Expr Speller::code_units(const CharacterSet& set) {
  return builder_.sequence({builder_.text("\\u"), Numerals{builder_.expressions(), 4, 4}.of(set)});
}

Expr Speller::surrogate_pairs(const CharacterSet& set) {
  std::map<CharacterSet, CharacterSet> highs_by_lows;
  for (char32_t first = 0x10000; first < kLastCharacter && !set.empty() && first <= set.back().last;) {
    CharacterSet lows = clipped(set, {first, first + 0x3FF});
    for (CharacterRange& low : lows) low = {low.first - first + 0xDC00, low.last - first + 0xDC00};
    // A range or a gap that spans several blocks gives them all the same low halves.
    const CharacterRange range = *std::ranges::lower_bound(set, first, {}, &CharacterRange::last);
    const char32_t blocks = std::max(1U, ((range.first <= first ? range.last + 1 : range.first) - first) >> 10);
    const char32_t high = 0xD800 + ((first - 0x10000) >> 10);
    highs_by_lows[lows].push_back({high, high + blocks - 1});
    first += blocks << 10;
  }
  std::vector<Expr> pairs;
  for (const auto& [lows, highs] : highs_by_lows) {
    pairs.push_back(builder_.sequence({code_units(normalised(highs)), code_units(lows)}));
  }
  return builder_.choice(pairs);
}

Expr Speller::one_of(CharacterSet set) {
  builder_.expressions().spend(set.size());
  if (const auto known = known_.find(set); known != known_.end()) return known->second;
  const CharacterSet valid = minus(set, {kSurrogates});
  if (escapes_ == Escapes::none) return known_[set] = builder_.characters(valid);

  std::vector<Expr> options{builder_.characters(minus(valid, {{0, 0x1F}, {quote(), quote()}, {'\\', '\\'}})),
                            code_units(clipped(valid, {0, 0xFFFF}))};
  ByteSet letters;
  const auto add_escape = [&](char32_t code, char letter) { letters[letter] = !clipped(valid, {code, code}).empty(); };
  for (size_t i = 0; i < kEscaped.size(); ++i) add_escape(kEscaped[i], kEscapeLetters[i]);
  if (escapes_ == Escapes::json) {
    add_escape('/', '/');
    options.push_back(surrogate_pairs(valid));
  } else {
    add_escape('\'', '\'');
  }
  options.push_back(builder_.sequence({builder_.text("\\"), builder_.expressions().bytes(letters)}));
  return known_[set] = builder_.choice(options);
}

Expr Speller::any_spelling(std::string_view text) {
  std::vector<Expr> characters;
  for (Character next; !text.empty(); text.remove_prefix(next.bytes)) {
    next = first_character(text);
    characters.push_back(one_of({{next.code, next.code}}));
  }
  return builder_.sequence(characters);
}

Expr Speller::usual_spelling(std::string_view text) {
  if (escapes_ == Escapes::none) return builder_.text(text);
  std::string spelled;
  for (const char c : text) {
    const auto byte = static_cast<uint8_t>(c);
    if (byte == quote() || byte == '\\') {
      spelled += {'\\', c};
    } else if (byte >= 0x20) {
      spelled += c;
    } else if (const size_t i = kEscaped.find(c); i != std::string_view::npos) {
      spelled += {'\\', kEscapeLetters[i]};
    } else {
      spelled += fmt::format("\\u{:04x}", byte);
    }
  }
  return builder_.text(spelled);
}

}  // namespace hearth::grammar
