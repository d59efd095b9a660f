#pragma once

#include <optional>
#include <string>
#include <vector>

#include "text/grammar/scanner.h"
#include "text/grammar/schema/document.h"
#include "text/grammar/schema/numbers.h"

namespace hearth::grammar {

using Types = uint8_t;
constexpr Types kNull = 1, kBoolean = 2, kInteger = 4, kFraction = 8, kString = 16, kArray = 32, kObject = 64;
constexpr Types kNumber = kInteger | kFraction, kAnyType = 127;

constexpr size_t kMaxKeyPatterns = 6;  // of one object: each set of them that a key can match is written out

// Something that must be true of a value.
struct Claim {
  enum class Kind : uint8_t { holds, fails, equals };

  const Json* json = nullptr;  // a schema, or what the value equals
  Kind kind = Kind::holds;

  auto operator<=>(const Claim&) const = default;
};

using Claims = std::vector<Claim>;  // all of them

const Json& false_schema();

struct Scalar {
  static std::optional<Scalar> of(const Json& value);

  Types type = 0;
  std::string text;  // a string's content, a number's numeral, "true" or "false"

  auto operator<=>(const Scalar&) const = default;
};

// What a schema says of one value, once its references are followed and one of each of its alternatives is chosen. The
// values inside it are left as claims, which keeps a recursive schema finite. A limit binds only values of its type.
struct Shape {
  struct Pattern {
    std::string_view source;
    bool must_match = true;
  };

  struct Property {
    std::string_view name;
    Claims claims;
    bool required = false;
  };

  // What one schema says of properties by other means than their names. Each may be null.
  struct KeyRules {
    const Json *listed = nullptr, *patterns = nullptr, *others = nullptr;
  };

  Types types = kAnyType;
  Types implied = 0;  // by its keywords
  bool names_type = false;
  std::optional<std::vector<Scalar>> values;  // the only ones, ascending
  std::vector<Scalar> excluded;

  NumberLimits number;

  Counts length;
  std::vector<Pattern> patterns;

  std::vector<Claims> first_items;
  Claims other_items;
  Counts items;
  const Json* unique_items = nullptr;  // the schema that asks for it

  std::vector<Property> properties;
  std::vector<KeyRules> key_rules;
  Claims keys;
  Counts members;
  bool lists_keys = false, invites_other_keys = false;

  const Property* find(std::string_view name) const;
  Property& property(std::string_view name);  // adds it if it is new
  Claims& item(size_t index);
  void keep_values(std::vector<Scalar> allowed);
  size_t weight() const;  // about the work of copying it
};

// A value has any one of them.
using Shapes = std::vector<Shape>;

}  // namespace hearth::grammar
