#include "chat/reading/heading.h"

namespace hearth {

void HeadingMatch::stop(Heading::Kind why) {
  if (!stopped_) why_ = why;
  stopped_ = true;
}

bool HeadingMatch::accept(std::string_view expected) {
  const std::string_view rest = symbols_.substr(at_);
  if (rest.size() < expected.size() && expected.starts_with(rest)) stop(Heading::Kind::undecided);
  if (stopped_ || !rest.starts_with(expected)) return false;
  at_ += expected.size();
  return true;
}

HeadingMatch& HeadingMatch::expect(std::string_view expected) {
  if (!accept(expected)) stop(Heading::Kind::none);
  return *this;
}

HeadingMatch& HeadingMatch::look_at(std::string_view any) {
  if (at_ == symbols_.size()) {
    stop(Heading::Kind::undecided);
  } else if (any.find(symbols_[at_]) == any.npos) {
    stop(Heading::Kind::none);
  }
  return *this;
}

HeadingMatch& HeadingMatch::skip(std::string_view any) {
  while (at_ < symbols_.size() && any.find(symbols_[at_]) != any.npos) ++at_;
  if (at_ == symbols_.size()) stop(Heading::Kind::undecided);
  return *this;
}

std::string HeadingMatch::name(std::string_view ends) {
  const size_t start = at_;
  const auto is_end = [&](char symbol) {
    return is_marker(symbol) || symbol == '\n' || ends.find(symbol) != ends.npos;
  };
  while (at_ < symbols_.size() && !is_end(symbols_[at_])) ++at_;
  if (at_ == symbols_.size()) stop(Heading::Kind::undecided);
  if (at_ == start) stop(Heading::Kind::none);
  return std::string(symbols_.substr(start, at_ - start));
}

Heading HeadingMatch::as(Heading::Kind kind, std::string name) const {
  return stopped_ ? Heading{why_} : Heading{kind, at_, std::move(name)};
}

Heading read_json_heading(HeadingMatch match) {
  const auto after = [&](char sign) -> HeadingMatch& { return match.skip().expect(sign).skip(); };
  if (after('{').accept("\"type\"")) {
    after(':').expect("\"function\"");
    after(',');
  }
  match.expect("\"name\"");
  std::string name = after(':').expect('"').name("\"");
  if (match.expect('"').skip().accept(',')) {
    if (!match.skip().accept("\"parameters\"")) match.expect("\"arguments\"");
    after(':').look_at("{");
  } else {
    match.look_at("}");  // no arguments
  }
  return match.as(Heading::Kind::call, std::move(name));
}

}  // namespace hearth
