// gpt-oss. An answer is several messages, each under a header in which the recipient may come before the channel:
//   <|channel|>analysis<|message|>Need the tide.<|end|>
//   <|start|>assistant<|channel|>commentary to=functions.tide <|constrain|>json<|message|>{"port":"Brest"}<|call|>

#include <algorithm>

#include "base/ascii.h"
#include "chat/dialects/call_grammar.h"
#include "chat/dialects/dialect.h"

namespace hearth {
namespace {

constexpr char kEnd = kThoughtClose;
constexpr char kChannel = own_marker(1), kConstrain = own_marker(2), kMessage = own_marker(3);

bool recognises(const Evidence& evidence) { return evidence.mentions("<|channel|>") && evidence.mentions("<|start|>"); }

// From after `label` up to the next marker.
std::string_view field(std::string_view header, std::string_view label) {
  const size_t at = header.find(label);
  if (at == header.npos) return {};
  header.remove_prefix(at + label.size());
  return trimmed({header.begin(), std::ranges::find_if(header, is_marker)});
}

Heading read_heading(std::string_view symbols) {
  if (symbols[0] == kCallEnded) return {};
  if (symbols[0] == kMessageBegins && std::ranges::none_of(symbols.substr(1), is_marker)) {
    return HeadingMatch(symbols).expect(kMessageBegins).skip(" ").expect("to=").as(Heading::Kind::undecided);
  }
  if (symbols.back() == kEnd) return {Heading::Kind::boundary, symbols.size()};  // perhaps of a garbled header
  if (symbols.back() != kMessage) return {Heading::Kind::undecided};
  std::string_view recipient = field(symbols, "to=");
  if (recipient.empty() || recipient == "assistant" || recipient == "user") {
    const bool thought = field(symbols, {&kChannel, 1}).starts_with("analysis");
    return {thought ? Heading::Kind::thought : Heading::Kind::text, symbols.size()};
  }
  if (recipient.starts_with("functions.") && recipient != "functions.") recipient.remove_prefix(10);
  if (recipient.ends_with(" json") || recipient.ends_with(" code")) recipient.remove_suffix(5);
  return {Heading::Kind::call, symbols.size(), std::string(recipient)};
}

grammar::Expr calls(CallGrammar& g) {
  const grammar::Expr channel = g.sequence({g.marker(kChannel), g.choice({g.text("commentary"), g.text("analysis")})});
  const grammar::Expr to = g.text(" to=functions.");
  const grammar::Expr constrained = g.sequence({g.optional(g.text(" ")), g.marker(kConstrain), g.text("json")});
  const grammar::Expr type = g.optional(g.choice({constrained, g.text(" json"), g.text(" code")}));
  // Whether the channel comes twice, or not at all, changes nothing, and each tool's arguments are built once.
  const grammar::Expr between = g.sequence({g.optional(channel), type, g.marker(kMessage)});
  return g.sequence({g.optional(channel), to, g.named_arguments(between, grammar::json_notation(g))});
}

}  // namespace

constinit const Dialect kHarmony{
    .name = "harmony",
    .recognises = recognises,
    .markers = {"", "<|end|>", "", "", "", "<|start|>", "<|channel|>", "<|constrain|>", "<|message|>"},
    .thought = {"<|channel|>analysis<|message|>", "<|end|>", "<|start|>assistant"},
    .text_opening = "<|channel|>final<|message|>",
    .marks_calls = false,
    .parallel_calls = false,
    .read_heading = read_heading,
    .calls = calls,
    .call_start = "<|start|>assistant",
    .preface_opening = "<|start|>assistant<|channel|>commentary<|message|>",
    .preface_closing = "<|end|>",
    .has_only_three_efforts = true};

}  // namespace hearth
