#include "server/json_value.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "server/json_text.h"

namespace hearth {
namespace {

constexpr size_t kLongestItemName = 15;  // each item has a copy, which then needs no allocation

// The second hex digit of an escape from \ud800 to \udfff at `at`, in lower case; otherwise 0.
char surrogate_at(std::string_view text, size_t at) {
  if (at + 6 > text.size() || text.substr(at, 2) != "\\u" || (text[at + 2] | 0x20) != 'd') return 0;
  const auto digit = static_cast<char>(text[at + 3] | 0x20);
  return digit >= '8' ? digit : '\0';
}

// A JavaScript client that cuts a tool's output inside an emoji sends half a surrogate pair, with every later turn.
std::string without_lone_surrogates(std::string_view text) {
  std::string mended(text);
  for (size_t at = 0; (at = text.find('\\', at)) != std::string_view::npos; at += 2) {
    const char digit = surrogate_at(text, at);
    if (digit == 0) continue;
    if (digit < 'c' && surrogate_at(text, at + 6) >= 'c') {
      at += 6;
    } else {
      mended.replace(at + 2, 4, "fffd");
    }
  }
  return mended;
}

}  // namespace

// The library's own tree sorts members, or else takes quadratic time over them.
class JsonValue::Builder {
 public:
  explicit Builder(std::string_view source) : source_(source) {}

  bool null() { return add(Kind::null, "null"); }
  bool boolean(bool value) { return add(Kind::flag, value ? "true" : "false"); }
  bool number_integer(int64_t value) { return add(Kind::number, std::to_string(value)); }
  bool number_unsigned(uint64_t value) { return add(Kind::number, std::to_string(value)); }
  bool number_float(double, const std::string& written) { return add(Kind::number, written); }
  bool string(std::string& value) { return add(Kind::text, value); }
  static bool binary(nlohmann::json::binary_t&) { return false; }
  bool start_object(size_t) { return open(Kind::object); }
  bool start_array(size_t) { return open(Kind::list); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool key(std::string& name) {
    key_ = name;
    return true;
  }

  bool parse_error(size_t byte, const std::string&, const nlohmann::json::exception&) {
    error_byte = byte;
    return false;
  }

  JsonValue root;
  size_t error_byte = 0;

 private:
  bool add(Kind kind, std::string text) {
    if (++values_ > kMaxValues) fail("{} has more than {} values", source_, kMaxValues);
    last_ = open_.empty() ? &root : &open_.back()->children_.emplace_back();
    last_->kind_ = kind;
    last_->text_ = std::move(text);
    if (!open_.empty()) {
      last_->name_ = open_.back()->is_list() ? open_.back()->name_.substr(0, kLongestItemName) : std::move(key_);
    }
    return true;
  }

  bool open(Kind kind) {
    if (open_.size() == kMaxDepth) fail("{} is nested more than {} deep", source_, kMaxDepth);
    add(kind, {});
    open_.push_back(last_);
    return true;
  }

  bool close() {
    open_.pop_back();
    return true;
  }

  std::string_view source_;
  std::vector<JsonValue*> open_;
  JsonValue* last_ = nullptr;
  std::string key_;
  size_t values_ = 0;
};

JsonValue JsonValue::parse_object(std::string_view text, std::string_view source) {
  Builder builder(source);
  if (!nlohmann::json::sax_parse(text, &builder)) {
    if (const std::string mended = without_lone_surrogates(text); mended != text) return parse_object(mended, source);
    if (builder.error_byte > text.size())
      fail("{} is not valid JSON: it is {}", source, text.empty() ? "empty" : "cut short");
    fail("{} is not valid JSON at byte {}", source, builder.error_byte);
  }
  if (!builder.root.is_object()) fail("{} must be a JSON object", source);
  return std::move(builder.root);
}

const JsonValue& JsonValue::operator[](std::string_view name) const {
  static const JsonValue kNull;
  const std::span<const JsonValue> all = members();
  const auto found = std::find_if(all.rbegin(), all.rend(), [&](const JsonValue& each) { return each.name_ == name; });
  return found == all.rend() ? kNull : *found;
}

std::optional<bool> JsonValue::flag() const {
  return holds(Kind::flag, "true or false") ? std::optional(text_ == "true") : std::nullopt;
}

std::optional<double> JsonValue::number() const {
  if (!holds(Kind::number, "a number")) return std::nullopt;
  double value = 0;  // stays so if the number is too small to hold
  std::from_chars(text_.data(), text_.data() + text_.size(), value);
  return value;
}

std::optional<int64_t> JsonValue::long_integer() const {
  if (!holds(Kind::number, "an integer")) return std::nullopt;
  int64_t exact = 0;
  const auto [end, error] = std::from_chars(text_.data(), text_.data() + text_.size(), exact);
  if (error == std::errc() && end == text_.data() + text_.size()) return exact;
  const double value = *number();
  if (value != std::trunc(value)) must_be("an integer");
  return static_cast<int64_t>(std::clamp(value, -9e18, 9e18));
}

std::optional<int> JsonValue::integer() const {
  using Limits = std::numeric_limits<int>;
  const std::optional<int64_t> value = long_integer();
  if (!value) return std::nullopt;
  return static_cast<int>(std::clamp<int64_t>(*value, Limits::min(), Limits::max()));
}

const std::string& JsonValue::text() const {
  static const std::string kEmpty;
  return holds(Kind::text, "a string") ? text_ : kEmpty;
}

std::span<const JsonValue> JsonValue::items() const {
  holds(Kind::list, "a list");
  return children_;
}

std::span<const JsonValue> JsonValue::members() const {
  holds(Kind::object, "an object");
  return children_;
}

std::string JsonValue::dump() const {
  std::string out;
  dump_to(out);
  return out;
}

void JsonValue::must_be(std::string_view expected) const { fail("{:?} must be {}", name_.substr(0, 60), expected); }

bool JsonValue::holds(Kind kind, std::string_view expected) const {
  if (kind_ != kind && !is_null()) must_be(expected);
  return !is_null();
}

void JsonValue::dump_to(std::string& out) const {
  if (is_text()) return append_json_string(out, text_);
  if (!is_list() && !is_object()) {
    out += is_null() ? "null" : text_;
    return;
  }
  out += is_list() ? '[' : '{';
  for (const JsonValue& child : children_) {
    if (&child != children_.data()) out += ',';
    if (is_object()) {
      append_json_string(out, child.name_);
      out += ':';
    }
    child.dump_to(out);
  }
  out += is_list() ? ']' : '}';
}

}  // namespace hearth
