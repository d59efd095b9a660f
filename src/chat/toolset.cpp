#include "chat/toolset.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "chat/request.h"
#include "text/utf8.h"

namespace hearth {
namespace {

// Any of these would end the name in some dialect.
bool is_usable_name(std::string_view name) {
  return !name.empty() && name.size() <= Toolset::kMaxNameBytes && valid_utf8(name) == name && name.front() != ' ' &&
         name.back() != ' ' && name.find_first_of("\"\\<>(){}[]") == name.npos &&
         std::ranges::none_of(name, [](unsigned char byte) { return byte < ' '; });
}

class KindFinder {
 public:
  explicit KindFinder(const jinja::Value& root) : root_(root) {}

  // Adds the kinds of the member `key` of what `schema` describes, or without a key, of that itself.
  void visit(const jinja::Value& schema, const std::string_view* key) {
    if (!schema.is(jinja::Value::Type::dict) || ++visits_ > kMaxVisits) return;
    if (key) {
      const jinja::Value property = member(member(schema, "properties"), *key);
      visit(property.is_defined() ? property : member(schema, "additionalProperties"), nullptr);
    } else {
      add_own_kinds(schema);
    }
    if (const jinja::Value reference = member(schema, "$ref"); reference.is_string()) visit(resolve(reference), key);
    for (const char* combination : {"anyOf", "oneOf", "allOf"}) {
      for (const jinja::Value& option : listed(member(schema, combination))) visit(option, key);
    }
  }

  ValueKinds kinds;

 private:
  static constexpr int kMaxVisits = 200;  // references may form a cycle

  static jinja::List listed(const jinja::Value& value) {
    return value.is_list() ? value.as_list() : jinja::List{value};
  }

  void add_own_kinds(const jinja::Value& schema) {
    for (const jinja::Value& type : listed(member(schema, "type"))) {
      const std::string_view name = type.is_string() ? type.as_string() : "";
      kinds.string |= name == "string";
      kinds.number |= name == "number" || name == "integer";
      kinds.boolean |= name == "boolean";
      kinds.null |= name == "null";
      kinds.container |= name == "array" || name == "object";
    }
    jinja::List constants = listed(member(schema, "enum"));
    constants.push_back(member(schema, "const"));
    for (const jinja::Value& value : constants) {
      kinds.string |= value.is_string();
      kinds.number |= value.is(jinja::Value::Type::integer) || value.is(jinja::Value::Type::real);
      kinds.boolean |= value.is(jinja::Value::Type::boolean);
      kinds.null |= value.is(jinja::Value::Type::none);
      kinds.container |= value.is_list() || value.is(jinja::Value::Type::dict);
    }
    kinds.null |= member(schema, "nullable").truth();
  }

  jinja::Value resolve(const jinja::Value& reference) const {
    const std::string_view path = reference.as_string();
    jinja::Value target = root_;
    for (size_t slash = path.find('/'), next = 0; slash != path.npos; slash = next) {
      next = path.find('/', slash + 1);
      target = member(target, path.substr(slash + 1, next - slash - 1));
    }
    return target;
  }

  const jinja::Value& root_;
  int visits_ = 0;
};

}  // namespace

jinja::Value member(const jinja::Value& object, std::string_view key) {
  const jinja::Value* found = object.is(jinja::Value::Type::dict) ? object.as_dict().find(key) : nullptr;
  return found ? *found : jinja::Value();
}

ValueKinds DeclaredTool::kinds_of(std::string_view parameter) const {
  KindFinder finder(schema);
  finder.visit(schema, &parameter);
  return finder.kinds == ValueKinds{} ? ValueKinds{true, true, true, true, true} : finder.kinds;
}

Toolset::Toolset(std::span<const Tool> tools) {
  if (tools.size() > kMaxTools) fail("there are {} tools; the limit is {}", tools.size(), kMaxTools);
  for (const auto& [name, description, parameters] : tools) {
    if (!is_usable_name(name)) {
      fail("a tool is named {:?}; a name has 1 to {} bytes, and no brackets, quotes or line breaks", name.substr(0, 80),
           kMaxNameBytes);
    }
    const bool omitted = parameters.empty() || parameters == "null";
    DeclaredTool tool{name, description, omitted ? R"({"type": "object", "properties": {}})" : parameters};
    try {
      tool.schema = jinja::from_json(tool.schema_text);
    } catch (const Error& error) {
      fail("the parameters of the tool {:?}: {}", name, error.what());
    }
    if (!tool.schema.is(jinja::Value::Type::dict)) fail("the parameters of the tool {:?} must be a JSON object", name);
    tools_.push_back(std::move(tool));
  }
}

Toolset Toolset::callable(const ToolChoice& choice) const {
  const std::set<std::string_view> chosen(choice.names.begin(), choice.names.end());
  for (const std::string_view name : chosen) {
    if (!find(name)) fail("the tool choice names {:?}, which is not among the tools", name.substr(0, 80));
  }
  if (choice.mode == ToolChoice::Mode::required && empty()) fail("a tool call is required, but there are no tools");
  Toolset callable;
  if (choice.mode == ToolChoice::Mode::none) return callable;
  for (const DeclaredTool& tool : tools_) {
    if (chosen.empty() || chosen.contains(tool.name)) callable.tools_.push_back(tool);
  }
  return callable;
}

const DeclaredTool* Toolset::find(std::string_view name) const {
  const auto found = std::ranges::find(tools_, name, &DeclaredTool::name);
  return found == tools_.end() ? nullptr : &*found;
}

}  // namespace hearth
