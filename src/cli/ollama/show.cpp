#include <fmt/format.h>

#include "cli/ollama/client.h"
#include "cli/ollama/ollama.h"
#include "cli/terminal.h"
#include "options/values.h"
#include "server/router/model_card.h"

namespace hearth {
namespace {

using Rows = std::vector<std::vector<std::string>>;

void print_block(std::string_view heading, Rows rows) {
  if (rows.empty()) return;
  print_text("  " + std::string(heading) + '\n');
  for (auto& row : rows) row.insert(row.begin(), "");
  print_table(rows);
  print_text("\n");
}

std::string shown(const JsonValue& value) {
  constexpr size_t kMostBytes = 80;
  const std::string text =
      value.is_text() && value.text().find('\n') == std::string::npos ? value.text() : value.dump();
  return text.size() > kMostBytes ? fmt::format("{}...", text.substr(0, kMostBytes)) : text;
}

Rows first_lines(const std::string& text) {
  Rows rows;
  for (const std::string& line : split_list(text, "\n")) {
    rows.push_back({rows.size() < 2 ? line : "..."});
    if (rows.size() > 2) break;
  }
  return rows;
}

Rows projector_facts(const JsonValue& info) {
  if (info.is_null()) return {};
  const std::string& family = info["general.architecture"].text();
  Rows rows{{"architecture", family},
            {"parameters", in_ollamas_words(info["general.parameter_count"].long_integer().value_or(0))}};
  for (const auto& [label, key] :
       {std::pair("embedding length", "embedding_length"), {"dimensions", "projection_dim"}}) {
    if (const JsonValue& value = info[family + ".vision." + key]; !value.is_null())
      rows.push_back({label, shown(value)});
  }
  return rows;
}

}  // namespace

void print_description(const JsonValue& model, bool verbose) {
  const JsonValue &info = model["model_info"], &details = model["details"];
  const std::string& family = details["family"].text();
  Rows facts, capabilities, parameters, metadata, tensors;
  const auto add_fact = [&](const char* label, const JsonValue& value) {
    if (!value.is_null() && !value.is("")) facts.push_back({label, shown(value)});
  };
  add_fact("architecture", details["family"]);
  add_fact("parameters", details["parameter_size"]);
  add_fact("context length", info[family + ".context_length"]);
  add_fact("embedding length", info[family + ".embedding_length"]);
  add_fact("quantization", details["quantization_level"]);
  add_fact("requires", model["requires"]);
  for (const JsonValue& capability : model["capabilities"].items()) capabilities.push_back({capability.text()});
  for (const std::string& line : split_list(model["parameters"].text(), "\n")) {
    const size_t end = std::min(line.find(' '), line.size());
    parameters.push_back({line.substr(0, end), line.substr(std::min(line.find_first_not_of(' ', end), line.size()))});
  }
  if (verbose) {
    for (const JsonValue& entry : info.members())
      metadata.push_back({entry.name(), entry.is_null() ? "[...]" : shown(entry)});
    for (const JsonValue& each : model["tensors"].items())
      tensors.push_back({each["name"].text(), each["type"].text(), each["shape"].dump()});
  }
  print_block("Model", facts);
  print_block("Capabilities", capabilities);
  print_block("Projector", projector_facts(model["projector_info"]));
  print_block("Parameters", parameters);
  print_block("Metadata", metadata);
  print_block("Tensors", tensors);
  print_block("System", first_lines(model["system"].text()));
  print_block("License", first_lines(model["license"].text()));
}

int ollama_show_command(const Options& options) {
  const std::string& name = arguments_of(options, 1, 1, "show MODEL")[0];
  const JsonValue model = OllamaClient(options, OllamaClient::Needs::store).post("/api/show", {{"model", name}});
  if (options.ollama.part.empty()) {
    print_description(model, options.ollama.verbose);
  } else {
    const std::string& text = model[options.ollama.part].text();
    print_text(text.ends_with('\n') ? text : text + '\n');
  }
  return 0;
}

}  // namespace hearth
