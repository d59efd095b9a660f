#include "text/jinja/value.h"

#include <algorithm>

#include "base/error.h"
#include "text/jinja/budget.h"

namespace hearth::jinja {
namespace {

template <class T>
struct Box {
  Box(T value, size_t bytes) : holding(bytes + sizeof(Box)), content(std::move(value)) {}

  Holding holding;
  T content;
};

// A string is the start of a buffer. Templates gather long texts by `s = s + more`, so such a sum leaves room for the
// next to be written behind it. The bytes never move, and only the rendering that made the room can reach it.
struct Buffer {
  mutable std::string bytes;
  size_t room = 0;  // it may grow while it stays below this size
};

constexpr size_t kLeastGrowingBytes = 1024;

}  // namespace

// Out of line: inlined at every use they would double the time to compile this folder.
Value::Value(const Value&) = default;
Value::Value(Value&&) noexcept = default;
Value::~Value() = default;

// `other` may live inside this value's box.
Value& Value::operator=(const Value& other) { return *this = Value(other); }

Value& Value::operator=(Value&& other) noexcept = default;

template <class T>
Value Value::boxed(Type type, T content, size_t bytes, int nesting) {
  if (nesting > kMaxNesting) fail("values are nested more than {} deep", kMaxNesting);
  Value value;
  value.type_ = type;
  value.nesting_ = nesting;
  value.box_ = std::make_shared<const Box<T>>(std::move(content), bytes);
  return value;
}

template <class T>
const T& Value::content(bool right_type, const char* expected) const {
  if (!right_type) fail("expected {}, found {}", expected, type_name());
  return static_cast<const Box<T>*>(box_.get())->content;
}

Value Value::none() {
  Value value;
  value.type_ = Type::none;
  return value;
}

Value Value::boolean(bool truth) {
  Value value = integer(truth);
  value.type_ = Type::boolean;
  return value;
}

Value Value::integer(int64_t number) {
  Value value;
  value.type_ = Type::integer;
  value.scalar_.integer = number;
  return value;
}

Value Value::real(double number) {
  Value value;
  value.type_ = Type::real;
  value.scalar_.real = number;
  return value;
}

Value Value::string(std::string_view text, Type type) {
  check_string_size(text.size());
  spend_on_bytes(text.size());
  Value value = boxed(type, Buffer{std::string(text)}, text.size(), 0);
  value.scalar_.integer = std::ssize(text);
  return value;
}

Value Value::joined(const Value& start, std::string_view rest) {
  const std::string_view first = start.as_string();
  const size_t size = first.size() + rest.size();
  check_string_size(size);
  spend_on_bytes(rest.size());
  Value value = start;
  if (const auto& old = start.content<Buffer>(true, ""); size < old.room && old.bytes.size() == first.size()) {
    old.bytes += rest;
  } else {
    spend_on_bytes(first.size());
    const size_t room = size < kLeastGrowingBytes ? size : size + size / 2;
    Buffer buffer{.room = room};
    buffer.bytes.reserve(room);
    buffer.bytes.append(first).append(rest);
    value = boxed(Type::string, std::move(buffer), room, 0);
  }
  value.type_ = Type::string;
  value.scalar_.integer = static_cast<int64_t>(size);
  return value;
}

Value Value::list(List elements, Type type) {
  spend(elements.size());
  int nesting = 0;
  for (const Value& element : elements) nesting = std::max(nesting, element.nesting_);
  const size_t bytes = elements.capacity() * sizeof(Value);
  return boxed(type, std::move(elements), bytes, nesting + 1);
}

Value Value::dict(Dict entries) {
  spend(entries.size());
  int nesting = 0;
  for (const auto& [key, value] : entries) nesting = std::max({nesting, key.nesting_, value.nesting_});
  const size_t bytes = entries.size() * 2 * sizeof(Dict::Entry);  // with its index
  return boxed(Type::dict, std::move(entries), bytes, nesting + 1);
}

Value Value::space(Dict& entries) {
  Value value;
  value.type_ = Type::space;
  value.scalar_.space = &entries;
  return value;
}

Value Value::loop(Loop state) {
  const int nesting = std::max(state.previous.nesting_, state.next.nesting_) + 1;
  return boxed(Type::loop, std::move(state), 0, nesting);
}

Value Value::function(Function body, const Value& captured) {
  return boxed(Type::function, std::move(body), sizeof(Value), captured.nesting_ + 1);
}

int64_t Value::as_integer() const {
  if (!is_integral()) fail("expected an integer, found {}", type_name());
  return scalar_.integer;
}

double Value::as_real() const {
  if (!is_number()) fail("expected a number, found {}", type_name());
  return is(Type::real) ? scalar_.real : static_cast<double>(scalar_.integer);
}

std::string_view Value::as_string() const {
  return {content<Buffer>(is_string(), "a string").bytes.data(), static_cast<size_t>(scalar_.integer)};
}

const List& Value::as_list() const { return content<List>(is_list(), "a list"); }

const Dict& Value::as_dict() const { return content<Dict>(is(Type::dict), "a dictionary"); }

const Loop& Value::as_loop() const { return content<Loop>(is(Type::loop), "a loop"); }

const Function& Value::as_function() const { return content<Function>(is(Type::function), "something to call"); }

Dict& Value::as_space() const {
  if (!is(Type::space)) fail("expected a namespace, found {}", type_name());
  return *scalar_.space;
}

bool Value::truth() const {
  if (is_number()) return as_real() != 0;
  if (is_string()) return !as_string().empty();
  if (is(Type::list) || is(Type::tuple)) return !as_list().empty();
  if (is(Type::dict)) return as_dict().size() > 0;
  return !is_absent();
}

const char* Value::type_name() const {
  static constexpr const char* kNames[] = {"Undefined", "NoneType",  "bool",        "int",     "float",
                                           "str",       "Markup",    "list",        "tuple",   "generator",
                                           "dict",      "Namespace", "LoopContext", "function"};
  return kNames[static_cast<int>(type_)];
}

bool operator==(const Value& left, const Value& right) {
  spend(1);
  if (left.is_integral() && right.is_integral()) return left.as_integer() == right.as_integer();
  if (left.is_number() && right.is_number()) return left.as_real() == right.as_real();
  if (left.is_string() && right.is_string()) {
    spend_on_bytes(std::min(left.as_string().size(), right.as_string().size()));
    return left.as_string() == right.as_string();
  }
  if (left.type() != right.type()) return false;
  if (left.is_list()) return left.as_list() == right.as_list();
  if (left.is(Value::Type::dict)) {
    const Dict& other = right.as_dict();
    return left.as_dict().size() == other.size() && std::ranges::all_of(left.as_dict(), [&](const Dict::Entry& entry) {
             const Value* value = other.find(entry.first);
             return value && *value == entry.second;
           });
  }
  if (left.is(Value::Type::space)) return &left.as_space() == &right.as_space();
  return left.is_absent();
}

bool operator<(const Value& left, const Value& right) {
  spend(1);
  if (left.is_integral() && right.is_integral()) return left.as_integer() < right.as_integer();
  if (left.is_number() && right.is_number()) return left.as_real() < right.as_real();
  if (left.is_string() && right.is_string()) {
    spend_on_bytes(std::min(left.as_string().size(), right.as_string().size()));
    return left.as_string() < right.as_string();
  }
  if (!left.is_list() || left.type() != right.type()) {
    fail("{} and {} cannot be ordered", left.type_name(), right.type_name());
  }
  const List &a = left.as_list(), &b = right.as_list();
  const auto [in_a, in_b] = std::mismatch(a.begin(), a.end(), b.begin(), b.end());
  return in_b != b.end() && (in_a == a.end() || *in_a < *in_b);
}

void Dict::set(Value key, Value value) {
  if (const Value* old = find(key)) {
    *const_cast<Value*>(old) = std::move(value);
    return;
  }
  entries_.emplace_back(std::move(key), std::move(value));
  if (size() < kIndexedFrom) return;
  for (size_t i = size() == kIndexedFrom ? 0 : size() - 1; i < size(); ++i) {
    if (entries_[i].first.is_string()) index_.emplace(entries_[i].first.as_string(), i);
  }
}

void Dict::set(std::string_view key, Value value) { set(Value::string(key), std::move(value)); }

const Value* Dict::find(const Value& key) const {
  if (key.is_string()) return find(key.as_string());
  for (const auto& [candidate, value] : entries_) {
    if (candidate == key) return &value;
  }
  return nullptr;
}

const Value* Dict::find(std::string_view key) const {
  spend_on_bytes(key.size());
  if (size() >= kIndexedFrom) {
    const auto found = index_.find(key);
    return found == index_.end() ? nullptr : &entries_[found->second].second;
  }
  for (const auto& [candidate, value] : entries_) {
    if (candidate.is_string() && candidate.as_string() == key) return &value;
  }
  return nullptr;
}

Value Arguments::get(size_t position, std::string_view name, Value fallback) const {
  if (position < positional.size()) return positional[position];
  spend(named.size());
  for (const auto& [candidate, value] : named) {
    if (candidate == name) return value;
  }
  return fallback;
}

Arguments Arguments::from(size_t position) const {
  spend(positional.size() + named.size());
  const auto skipped = static_cast<std::ptrdiff_t>(std::min(position, positional.size()));
  return {List(positional.begin() + skipped, positional.end()), named};
}

}  // namespace hearth::jinja
