#pragma once

#include <cstdlib>

#include "text/grammar/rig.h"
#include "text/utf8.h"

namespace hearth::grammar {

// Compiles the input and writes a text by it, which must then match and be UTF-8.
inline void compile_and_walk(Source source, std::string_view input) {
  std::optional<Matcher> matcher;
  try {
    matcher.emplace(compile(source, input), small_trie());
    std::mt19937 random(1);
    const std::optional<std::string> text = random_text(*matcher, random, 24);
    const bool names_tokens = source == Source::gbnf && input.find('<') != std::string_view::npos;
    if (text && !names_tokens && (!matches(*matcher, *text) || valid_utf8(*text) != *text)) std::abort();
  } catch (const Error& error) {
    // A refusal is a right answer, except to a tool. So is a limit, but no schema may lead into a dead end.
    const bool is_stuck = std::string_view(error.what()).ends_with("no token here");
    if (source == Source::tool ? !matcher || is_stuck : source == Source::schema && is_stuck) std::abort();
  }
}

}  // namespace hearth::grammar
