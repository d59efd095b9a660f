#pragma once

#include <string_view>

namespace hearth {

// Fails, naming `source`, if `content` is what a failed download leaves: nothing, a Git LFS pointer or a web page.
void reject_stand_in(std::string_view content, std::string_view source);

// Fails if a name read from `source` could not be shown on one line.
void check_name(std::string_view name, std::string_view source);

}  // namespace hearth
