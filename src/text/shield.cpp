#include "text/shield.h"

#include "text/utf8.h"

namespace hearth {

Shield::Shield(std::span<const std::string_view> guarded) : guarded_(guarded) {}

std::string Shield::operator()(std::string_view text) const {
  if (!is_valid_utf8(text)) return (*this)(valid_utf8(text));
  std::string shielded;
  shielded.reserve(text.size());
  while (true) {
    const SpecialTokens::Match found = guarded_.find(text);
    shielded += text.substr(0, found.at + 1);
    if (found.bytes == 0) return shielded;
    shielded += kMark;
    text.remove_prefix(found.at + 1);  // another may begin inside this one
  }
}

bool Shield::would_change(std::string_view text) const { return guarded_.find(text).bytes > 0 || !is_valid_utf8(text); }

std::string Shield::remove(std::string text) {
  if (text.find(kMark) != text.npos) std::erase(text, kMark);
  return text;
}

}  // namespace hearth
