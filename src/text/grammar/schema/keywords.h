#pragma once

#include <string_view>

#include "text/grammar/schema/shape.h"

namespace hearth::grammar {

class Analysis;

struct KeywordUse {
  const Json& value;
  const Json& schema;
  Analysis& analysis;
};

// A keyword that limits values of some types and lets the others pass. Both functions fail on a malformed use.
struct Keyword {
  std::string_view name;
  Types types;
  void (*narrow)(Shape& shape, KeywordUse use);
  // Adds some or all of the ways in which a value of `shape`, which has only those types, can break it. May be null.
  void (*violate)(const Shape& shape, KeywordUse use, Shapes& ways);
};

// In the order in which they are to be applied. Left out are annotations, and the keywords that Analysis follows
// itself.
std::vector<const Keyword*> keywords_in(const Json& schema);

}  // namespace hearth::grammar
