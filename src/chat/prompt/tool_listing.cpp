#include "chat/prompt/tool_listing.h"

#include <algorithm>

#include "chat/toolset.h"
#include "text/jinja/print.h"
#include "text/shield.h"

namespace hearth {
namespace {

using jinja::Value;

constexpr std::string_view kScalarTypes[] = {"number", "integer", "boolean"};

bool is_dict(const Value& value) { return value.is(Value::Type::dict); }

Value marked_properties(const Value& properties) {
  jinja::Dict marked;
  for (const auto& [name, schema] : properties.as_dict()) {
    marked.set(std::string(name.as_string()) + Shield::kMark, with_marked_names(schema));
  }
  return Value::dict(std::move(marked));
}

}  // namespace

std::string tool_listing(const Value& tools) {
  std::string listing =
      "# Tools\n\nThese tools are at your service, each with the JSON Schema of its arguments:\n<tools>";
  for (const Value& tool : tools.as_list()) listing += '\n' + jinja::to_json(member(tool, "function"), {});
  return listing +
         "\n</tools>\n\nTo call a tool, write this and then end your turn. Its result comes in the next message.\n"
         "<tool_call>\n{\"name\": <tool name>, \"arguments\": <JSON object>}\n</tool_call>";
}

Value with_marked_names(const Value& schema) {
  if (!is_dict(schema)) return schema;
  jinja::Dict marked = schema.as_dict();
  if (const Value properties = member(schema, "properties"); is_dict(properties)) {
    marked.set("properties", marked_properties(properties));
  }
  if (const Value items = member(schema, "items"); is_dict(items)) marked.set("items", with_marked_names(items));
  return Value::dict(std::move(marked));
}

Value plain_schema(const Value& schema) {
  jinja::Dict properties, plain;
  if (const Value given = member(schema, "properties"); is_dict(given)) {
    for (const auto& [name, property] : given.as_dict()) {
      const Value type = member(property, "type");
      jinja::Dict entries;
      const bool is_scalar = type.is_string() && std::ranges::count(kScalarTypes, type.as_string()) > 0;
      entries.set("type", is_scalar ? type : Value::string("string"));
      entries.set("description", Value::string(jinja::to_json(property, {})));
      properties.set(name, Value::dict(std::move(entries)));
    }
  }
  const Value required = member(schema, "required");
  const bool has_names = required.is_list() && std::ranges::all_of(required.as_list(), &Value::is_string);
  plain.set("type", Value::string("object"));
  plain.set("properties", Value::dict(std::move(properties)));
  plain.set("required", has_names ? required : Value::list({}));
  return Value::dict(std::move(plain));
}

}  // namespace hearth
