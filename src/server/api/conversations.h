#pragma once

#include <string>
#include <string_view>

#include "server/api/routes.h"

// What the protocols' conversations share.
namespace hearth::api {

Speaker read_speaker(const JsonValue& message);

void add_paragraph(std::string& text, std::string_view more);  // on a new line, unless `text` is empty

// Adds one part of a message's content if it is text or an attachment, and says whether it was.
bool add_part(const JsonValue& part, Message& message);

void add_content(const JsonValue& content, Message& message);  // text, or a list of such parts

std::string read_arguments(const JsonValue& arguments);  // JSON text, or the object itself

// A name and a description, with the schema under `schema_key`.
Tool read_tool(const JsonValue& declaration, const char* schema_key);

void log_skipped_tool(const JsonValue& tool);  // one that only the protocol's owner can run

// "auto", "none", "required" or "any", alone or as a type; one tool by its name; or a list of allowed ones.
ToolChoice read_tool_choice(const Call& call);

// Without messages: the template's variables, and llama-server's fields about reasoning.
Conversation start_conversation(const Call& call);

// Fails if there is no message. Adds the system prompt and the first messages that the model has in Ollama's store.
void finish_conversation(Conversation& conversation, const Call& call, const char* messages_key);

// As OpenAI's chat completions and Ollama's chat have it.
Conversation read_chat(const Call& call);

HttpResponse count_tokens(const Conversation& conversation, const Call& call);

}  // namespace hearth::api
