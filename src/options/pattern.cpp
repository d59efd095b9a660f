#include "options/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <memory>

#include "base/error.h"

namespace hearth {

std::function<bool(std::string_view name)> to_pattern(std::string_view expression) {
  const auto bytes = [](std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); };
  int error = 0;
  size_t offset = 0;
  const std::shared_ptr<pcre2_code> code(
      pcre2_compile(bytes(expression), expression.size(), 0, &error, &offset, nullptr), pcre2_code_free);
  if (!code) {
    char cause[256];
    pcre2_get_error_message(error, reinterpret_cast<PCRE2_UCHAR*>(cause), sizeof cause);
    fail("'{}' is not a regular expression: {}", expression, cause);
  }
  return [=](std::string_view name) {
    pcre2_match_data* match = pcre2_match_data_create(1, nullptr);
    const int found = pcre2_match(code.get(), bytes(name), name.size(), 0, 0, match, nullptr);
    pcre2_match_data_free(match);
    return found >= 0;
  };
}

}  // namespace hearth
