#include "chat/reading/answer_reader.h"

#include <algorithm>
#include <utility>

#include "base/ascii.h"

namespace hearth {
namespace {

using Kind = Heading::Kind;

constexpr size_t kMaxHeading = Toolset::kMaxNameBytes + 128;  // a heading is matched anew for each symbol
constexpr size_t kMaxHeldNewlines = 3;                        // in text, where one may be a stop string

}  // namespace

AnswerReader::AnswerReader(Reading reading)
    : reading_(std::move(reading)),
      symbols_(*reading_.markers),
      place_(reading_.start),
      skipped_newlines_(place_ == AnswerPlace::thought ? SIZE_MAX : 0),
      has_text_(place_ == AnswerPlace::text) {
  if (place_ == AnswerPlace::boundary) read({kMessageBegins});
}

std::vector<AnswerPiece> AnswerReader::add(Token token) {
  read(symbols_.add(token));
  return std::exchange(pieces_, {});
}

std::vector<AnswerPiece> AnswerReader::finish(bool cut_off) {
  read(symbols_.finish());
  while (!heading_.empty()) {
    const bool is_syntax =
        heading_[0] != kMessageBegins || std::any_of(heading_.begin() + 1, heading_.end(), is_marker);
    if (heading_[0] == kCallEnded || (cut_off && is_syntax && place_ != AnswerPlace::thought)) break;
    read(follow({Kind::none}));
  }
  if (place_ != AnswerPlace::thought && heading_.empty()) emit(Part::text, std::string(newlines_, '\n'));
  return std::exchange(pieces_, {});
}

std::string_view AnswerReader::open_call() const {
  if (place_ == AnswerPlace::arguments) return call_;
  return place_ != AnswerPlace::thought && heading_.starts_with(kCallOpen) ? std::string_view(heading_) : "";
}

void AnswerReader::read(std::string symbols) {
  for (size_t at = 0; at < symbols.size();) {
    const char symbol = symbols[at++];
    std::string again;
    if (arguments_) {
      again = read_arguments(symbol);
    } else if (!heading_.empty() || begins_heading(symbol)) {
      heading_ += symbol;
      if (const Heading heading = read_heading(); heading.kind != Kind::undecided) again = follow(heading);
    } else {
      for (const char byte : spelled(symbol, reading_.markers->spellings())) read_plain(byte);
    }
    if (!again.empty()) symbols.replace(0, std::exchange(at, 0), again);
  }
}

void AnswerReader::read_plain(char symbol) {
  const bool thinking = place_ == AnswerPlace::thought;
  const bool marker_may_follow = !reading_.literal && (!reading_.tools->empty() || (reading_.thinks && !has_text_));
  if (symbol == '\n' && skipped_newlines_ > 0) {
    --skipped_newlines_;
  } else if (symbol == '\n' && (thinking || (marker_may_follow && newlines_ < kMaxHeldNewlines))) {
    ++newlines_;
  } else {
    emit(thinking ? Part::thought : Part::text, std::string(std::exchange(newlines_, 0), '\n') + symbol);
    skipped_newlines_ = 0;
    if (thinking) return;
    place_ = AnswerPlace::text;
    has_text_ = true;
  }
}

// Returns the symbols to be read next.
std::string AnswerReader::read_arguments(char symbol) {
  call_ += symbol;
  std::string json;
  const bool complete = arguments_->add(symbol, json);
  emit(Part::arguments, json);
  if (!complete) return {};
  arguments_.reset();
  ++calls_;
  move_to(AnswerPlace::text);
  return {kCallEnded};
}

bool AnswerReader::begins_heading(char symbol) const {
  return is_marker(symbol) && !(reading_.literal && has_text_ && place_ == AnswerPlace::text && symbol != kCallEnded);
}

Heading AnswerReader::read_heading() const {
  if (heading_.size() > kMaxHeading) return {Kind::none};
  const Dialect& dialect = *reading_.dialect;
  const bool has_headers = !dialect.text_opening.empty(), has_tools = !reading_.tools->empty();
  if (!has_headers && !has_tools) return read_common_heading();
  Heading heading = dialect.read_heading(heading_);
  if (heading.kind == Kind::none) return read_common_heading();
  // A client answers a call of an unknown tool with an error, from which the model can recover.
  if (heading.kind == Kind::call && !reading_.tools->find(heading.name) &&
      !(has_tools && heading.marked && place_ != AnswerPlace::thought)) {
    heading.kind = has_headers ? Kind::text : Kind::none;
  }
  return heading;
}

// The end of a call, and the markers of a thought.
Heading AnswerReader::read_common_heading() const {
  HeadingMatch match(heading_);
  if (match.accept(kCallEnded)) {
    match.skip(" \n\t\r}]").accept(kCallClose);
    return match.as(Kind::text);
  }
  const bool never_text = reading_.thinks && reading_.markers->token(heading_[0]);
  if (match.accept(kThoughtClose) && (place_ == AnswerPlace::thought || never_text)) {
    return match.as(has_text_ && place_ == AnswerPlace::text ? Kind::text : Kind::boundary);
  }
  if (heading_[0] != kThoughtOpen || !(never_text || (!has_text_ && place_ != AnswerPlace::thought)))
    return {Kind::none};
  const std::string_view opening = trimmed(reading_.dialect->thought.opening);
  match.expect(kThoughtOpen).accept(opening.substr(reading_.markers->spelling(kThoughtOpen).size()));
  return match.as(Kind::thought);
}

// Acts on the heading, and returns the symbols to be read next.
std::string AnswerReader::follow(const Heading& heading) {
  const std::string symbols = std::exchange(heading_, {});
  switch (heading.kind) {
    case Kind::boundary:
      move_to(AnswerPlace::boundary);
      ++boundaries_;
      return kMessageBegins + symbols.substr(heading.size);
    case Kind::text:
      if (place_ != AnswerPlace::text) move_to(AnswerPlace::text);
      if (symbols[0] != kCallEnded && !reading_.dialect->text_opening.empty()) skipped_newlines_ = 0;
      break;
    case Kind::thought:
      if (place_ != AnswerPlace::thought) move_to(AnswerPlace::thought);
      break;
    case Kind::call:
      move_to(AnswerPlace::arguments);
      call_ = symbols.substr(0, heading.size);
      arguments_ = reading_.dialect->read_arguments(reading_.markers->spellings(), reading_.tools->find(heading.name));
      pieces_.push_back({Part::call, heading.name});
      break;
    default: {
      const std::optional<Token> token = reading_.markers->token(symbols[0]);
      const bool stray = token && place_ != AnswerPlace::thought && symbols[0] != kCallOpen && !reading_.tools->empty();
      const bool hidden = stray || (token && reading_.markers->vocabulary().is_control(*token));
      return std::string(hidden ? "" : reading_.markers->spelling(symbols[0])) + symbols.substr(1);
    }
  }
  return symbols.substr(heading.size);
}

void AnswerReader::move_to(AnswerPlace place) {
  place_ = place;
  newlines_ = 0;
  skipped_newlines_ =
      reading_.literal && place != AnswerPlace::thought ? reading_.dialect->thought.gap.size() : SIZE_MAX;
}

void AnswerReader::emit(Part part, std::string_view text) {
  if (text.empty()) return;
  if (pieces_.empty() || pieces_.back().part != part) pieces_.push_back({part, {}});
  pieces_.back().text += text;
}

}  // namespace hearth
