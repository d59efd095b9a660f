#pragma once

#include <string_view>

#include "text/grammar/grammar.h"

namespace hearth {
class Vocabulary;
}

namespace hearth::grammar {

// The rule `root` of a grammar in llama.cpp's notation. Fails with the line and the cause.
Expr parse_gbnf(Builder& builder, std::string_view source, const Vocabulary& vocabulary);

}  // namespace hearth::grammar
