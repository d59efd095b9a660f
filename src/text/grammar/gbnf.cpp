#include "text/grammar/gbnf.h"

#include <fmt/format.h>

#include <cctype>
#include <map>

#include "base/error.h"
#include "text/grammar/characters.h"
#include "text/grammar/scanner.h"
#include "text/vocabulary.h"

namespace hearth::grammar {
namespace {

constexpr size_t kMaxSourceBytes = size_t{2} << 20;
constexpr std::string_view kNameCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";

// A rule ends where the next begins, so line breaks are blanks everywhere. That admits every layout that llama.cpp
// does.
class Parser : Scanner {
 public:
  Parser(Builder& builder, std::string_view source, const Vocabulary& vocabulary)
      : Scanner{source},
        builder_(builder),
        speller_(builder, Escapes::none),
        source_(source),
        vocabulary_(vocabulary) {}

  Expr parse() {
    take("\xEF\xBB\xBF");
    for (skip_blanks(); !rest.empty();) {
      const std::optional<std::string_view> name = take_heading();
      if (!name) refuse("expected a rule, as in name ::= \"text\"");
      Rule& defined = rule(*name);
      defined.defined = true;
      builder_.define(defined.expr, alternatives(0));
    }
    for (const auto& [name, used] : rules_) {
      if (used.defined) continue;
      rest = source_.substr(name.data() - source_.data());
      refuse(fmt::format("the rule {:.60} is not defined", name));
    }
    if (!rules_.contains("root")) fail("the grammar has no rule named root");
    return rules_["root"].expr;
  }

 private:
  struct Rule {
    Expr expr = kNever;
    bool defined = false;
  };

  [[noreturn]] void refuse(std::string_view cause) const {
    const auto line = 1 + std::ranges::count(source_.substr(0, source_.size() - rest.size()), '\n');
    const std::string_view near = rest.substr(0, std::min<size_t>(rest.find_first_of("\r\n"), 24));
    fail("line {} of the grammar, at {:?}: {}", line, near, cause);
  }

  void skip_blanks() {
    for (take_while_in(" \t\r\n"); take("#"); take_while_in(" \t\r\n")) take_until("\r\n");
  }

  Rule& rule(std::string_view name) {
    Rule& found = rules_[name];
    if (found.expr == kNever) found.expr = builder_.rule();
    return found;
  }

  std::optional<std::string_view> take_heading() {
    const std::string_view start = rest, name = take_while_in(kNameCharacters);
    skip_blanks();
    if (!name.empty() && take("::=")) return name;
    rest = start;
    return std::nullopt;
  }

  bool at_end_of_sequence() {
    const std::string_view start = rest;
    const bool ends = rest.empty() || take("|") || take(")") || take_heading();
    rest = start;
    return ends;
  }

  Expr alternatives(int depth) {
    if (depth > kMaxGroupNesting) refuse(fmt::format("groups are nested more than {} deep", kMaxGroupNesting));
    std::vector<Expr> options;
    do {
      std::vector<Expr> parts;
      for (skip_blanks(); !at_end_of_sequence();) parts.push_back(repeated(item(depth)));
      options.push_back(builder_.sequence(parts));
    } while (take("|"));
    return builder_.choice(options);
  }

  Expr repeated(Expr expr) {
    for (skip_blanks(); const std::optional<Counts> counts = take_repetition(" \t\r\n"); skip_blanks()) {
      if (counts->least > counts->most) refuse("the counts of a repetition are in the wrong order");
      expr = builder_.repeat(expr, counts->least, counts->most);
    }
    return expr;
  }

  Expr item(int depth) {
    if (take("\"")) return literal();
    if (take("[")) return character_class();
    if (take(".")) return speller_.any();
    if (rest.starts_with('<')) return builder_.token(token());
    if (take("!")) return builder_.any_token_except(token());
    if (take("(")) {
      const Expr group = alternatives(depth + 1);
      if (!take(")")) refuse("expected )");
      return group;
    }
    const std::string_view name = take_while_in(kNameCharacters);
    if (name.empty()) refuse("expected a text, a class, a token, a group or a rule's name");
    return rule(name).expr;
  }

  char32_t character() {
    if (!take("\\")) {
      const std::optional<char32_t> code = take_character();
      if (!code) refuse(rest.empty() ? "a text or a class is not closed" : "this is not UTF-8");
      return *code;
    }
    if (take("n")) return '\n';
    if (take("r")) return '\r';
    if (take("t")) return '\t';
    if (!rest.empty() && std::ispunct(static_cast<unsigned char>(rest[0])) != 0) return take_bytes(1)[0];
    const std::optional<char32_t> code = take_hexadecimal(rest, take("x") ? 2 : take("u") ? 4 : take("U") ? 8 : 0);
    if (!code) refuse("unknown or incomplete escape");
    return *code;
  }

  Expr literal() {
    std::string text;
    while (!take("\"")) {
      const char32_t code = character();
      if (code >= 0xD800 && code <= 0xDFFF) refuse("a surrogate is no character; write \\UXXXXXXXX");
      append_character(text, code);
    }
    return builder_.text(text);
  }

  Expr character_class() {
    const bool negated = take("^");
    CharacterSet set;
    while (!take("]")) {
      const char32_t first = character();
      const char32_t last = !rest.starts_with("-]") && take("-") ? character() : first;
      if (last < first) refuse("the ends of a range are in the wrong order");
      set.push_back({first, last});
    }
    return speller_.one_of(negated ? complement(std::move(set)) : std::move(set));
  }

  Token token() {
    if (take("<[")) {
      const std::optional<uint32_t> id = take_count();
      if (!id || !take("]>")) refuse("expected a token's id, as in <[42]>");
      if (*id >= static_cast<uint32_t>(vocabulary_.size())) refuse(fmt::format("the model has no token {}", *id));
      return static_cast<Token>(*id);
    }
    const size_t close = rest.find('>');
    if (!rest.starts_with('<') || close == std::string_view::npos) refuse("expected a token, as in <think>");
    if (bracketed_.empty()) index_bracketed_tokens();
    const auto found = bracketed_.find(rest.substr(0, close + 1));
    if (found == bracketed_.end()) refuse("the model has no such token");
    take_bytes(close + 1);
    return found->second;
  }

  void index_bracketed_tokens() {
    for (Token token = 0; token < vocabulary_.size(); ++token) {
      const std::string_view piece = vocabulary_.piece(token);
      if (!piece.starts_with('<')) continue;
      if (vocabulary_.kind(token) != TokenKind::normal || !bracketed_.contains(piece)) bracketed_[piece] = token;
    }
  }

  Builder& builder_;
  Speller speller_;
  std::string_view source_;
  const Vocabulary& vocabulary_;
  std::map<std::string_view, Rule> rules_;  // each name is its first mention in the source
  std::map<std::string_view, Token> bracketed_;
};

}  // namespace

Expr parse_gbnf(Builder& builder, std::string_view source, const Vocabulary& vocabulary) {
  if (source.size() > kMaxSourceBytes) fail("the grammar is larger than {} MiB", kMaxSourceBytes >> 20);
  return Parser(builder, source, vocabulary).parse();
}

}  // namespace hearth::grammar
