#include "text/grammar/schema/analysis.h"

#include <algorithm>

#include "text/grammar/expressions.h"
#include "text/grammar/schema/keywords.h"
#include "text/grammar/schema/pattern.h"

namespace hearth::grammar {
namespace {

constexpr int kMaxDepth = 200;
constexpr size_t kMaxShapes = 10'000;

bool is_boolean(const Json& schema) { return schema.is(Json::Type::boolean); }

void drop_empty(Shapes& shapes) {
  std::erase_if(shapes, [](const Shape& shape) { return shape.types == 0; });
}

Shapes just(Shape shape) {
  Shapes one;
  one.push_back(std::move(shape));
  return one;
}

// Narrows a shape to one array or object.
void spell_out(Shape& shape, const Json& value) {
  constexpr Claim::Kind kEquals = Claim::Kind::equals;
  shape.types &= value.is_list() ? kArray : kObject;
  if (value.is_list()) {
    const auto count = static_cast<uint32_t>(value.as_list().size());
    shape.items = {std::max(shape.items.least, count), std::min(shape.items.most, count)};
    for (size_t i = 0; i < count; ++i) shape.item(i).push_back({&value.as_list()[i], kEquals});
    return;
  }
  for (const auto& [name, member] : value.as_dict()) {
    Shape::Property& property = shape.property(name.as_string());
    property.required = true;
    property.claims.push_back({&member, kEquals});
  }
  shape.key_rules.push_back({.listed = &value, .others = &false_schema()});
}

}  // namespace

Descent::Descent(int& depth) : depth_(depth) {
  if (depth_ == kMaxDepth) fail("subschemas and references are nested more than {} deep", kMaxDepth);
  ++depth_;
}

// A keyword that speaks of the value as a whole, and may turn one shape into several.
struct Analysis::Applicator {
  using Apply = Shapes (*)(Analysis& a, Shapes shapes, const Json& value, const Json& schema);

