#include "chat/answer_constraint.h"

#include <algorithm>
#include <cmath>

#include "base/ascii.h"
#include "text/grammar/matcher.h"
#include "text/tokenizer.h"

namespace hearth {
namespace {

using grammar::Matcher;

// One way for the answer to go on: certain tokens, and then a grammar, or else anything.
struct Way {
  std::vector<Token> tokens;
  std::unique_ptr<Matcher> matcher;

  bool is_free() const { return tokens.empty() && !matcher; }
  bool allows(Token token) const { return tokens.empty() ? matcher->allows(token) : token == tokens[0]; }

  void mask(std::span<float> logits) const {
    if (tokens.empty()) return matcher->mask(logits);
    const float kept = logits[tokens[0]];
    std::ranges::fill(logits, -INFINITY);
    logits[tokens[0]] = kept;
  }

  bool accept(Token token) {
    if (!allows(token)) return false;
    if (tokens.empty()) {
      matcher->accept(token);
    } else {
      tokens.erase(tokens.begin());
    }
    return true;
  }
};

// Follows the answer with a reader of its own, and binds only where it must: in a call, in text that has a grammar, at
// the start of a message that may not be anything, and at the end of the budget.
class AnswerConstraint final : public Constraint {
 public:
  AnswerConstraint(AnswerRules rules, const Tokenizer& tokenizer, const grammar::TokenTrie& trie)
      : rules_(std::move(rules)), tokenizer_(tokenizer), trie_(trie) {
    if (rules_.reading) reader_.emplace(*rules_.reading);
    if (!reader_ || reader_->place() != AnswerPlace::thought) begin_message({});
    steer();
  }

  bool binds() const override { return !ways_.empty() || owes_an_answer(); }

  bool allows(Token token) override {
    if (ways_.empty()) return !owes_an_answer() || !evades_the_answer(token);
    return std::ranges::any_of(ways_, [&](const Way& way) { return way.allows(token); });
  }

  void mask(std::span<float> logits) override {
    if (ways_.empty()) {
      for (Token token = 0; token < std::ssize(logits); ++token) {
        if (!allows(token)) logits[token] = -INFINITY;
      }
      return;
    }
    const std::vector<float> given =
        ways_.size() > 1 ? std::vector(logits.begin(), logits.end()) : std::vector<float>();
    ways_[0].mask(logits);
    for (const Way& way : std::span(ways_).subspan(1)) {
      std::vector<float> other = given;
      way.mask(other);
      std::ranges::transform(logits, other, logits.begin(), [](float a, float b) { return std::max(a, b); });
    }
  }

  void accept(Token token) override {
    const bool was_free = ways_.empty();
    std::erase_if(ways_, [&](Way& way) { return !way.accept(token); });
    if (std::ranges::any_of(ways_, &Way::is_free)) ways_.clear();
    if (!reader_) return;
    const int boundaries = reader_->boundaries();
    thought_tokens_ += was_free && reader_->place() == AnswerPlace::thought;
    reader_->add(token);
    if (ways_.empty() && reader_->boundaries() != boundaries) {
      rules_.may_think = false;
      if (reader_->place() == AnswerPlace::boundary) begin_message(dialect().thought.gap);
    }
    steer();
  }

 private:
  const Dialect& dialect() const { return *rules_.reading->dialect; }
  const Markers& markers() const { return *rules_.reading->markers; }
  bool is_strict() const { return rules_.call_required || rules_.text; }
  bool owes_an_answer() const { return is_strict() && reader_ && reader_->place() == AnswerPlace::thought; }

  // By ending the turn in the thought, by a header that begins there, or by a token that spells the end of the thought
  // and goes on beyond it.
  bool evades_the_answer(Token token) const {
    if (trie_.is_end(token)) return true;
    if (const std::optional<Token> close = markers().token(kThoughtClose)) {
      return !dialect().text_opening.empty() && token != close && tokenizer_.vocabulary().is_control(token);
    }
    const std::string text = reader_->pending() + std::string(tokenizer_.vocabulary().shown_piece(token));
    const std::string_view closing = markers().spelling(kThoughtClose);
    return text.find(closing) != text.npos && text.find(closing) + closing.size() < text.size();
  }

  void add_way(const std::string& text, const std::optional<grammar::Grammar>& grammar = {}) {
    ways_.push_back(
        {tokenizer_.encode_continuation(text), grammar ? std::make_unique<Matcher>(*grammar, trie_) : nullptr});
  }

  // A dialect with headers is held to them whenever it may call, because a call has no marker of its own.
  void begin_message(std::string_view gap) {
    const bool in_text = !reader_ || reader_->place() == AnswerPlace::text;
    const std::string before(gap), text_opening(in_text ? "" : dialect().text_opening);
    if (!is_strict() && !(rules_.calls && !text_opening.empty())) {
      if (was_cut_ && !(before + text_opening).empty()) add_way(before + text_opening);
      return;
    }
    if (rules_.calls && (rules_.call_required || !in_text)) add_way(before, rules_.calls);
    if (rules_.may_think && !in_text) add_way(before + std::string(trimmed(dialect().thought.opening)));
    if (rules_.call_required) return;
    add_way(before + text_opening, rules_.text);
    if (!rules_.text && !dialect().preface_opening.empty()) {
      add_way(before + std::string(dialect().preface_opening.substr(dialect().call_start.size())));
    }
    // If the text that the request has begun does not fit the grammar, what follows it must.
    if (rules_.text && in_text) ways_.back().matcher->accept_text(rules_.begun_text);
  }

  void steer() {
    if (!reader_ || !ways_.empty()) return;
    if (rules_.calls && !call_is_free_ && !reader_->open_call().empty()) return bind_open_call();
    if (reader_->open_call().empty()) call_is_free_ = false;
    if (reader_->place() == AnswerPlace::thought && rules_.thought_budget >= 0 &&
        thought_tokens_ >= rules_.thought_budget) {
      add_way((rules_.thought_budget > 0 ? rules_.budget_message : "") + std::string(dialect().thought.closing));
      was_cut_ = true;
    }
  }

  // The grammar catches up with what was written before the call was certain. If that does not fit, the reader, which
  // is more lenient, is left to make what it can of the call.
  void bind_open_call() {
    auto matcher = std::make_unique<Matcher>(*rules_.calls, trie_);
    const auto fits = [&](const char& symbol) {
      const std::optional<Token> token = is_marker(symbol) ? markers().token(symbol) : std::nullopt;
      if (!token) return matcher->accept_text(spelled(symbol, markers().spellings()));
      if (!matcher->allows(*token)) return false;
      matcher->accept(*token);
      return true;
    };
    call_is_free_ = !std::ranges::all_of(reader_->open_call(), fits) || !matcher->accept_text(reader_->pending());
    if (!call_is_free_) ways_.push_back({{}, std::move(matcher)});
  }

  AnswerRules rules_;
  const Tokenizer& tokenizer_;
  const grammar::TokenTrie& trie_;
  std::optional<AnswerReader> reader_;
  std::vector<Way> ways_;  // none: the model is free
  int thought_tokens_ = 0;
  bool was_cut_ = false;  // the thought, by the budget
  bool call_is_free_ = false;
};

}  // namespace

std::shared_ptr<Constraint> make_constraint(AnswerRules rules, const Tokenizer& tokenizer,
                                            const grammar::TokenTrie& trie) {
  if (!rules.calls && !rules.text && rules.thought_budget < 0) return nullptr;
  return std::make_shared<AnswerConstraint>(std::move(rules), tokenizer, trie);
}

}  // namespace hearth
