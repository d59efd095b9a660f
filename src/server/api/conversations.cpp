#include "server/api/conversations.h"

#include <algorithm>

#include "base/log.h"

namespace hearth::api {
namespace {

constexpr std::string_view kTextParts[] = {"text", "input_text", "output_text"};
constexpr std::string_view kAttachments[] = {"image", "image_url",  "input_image", "input_audio",
                                             "file",  "input_file", "document"};

Speaker speaker_of(std::string_view role) {
  if (role == "system" || role == "developer") return Speaker::system;
  if (role == "user") return Speaker::user;
  if (role == "assistant") return Speaker::assistant;
  if (role == "tool") return Speaker::tool;
  fail("a message's \"role\" must be system, developer, user, assistant or tool");
}

std::optional<ThoughtFormat> read_thought_format(const JsonValue& format) {
  if (format.is_null()) return std::nullopt;
  if (format.is("none")) return ThoughtFormat::in_text;
  if (format.is("deepseek-legacy")) return ThoughtFormat::both;
  if (format.is("deepseek") || format.is("auto")) return ThoughtFormat::separate;
  format.must_be("auto, none, deepseek or deepseek-legacy");
}

const JsonValue& function_of(const JsonValue& holder) { return holder["function"].or_else(holder); }

Message read_message(const JsonValue& given, Protocol protocol) {
  Message message{.speaker = read_speaker(given),
                  .reasoning = given["reasoning_content"].or_else(given["reasoning"]).or_else(given["thinking"]).text(),
                  .tool_call_id = given["tool_call_id"].text(),
                  .images = static_cast<int>(given["images"].items().size())};
  if (message.speaker == Speaker::tool) message.tool_name = given["tool_name"].or_else(given["name"]).text();
  if (message.speaker != Speaker::assistant && protocol != Protocol::ollama && !given.has("content")) {
    fail("a message has no \"content\"");
  }
  add_content(given["content"], message);
  for (const JsonValue& call : given["tool_calls"].items()) {
    const JsonValue& function = function_of(call);
    message.tool_calls.push_back({call["id"].text(), function["name"].text(), read_arguments(function["arguments"])});
  }
  return message;
}

}  // namespace

Speaker read_speaker(const JsonValue& message) { return speaker_of(message["role"].text()); }

void add_paragraph(std::string& text, std::string_view more) {
  if (!text.empty() && !more.empty()) text += '\n';
  text += more;
}

bool add_part(const JsonValue& part, Message& message) {
  const std::string& type = part["type"].text();
  if (std::ranges::count(kTextParts, type)) {
    add_paragraph(message.content, part["text"].text());
  } else if (type == "refusal") {
    add_paragraph(message.content, part["refusal"].text());
  } else if (type == "document" && part["source"]["type"].is("text")) {
    add_paragraph(message.content, part["source"]["data"].text());
  } else if (std::ranges::count(kAttachments, type)) {
    ++message.images;
  } else {
    return false;
  }
  return true;
}

void add_content(const JsonValue& content, Message& message) {
  if (!content.is_list()) return add_paragraph(message.content, content.text());
  for (const JsonValue& part : content.items()) {
    if (!add_part(part, message)) fail("content of the type {:?} is not supported", part["type"].text().substr(0, 40));
  }
}

std::string read_arguments(const JsonValue& arguments) {
  return arguments.is_null() || arguments.is_text() ? arguments.text() : arguments.dump();
}

Tool read_tool(const JsonValue& declaration, const char* schema_key) {
  const JsonValue& schema = declaration[schema_key];
  if (declaration["name"].text().empty()) fail("each of \"tools\" needs a \"name\"");
  if (!schema.is_null() && !schema.is_object()) schema.must_be("a JSON Schema object");
  return {declaration["name"].text(), declaration["description"].text(), schema.is_null() ? "" : schema.dump()};
}

void log_skipped_tool(const JsonValue& tool) {
  log_info("a tool of the type {:?} is skipped: only its provider can run it", tool["type"].text().substr(0, 40));
}

ToolChoice read_tool_choice(const Call& call) {
  const JsonValue& given = call.body["tool_choice"];
  ToolChoice choice{.parallel = call.body["parallel_tool_calls"].flag().value_or(true)};
  std::string_view mode = (given.is_object() ? given["type"] : given).text();
  if (given.is_object() && given["disable_parallel_tool_use"].flag() == true) choice.parallel = false;
  if (given.is_object() && (mode == "function" || mode == "tool" || mode == "custom")) {
    choice.names = {function_of(given)["name"].text()};
    mode = "required";
  } else if (given.is_object() && mode == "allowed_tools") {
    const JsonValue& allowed = given["allowed_tools"].or_else(given);
    for (const JsonValue& tool : allowed["tools"].items()) choice.names.push_back(function_of(tool)["name"].text());
    mode = choice.names.empty() ? std::string_view("none") : allowed["mode"].text();
  }
  if (mode == "none") {
    choice.mode = ToolChoice::Mode::none;
  } else if (mode == "required" || mode == "any") {
    choice.mode = ToolChoice::Mode::required;
  } else if (mode != "auto" && !mode.empty()) {
    given.must_be("auto, none, required or one of the tools");
  }
  return choice;
}

Conversation start_conversation(const Call& call) {
  const JsonValue &body = call.body, &variables = body["chat_template_kwargs"];
  return {.template_variables = variables.members().empty() ? "" : variables.dump(),
          .tool_choice = read_tool_choice(call),
          .reasoning = {.effort = body["reasoning_effort"].text(),
                        .budget = body["reasoning_budget_tokens"].or_else(body["thinking_budget_tokens"]).integer(),
                        .format = read_thought_format(body["reasoning_format"])}};
}

void finish_conversation(Conversation& conversation, const Call& call, const char* messages_key) {
  std::vector<Message>& messages = conversation.messages;
  if (messages.empty()) fail("\"{}\" must hold at least one message", messages_key);
  const OllamaRecipe& recipe = call.model.recipe;
  const bool has_system = messages.front().speaker == Speaker::system;
  std::vector<Message> opening;
  if (!has_system && !recipe.system.empty()) opening.push_back({Speaker::system, recipe.system});
  for (const RecipeMessage& message : recipe.messages) opening.push_back({speaker_of(message.role), message.content});
  messages.insert(messages.begin() + has_system, opening.begin(), opening.end());
}

Conversation read_chat(const Call& call) {
  const JsonValue& body = call.body;
  const Protocol protocol = protocol_of(call.http.path);
  Conversation conversation = start_conversation(call);
  for (const JsonValue& message : body["messages"].items()) {
    conversation.messages.push_back(read_message(message, protocol));
  }
  for (const JsonValue& tool : body["tools"].items()) {
    conversation.tools.push_back(read_tool(function_of(tool), "parameters"));
  }
  const bool continues = body["continue_final_message"].is_flag() && *body["continue_final_message"].flag();
  const std::optional<bool> opens = body["add_generation_prompt"].flag();
  if (continues && opens == true) fail(R"("continue_final_message" and "add_generation_prompt" cannot both be true)");
  conversation.open_answer = continues || opens != false;
  finish_conversation(conversation, call, "messages");
  return conversation;
}

HttpResponse count_tokens(const Conversation& conversation, const Call& call) {
  JsonObject count{{"input_tokens", call.chat().prompt_tokens(conversation).size()}};
  if (protocol_of(call.http.path) == Protocol::responses) count.add("object", "response.input_tokens");
  return json_response(count);
}

}  // namespace hearth::api
