#include "chat/reading/answer_text.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "text/utf8.h"

namespace hearth {

size_t AnswerText::Stop::advance(size_t length, char next) const {
  while (length > 0 && text[length] != next) length = border[length - 1];
  return text[length] == next ? length + 1 : 0;
}

AnswerText::AnswerText(const std::vector<std::string>& stops) {
  if (stops.size() > kMaxStops) fail("there are {} stop strings; the limit is {}", stops.size(), kMaxStops);
  for (const std::string& text : stops) {
    if (text.size() > kMaxStopBytes) fail("a stop string has {} bytes; the limit is {}", text.size(), kMaxStopBytes);
    if (text.empty()) continue;
    Stop& stop = stops_.emplace_back(Stop{valid_utf8(text), {0}});
    for (size_t i = 1; i < stop.text.size(); ++i) stop.border.push_back(stop.advance(stop.border.back(), stop.text[i]));
  }
}

std::string AnswerText::add(std::string_view bytes) {
  std::string text;
  partial_character_ = std::string(append_complete_characters(text, partial_character_.append(bytes)));
  return stops_.empty() ? std::move(text) : release(text);
}

std::string AnswerText::finish() {
  const std::string text = release(valid_utf8(std::exchange(partial_character_, {})));
  for (Stop& stop : stops_) stop.matched = 0;
  return text + std::exchange(held_, {});
}

// Byte by byte, so that the result does not depend on where the pieces end.
std::string AnswerText::release(std::string_view text) {
  if (stopped_at_) return {};
  for (const char byte : text) {
    held_ += byte;
    const Stop* met = nullptr;
    for (Stop& stop : stops_) {
      stop.matched = stop.advance(stop.matched, byte);
      if (stop.matched == stop.text.size() && (!met || stop.matched > met->matched)) met = &stop;
    }
    if (met) {
      stopped_at_ = met->text;
      held_.resize(held_.size() - met->matched);
      return std::exchange(held_, {});
    }
  }
  size_t doubtful = 0;
  for (const Stop& stop : stops_) doubtful = std::max(doubtful, stop.matched);
  std::string certain = held_.substr(0, held_.size() - doubtful);
  held_.erase(0, certain.size());
  return certain;
}

}  // namespace hearth
