// Lets Python tests reach src/text/grammar. Standard input is a JSON list, and standard output has a result for each
// element: ["gbnf" | "schema" | "tool", source, texts, walks] -> [whether each text matches, random matches], or the
// message of the refusal.
#include <iostream>

#include "base/file.h"
#include "text/grammar/rig.h"
#include "text/jinja/print.h"

using hearth::jinja::List;
using hearth::jinja::Value;
using namespace hearth::grammar;

namespace {

Value run(const List& job) {
  const std::string_view kind = job.at(0).as_string();
  Grammar grammar;
  try {
    grammar = compile(kind == "gbnf"   ? Source::gbnf
                      : kind == "tool" ? Source::tool
                                       : Source::schema,
                      job.at(1).as_string());
  } catch (const hearth::Error& error) {
    return Value::string(error.what());
  }
  Matcher matcher(grammar, small_trie());
  List verdicts, walks;
  for (const Value& text : job.at(2).as_list()) verdicts.push_back(Value::boolean(matches(matcher, text.as_string())));
  std::mt19937 random(1);
  try {
    for (int i = 0; i < job.at(3).as_integer(); ++i) {
      if (const auto text = random_text(matcher, random)) walks.push_back(Value::string(*text));
    }
  } catch (const hearth::Error& error) {
    hearth::fail("{}: {}", job.at(1).as_string(), error.what());
  }
  return Value::list({Value::list(verdicts), Value::list(walks)});
}

}  // namespace

int main() {
  const Value jobs = hearth::jinja::from_json(hearth::read_file("/dev/stdin"));
  List results;
  for (const Value& job : jobs.as_list()) results.push_back(run(job.as_list()));
  std::cout << hearth::jinja::to_json(Value::list(results), {});
}
