#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hearth {

// Turns the bytes of an answer, in whatever pieces, into text that can be sent and need never be taken back: valid
// UTF-8 that ends before the first stop string.
class AnswerText {
 public:
  static constexpr size_t kMaxStops = 256;
  static constexpr size_t kMaxStopBytes = 4096;

  explicit AnswerText(const std::vector<std::string>& stops);  // empty ones are skipped

  std::string add(std::string_view bytes);  // returns the text that is now certain
  std::string finish();                     // returns what was held back; what follows is searched anew

  const std::optional<std::string>& stopped_at() const { return stopped_at_; }

 private:
  // A stop string and the state of its Knuth-Morris-Pratt search.
  struct Stop {
    std::string text;
    std::vector<size_t> border;  // [i]: the longest proper prefix of text[0..i] that also ends it
    size_t matched = 0;

    size_t advance(size_t length, char next) const;
  };

  std::string release(std::string_view text);

  std::vector<Stop> stops_;
  std::string partial_character_;
  std::string held_;  // may be the start of a stop string
  std::optional<std::string> stopped_at_;
};

}  // namespace hearth
