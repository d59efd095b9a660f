#include "chat/prompt/chat_template.h"

#include <algorithm>

#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/template.h"

namespace hearth {
namespace {

using jinja::Value;

constexpr std::string_view kRoles[] = {"system", "user", "assistant", "tool"};

Value function_value(jinja::Dict entries, jinja::Dict function) {
  entries.set("type", Value::string("function"));
  entries.set("function", Value::dict(std::move(function)));
  return Value::dict(std::move(entries));
}

Value call_value(const Turn::Call& call) {
  jinja::Dict entries, function;
  entries.set("id", Value::string(call.id));
  function.set("name", Value::string(call.name));
  function.set("arguments", call.arguments);
  return function_value(std::move(entries), std::move(function));
}

Value turn_value(const Turn& turn) {
  jinja::Dict entries;
  entries.set("role", Value::string(kRoles[static_cast<size_t>(turn.speaker)]));
  entries.set("content", Value::string(turn.content));
  if (!turn.thought.empty()) {
    const Value thought = Value::string(turn.thought);
    for (const std::string_view name : {"reasoning_content", "thinking"}) entries.set(name, thought);
  }
  if (turn.speaker == Speaker::tool) {
    entries.set("tool_call_id", Value::string(turn.call_id));
    entries.set("name", Value::string(turn.tool_name));
  }
  jinja::List calls;
  for (const Turn::Call& call : turn.calls) calls.push_back(call_value(call));
  if (!calls.empty()) entries.set("tool_calls", Value::list(std::move(calls)));
  return Value::dict(std::move(entries));
}

Value today(std::string_view format) { return jinja::find_global("strftime_now")({}, {{Value::string(format)}}); }

// Whether the text has @1, @2 and so on up to `count`, in that order.
bool has_in_order(std::string_view text, int count) {
  size_t at = 0;
  for (int i = 1; i <= count && at != text.npos; ++i) at = text.find('@' + std::to_string(i), at);
  return at != text.npos;
}

std::string common_suffix(std::string_view a, std::string_view b) {
  return {std::mismatch(a.rbegin(), a.rend(), b.rbegin(), b.rend()).first.base(), a.end()};
}

}  // namespace

Value tool_value(std::string_view name, std::string_view description, Value schema) {
  jinja::Dict function;
  function.set("name", Value::string(name));
  function.set("description", Value::string(description));
  function.set("parameters", std::move(schema));
  return function_value({}, std::move(function));
}

ChatTemplate::ChatTemplate(std::string_view source, std::string_view bos, std::string_view eos) : bos_(bos), eos_(eos) {
  try {
    template_ = std::make_unique<jinja::Template>(source);
  } catch (const Error& error) {
    syntax_error_ = error.what();
  }
  find_traits();
}

ChatTemplate::~ChatTemplate() = default;

std::string ChatTemplate::render(std::span<const Turn> turns, const Value& tools, jinja::Dict variables,
                                 bool open_answer) const {
  if (!template_) fail("it cannot be read: {}", syntax_error_);
  jinja::List messages;
  for (const Turn& turn : turns) messages.push_back(turn_value(turn));
  variables.set("messages", Value::list(std::move(messages)));
  if (!tools.is_absent() || !variables.find("tools")) variables.set("tools", tools.is_absent() ? no_tools_ : tools);
  if (!variables.find("documents")) variables.set("documents", Value::none());  // transformers always defines it
  // llama.cpp defines these, and Llama 3.1's template has no other way to today's date.
  if (!variables.find("date_string")) variables.set("date_string", today("%d %b %Y"));
  if (!variables.find("datetime")) variables.set("datetime", today("%b %d %Y"));
  if (!variables.find("functions")) variables.set("functions", Value::string(""));  // FireFunction's fails without
  variables.set("add_generation_prompt", Value::boolean(open_answer));
  variables.set("bos_token", Value::string(bos_));
  variables.set("eos_token", Value::string(eos_));
  return template_->render(variables);
}

std::string ChatTemplate::try_to_render(const std::vector<Turn>& turns, const Value& tools) const {
  try {
    return render(turns, tools, {}, true);
  } catch (const Error&) {
    return {};
  }
}

void ChatTemplate::find_traits() {
  using enum Speaker;
  Value tools = Value::none();
  const auto keeps = [&](int count, const std::vector<Turn>& turns) {
    return has_in_order(try_to_render(turns, tools), count);
  };
  if (!keeps(1, {{user, "@1"}})) no_tools_ = Value::list({});
  const std::string plain = try_to_render({{system, "@1"}, {user, "@2"}, {assistant, "@3"}, {user, "@4"}}, tools);
  traits_.system = has_in_order(plain, 4);
  if (traits_.system)
    user_opening_ = common_suffix(plain.substr(0, plain.find("@2")), plain.substr(0, plain.find("@4")));
  traits_.late_system = keeps(5, {{system, "@1"}, {user, "@2"}, {assistant, "@3"}, {user, "@4"}, {system, "@5"}});
  traits_.any_order = keeps(3, {{assistant, "@1"}, {user, "@2"}, {user, "@3"}}) && keeps(1, {{system, "@1"}});

  const Value schema = jinja::from_json(R"({"type": "object", "required": ["a"],
                                            "properties": {"a": {"type": "string", "description": "A."}}})");
  tools = Value::list({tool_value("f", "@1", schema), tool_value("g", "G.", schema)});
  traits_.tools = keeps(1, {{user, "Hi."}});
  tools = traits_.tools ? Value::list({tool_value("f", "F.", schema), tool_value("g", "G.", schema)}) : Value::none();
  traits_.any_order &= keeps(2, {{assistant, "@1"}, {user, "@2"}}) && keeps(1, {{system, "@1"}});

  const auto call = [](const std::string& argument, const char* name = "f", const char* id = "call00001") {
    return Turn::Call{id, name, jinja::from_json(R"({"a": ")" + argument + "\"}")};
  };
  const auto result = [](const char* text, const char* name = "f", const char* id = "call00001") {
    return Turn{.speaker = tool, .content = text, .call_id = id, .tool_name = name};
  };
  const Turn asked{user, "@1"};
  traits_.results = keeps(2, {asked, {assistant, "", "", {call("a")}}, result("@2")});
  traits_.calls = keeps(3, {asked, {assistant, "", "", {call("@2")}}, result("@3")});
  traits_.any_ids = keeps(3, {asked, {assistant, "", "", {call("@2", "f", "c")}}, result("@3", "f", "c")});
  traits_.several_calls = keeps(5, {asked,
                                    {assistant, "", "", {call("@2"), call("@3", "g", "call00002")}},
                                    result("@4"),
                                    result("@5", "g", "call00002")});
  traits_.text_with_calls =
      keeps(6, {asked, {assistant, "@2", "", {call("@3")}}, result("@4"), {assistant, "@5"}, {user, "@6"}});
  traits_.thoughts = keeps(3, {asked, {assistant, "", "@2", {call("a")}}, result("@3")});
}

}  // namespace hearth
