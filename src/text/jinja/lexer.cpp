#include "text/jinja/lexer.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "text/jinja/strings.h"
#include "text/utf8.h"

namespace hearth::jinja {
namespace {

using Kind = Lexeme::Kind;
constexpr size_t npos = std::string_view::npos;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_name_part(char c) { return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source), rest_(source) {}

  std::vector<Lexeme> run() {
    while (!rest_.empty()) {
      const size_t tag = find_tag();
      emit_text_before(tag);
      if (tag == npos) break;
      if (const size_t size = word_tag_size(rest_, "raw")) {
        lex_raw(size);
      } else if (rest_[1] == '#') {
        skip_comment();
      } else {
        lex_tag();
      }
    }
    emit(Kind::end, {});
    return std::move(lexemes_);
  }

 private:
  char peek(size_t offset) const { return offset < rest_.size() ? rest_[offset] : '\0'; }
  static bool is_sign(char c) { return c == '-' || c == '+'; }

  std::string_view take(size_t bytes) {
    const std::string_view taken = rest_.substr(0, bytes);
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void skip_space() { take(rest_.size() - strip(rest_, Side::left).size()); }
  void emit(Kind kind, std::string_view text) { lexemes_.push_back({kind, line_, std::string(text)}); }

  size_t find_tag() const {
    size_t at = rest_.find('{');
    while (at != npos && peek(at + 1) != '{' && peek(at + 1) != '%' && peek(at + 1) != '#')
      at = rest_.find('{', at + 1);
    return at;
  }

  // The size of a tag that holds only `word` at the start of `text`, or 0.
  static size_t word_tag_size(std::string_view text, std::string_view word) {
    if (text.size() < 3 || !text.starts_with("{%")) return 0;
    std::string_view rest = strip(text.substr(is_sign(text[2]) ? 3 : 2), Side::left);
    if (!rest.starts_with(word)) return 0;
    rest = strip(rest.substr(word.size()), Side::left);
    if (!rest.empty() && is_sign(rest[0])) rest.remove_prefix(1);
    return rest.starts_with("%}") ? text.size() - rest.size() + 2 : 0;
  }

  void emit_text_before(size_t tag) {
    const bool at_line_start = rest_.size() == source_.size() || source_[source_.size() - rest_.size() - 1] == '\n';
    std::string_view text = take(tag);
    if (peek(2) == '-') {
      text = strip(text, Side::right);
    } else if (tag != npos && peek(1) != '{' && peek(2) != '+') {
      const size_t line = text.rfind('\n') + 1;
      if ((line > 0 || at_line_start) && strip(text.substr(line), Side::left).empty()) text = text.substr(0, line);
    }
    if (!text.empty()) emit(Kind::text, text);
  }

  void trim_after_tag(char sign, bool drops_newline) {
    if (sign == '-') skip_space();
    if (!is_sign(sign) && drops_newline && peek(0) == '\n') take(1);
  }

  void lex_raw(size_t tag_size) {
    trim_after_tag(take(tag_size)[tag_size - 3], false);
    size_t end = rest_.find("{%");
    while (end != npos && !word_tag_size(rest_.substr(end), "endraw")) end = rest_.find("{%", end + 2);
    if (end == npos) fail("line {}: a raw block is not closed", line_);
    emit_text_before(end);
    tag_size = word_tag_size(rest_, "endraw");
    trim_after_tag(take(tag_size)[tag_size - 3], true);
  }

  void skip_comment() {
    take(is_sign(peek(2)) ? 3 : 2);
    const size_t end = rest_.find("#}");
    if (end == npos) fail("line {}: a comment is not closed", line_);
    const char sign = end > 0 ? rest_[end - 1] : '\0';
    take(end + 2);
    trim_after_tag(sign, true);
  }

  void lex_tag() {
    const bool block = rest_[1] == '%';
    const int first_line = line_;
    emit(block ? Kind::block_begin : Kind::print_begin, take(is_sign(peek(2)) ? 3 : 2));
    open_brackets_ = 0;
    for (skip_space(); !rest_.empty(); skip_space()) {
      const char sign = peek(0) == '-' || (block && peek(0) == '+') ? peek(0) : '\0';
      if (open_brackets_ <= 0 && rest_.substr(sign ? 1 : 0).starts_with(block ? "%}" : "}}")) {
        emit(Kind::tag_end, take(sign ? 3 : 2));
        return trim_after_tag(sign, block);
      }
      lex_in_tag();
    }
    fail("line {}: a tag is not closed", first_line);
  }

  void lex_in_tag() {
    const char first = peek(0);
    if (first == '"' || first == '\'') return lex_string();
    if (is_digit(first)) return lex_number();
    if (is_name_part(first))
      return emit(Kind::name, take(std::ranges::find_if_not(rest_, is_name_part) - rest_.begin()));
    for (const std::string_view pair : {"//", "**", "==", "!=", "<=", ">="}) {
      if (rest_.starts_with(pair)) return emit(Kind::symbol, take(2));
    }
    if (first == '(' || first == '[' || first == '{') ++open_brackets_;
    if (first == ')' || first == ']' || first == '}') --open_brackets_;
    emit(Kind::symbol, take(first_character(rest_).bytes));
  }

  void lex_number() {
    const auto after_digits = [&](size_t at) {
      while (is_digit(peek(at)) || (peek(at) == '_' && is_digit(peek(at + 1)))) ++at;
      return at;
    };
    const size_t whole = after_digits(0);
    size_t end = whole;
    const bool is_index = lexemes_.back().kind == Kind::symbol && lexemes_.back().text == ".";  // as in rows.0.1
    if (!is_index && peek(end) == '.' && is_digit(peek(end + 1))) end = after_digits(end + 1);
    if (const size_t exponent = end + 1 + is_sign(peek(end + 1));
        !is_index && (peek(end) == 'e' || peek(end) == 'E') && is_digit(peek(exponent))) {
      end = after_digits(exponent);
    }
    emit(end == whole ? Kind::integer : Kind::real, replace(take(end), "_", "", -1));
  }

  void lex_string() {
    const int first_line = line_;
    const char quote = take(1)[0];
    std::string text;
    while (peek(0) != quote) {
      if (rest_.empty()) fail("line {}: a string is not closed", first_line);
      if (const char next = take(1)[0]; next == '\\') {
        unescape(text);
      } else {
        text += next;
      }
    }
    take(1);
    emit(Kind::string, text);
  }

  // Python's escapes. The backslash has been taken.
  void unescape(std::string& text) {
    const char letter = peek(0);
    uint32_t code = 0;
    if (const size_t named = std::string_view("\\'\"abfnrtv").find(letter); named != npos) {
      text += "\\'\"\a\b\f\n\r\t\v"[named];
      take(1);
    } else if (letter == '\n') {
      take(1);
    } else if (letter >= '0' && letter <= '7') {
      const std::string_view digits = rest_.substr(0, 3);
      take(std::from_chars(digits.data(), digits.data() + digits.size(), code, 8).ptr - digits.data());
      append_character(text, code);
    } else if (const size_t size = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0) {
      const std::string_view digits = take(size + 1).substr(1);
      const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code, 16).ptr;
      if (static_cast<size_t>(end - digits.data()) != size || code > 0x10FFFF) {
        fail("line {}: a string has a malformed escape", line_);
      }
      append_character(text, code);
    } else {
      text += '\\';
    }
  }

  std::string_view source_, rest_;
  int line_ = 1;
  int open_brackets_ = 0;  // inside them, "}}" does not end the tag
  std::vector<Lexeme> lexemes_;
};

}  // namespace

std::vector<Lexeme> lex(std::string_view source) {
  if (source.starts_with("\xEF\xBB\xBF")) source.remove_prefix(3);
  std::string plain = replace(replace(source, "\r\n", "\n", -1), "\r", "\n", -1);
  if (plain.ends_with('\n')) plain.pop_back();
  return Lexer(plain).run();
}

}  // namespace hearth::jinja
