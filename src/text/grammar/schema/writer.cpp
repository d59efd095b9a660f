// Shapes as expressions in a notation.
#include <algorithm>

#include "text/grammar/expressions.h"
#include "text/grammar/schema.h"
#include "text/grammar/schema/analysis.h"

namespace hearth::grammar {
namespace {

// A schema that gives `properties` and no type is also satisfied by any string, which its author hardly wants.
Types written_types(const Shape& shape) {
  const bool is_vague = !shape.names_type && !shape.values && (shape.types & shape.implied) != 0;
  return is_vague ? shape.types & shape.implied : shape.types;
}

const Notation& inner(const Notation& notation) { return notation.inner ? *notation.inner : notation; }

class Writer {
 public:
  Writer(Builder& builder, Document& document, bool lenient) : b_(builder), analysis_(builder, document, lenient) {}

  Expr value(const Claims& claims, const Notation& notation) {
    const Descent descent(depth_);
    const auto [entry, is_new] = written_.try_emplace({analysis_.canonical(claims), &notation});
    Written& written = entry->second;
    if (!is_new && !written.done) {
      if (!analysis_.possible(claims)) return kNever;
      if (written.expr == kNever) written.expr = b_.rule();
    }
    if (!is_new) return written.expr;

    std::vector<Expr> options;
    Types types = 0;
    for (const Shape& shape : analysis_.shapes(entry->first.first)) {
      types |= written_types(shape);
      options.push_back(value(shape, written_types(shape), notation));
    }
    const Expr body = b_.choice(options);
    // A rule for each container keeps expressions shallow however deep the schema is.
    if (written.expr == kNever && body != kNever && (types & (kArray | kObject)) != 0) written.expr = b_.rule();
    if (written.expr != kNever) b_.define(written.expr, body);
    if (written.expr == kNever || body == kNever) written.expr = body;
    written.done = true;
    return written.expr;
  }

  Expr objects(const Claims& claims, const Notation& notation) {
    std::vector<Expr> options;
    for (const Shape& shape : analysis_.shapes(claims))
      options.push_back(value(shape, shape.types & kObject, notation));
    return b_.choice(options);
  }

  // Of claims that came to nothing: the innermost subschema that is to blame.
  const Json& culprit(const Claims& claims, const Notation& notation, int levels = 16) {
    const Shapes shapes = analysis_.shapes(claims);
    if (shapes.size() == 1 && levels > 0) {
      for (const Shape::Property& property : shapes[0].properties) {
        if (!property.required || property.claims.empty() || property.claims[0].json == &false_schema()) continue;
        if (value(property.claims, inner(notation)) == kNever)
          return culprit(property.claims, inner(notation), levels - 1);
      }
    }
    return *claims[0].json;
  }

 private:
  struct Written {
    Expr expr = kNever;
    bool done = false;
  };

  Expr value(const Shape& shape, Types types, const Notation& notation) {
    std::vector<Expr> options;
    for (const Scalar& scalar : listed_scalars(shape, types)) options.push_back(spelled(scalar, notation));
    if (shape.values) return b_.choice(options);
    options.push_back(numbers(b_, shape.number, (types & kInteger) != 0, (types & kFraction) != 0));
    if ((types & kString) != 0) {
      for (const Quoting& quoting : notation.strings) options.push_back(quoted(texts(shape, quoting.escapes), quoting));
    }
    if ((types & kArray) != 0) options.push_back(array(shape, notation));
    if ((types & kObject) != 0) options.push_back(object(shape, notation));
    return b_.choice(options);
  }

  // Its constants that meet its limits; without constants, those of null, true and false that it admits.
  std::vector<Scalar> listed_scalars(const Shape& shape, Types types) {
    std::vector<Scalar> listed =
        shape.values.value_or(std::vector<Scalar>{{kNull}, {kBoolean, "false"}, {kBoolean, "true"}});
    const bool limits_numbers = shape.values && (types & kNumber) != 0 && !shape.number.empty();
    const bool limits_strings = shape.values && (types & kString) != 0;
    const Expr numerals = limits_numbers ? numbers(b_, shape.number, true, true) : kNever;
    const Expr strings = limits_strings ? texts(shape, Escapes::none) : kNever;
    analysis_.spend(listed.size() * (1 + shape.excluded.size() / 8));
    std::erase_if(listed, [&](const Scalar& scalar) {
      if ((scalar.type & types) == 0 || std::ranges::count(shape.excluded, scalar) != 0) return true;
      if (scalar.type == kString) return !e_.matches(strings, scalar.text);
      return (scalar.type & kNumber) != 0 && limits_numbers && !e_.matches(numerals, scalar.text);
    });
    return listed;
  }

