#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "base/progress.h"
#include "cli/commands.h"
#include "cli/loading.h"
#include "cli/terminal.h"
#include "model/model.h"

namespace hearth {
namespace {

void print_heading(std::string_view heading) { fmt::print("\n{}\n", heading); }

template <class T>
void print_row(std::string_view label, const T& value) {
  print_text(fmt::format("  {:<19} {}\n", label, value));
}

struct Totals {
  int64_t weights = 0;
  size_t bytes = 0;
  std::map<std::string_view, int> tensors_by_format;

  void add(const Tensor& tensor) {
    weights += tensor.columns * tensor.rows * tensor.matrices;
    bytes += tensor.bytes();
    ++tensors_by_format[weight_info(tensor.type).name];
  }
  std::string size() const { return format_bytes(static_cast<double>(bytes)); }
  double bits_per_weight() const { return 8.0 * static_cast<double>(bytes) / static_cast<double>(weights); }
};

void print_model(const ModelFile& file, const std::string& location) {
  const Metadata& metadata = file.metadata;
  const std::string architecture(metadata.text("general.architecture"));
  const ModelFacts facts = build_model(file).facts;
  Totals all;
  for (const auto& [name, tensor] : file.tensors) all.add(tensor);

  fmt::print("Model\n");
  print_row("path", location);
  if (metadata.has("general.name")) print_row("name", metadata.text("general.name"));
  print_row("architecture", architecture);
  print_row("parameters", format_count(all.weights));
  print_row("size", fmt::format("{}, {:.2f} bits per weight", all.size(), all.bits_per_weight()));
  print_row("context length", facts.trained_context);
  if (facts.window != 0) print_row("sliding window", facts.window);
  print_row("layers", fmt::format("{}{}", facts.layers, facts.recurrent ? ", some recurrent" : ""));
  print_row("embedding length", metadata.integer(architecture + ".embedding_length"));
  if (const int64_t experts = metadata.integer(architecture + ".expert_count", 0); experts != 0) {
    print_row("experts",
              fmt::format("{} of {} for each token", metadata.integer(architecture + ".expert_used_count"), experts));
  }
  print_row("vocabulary", facts.vocabulary);
  if (metadata.has("general.license"))
    print_row("license", fmt::to_string(fmt::join(metadata.texts("general.license"), ", ")));
}

// What the model was trained for shows in what its template can write.
void print_capabilities(const Metadata& metadata) {
  const std::string_view source = metadata.text("tokenizer.chat_template", "");
  const auto mentions = [&](std::string_view word) { return source.find(word) != std::string_view::npos; };
  constexpr std::array kThinkingMarks = {"<think>", "[THINK]", "enable_thinking", "reasoning_effort",
                                         "reasoning_content"};
  print_heading("Capabilities");
  fmt::print("  completion\n");
  if (!source.empty()) fmt::print("  chat\n");
  if (mentions("tools") || mentions("tool_calls")) fmt::print("  tools\n");
  if (std::ranges::any_of(kThinkingMarks, mentions)) fmt::print("  thinking\n");
}

void print_sampling(const Metadata& metadata) {
  const SamplingSettings own = recommended_sampling(metadata);
  const SamplingSettings used = own.or_else(built_in_sampling());
  const auto print = [&](std::string_view label, auto field) {
    print_row(label, fmt::format("{:<6} {}", *(used.*field), own.*field ? "recommended by the model" : "default"));
  };
  print_heading("Sampling");
  print("temperature", &SamplingSettings::temperature);
  print("top-k", &SamplingSettings::top_k);
  print("top-p", &SamplingSettings::top_p);
  print("min-p", &SamplingSettings::min_p);
  print("repeat penalty", &SamplingSettings::repeat_penalty);
}

void print_weights(const ModelFile& file) {
  std::map<std::string_view, Totals> kinds;
  for (const auto& [name, tensor] : file.tensors) {
    const std::string_view kind = name_parts(name).kind;
    const bool is_matrix = tensor.rows > 1 && kind.ends_with(".weight");
    kinds[is_matrix ? kind.substr(0, kind.rfind('.')) : "norms and biases"].add(tensor);
  }
  std::vector<std::pair<std::string_view, Totals>> rows(kinds.begin(), kinds.end());
  std::ranges::stable_sort(rows, std::greater{}, [](const auto& row) { return row.second.bytes; });
  print_heading(fmt::format("{:<24}{:>9}{:>12}{:>7}  {}", "Tensors", "weights", "size", "bits", "formats"));
  for (const auto& [kind, totals] : rows) {
    std::vector<std::string> formats;
    for (const auto& [format, count] : totals.tensors_by_format) formats.push_back(fmt::format("{} {}", count, format));
    print_text(fmt::format("  {:<22}{:>9}{:>12}{:>7.2f}  {}\n", kind, format_count(totals.weights), totals.size(),
                           totals.bits_per_weight(), fmt::join(formats, ", ")));
  }
}

std::string summary_of(const MetadataValue& value) {
  constexpr size_t kMostElements = 8;
  constexpr size_t kMostBytes = 72;
  std::vector<std::string> shown;
  for (size_t i = 0; i < std::min(value.size(), kMostElements); ++i) {
    if (!value.integers.empty()) shown.push_back(fmt::to_string(value.integers[i]));
    if (!value.numbers.empty()) shown.push_back(fmt::format("{:g}", value.numbers[i]));
    if (value.texts.empty()) continue;
    shown.push_back(
        fmt::format("{:?}{}", value.texts[i].substr(0, kMostBytes), value.texts[i].size() > kMostBytes ? "..." : ""));
  }
  if (value.size() > kMostElements) shown.push_back(fmt::format("... {} in all", value.size()));
  return value.is_array ? fmt::format("[{}]", fmt::join(shown, ", ")) : shown.front();
}

}  // namespace

int show_command(const Options& options) {
  const std::string location = locate_model(named_model(options), options);
  const ModelFile file = open_located(location, options);
  // First, so that it also helps with a file that cannot be run.
  if (options.log_level == LogLevel::debug) {
    fmt::print("Metadata\n");
    for (const auto& [key, value] : file.metadata.entries()) print_row(fmt::format("{:<44}", key), summary_of(value));
    fmt::print("\n");
  }
  print_model(file, location);
  print_capabilities(file.metadata);
  print_sampling(file.metadata);
  print_weights(file);
  return 0;
}

}  // namespace hearth
