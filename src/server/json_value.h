#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace hearth {

// A request's JSON, with members in the order written, which is the order that a model sees in a tool's schema.
// A missing member is null, and null counts as absent. Reading a value as a type that it lacks fails by its name.
class JsonValue {
 public:
  static constexpr size_t kMaxDepth = 64;
  static constexpr size_t kMaxValues = size_t{1} << 21;

  // Fails unless `text` is an object within the limits. `source` names it in the message.
  static JsonValue parse_object(std::string_view text, std::string_view source = "the request's body");

  bool is_null() const { return kind_ == Kind::null; }
  bool is_flag() const { return kind_ == Kind::flag; }
  bool is_number() const { return kind_ == Kind::number; }
  bool is_text() const { return kind_ == Kind::text; }
  bool is_list() const { return kind_ == Kind::list; }
  bool is_object() const { return kind_ == Kind::object; }
  bool is(std::string_view text) const { return is_text() && text_ == text; }

  const JsonValue& operator[](std::string_view name) const;                       // the last member of that name
  bool has(std::string_view name) const { return !(*this)[name].name_.empty(); }  // though it may be null
  const JsonValue& or_else(const JsonValue& other) const { return is_null() ? other : *this; }

  std::optional<bool> flag() const;
  std::optional<double> number() const;
  std::optional<int64_t> long_integer() const;  // clamped
  std::optional<int> integer() const;           // clamped
  const std::string& text() const;              // empty if null
  std::span<const JsonValue> items() const;     // none if null
  std::span<const JsonValue> members() const;   // likewise
  std::span<const JsonValue> one_or_more() const { return is_null() || is_list() ? items() : std::span(this, 1); }

  const std::string& name() const { return name_; }  // a member's key; an item has its list's
  std::string dump() const;

  // Throws Error: "name" must be `expected`.
  [[noreturn]] void must_be(std::string_view expected) const;

 private:
  enum class Kind : uint8_t { null, flag, number, text, list, object };
  class Builder;

  bool holds(Kind kind, std::string_view expected) const;
  void dump_to(std::string& out) const;

  Kind kind_ = Kind::null;
  std::string name_;
  std::string text_;  // of a string; of a flag or a number, as it was written
  std::vector<JsonValue> children_;
};

}  // namespace hearth
