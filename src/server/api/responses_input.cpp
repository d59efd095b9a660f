#include "server/api/responses_input.h"

#include "base/log.h"
#include "server/api/conversations.h"

namespace hearth::api {
namespace {

constexpr const char* kTextSchema =
    R"({"type":"object","properties":{"input":{"type":"string"}},"required":["input"],"additionalProperties":false})";

// Two namespaces may each have a tool of one name. Codex's own end in the separator.
std::string flat_name(const std::string& space, const std::string& name) {
  return space.empty() || space.ends_with("__") ? space + name : space + "__" + name;
}

void add_tool(const JsonValue& given, const std::string& space, ResponseInput& input) {
  const JsonValue& type = given["type"];
  if (type.is("namespace")) {
    for (const JsonValue& inner : given["tools"].items()) add_tool(inner, given["name"].text(), input);
    return;
  }
  if (!type.is_null() && !type.is("function") && !type.is("custom")) return log_skipped_tool(given);
  Tool tool = read_tool(given, "parameters");
  const DeclaredTool declared{tool.name, space, type.is("custom")};
  tool.name = flat_name(space, tool.name);
  if (declared.takes_text) {
    tool.parameters = kTextSchema;
    if (const std::string& grammar = given["format"]["definition"].text(); !grammar.empty()) {
      add_paragraph(tool.description, "The input follows this grammar:\n" + grammar);
    }
  }
  input.tools[tool.name] = declared;
  input.conversation.tools.push_back(std::move(tool));
}

// Neighbouring items of the assistant form one turn.
Message& assistant_turn(std::vector<Message>& messages) {
  const bool is_open = !messages.empty() && messages.back().speaker == Speaker::assistant;
  return is_open ? messages.back() : messages.emplace_back(Speaker::assistant);
}

void add_item(const JsonValue& item, std::vector<Message>& messages) {
  const std::string& type = item["type"].text();
  if (type.empty() || type == "message") {
    const Speaker speaker = read_speaker(item);
    add_content(item["content"],
                speaker == Speaker::assistant ? assistant_turn(messages) : messages.emplace_back(speaker));
  } else if (type == "reasoning") {
    const JsonValue& parts = item["content"].items().empty() ? item["summary"] : item["content"];
    for (const JsonValue& part : parts.items()) add_paragraph(assistant_turn(messages).reasoning, part["text"].text());
  } else if (type == "function_call" || type == "custom_tool_call") {
    assistant_turn(messages).tool_calls.push_back(
        {item["call_id"].text(), flat_name(item["namespace"].text(), item["name"].text()),
         type == "function_call" ? read_arguments(item["arguments"])
                                 : JsonObject{{"input", item["input"].text()}}.str()});
  } else if (type == "function_call_output" || type == "custom_tool_call_output") {
    messages.push_back({.speaker = Speaker::tool, .tool_call_id = item["call_id"].text()});
    add_content(item["output"], messages.back());
  } else if (type == "item_reference") {
    fail("an \"item_reference\" needs stored responses, which this server does not keep; send the item itself");
  } else {
    log_info("an item of the type {:?} is skipped: only its provider can read it", type.substr(0, 40));
  }
}

}  // namespace

ResponseInput read_response_input(const Call& call) {
  const JsonValue &body = call.body, &items = body["input"];
  for (const char* name : {"previous_response_id", "conversation"}) {
    if (!body[name].is_null())
      fail("\"{}\" is not supported: this server stores no responses; send the whole input", name);
  }
  if (body["background"].flag() == true) fail("\"background\" is not supported: this server stores no responses");

  ResponseInput input{start_conversation(call)};
  Conversation& conversation = input.conversation;
  std::vector<Message>& messages = conversation.messages;
  if (items.is_text()) messages.push_back({Speaker::user, items.text()});
  for (size_t i = 0; !items.is_text() && i < items.items().size(); ++i) add_item(items.items()[i], messages);
  if (const std::string& instructions = body["instructions"].text(); !instructions.empty() && !messages.empty()) {
    messages.insert(messages.begin(), {Speaker::system, instructions});
  }
  for (const JsonValue& tool : body["tools"].items()) add_tool(tool, "", input);
  if (std::vector<std::string>& chosen = conversation.tool_choice.names; chosen.size() == 1) {
    for (const auto& [flat, declared] : input.tools) {
      if (declared.name == chosen[0] && !input.tools.contains(chosen[0])) chosen[0] = flat;
    }
  }
  if (const std::string& effort = body["reasoning"]["effort"].text(); !effort.empty())
    conversation.reasoning.effort = effort;
  conversation.reasoning.format = ThoughtFormat::separate;
  finish_conversation(conversation, call, "input");
  return input;
}

}  // namespace hearth::api
