#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "text/grammar/grammar.h"

namespace hearth::grammar {

enum class Escapes : uint8_t { none, json, python_double_quoted, python_single_quoted };

// One way to write a string or a key.
struct Quoting {
  Expr open = kEmpty, close = kEmpty;
  Escapes escapes = Escapes::none;
  std::vector<std::string> stops;  // what text without escapes must not contain, unless the schema spells it out
};

// How JSON's values are written. An object is
//   object_open  key colon value member_end  comma  key colon value member_end  object_close
// or else `empty_object`, and an array likewise. Numbers are always JSON's.
struct Notation {
  std::vector<Quoting> strings, keys;  // any of each
  Expr null = kNever, yes = kNever, no = kNever;
  Expr object_open = kEmpty, colon = kEmpty, member_end = kEmpty, comma = kEmpty, object_close = kEmpty;
  Expr empty_object = kEmpty;
  Expr array_open = kEmpty, array_close = kEmpty, empty_array = kEmpty;
  std::shared_ptr<const Notation> inner;  // of the values in its objects and arrays; null: this one
};

// Nothing, a blank, or one or two line breaks and an indentation of bounded length.
Expr space(Builder& builder);

// With space() inside brackets and after colons and commas, and none around the value.
Notation json_notation(Builder& builder);

// Both kinds of quotes, and True, False and None beside JSON's words.
Notation python_notation(Builder& builder);

}  // namespace hearth::grammar
