#include "text/jinja/print.h"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "text/jinja/budget.h"
#include "text/jinja/strings.h"
#include "text/utf8.h"

namespace hearth::jinja {
namespace {

using Type = Value::Type;
constexpr size_t npos = std::string_view::npos;

std::string spell_real(double number) {
  if (std::isnan(number)) return "nan";
  std::string text = fmt::format("{}", number);
  if (text.find_first_of(".en") == npos) text += ".0";
  return text;
}

// `named` are the characters that have an escape of one letter, and `letters` those letters.
template <class Escape>
void append_quoted(std::string& text, std::string_view content, char quote, std::string_view named,
                   std::string_view letters, Escape escape_other) {
  spend(content.size() / 4);
  text += quote;
  while (!content.empty()) {
    const Character next = first_character(content);
    if (const size_t name = named.find(content[0]); name != npos) {
      text += {'\\', letters[name]};
    } else if (content[0] == quote) {
      text += {'\\', quote};
    } else if (!next.valid || !escape_other(static_cast<uint32_t>(next.code))) {
      text += content.substr(0, next.bytes);
    }
    content.remove_prefix(next.bytes);
  }
  append(text, {&quote, 1});
}

void append_string_repr(std::string& text, std::string_view content) {
  const char quote = content.find('\'') != npos && content.find('"') == npos ? '"' : '\'';
  append_quoted(text, content, quote, "\\\n\r\t", "\\nrt", [&](uint32_t code) {
    const auto category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
    if (code == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS)) return false;
    text += code < 0x100     ? fmt::format("\\x{:02x}", code)
            : code < 0x10000 ? fmt::format("\\u{:04x}", code)
                             : fmt::format("\\U{:08x}", code);
    return true;
  });
}

void append_repr(std::string& text, const Value& value) {
  if (value.is_string()) return append_string_repr(text, value.as_string());
  if (value.is_list()) {
    const bool tuple = value.is(Type::tuple);
    const char* separator = "";
    append(text, tuple ? "(" : "[");
    for (const Value& element : value.as_list()) {
      append(text, std::exchange(separator, ", "));
      append_repr(text, element);
    }
    return append(text, !tuple ? "]" : value.as_list().size() == 1 ? ",)" : ")");
  }
  switch (value.type()) {
    case Type::dict: {
      const char* separator = "";
      append(text, "{");
      for (const auto& [key, element] : value.as_dict()) {
        append(text, std::exchange(separator, ", "));
        append_repr(text, key);
        append(text, ": ");
        append_repr(text, element);
      }
      return append(text, "}");
    }
    case Type::undefined:
      return append(text, "Undefined");
    case Type::none:
      return append(text, "None");
    case Type::boolean:
      return append(text, value.truth() ? "True" : "False");
    case Type::integer:
      return append(text, std::to_string(value.as_integer()));
    case Type::real:
      return append(text, spell_real(value.as_real()));
    default:
      return append(text, fmt::format("<{}>", value.type_name()));
  }
}

class JsonWriter {
 public:
  explicit JsonWriter(const JsonStyle& style) : style_(style) {}

  void write(const Value& value) {
    if (value.is_string()) return write_string(value.as_string());
    if (value.is_list()) {
      return write_elements("[", value.as_list(), "]", [&](const Value& element) { write(element); });
    }
    if (!value.is(Type::dict)) return append(text, spell_scalar(value));
    const Dict& dict = value.as_dict();
    std::vector<const Dict::Entry*> entries;
    for (const Dict::Entry& entry : dict) entries.push_back(&entry);
    if (style_.sort_keys)
      std::stable_sort(entries.begin(), entries.end(), [](auto* a, auto* b) { return a->first < b->first; });
    write_elements("{", entries, "}", [&](const Dict::Entry* entry) {
      write_string(entry->first.is_string() ? std::string(entry->first.as_string()) : spell_scalar(entry->first));
      append(text, style_.key_separator);
      write(entry->second);
    });
  }

  std::string text;

