#pragma once

#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "device/step.h"

// Readers for the values of flags. Each fails with a message that the parser puts after the flag's name.
namespace hearth {

int64_t to_int64(std::string_view text, int64_t least, int64_t most);
float to_float(std::string_view text);
std::optional<bool> as_bool(std::string_view text);
bool to_bool(std::string_view text);

inline int to_int(std::string_view text, int least, int most = std::numeric_limits<int>::max()) {
  return static_cast<int>(to_int64(text, least, most));
}

// The place of `text` among the space-separated `choices`.
int to_choice(std::string_view text, std::string_view choices);

// The parts that are not empty, without spaces around them.
std::vector<std::string> split_list(std::string_view text, std::string_view separators = ",");

// A comma list in which "a-b", "a-b+step" and "a-b*factor" stand for runs of whole numbers.
std::vector<std::string> expand_list(std::string_view text);

// "15043+1.5" or "15043-inf"
LogitBias to_logit_bias(std::string_view text);

// Turns \n, \r, \t, \\, \', \" and \xHH into their bytes, and leaves any other backslash.
std::string unescape(std::string_view text);

// Text as editors save it: without a byte order mark, and with "\n" for "\r\n". UTF-16 with a mark
// becomes UTF-8.
std::string clean_text(std::string bytes, std::string_view origin);
std::string read_text_file(const std::string& path);

}  // namespace hearth
