#pragma once

#include <functional>
#include <map>
#include <memory>

#include "text/grammar/characters.h"
#include "text/grammar/schema/shape.h"

namespace hearth::grammar {

// Turns claims into shapes. A strict analysis errs only by leaving valid values out, and refuses what it cannot
// enforce. A lenient one errs only by letting invalid values in; so what it finds impossible is impossible.
class Analysis {
 public:
  Analysis(Builder& builder, Document& document, bool lenient);
  ~Analysis();

  bool lenient() const { return outer_bound_ == nullptr; }
  Document& document() const { return document_; }
  void spend(size_t steps);

  // Sorted, with bare references followed, so that a recursive schema comes back to the same claims.
  Claims canonical(Claims claims);

  Shapes shapes(const Claims& claims);

  // False only if no finite value can satisfy them. It looks at types, counts, constants and what is required.
  bool possible(const Claims& claims);
  Types possible_types(const Shape& shape);

  // What must be true of the value under a key: a named one, or an unnamed one that matches just some patterns.
  Claims claims_of(const Shape& shape, const Shape::Property& property);
  static Claims claims_of(const Shape& shape, std::optional<std::string_view> name,
                          const std::function<bool(std::string_view pattern)>& matches);

  Speller& speller(Escapes escapes);
  Expr pattern(std::string_view source, Escapes escapes);

 private:
  using Narrowing = Shapes (Analysis::*)(Shapes, const Json& schema);

  struct Applicator;
  static const Applicator kApplicators[];

  template <class Action>
  void guarded(const Json& schema, std::string_view keyword, const Action& action);
  void join(Shapes& all, Shapes more);
  Shapes copy(const Shapes& shapes);

  Shapes holding(Shapes shapes, const Json& schema);
  Shapes failing(Shapes shapes, const Json& schema);
  Shapes ways_to_fail(Shape shape, const Json& schema);
  Shapes equal_to(Shapes shapes, std::span<const Json> values);
  Shapes other_than(Shapes shapes, std::span<const Json> values);
  Shapes each(Shapes shapes, const Json& schemas, Narrowing narrow);
  Shapes some(const Shapes& shapes, const Json& schemas, Narrowing narrow);
  bool are_tagged(const Shapes& shapes, const Json& schemas);
  bool differ_in_constants(const std::vector<Shapes>& options, std::optional<std::string_view> key);
  Shapes one_of(const Shapes& shapes, const Json& schemas);
  Shapes conditional(const Shapes& shapes, const Json& schema, bool holds);
  Shapes dependent(Shapes shapes, const Json& dependencies);

  Builder& builder_;
  Document& document_;
  std::unique_ptr<Analysis> outer_bound_;  // the lenient twin of a strict one
  int depth_ = 0;

  enum class Verdict : uint8_t { pending, possible, impossible };
  std::map<Claims, Verdict> verdicts_;
  size_t cycles_met_ = 0;

  std::map<Escapes, Speller> spellers_;
  std::map<std::pair<std::string_view, Escapes>, Expr> patterns_;
};

// Counts one level of a walk through subschemas, and fails at the limit.
class Descent {
 public:
  explicit Descent(int& depth);
  Descent(const Descent&) = delete;
  ~Descent() { --depth_; }

 private:
  int& depth_;
};

}  // namespace hearth::grammar
