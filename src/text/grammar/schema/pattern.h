#pragma once

#include <string_view>

#include "text/grammar/characters.h"

namespace hearth::grammar {

// The texts in which an ECMAScript regular expression finds a match. Fails with the cause on a malformed one, and on
// back references, look-behinds, word boundaries, flags, and anchors or look-aheads inside a repetition.
Expr pattern_texts(Speller& speller, std::string_view pattern);

}  // namespace hearth::grammar
