#pragma once

#include <filesystem>

#include "base/ascii.h"
#include "base/environment.h"
#include "base/error.h"

namespace hearth {

// Service files and `docker run --env-file` leave the quotes in.
inline std::string_view unquoted(std::string_view text) {
  text = trimmed(text);
  const bool is_quoted =
      text.size() > 1 && (text.front() == '"' || text.front() == '\'') && text.back() == text.front();
  return is_quoted ? text.substr(1, text.size() - 2) : text;
}

// Whether the first of the variables that is set says so, in the words of Hugging Face's clients or of Ollama.
inline bool is_set_to_true(std::initializer_list<const char*> names) {
  const std::string value = lower_case(unquoted(first_variable(names)));
  return !value.empty() && value != "0" && value != "false" && value != "f" && value != "no" && value != "off";
}

// Empty if none of the variables is set. A leading ~ or $HOME is the home folder.
inline std::filesystem::path path_variable(std::initializer_list<const char*> names) {
  const std::string value(unquoted(first_variable(names)));
  for (const std::string_view home : {"~/", "$HOME/", "${HOME}/"}) {
    if (value.starts_with(home)) return first_variable({"HOME"}) + value.substr(home.size() - 1);
  }
  return value;
}

inline bool has_size(const std::filesystem::path& path, size_t size) {
  std::error_code missing;
  return std::filesystem::file_size(path, missing) == size && !missing;
}

inline void make_folder(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) fail("cannot make the folder {}: {}", path.string(), error.message());
}

}  // namespace hearth
