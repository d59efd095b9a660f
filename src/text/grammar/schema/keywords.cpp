#include "text/grammar/schema/keywords.h"

#include <algorithm>
#include <cmath>

#include "text/grammar/schema/analysis.h"
#include "text/grammar/schema/formats.h"

namespace hearth::grammar {
namespace {

using Use = KeywordUse;
using Relation = NumberLimits::Relation;
constexpr Claim::Kind kFails = Claim::Kind::fails;

Shape& copy_to(Shapes& ways, const Shape& shape, Use use) {
  use.analysis.spend(shape.weight());
  return ways.emplace_back(shape);
}

bool is_true(const Json* value) { return value != nullptr && value->is(Json::Type::boolean) && value->truth(); }

void unsupported(Shape&, Use use) {
  if (!is_true(&use.value)) fail("it is not supported");
}

Types named_types(const Json& names) {
  static const std::map<std::string_view, Types> kTypes{
      {"null", kNull},     {"boolean", kBoolean}, {"integer", kInteger}, {"number", kNumber},
      {"string", kString}, {"array", kArray},     {"object", kObject}};
  Types types = 0;
  for (const Json& name : names.is_list() ? std::span(names.as_list()) : std::span(&names, 1)) {
    const auto found = kTypes.find(name.as_string());
    if (found == kTypes.end()) fail("there is no type {:.40?}", name.as_string());
    types |= found->second;
  }
  return types;
}

void narrow_type(Shape& shape, Use use) {
  const bool or_null = use.analysis.lenient() && is_true(member_of(use.schema, "nullable"));  // OpenAPI's
  shape.types &= named_types(use.value) | (or_null ? kNull : 0);
  shape.names_type = true;
}

void violate_type(const Shape& shape, Use use, Shapes& ways) {
  copy_to(ways, shape, use).types &= ~named_types(use.value);
}

const Json& number_in(const Json& value) {
  if (!value.is_number() || value.is(Json::Type::boolean)) fail("it must be a number");
  return value;
}

// In draft 4 a bound is made exclusive by a boolean beside it.
template <Relation kRelation>
std::optional<Relation> relation_of(Use use) {
  if (kRelation == Relation::at_least && is_true(member_of(use.schema, "exclusiveMinimum"))) return Relation::above;
  if (kRelation == Relation::at_most && is_true(member_of(use.schema, "exclusiveMaximum"))) return Relation::below;
  const bool is_flag =
      (kRelation == Relation::above || kRelation == Relation::below) && use.value.is(Json::Type::boolean);
  return is_flag ? std::nullopt : std::optional(kRelation);
}

template <Relation kRelation>
void narrow_bound(Shape& shape, Use use) {
  if (const auto relation = relation_of<kRelation>(use))
    shape.number.bounds.emplace_back(*relation, number_in(use.value));
}

template <Relation kRelation>
void violate_bound(const Shape& shape, Use use, Shapes& ways) {
  constexpr Relation kOpposites[] = {Relation::below, Relation::at_most, Relation::above, Relation::at_least};
  if (const auto relation = relation_of<kRelation>(use)) {
    copy_to(ways, shape, use).number.bounds.emplace_back(kOpposites[static_cast<int>(*relation)], number_in(use.value));
  }
}

void narrow_multiple(Shape& shape, Use use) { shape.number.multiples.emplace_back(number_in(use.value)); }

uint32_t count_in(const Json& value) {
  const double count = number_in(value).as_real();
  if (count < 0 || count != std::floor(count)) fail("it must be a whole number, 0 or more");
  return static_cast<uint32_t>(std::min<double>(count, kUnbounded - 1));
}

void limit(Counts& counts, Counts limits) {
  counts = {std::max(counts.least, limits.least), std::min(counts.most, limits.most)};
}

template <Counts Shape::* kCounts>
void narrow_least(Shape& shape, Use use) {
  limit(shape.*kCounts, {count_in(use.value)});
}

template <Counts Shape::* kCounts>
void narrow_most(Shape& shape, Use use) {
  limit(shape.*kCounts, {0, count_in(use.value)});
}

template <Counts Shape::* kCounts>
void violate_least(const Shape& shape, Use use, Shapes& ways) {
  if (const uint32_t least = count_in(use.value); least > 0) limit(copy_to(ways, shape, use).*kCounts, {0, least - 1});
}

template <Counts Shape::* kCounts>
void violate_most(const Shape& shape, Use use, Shapes& ways) {
  limit(copy_to(ways, shape, use).*kCounts, {count_in(use.value) + 1});
}

void narrow_pattern(Shape& shape, Use use) {
  use.analysis.pattern(use.value.as_string(), Escapes::none);
  shape.patterns.push_back({use.value.as_string()});
}

void violate_pattern(const Shape& shape, Use use, Shapes& ways) {
  narrow_pattern(copy_to(ways, shape, use), use);
  ways.back().patterns.back().must_match = false;
}

void narrow_format(Shape& shape, Use use) {
  const Format* format = find_format(use.value.as_string());
  if (format == nullptr || (use.analysis.lenient() && !format->is_exact)) return;
  if (format->pattern.empty()) fail("{:?} is not supported", use.value.as_string());
  shape.patterns.push_back({format->pattern});
}

void narrow_first_items(Shape& shape, Use use) {
  for (size_t i = 0; i < use.value.as_list().size(); ++i) shape.item(i).push_back({&use.value.as_list()[i]});
}

void violate_item(const Shape& shape, Use use, size_t index, const Json& schema, Shapes& ways) {
  Shape& way = copy_to(ways, shape, use);
  way.item(index).push_back({&schema, kFails});
  limit(way.items, {static_cast<uint32_t>(index + 1)});
}

void violate_first_items(const Shape& shape, Use use, Shapes& ways) {
  for (size_t i = 0; i < use.value.as_list().size(); ++i) violate_item(shape, use, i, use.value.as_list()[i], ways);
}

size_t listed_items(Use use, std::string_view keyword) {
  const Json* listed = member_of(use.schema, keyword);
  return listed != nullptr && listed->is_list() ? listed->as_list().size() : 0;
}

void narrow_items_from(size_t first, Shape& shape, Use use) {
  if (first > 0) shape.item(first - 1);
  for (size_t i = first; i < shape.first_items.size(); ++i) shape.item(i).push_back({&use.value});
  shape.other_items.push_back({&use.value});
}

// Before draft 2020-12 a list in `items` was what prefixItems is, and additionalItems followed it.
void narrow_items(Shape& shape, Use use) {
  use.value.is_list() ? narrow_first_items(shape, use)
                      : narrow_items_from(listed_items(use, "prefixItems"), shape, use);
}

void violate_items(const Shape& shape, Use use, Shapes& ways) {
  if (use.value.is_list()) return violate_first_items(shape, use, ways);
  violate_item(shape, use, listed_items(use, "prefixItems"), use.value, ways);
}

void narrow_additional_items(Shape& shape, Use use) {
  const Json* items = member_of(use.schema, "items");
  if (items != nullptr && items->is_list()) narrow_items_from(items->as_list().size(), shape, use);
}

void narrow_unique(Shape& shape, Use use) {
  if (use.value.truth()) shape.unique_items = &use.schema;
}

void narrow_properties(Shape& shape, Use use) {
  use.analysis.spend(use.value.as_dict().size() * (1 + (use.value.as_dict().size() + shape.properties.size()) / 32));
  for (const auto& [name, schema] : use.value.as_dict()) shape.property(name.as_string()).claims.push_back({&schema});
  // A nested object that lists nothing is how several clients ask for any object.
  shape.lists_keys |= use.value.as_dict().size() > 0 || &use.schema == &use.analysis.document().root();
}

void violate_properties(const Shape& shape, Use use, Shapes& ways) {
  for (const auto& [name, schema] : use.value.as_dict()) {
    if (shape.lists_keys && shape.find(name.as_string()) == nullptr) continue;
    Shape::Property& property = copy_to(ways, shape, use).property(name.as_string());
    property.required = true;
    property.claims.push_back({&schema, kFails});
  }
}

void narrow_required(Shape& shape, Use use) {
  use.analysis.spend(use.value.as_list().size() * (1 + shape.properties.size() / 32));
  for (const Json& name : use.value.as_list()) shape.property(name.as_string()).required = true;
}

void violate_required(const Shape& shape, Use use, Shapes& ways) {
  for (const Json& name : use.value.as_list()) {
    copy_to(ways, shape, use).property(name.as_string()).claims.push_back({&false_schema()});
  }
}

void check_key_patterns(const Json& patterns, Analysis& analysis) {
  if (patterns.as_dict().size() > kMaxKeyPatterns) fail("there may be at most {} patterns", kMaxKeyPatterns);
  for (const auto& entry : patterns.as_dict()) analysis.pattern(entry.first.as_string(), Escapes::none);
}

void narrow_key_patterns(Shape& shape, Use use) {
  check_key_patterns(use.value, use.analysis);
  shape.key_rules.push_back({.patterns = &use.value});
  shape.lists_keys = true;
}

void narrow_other_keys(Shape& shape, Use use) {
  shape.invites_other_keys = true;
  const Json* patterns = member_of(use.schema, "patternProperties");
  if (patterns != nullptr) check_key_patterns(*patterns, use.analysis);
  shape.key_rules.push_back({member_of(use.schema, "properties"), patterns, &use.value});
}

void violate_other_keys(const Shape& shape, Use use, Shapes& ways) {
  if (member_of(use.schema, "patternProperties") != nullptr) return;
  const Json* listed = member_of(use.schema, "properties");
  for (const Shape::Property& known : shape.properties) {
    if (listed != nullptr && member_of(*listed, known.name) != nullptr) continue;
    Shape::Property& property = copy_to(ways, shape, use).property(known.name);
    property.required = true;
    property.claims.push_back({&use.value, kFails});
  }
}

void narrow_keys(Shape& shape, Use use) { shape.keys.push_back({&use.value}); }

// A grammar cannot keep a model from writing the same unlisted key twice.
void narrow_least_members(Shape& shape, Use use) {
  if (count_in(use.value) > shape.properties.size() + 1)
    fail("it may exceed the number of named properties only by one");
  narrow_least<&Shape::members>(shape, use);
}

constexpr Keyword kKeywords[] = {
    {"type", kAnyType, narrow_type, violate_type},
    {"minimum", kNumber, narrow_bound<Relation::at_least>, violate_bound<Relation::at_least>},
    {"exclusiveMinimum", kNumber, narrow_bound<Relation::above>, violate_bound<Relation::above>},
    {"maximum", kNumber, narrow_bound<Relation::at_most>, violate_bound<Relation::at_most>},
    {"exclusiveMaximum", kNumber, narrow_bound<Relation::below>, violate_bound<Relation::below>},
    {"multipleOf", kNumber, narrow_multiple},
    {"minLength", kString, narrow_least<&Shape::length>, violate_least<&Shape::length>},
    {"maxLength", kString, narrow_most<&Shape::length>, violate_most<&Shape::length>},
    {"pattern", kString, narrow_pattern, violate_pattern},
    {"format", kString, narrow_format},
    {"prefixItems", kArray, narrow_first_items, violate_first_items},
    {"items", kArray, narrow_items, violate_items},
    {"additionalItems", kArray, narrow_additional_items},
    {"minItems", kArray, narrow_least<&Shape::items>, violate_least<&Shape::items>},
    {"maxItems", kArray, narrow_most<&Shape::items>, violate_most<&Shape::items>},
    {"uniqueItems", kArray, narrow_unique},
    {"contains", kArray, [](Shape&, Use) { fail("it is not supported"); }},
    {"unevaluatedItems", kArray, unsupported},
    {"properties", kObject, narrow_properties, violate_properties},  // before `required`, as it gives the order
    {"required", kObject, narrow_required, violate_required},
    {"patternProperties", kObject, narrow_key_patterns},
    {"additionalProperties", kObject, narrow_other_keys, violate_other_keys},
    {"propertyNames", kObject, narrow_keys},
    {"minProperties", kObject, narrow_least_members, violate_least<&Shape::members>},
    {"maxProperties", kObject, narrow_most<&Shape::members>, violate_most<&Shape::members>},
    {"unevaluatedProperties", kObject, unsupported},
    {"$dynamicRef", kAnyType, unsupported},
    {"$recursiveRef", kAnyType, unsupported},
};

}  // namespace

std::vector<const Keyword*> keywords_in(const Json& schema) {
  std::vector<const Keyword*> found;
  for (const auto& entry : schema.as_dict()) {
    const Keyword* keyword = std::ranges::find(kKeywords, entry.first.as_string(), &Keyword::name);
    if (keyword != std::end(kKeywords)) found.push_back(keyword);
  }
  std::sort(found.begin(), found.end());
  return found;
}

}  // namespace hearth::grammar