  Expr spelled(const Scalar& scalar, const Notation& notation) {
    if (scalar.type == kNull) return notation.null;
    if (scalar.type == kBoolean) return scalar.text == "true" ? notation.yes : notation.no;
    return scalar.type == kString ? spelled(scalar.text, notation.strings) : b_.text(scalar.text);
  }

  Expr spelled(std::string_view text, const std::vector<Quoting>& quotings) {
    std::vector<Expr> options;
    for (const Quoting& quoting : quotings) {
      options.push_back(
          b_.sequence({quoting.open, analysis_.speller(quoting.escapes).usual_spelling(text), quoting.close}));
    }
    return b_.choice(options);
  }

  Expr quoted(Expr content, const Quoting& quoting) {
    if (!quoting.stops.empty()) content = e_.both(content, b_.text_without(quoting.stops));
    return b_.sequence({quoting.open, content, quoting.close});
  }

  // The contents of the strings that meet its limits, whatever its constants.
  Expr texts(const Shape& shape, Escapes escapes) {
    Speller& speller = analysis_.speller(escapes);
    const Expr any_text = b_.repeat(speller.any());
    Expr all = any_text;
    const auto intersect = [&](Expr more) { all = all == any_text ? more : e_.both(all, more); };
    for (const auto [source, must_match] : shape.patterns) {
      const Expr matching = analysis_.pattern(source, escapes);
      intersect(must_match ? matching : e_.without(any_text, matching));
    }
    std::vector<Expr> excluded;
    for (const Scalar& scalar : shape.excluded) {
      if (scalar.type == kString) excluded.push_back(speller.any_spelling(scalar.text));
    }
    all = e_.without(all, b_.choice(excluded));
    // Last, so that what is empty without the counts is found so without counting.
    const Expr counted = b_.repeat(speller.any(), shape.length.least, shape.length.most);
    if (counted != any_text) intersect(counted);
    return all;
  }

  Expr array(const Shape& shape, const Notation& notation) {
    const auto [least, most] = shape.items;
    if (least > most) return kNever;
    std::optional<Expr> items =
        shape.unique_items != nullptr && most > 1 ? distinct_items(shape, notation) : std::nullopt;
    if (!items) items = one_or_more_items(shape, notation);
    return b_.choice(
        {least == 0 ? notation.empty_array : kNever, b_.sequence({notation.array_open, *items, notation.array_close})});
  }

  Expr one_or_more_items(const Shape& shape, const Notation& notation) {
    const auto [least, most] = shape.items;
    const auto first = static_cast<uint32_t>(std::min<size_t>(shape.first_items.size(), most));
    Expr rest = kNever;  // one or more items, from some index on
    if (first < most) {
      rest = b_.list(value(shape.other_items, inner(notation)), notation.comma, std::max(least, first + 1) - first,
                     most == kUnbounded ? most : most - first);
    }
    for (uint32_t i = first; i-- > 0;) {
      const Expr more = b_.sequence({notation.comma, rest});
      rest = b_.sequence({value(shape.first_items[i], inner(notation)), i + 1 < least ? more : b_.optional(more)});
    }
    return rest;
  }

  std::optional<Expr> distinct_items(const Shape& shape, const Notation& notation) {
    std::set<Scalar> values;
    bool finite = shape.first_items.empty();
    for (const Shape& item : analysis_.shapes(analysis_.canonical(shape.other_items))) {
      finite &= item.values || (item.types & ~(kNull | kBoolean)) == 0;
      for (const Scalar& scalar : listed_scalars(item, item.types)) values.insert(scalar);
    }
    if (!finite) {
      if (analysis_.lenient()) return std::nullopt;
      analysis_.document().refuse(*shape.unique_items, "uniqueItems", "the items must come from one enum of scalars");
    }
    MemberList list{.separator = notation.comma, .least = shape.items.least, .most = shape.items.most};
    for (const Scalar& scalar : values) list.named.push_back({spelled(scalar, inner(notation))});
    return e_.members(std::move(list));
  }

