#include "format/stand_in.h"

#include <algorithm>
#include <string>

#include "base/ascii.h"
#include "base/error.h"

namespace hearth {

void reject_stand_in(std::string_view content, std::string_view source) {
  if (content.empty()) fail("{} is empty; download it again", source);
  const std::string start = lower_case(trimmed(content.substr(0, 256)));
  if (start.starts_with("version https://git-lfs")) {
    fail("{} is a Git LFS pointer, not the file itself; run `git lfs pull` in its repository, or use -hf", source);
  }
  for (const char* tag : {"<!doctype", "<html", "<head", "<body", "<?xml", "<!--"}) {
    if (start.starts_with(tag)) {
      fail("{} is a web page, not a model file; download from a link with /resolve/ for /blob/, or use -hf", source);
    }
  }
}

void check_name(std::string_view name, std::string_view source) {
  constexpr size_t kLongest = 1024;
  if (name.empty() || name.size() > kLongest || std::ranges::any_of(name, [](unsigned char c) { return c < ' '; })) {
    fail("{} is damaged: a name in it is empty, unprintable or over {} bytes long", source, kLongest);
  }
}

}  // namespace hearth
