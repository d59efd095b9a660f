#pragma once

#include <string_view>

#include "text/grammar/grammar.h"
#include "text/grammar/notation.h"

// JSON Schema, given as JSON text.
namespace hearth::grammar {

// Values that satisfy the schema, with properties in the schema's order. Fails, naming the keyword and the property's
// path, on whatever it cannot enforce.
Expr schema_values(Builder& builder, std::string_view schema, const Notation& notation);

// Objects that satisfy a tool's schema, with properties in any order. No schema makes it fail: what it cannot enforce
// it lets pass.
Expr tool_arguments(Builder& builder, std::string_view schema, const Notation& notation);

}  // namespace hearth::grammar