  Expr object(const Shape& shape, const Notation& notation) {
    MemberList list{.separator = notation.comma,
                    .least = shape.members.least,
                    .most = shape.members.most,
                    .in_order = !analysis_.lenient()};
    bool may_be_empty = list.least == 0;
    uint32_t available = 0;
    const Expr names = shape.keys.empty() ? kNever : keys(shape, Escapes::none);
    for (const Shape::Property& property : shape.properties) {
      const bool permitted = shape.keys.empty() || e_.matches(names, property.name);
      const Expr key = permitted ? spelled(property.name, notation.keys) : kNever;
      list.named.push_back({member(key, analysis_.claims_of(shape, property), notation), property.required});
      may_be_empty &= !property.required;
      available += list.named.back().expr != kNever;
    }
    list.other =
        other_members(shape, !shape.lists_keys || shape.invites_other_keys || available < list.least, notation);
    return b_.choice({may_be_empty ? notation.empty_object : kNever,
                      b_.sequence({notation.object_open, e_.members(std::move(list)), notation.object_close})});
  }

  Expr member(Expr key, const Claims& claims, const Notation& notation) {
    if (key == kNever) return kNever;
    return b_.sequence({key, notation.colon, value(claims, inner(notation)), notation.member_end});
  }

  // The contents of the keys that propertyNames admits.
  Expr keys(const Shape& shape, Escapes escapes) {
    std::vector<Expr> options;
    for (const Shape& key : analysis_.shapes(analysis_.canonical(shape.keys))) {
      if ((key.types & kString) != 0 && !key.values) options.push_back(texts(key, escapes));
      for (const Scalar& name : listed_scalars(key, key.types & kString)) {
        options.push_back(analysis_.speller(escapes).usual_spelling(name.text));
      }
    }
    return b_.choice(options);
  }

  // Those whose keys are not named. Unless it is `open`, a key must match a pattern.
  Expr other_members(const Shape& shape, bool open, const Notation& notation) {
    std::set<std::string_view> distinct;
    for (const Shape::KeyRules& rules : shape.key_rules) {
      if (rules.patterns == nullptr) continue;
      for (const auto& entry : rules.patterns->as_dict()) distinct.insert(entry.first.as_string());
    }
    const std::vector<std::string_view> patterns(distinct.begin(), distinct.end());
    if (patterns.size() > kMaxKeyPatterns) fail("an object has more than {} patternProperties", kMaxKeyPatterns);

    std::vector<Expr> options;
    for (uint32_t matched = open ? 0 : 1; matched < 1U << patterns.size(); ++matched) {
      const auto matches = [&](std::string_view source) {
        return (matched >> (std::ranges::find(patterns, source) - patterns.begin()) & 1) != 0;
      };
      const Claims claims = Analysis::claims_of(shape, std::nullopt, matches);
      if (!analysis_.possible(claims)) continue;
      for (const Quoting& quoting : notation.keys) {
        Expr content = unnamed_keys(shape, quoting.escapes);
        for (const std::string_view source : patterns) {
          const Expr matching = analysis_.pattern(source, quoting.escapes);
          content = matches(source) ? e_.both(content, matching) : e_.without(content, matching);
        }
        options.push_back(member(quoted(content, quoting), claims, notation));
      }
    }
    return b_.choice(options);
  }

  Expr unnamed_keys(const Shape& shape, Escapes escapes) {
    std::vector<Expr> named;
    for (const Shape::Property& property : shape.properties) {
      named.push_back(analysis_.speller(escapes).any_spelling(property.name));
    }
    if (escapes == Escapes::none) named.push_back(kEmpty);
    return e_.without(keys(shape, escapes), b_.choice(named));
  }

  Builder& b_;
  Expressions& e_ = b_.expressions();
  Analysis analysis_;
  std::map<std::pair<Claims, const Notation*>, Written> written_;
  int depth_ = 0;
};

}  // namespace

Expr schema_values(Builder& builder, std::string_view schema, const Notation& notation) {
  builder.expressions().renew_budget();
  Document document(schema);
  const Claims claims{{&document.root()}};
  try {
    Writer writer(builder, document, false);
    const Expr values = writer.value(claims, notation);
    if (values != kNever) return values;
    document.refuse(writer.culprit(claims, notation), "the subschema", "no value that Hearth can write satisfies it");
  } catch (const Refusal&) {
    throw;
  } catch (const Error& error) {
    fail("cannot enforce the JSON schema: {}", error.what());
  }
}

Expr tool_arguments(Builder& builder, std::string_view schema, const Notation& notation) {
  const auto objects = [&](std::string_view text) {
    builder.expressions().renew_budget();
    Document document(text);
    return Writer(builder, document, true).objects({{&document.root()}}, notation);
  };
  try {
    if (const Expr arguments = objects(schema); arguments != kNever) return arguments;
  } catch (const Error&) {
    return objects("{}");
  }
  return objects("{}");
}

}  // namespace hearth::grammar
