// Llama 3.x. No marker is needed: an answer that opens with such an object and names a declared tool is a call.
//   {"name": "tide", "parameters": {"port": "Brest"}}

#include "chat/dialects/call_grammar.h"
#include "chat/dialects/dialect.h"

namespace hearth {
namespace {

bool recognises(const Evidence& evidence) {
  return evidence.mentions("<|start_header_id|>") && evidence.mentions("ipython") &&
         evidence.mentions("\"parameters\": ") && !evidence.mentions("<function=");
}

Heading read_heading(std::string_view symbols) {
  HeadingMatch match(symbols);
  const bool marked = match.accept(kCallOpen);
  Heading heading = read_json_heading(marked ? match : match.expect(kMessageBegins));
  heading.marked = marked;
  return heading;
}

grammar::Expr calls(CallGrammar& g) {
  return g.sequence({g.optional(g.marker(kCallOpen)), g.space(), g.json_call("parameters")});
}

}  // namespace

constinit const Dialect kLlama3{.name = "llama3",
                                .recognises = recognises,
                                .markers = {"<think>", "</think>", "<|python_tag|>"},
                                .marks_calls = false,
                                .parallel_calls = false,
                                .read_heading = read_heading,
                                .calls = calls};

}  // namespace hearth
