// Lets Python tests reach src/text. Standard input is a JSON list, and standard output has a result for each element.
//   text_probe render          [template, variables] -> text, or {"error": message}
//   text_probe encode MODEL    text -> tokens, control tokens parsed and no BOS added
#include <iostream>

#include "base/error.h"
#include "base/file.h"
#include "model/load.h"
#include "text/jinja/print.h"
#include "text/jinja/template.h"
#include "text/tokenizer.h"

namespace jinja = hearth::jinja;

namespace {

jinja::Value render(const jinja::List& job) {
  try {
    return jinja::Value::string(jinja::Template(job.at(0).as_string()).render(job.at(1).as_dict()));
  } catch (const hearth::Error& error) {
    jinja::Dict refusal;
    refusal.set("error", jinja::Value::string(error.what()));
    return jinja::Value::dict(refusal);
  }
}

jinja::Value encode(const hearth::Tokenizer& tokenizer, std::string_view text) {
  jinja::List tokens;
  for (const hearth::Token token : tokenizer.encode(text, hearth::Controls::as_tokens)) {
    tokens.push_back(jinja::Value::integer(token));
  }
  return jinja::Value::list(tokens);
}

}  // namespace

int main(int count, char** arguments) {
  const jinja::Value jobs = jinja::from_json(hearth::read_file("/dev/stdin"));
  const auto tokenizer = count > 2 ? std::make_unique<hearth::Tokenizer>(hearth::open_model(arguments[2])) : nullptr;
  jinja::List results;
  for (const jinja::Value& job : jobs.as_list()) {
    results.push_back(tokenizer ? encode(*tokenizer, job.as_string()) : render(job.as_list()));
  }
  std::cout << jinja::to_json(jinja::Value::list(results), {});
}
