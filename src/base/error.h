#pragma once

#include <fmt/base.h>

#include <stdexcept>

namespace hearth {

// A failure whose message is one line, written for the user, that names the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

[[noreturn]] void fail_with(fmt::string_view format, fmt::format_args args);

// Throws Error.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  fail_with(format.str, fmt::make_format_args(args...));
}

}  // namespace hearth
