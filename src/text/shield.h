#pragma once

#include <span>
#include <string>
#include <string_view>

#include "text/special_tokens.h"

namespace hearth {

// Keeps text from becoming a special token in Tokenizer::encode_shielded(), and a template from finding a marker in it.
class Shield {
 public:
  // Goes after the first byte of a guarded spelling. It is never part of UTF-8, so no text can forge it.
  static constexpr char kMark = '\xFF';

  explicit Shield(std::span<const std::string_view> guarded);  // the spellings must outlive it

  std::string operator()(std::string_view text) const;  // also makes it valid UTF-8
  bool would_change(std::string_view text) const;

  static std::string remove(std::string text);

 private:
  SpecialTokens guarded_;
};

// Tells a user-defined token such as <think> or [THINK] from one such as a run of blanks.
inline bool looks_like_a_marker(std::string_view piece) {
  return piece.size() > 2 && (piece[0] == '<' || piece[0] == '[');
}

}  // namespace hearth
