#include "text/grammar/schema/shape.h"

#include <algorithm>

namespace hearth::grammar {

const Json& false_schema() {
  static const Json kFalse = Json::boolean(false);
  return kFalse;
}

std::optional<Scalar> Scalar::of(const Json& value) {
  if (value.is(Json::Type::none)) return Scalar{kNull};
  if (value.is(Json::Type::boolean)) return Scalar{kBoolean, value.truth() ? "true" : "false"};
  if (value.is_string()) return Scalar{kString, std::string(value.as_string())};
  if (!value.is_number()) return std::nullopt;
  const Decimal number(value);
  return Scalar{number.fraction.empty() ? kInteger : kFraction, number.text()};
}

const Shape::Property* Shape::find(std::string_view name) const {
  const auto found = std::ranges::find(properties, name, &Property::name);
  return found != properties.end() ? &*found : nullptr;
}

Shape::Property& Shape::property(std::string_view name) {
  constexpr size_t kMaxProperties = 2000;
  if (const Property* known = find(name)) return properties[known - properties.data()];
  if (properties.size() == kMaxProperties) fail("an object may name at most {} properties", kMaxProperties);
  return properties.emplace_back(Property{name});
}

Claims& Shape::item(size_t index) {
  if (index >= first_items.size()) first_items.resize(index + 1, other_items);
  return first_items[index];
}

void Shape::keep_values(std::vector<Scalar> allowed) {
  std::sort(allowed.begin(), allowed.end());
  allowed.erase(std::unique(allowed.begin(), allowed.end()), allowed.end());
  Types present = 0;
  std::erase_if(allowed, [&](const Scalar& value) { return values && !std::ranges::binary_search(*values, value); });
  for (const Scalar& value : allowed) present |= value.type;
  types &= present;
  values = std::move(allowed);
}

size_t Shape::weight() const {
  size_t weight = 8 + excluded.size() + number.bounds.size() + patterns.size() + key_rules.size() + other_items.size();
  for (const Property& named : properties) weight += 1 + named.claims.size();
  for (const Claims& claims : first_items) weight += 1 + claims.size();
  return weight + (values ? values->size() : 0);
}

}  // namespace hearth::grammar