  std::string_view name;
  Apply holds, fails;  // `fails` may be null
};

// clang-format off
const Analysis::Applicator Analysis::kApplicators[] = {
#define APPLY(result) [](Analysis& a, Shapes s, [[maybe_unused]] const Json& value, [[maybe_unused]] const Json& schema) { return result; }
  {"const", APPLY(a.equal_to(std::move(s), {&value, 1})), APPLY(a.other_than(std::move(s), {&value, 1}))},
  {"enum", APPLY(a.equal_to(std::move(s), value.as_list())), APPLY(a.other_than(std::move(s), value.as_list()))},
  {"$ref", APPLY(a.holding(std::move(s), a.document_.resolve(schema, value.as_string()))),
           APPLY(a.failing(std::move(s), a.document_.resolve(schema, value.as_string())))},
  {"allOf", APPLY(a.each(std::move(s), value, &Analysis::holding)), APPLY(a.some(s, value, &Analysis::failing))},
  {"anyOf", APPLY(a.some(s, value, &Analysis::holding)), APPLY(a.each(std::move(s), value, &Analysis::failing))},
  {"oneOf", APPLY(a.one_of(s, value)), APPLY(a.each(std::move(s), value, &Analysis::failing))},
  {"not", APPLY(a.failing(std::move(s), value)), APPLY(a.holding(std::move(s), value))},
  {"if", APPLY(a.conditional(s, schema, true)), APPLY(a.conditional(s, schema, false))},
  {"dependentRequired", APPLY(a.dependent(std::move(s), value))},
  {"dependentSchemas", APPLY(a.dependent(std::move(s), value))},
  {"dependencies", APPLY(a.dependent(std::move(s), value))},
#undef APPLY
};
// clang-format on

Analysis::Analysis(Builder& builder, Document& document, bool lenient)
    : builder_(builder),
      document_(document),
      outer_bound_(lenient ? nullptr : std::make_unique<Analysis>(builder, document, true)) {}

Analysis::~Analysis() = default;

void Analysis::spend(size_t steps) { builder_.expressions().spend(steps); }

Speller& Analysis::speller(Escapes escapes) { return spellers_.try_emplace(escapes, builder_, escapes).first->second; }

Expr Analysis::pattern(std::string_view source, Escapes escapes) {
  if (!lenient()) return outer_bound_->pattern(source, escapes);
  if (const auto known = patterns_.find({source, escapes}); known != patterns_.end()) return known->second;
  spend(source.size());
  const Expr texts = pattern_texts(speller(escapes), source);
  return patterns_[{source, escapes}] = texts;
}

// A failure of `action` is a refusal that names the keyword, or, if lenient, nothing.
template <class Action>
void Analysis::guarded(const Json& schema, std::string_view keyword, const Action& action) {
  try {
    action();
  } catch (const Refusal&) {
    throw;
  } catch (const Error& error) {
    if (!lenient()) document_.refuse(schema, keyword, error.what());
    spend(200);  // which fails again if the budget was the cause
  }
}

void Analysis::join(Shapes& all, Shapes more) {
  if (all.size() + more.size() > kMaxShapes) fail("it has more than {} alternatives", kMaxShapes);
  for (Shape& shape : more) {
    if (shape.types != 0) all.push_back(std::move(shape));
  }
}

Shapes Analysis::copy(const Shapes& shapes) {
  for (const Shape& shape : shapes) spend(shape.weight());
  return shapes;
}

Claims Analysis::canonical(Claims claims) {
  const auto is_bare_reference = [](const Json& schema) {
    const auto applies = [&](const Applicator& other) { return member_of(schema, other.name) != nullptr; };
    return member_of(schema, "$ref") != nullptr && keywords_in(schema).empty() &&
           std::ranges::count_if(kApplicators, applies) == 1;
  };
  spend(4 * claims.size());
  for (Claim& claim : claims) {
    if (claim.kind == Claim::Kind::equals || !is_bare_reference(*claim.json)) continue;
    guarded(*claim.json, "$ref",
            [&] { claim.json = &document_.resolve(*claim.json, member_of(*claim.json, "$ref")->as_string()); });
  }
  std::sort(claims.begin(), claims.end());
  claims.erase(std::unique(claims.begin(), claims.end()), claims.end());
  return claims;
}

Shapes Analysis::shapes(const Claims& claims) {
  // Claims are sorted by address, which must not decide the order of properties.
  Claims ordered = claims;
  if (ordered.size() > 1) {
    std::ranges::sort(ordered, {}, [&](Claim claim) { return std::pair(claim.kind, document_.rank(*claim.json)); });
  }
  Shapes all(1);
  for (const auto [json, kind] : ordered) {
    if (kind == Claim::Kind::equals) {
      all = equal_to(std::move(all), {json, 1});
    } else {
      all = kind == Claim::Kind::holds ? holding(std::move(all), *json) : failing(std::move(all), *json);
    }
  }
  return all;
}

Shapes Analysis::holding(Shapes shapes, const Json& schema) {
  if (is_boolean(schema)) return schema.truth() ? std::move(shapes) : Shapes();
  if (!schema.is(Json::Type::dict)) {
    guarded(schema, "the subschema", [] { fail("it must be an object or a boolean"); });
    return shapes;
  }
  const Descent descent(depth_);
  spend((16 + schema.as_dict().size()) * (1 + shapes.size()));
  for (const Keyword* keyword : keywords_in(schema)) {
    guarded(schema, keyword->name, [&] {
      for (Shape& shape : shapes) {
        if ((shape.types & keyword->types) == 0) continue;
        keyword->narrow(shape, {*member_of(schema, keyword->name), schema, *this});
        if (keyword->types != kAnyType) shape.implied |= keyword->types;
      }
    });
  }
  drop_empty(shapes);
  for (const Applicator& applicator : kApplicators) {
    const Json* value = member_of(schema, applicator.name);
    if (value == nullptr || shapes.empty()) continue;
    guarded(schema, applicator.name, [&] { shapes = applicator.holds(*this, copy(shapes), *value, schema); });
  }
  return shapes;
}

Shapes Analysis::failing(Shapes shapes, const Json& schema) {
  if (is_boolean(schema)) return schema.truth() ? Shapes() : std::move(shapes);
  if (schema.is(Json::Type::dict) && schema.as_dict().size() == 0) return {};
  if (lenient()) return shapes;
  const Descent descent(depth_);
  Shapes all;
  for (Shape& shape : shapes) {
    Shapes one = just(std::move(shape));
    const Shapes overlap = outer_bound_->holding(copy(one), schema);
    const bool apart = std::ranges::none_of(overlap, [&](const Shape& both) { return possible_types(both) != 0; });
    join(all, apart ? std::move(one) : ways_to_fail(std::move(one[0]), schema));
  }
  return all;
}

Shapes Analysis::ways_to_fail(Shape shape, const Json& schema) {
  // An object that is written with its listed keys alone lacks any other, and no further way need be kept.
  const Json* required = member_of(schema, "required");
  if (shape.lists_keys && (shape.types & kObject) != 0 && required != nullptr && required->is_list()) {
    for (const Json& name : required->as_list()) {
      const Shape::Property* known = name.is_string() ? shape.find(name.as_string()) : nullptr;
      const bool forbidden = known != nullptr && std::ranges::count(known->claims, Claim{&false_schema()}) != 0;
      if (!name.is_string() || (known != nullptr && !forbidden)) continue;
      shape.types = kObject;
      shape.property(name.as_string()).claims = {{&false_schema()}};
      return just(std::move(shape));
    }
  }

  Shapes all;
  const Types types = shape.types;
  for (const Keyword* keyword : keywords_in(schema)) {
    shape.types = types & keyword->types;
    if (shape.types == 0 || keyword->violate == nullptr) continue;
    guarded(schema, keyword->name, [&] {
      Shapes ways;
      keyword->violate(shape, {*member_of(schema, keyword->name), schema, *this}, ways);
      std::erase_if(ways, [&](const Shape& way) { return possible_types(way) == 0; });
      join(all, std::move(ways));
    });
  }
  shape.types = types;
  const Shapes one = just(std::move(shape));
  for (const Applicator& applicator : kApplicators) {
    const Json* value = member_of(schema, applicator.name);
    if (value == nullptr || applicator.fails == nullptr) continue;
    guarded(schema, applicator.name, [&] { join(all, applicator.fails(*this, copy(one), *value, schema)); });
  }
  return all;
}

Shapes Analysis::equal_to(Shapes shapes, std::span<const Json> values) {
  Shapes all;
  std::vector<Scalar> scalars;
  for (const Json& value : values) {
    if (std::optional<Scalar> scalar = Scalar::of(value)) {
      spend(4 + scalar->text.size() / 16);
      scalars.push_back(std::move(*scalar));
      continue;
    }
    Shapes spelled = copy(shapes);
    for (Shape& shape : spelled) {
      spell_out(shape, value);
      spend(shape.weight() * (1 + shape.properties.size() / 32));
    }
    join(all, std::move(spelled));
  }
  spend(shapes.size() * scalars.size());
  for (Shape& shape : shapes) shape.keep_values(scalars);
  join(all, std::move(shapes));
  return all;
}

Shapes Analysis::other_than(Shapes shapes, std::span<const Json> values) {
  spend(shapes.size() * values.size());
  for (Shape& shape : shapes) {
    for (const Json& value : values) {
      if (const std::optional<Scalar> scalar = Scalar::of(value)) {
        shape.excluded.push_back(*scalar);
        if (value.is_number() && !is_boolean(value))
          shape.number.bounds.emplace_back(NumberLimits::Relation::other_than, value);
      } else {
        shape.types &= value.is_list() ? ~kArray : ~kObject;
      }
    }
  }
  return shapes;
}

Shapes Analysis::each(Shapes shapes, const Json& schemas, Narrowing narrow) {
  for (const Json& schema : schemas.as_list()) shapes = (this->*narrow)(std::move(shapes), schema);
  return shapes;
}

Shapes Analysis::some(const Shapes& shapes, const Json& schemas, Narrowing narrow) {
  Shapes all;
  for (const Json& schema : schemas.as_list()) join(all, (this->*narrow)(copy(shapes), schema));
  return all;
}

// Whether each option is, or has under `key`, one of some constants that no other option has.
bool Analysis::differ_in_constants(const std::vector<Shapes>& options, std::optional<std::string_view> key) {
  std::map<Scalar, const Shapes*> owners;
  for (const Shapes& option : options) {
    for (const Shape& shape : option) {
      spend(shape.weight());
      const Shape::Property* property = key && shape.types == kObject ? shape.find(*key) : nullptr;
      if (key && (property == nullptr || !property->required)) return false;
      for (const Shape& tag : key ? shapes(claims_of(shape, *property)) : just(shape)) {
        const auto is_own = [&](const Scalar& value) {
          return owners.emplace(value, &option).first->second == &option;
        };
        if (!tag.values || !std::ranges::all_of(*tag.values, is_own)) return false;
      }
    }
  }
  return true;
}

// As are the branches of a tagged union, or constants with titles.
bool Analysis::are_tagged(const Shapes& shapes, const Json& schemas) {
  std::vector<Shapes> options;
  for (const Json& schema : schemas.as_list()) options.push_back(holding(copy(shapes), schema));
  if (differ_in_constants(options, std::nullopt)) return true;
  return !options[0].empty() && std::ranges::any_of(options[0][0].properties, [&](const Shape::Property& property) {
    return differ_in_constants(options, property.name);
  });
}

// Unless constants tell the branches apart, each is compared with every other.
Shapes Analysis::one_of(const Shapes& shapes, const Json& schemas) {
  if (lenient() || outer_bound_->are_tagged(shapes, schemas)) return some(shapes, schemas, &Analysis::holding);
  Shapes all;
  for (const Json& chosen : schemas.as_list()) {
    Shapes only = holding(copy(shapes), chosen);
    for (const Json& other : schemas.as_list()) {
      if (&other != &chosen && !only.empty()) only = failing(std::move(only), other);
    }
    join(all, std::move(only));
  }
  return all;
}

Shapes Analysis::conditional(const Shapes& shapes, const Json& schema, bool holds) {
  Shapes all;
  for (const bool condition : {true, false}) {
    const Json* branch = member_of(schema, condition ? "then" : "else");
    if (branch == nullptr && !holds) continue;
    const Json& test = *member_of(schema, "if");
    Shapes taken = condition ? holding(copy(shapes), test) : failing(copy(shapes), test);
    if (branch != nullptr) taken = holds ? holding(std::move(taken), *branch) : failing(std::move(taken), *branch);
    join(all, std::move(taken));
  }
  return all;
}

// Each key is either absent, or present with what depends on it: further keys or a schema.
Shapes Analysis::dependent(Shapes shapes, const Json& dependencies) {
  for (const auto& [key, consequence] : dependencies.as_dict()) {
    Shapes present = copy(shapes);
    for (Shape& shape : shapes) shape.property(key.as_string()).claims.push_back({&false_schema()});
    for (Shape& shape : present) {
      shape.types &= kObject;
      shape.property(key.as_string()).required = true;
      if (!consequence.is_list()) continue;
      for (const Json& name : consequence.as_list()) shape.property(name.as_string()).required = true;
    }
    join(shapes, consequence.is_list() ? std::move(present) : holding(std::move(present), consequence));
  }
  return shapes;
}

Claims Analysis::claims_of(const Shape& shape, std::optional<std::string_view> name,
                           const std::function<bool(std::string_view)>& matches) {
  Claims claims;
  for (const auto [listed, patterns, others] : shape.key_rules) {
    bool covered = name && listed != nullptr && member_of(*listed, *name) != nullptr;
    if (patterns != nullptr) {
      for (const auto& [source, schema] : patterns->as_dict()) {
        if (!matches(source.as_string())) continue;
        covered = true;
        claims.push_back({&schema});
      }
    }
    if (!covered && others != nullptr) claims.push_back({others});
  }
  return claims;
}

Claims Analysis::claims_of(const Shape& shape, const Shape::Property& property) {
  spend(shape.key_rules.size());
  Claims claims = claims_of(shape, property.name, [&](std::string_view source) {
    spend(property.name.size());
    return builder_.expressions().matches(pattern(source, Escapes::none), property.name);
  });
  claims.insert(claims.end(), property.claims.begin(), property.claims.end());
  return claims;
}

// Claims met again on the way down can only be satisfied by an endless value. That verdict rests on those still
// pending, so it is not kept.
bool Analysis::possible(const Claims& claims) {
  if (!lenient()) return outer_bound_->possible(claims);
  const Descent descent(depth_);
  const auto [entry, is_new] = verdicts_.try_emplace(canonical(claims), Verdict::pending);
  if (!is_new) {
    cycles_met_ += entry->second == Verdict::pending;
    return entry->second == Verdict::possible;
  }
  const size_t cycles_before = cycles_met_;
  const bool found =
      std::ranges::any_of(shapes(entry->first), [&](const Shape& one) { return possible_types(one) != 0; });
  entry->second = found ? Verdict::possible : Verdict::impossible;
  if (!found && cycles_met_ != cycles_before) verdicts_.erase(entry);
  return found;
}

Types Analysis::possible_types(const Shape& shape) {
  Types types = shape.types;
  if (shape.length.least > shape.length.most) types &= ~kString;
  if (shape.items.least > shape.items.most) types &= ~kArray;
  for (size_t i = 0; i < shape.items.least && i <= shape.first_items.size() && (types & kArray) != 0; ++i) {
    if (!possible(i < shape.first_items.size() ? shape.first_items[i] : shape.other_items)) types &= ~kArray;
  }
  for (const Shape::Property& property : shape.properties) {
    if ((types & kObject) != 0 && property.required && !possible(claims_of(shape, property))) types &= ~kObject;
  }
  return types;
}

}  // namespace hearth::grammar
