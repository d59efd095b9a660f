#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace hearth::jinja {

class Value;
class Dict;
struct Arguments;
struct Loop;
using List = std::vector<Value>;
using Function = std::function<Value(const Arguments&)>;

// A Python value. Copies are cheap, and only a namespace can change, as in Jinja's immutable sandbox.
class Value {
 public:
  enum class Type : uint8_t {
    undefined,
    none,
    boolean,
    integer,
    real,
    string,
    markup,  // a string that the `safe` filter has passed
    list,
    tuple,
    generator,  // a list that is true even when empty
    dict,
    space,  // made by namespace()
    loop,
    function,
  };

  constexpr Value() noexcept {}  // undefined
  Value(const Value&);
  Value(Value&&) noexcept;
  Value& operator=(const Value&);
  Value& operator=(Value&&) noexcept;
  ~Value();

  static Value none();
  static Value boolean(bool truth);
  static Value integer(int64_t number);
  static Value real(double number);
  static Value string(std::string_view text, Type type = Type::string);
  static Value joined(const Value& start, std::string_view rest);  // in time that grows only with `rest`, if repeated
  static Value list(List elements, Type type = Type::list);
  static Value dict(Dict entries);
  static Value space(Dict& entries);  // the caller owns them, so that a namespace inside itself is no leak
  static Value loop(Loop state);
  static Value function(Function body, const Value& captured);  // what `body` holds on to

  Type type() const { return type_; }
  bool is(Type type) const { return type_ == type; }
  bool is_defined() const { return !is(Type::undefined); }
  bool is_absent() const { return is(Type::undefined) || is(Type::none); }
  bool is_integral() const { return is(Type::integer) || is(Type::boolean); }
  bool is_number() const { return is_integral() || is(Type::real); }
  bool is_string() const { return is(Type::string) || is(Type::markup); }
  bool is_list() const { return is(Type::list) || is(Type::tuple) || is(Type::generator); }

  // Each fails on a value of another type.
  int64_t as_integer() const;
  double as_real() const;
  std::string_view as_string() const;
  const List& as_list() const;
  const Dict& as_dict() const;
  Dict& as_space() const;
  const Loop& as_loop() const;
  const Function& as_function() const;

  bool truth() const;
  const char* type_name() const;  // Python's

 private:
  template <class T>
  static Value boxed(Type type, T content, size_t bytes, int nesting);
  template <class T>
  const T& content(bool right_type, const char* expected) const;

  Type type_ = Type::undefined;
  int nesting_ = 0;  // bounded, so that printing, comparing and destroying may recurse
  union Scalar {
    int64_t integer;  // also a string's length
    double real;
    Dict* space;
  } scalar_{};
  std::shared_ptr<const void> box_;
};

bool operator==(const Value& left, const Value& right);
bool operator<(const Value& left, const Value& right);  // fails where Python has no order

// Keeps the order of insertion.
class Dict {
 public:
  using Entry = std::pair<Value, Value>;

  void set(Value key, Value value);
  void set(std::string_view key, Value value);
  const Value* find(const Value& key) const;
  const Value* find(std::string_view key) const;

  size_t size() const { return entries_.size(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  static constexpr size_t kIndexedFrom = 16;

  std::vector<Entry> entries_;
  std::unordered_map<std::string_view, size_t> index_;  // the string keys of a large one
};

struct Loop {
  int64_t index = 0, size = 0;
  Value previous, next;  // undefined at the ends
};

struct Arguments {
  List positional;
  std::vector<std::pair<std::string_view, Value>> named;

  Value get(size_t position, std::string_view name = {}, Value fallback = {}) const;
  Arguments from(size_t position) const;  // without the first few
};

// Fails unless `text` is JSON nested at most kMaxNesting deep. Objects keep their order.
Value from_json(std::string_view text);

}  // namespace hearth::jinja
