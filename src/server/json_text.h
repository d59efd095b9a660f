#pragma once

#include <concepts>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// JSON for responses, written as it is put together: a stream makes some for every token.
namespace hearth {

void append_json_string(std::string& out, std::string_view bytes);  // with U+FFFD for what is no UTF-8

// One value, which anything that JSON can hold converts to.
class JsonText {
 public:
  JsonText(std::nullptr_t = nullptr) : text_("null") {}
  JsonText(bool value) : text_(value ? "true" : "false") {}
  JsonText(std::integral auto value) : text_(std::to_string(value)) {}
  JsonText(float value);  // null unless it is finite
  JsonText(double value);
  JsonText(std::string_view value) { append_json_string(text_, value); }
  JsonText(const char* value) : JsonText(std::string_view(value)) {}
  JsonText(const std::string& value) : JsonText(std::string_view(value)) {}
  template <class Value>
  JsonText(const std::optional<Value>& value) : JsonText(value ? JsonText(*value) : JsonText()) {}
  template <class Value>
  JsonText(const std::vector<Value>& values) : text_("[]") {
    for (const Value& value : values) add_item(value);
  }

  static JsonText verbatim(std::string json);

  const std::string& str() const& { return text_; }
  std::string str() && { return std::move(text_); }

 protected:
  void reopen();  // an object or a list, for one more entry
  void add_item(const JsonText& item);

  std::string text_;
};

class JsonObject : public JsonText {
 public:
  JsonObject(std::initializer_list<std::pair<std::string_view, JsonText>> members = {});

  JsonObject& add(std::string_view name, const JsonText& value);  // a name that it does not have yet
  JsonObject& add_all(const JsonObject& other);
};

class JsonList : public JsonText {
 public:
  JsonList() { text_ = "[]"; }

  JsonList& add(const JsonText& item) {
    add_item(item);
    return *this;
  }

  bool empty() const { return text_.size() == 2; }
};

}  // namespace hearth
