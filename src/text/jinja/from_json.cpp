#include <nlohmann/json.hpp>

#include "base/error.h"
#include "text/jinja/budget.h"
#include "text/jinja/value.h"

namespace hearth::jinja {
namespace {

// Receives the parser's events. Going around the library's own tree keeps the keys in order at a linear cost.
class Builder {
 public:
  bool null() { return add(Value::none()); }
  bool boolean(bool truth) { return add(Value::boolean(truth)); }
  bool number_integer(int64_t number) { return add(Value::integer(number)); }
  bool number_unsigned(uint64_t number) {
    return add(std::in_range<int64_t>(number) ? Value::integer(static_cast<int64_t>(number))
                                              : Value::real(static_cast<double>(number)));
  }
  bool number_float(double number, const std::string&) { return add(Value::real(number)); }
  bool string(const std::string& text) { return add(Value::string(text)); }
  bool binary(const nlohmann::json::binary_t&) { return false; }
  bool key(const std::string& text) { return string(text); }

  bool start_array(size_t) {
    if (open_.size() > kMaxNesting) fail("JSON is nested more than {} deep", kMaxNesting);
    open_.emplace_back();
    return true;
  }
  bool end_array() { return add(Value::list(close())); }

  bool start_object(size_t size) { return start_array(size); }
  bool end_object() {
    List keys_and_values = close();
    Dict entries;
    for (size_t i = 0; i < keys_and_values.size(); i += 2) {
      entries.set(std::move(keys_and_values[i]), std::move(keys_and_values[i + 1]));
    }
    return add(Value::dict(std::move(entries)));
  }

  bool parse_error(size_t position, const std::string&, const std::exception&) {
    fail("the JSON is malformed at byte {}", position);
  }

  Value result() const { return open_.front().front(); }

 private:
  bool add(Value value) {
    open_.back().push_back(std::move(value));
    return true;
  }

  List close() {
    List elements = std::move(open_.back());
    open_.pop_back();
    return elements;
  }

  std::vector<List> open_{1};
};

}  // namespace

Value from_json(std::string_view text) {
  Builder builder;
  nlohmann::json::sax_parse(text, &builder);
  return builder.result();
}

}  // namespace hearth::jinja
