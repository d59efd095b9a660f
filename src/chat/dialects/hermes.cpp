// Qwen2.5 and Qwen3, and with other role markers Granite 4:
//   <tool_call>\n{"name": "tide", "arguments": {"port": "Brest"}}\n</tool_call>

#include "chat/dialects/call_grammar.h"
#include "chat/dialects/dialect.h"
#include "text/jinja/print.h"

namespace hearth {
namespace {

bool recognises(const Evidence& evidence) {
  return evidence.mentions("<tool_call>") && evidence.mentions("\"arguments\"") && !evidence.mentions("<arg_key>");
}

bool recognises_granite(const Evidence& evidence) {
  return evidence.mentions("<|start_of_role|>") && recognises(evidence);
}

Heading read_heading(std::string_view symbols) { return read_json_heading(HeadingMatch(symbols).expect(kCallOpen)); }

grammar::Expr calls(CallGrammar& g) {
  const grammar::Expr call = g.json_call("arguments");
  return g.several(g.sequence({g.marker(kCallOpen), g.space(), call, g.space(), g.marker(kCallClose)}), g.space());
}

void write_call(std::string& text, std::string_view name, const jinja::Value& arguments) {
  text.append(text.empty() ? "" : "\n").append("<tool_call>\n{\"name\": \"").append(name);
  text.append("\", \"arguments\": ").append(jinja::to_json(arguments, {})).append("}\n</tool_call>");
}

constexpr Dialect named(std::string_view name, decltype(Dialect::recognises) recognises) {
  return {.name = name,
          .recognises = recognises,
          .markers = {"<think>", "</think>", "<tool_call>", "</tool_call>"},
          .read_heading = read_heading,
          .calls = calls,
          .write_call = write_call};
}

}  // namespace

constinit const Dialect kHermes = named("hermes", recognises);
constinit const Dialect kGraniteDialect = named("granite", recognises_granite);
constinit const Dialect kGeneric = named("generic", nullptr);

}  // namespace hearth