 private:
  static std::string spell_scalar(const Value& value) {
    if (value.is(Type::none)) return "null";
    if (value.is(Type::boolean)) return value.truth() ? "true" : "false";
    if (value.is(Type::integer)) return std::to_string(value.as_integer());
    if (!value.is(Type::real)) fail("{} cannot be written as JSON", value.type_name());
    const double number = value.as_real();
    if (std::isfinite(number)) return spell_real(number);
    return std::isnan(number) ? "NaN" : number < 0 ? "-Infinity" : "Infinity";
  }

  void write_string(std::string_view content) {
    append_quoted(text, content, '"', "\\\n\r\t\b\f", "\\nrtbf", [&](uint32_t code) {
      if (code >= 0x20 && (code < 0x7F || !style_.ensure_ascii)) return false;
      text += code < 0x10000 ? fmt::format("\\u{:04x}", code)
                             : fmt::format("\\u{:04x}\\u{:04x}", 0xD7C0 + (code >> 10), 0xDC00 + (code & 0x3FF));
      return true;
    });
  }

  template <class Elements, class Write>
  void write_elements(const char* open, const Elements& elements, const char* close, Write write_element) {
    append(text, open);
    ++level_;
    for (size_t i = 0; i < elements.size(); ++i) {
      if (i > 0) append(text, style_.item_separator);
      break_line();
      write_element(elements[i]);
    }
    --level_;
    if (!elements.empty()) break_line();
    append(text, close);
  }

  void break_line() {
    if (!style_.indent) return;
    append(text, "\n");
    for (int i = 0; i < level_; ++i) append(text, *style_.indent);
  }

  const JsonStyle& style_;
  int level_ = 0;
};

}  // namespace

void append_str(std::string& text, const Value& value) {
  if (value.is_string()) return append(text, value.as_string());
  if (value.is_defined()) append_repr(text, value);
}

Value to_str(const Value& value) {
  if (value.is_string()) return value;
  std::string text;
  append_str(text, value);
  return Value::string(text);
}

std::string to_json(const Value& value, const JsonStyle& style) {
  JsonWriter writer(style);
  writer.write(value);
  return std::move(writer.text);
}

std::string format_braces(std::string_view pattern, const Arguments& arguments) {
  std::string text;
  size_t unnumbered = 0;
  spend(pattern.size() / 8);
  for (size_t at; (at = pattern.find_first_of("{}")) != npos;) {
    append(text, pattern.substr(0, at));
    pattern.remove_prefix(at);
    if (pattern.starts_with("{{") || pattern.starts_with("}}")) {
      append(text, pattern.substr(0, 1));
      pattern.remove_prefix(2);
      continue;
    }
    const size_t end = pattern.find('}');
    if (end == 0 || end == npos) fail("a format has an unmatched brace");
    const std::string_view field = pattern.substr(1, end - 1);
    size_t position = field.empty() ? unnumbered++ : npos;
    if (std::from_chars(field.data(), field.data() + field.size(), position).ptr != field.data() + field.size()) {
      position = npos;
    }
    const Value value = arguments.get(position, field);
    if (!value.is_defined() && position >= arguments.positional.size()) {
      fail("a format has the field {{{:.40}}}, which is not supported or has no argument", field);
    }
    append_str(text, value);
    pattern.remove_prefix(end + 1);
  }
  append(text, pattern);
  return text;
}

std::string format_percent(std::string_view pattern, const List& values) {
  std::string text;
  size_t used = 0;
  for (size_t at; (at = pattern.find('%')) != npos; pattern.remove_prefix(at + 2)) {
    append(text, pattern.substr(0, at));
    const std::string_view field = pattern.substr(at, 2);
    if (field == "%%") {
      append(text, "%");
    } else if (used == values.size()) {
      fail("a format has too few arguments");
    } else if (field == "%s") {
      append_str(text, values[used++]);
    } else if (field == "%r") {
      append_repr(text, values[used++]);
    } else if (field == "%d" || field == "%i") {
      append(text, std::to_string(values[used++].as_integer()));
    } else {
      fail("the format {:?} is not supported", field);
    }
  }
  if (used < values.size()) fail("a format has too many arguments");
  append(text, pattern);
  return text;
}

}  // namespace hearth::jinja
