// pull, push, list, ps, stop, rm and cp.
#include <fmt/format.h>

#include <cmath>

#include "base/ascii.h"
#include "cli/loading.h"
#include "cli/ollama/client.h"
#include "cli/ollama/ollama.h"
#include "server/router/times.h"

namespace hearth {
namespace {

using enum OllamaClient::Needs;

constexpr size_t kAnyNumber = SIZE_MAX;

// Decimal units, cut off as Ollama does.
std::string size_in_words(int64_t bytes) {
  constexpr const char* kUnits[] = {"B", "KB", "MB", "GB", "TB"};
  auto value = static_cast<double>(bytes);
  size_t unit = 0;
  for (; value >= 1000 && unit + 1 < std::size(kUnits); ++unit) value /= 1000;
  if (value >= 10 || value == std::floor(value)) return fmt::format("{:.0f} {}", std::floor(value), kUnits[unit]);
  return fmt::format("{:.1f} {}", value, kUnits[unit]);
}

std::string span_in_words(int64_t seconds) {
  const int64_t minutes = seconds / 60, hours = (seconds + 1800) / 3600, days = hours / 24;
  if (seconds < 2) return seconds < 1 ? "Less than a second" : "1 second";
  if (minutes < 2) return minutes < 1 ? fmt::format("{} seconds", seconds) : "About a minute";
  if (minutes < 60) return fmt::format("{} minutes", minutes);
  if (days < 2) return hours < 2 ? "About an hour" : fmt::format("{} hours", hours);
  if (days < 60) return days < 14 ? fmt::format("{} days", days) : fmt::format("{} weeks", days / 7);
  return days < 730 ? fmt::format("{} months", days / 30) : fmt::format("{} years", days / 365);
}

int64_t seconds_until(const JsonValue& time) {
  return (from_rfc3339(time.text()) - std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now()))
      .count();
}

std::string expiry_in_words(int64_t seconds) {
  constexpr int64_t kTwentyYears = int64_t{20} * 365 * 24 * 3600;
  return seconds < 0 ? "Stopping..." : seconds > kTwentyYears ? "Forever" : span_in_words(seconds) + " from now";
}

std::string processor_of(int64_t bytes, int64_t on_gpu) {
  if (on_gpu == 0 || on_gpu >= bytes) return on_gpu == 0 ? "100% CPU" : "100% GPU";
  const int64_t on_cpu = std::llround(100.0 * static_cast<double>(bytes - on_gpu) / static_cast<double>(bytes));
  return fmt::format("{}%/{}% CPU/GPU", on_cpu, 100 - on_cpu);
}

int64_t count_of(const JsonValue& value) { return value.long_integer().value_or(0); }

using Row = std::vector<std::string>;

// A row for each model whose name starts with the argument: its name, id and size, and then `more`.
void print_models(const Options& options, const JsonValue& answer, const Row& headings, Row (*more)(const JsonValue&)) {
  const std::string prefix = options.arguments.empty() ? "" : lower_case(options.arguments[0]);
  std::vector<Row> rows{headings};
  for (const JsonValue& model : answer["models"].items()) {
    if (!lower_case(model["name"].text()).starts_with(prefix)) continue;
    Row& row = rows.emplace_back(more(model));
    row.insert(row.begin(),
               {model["name"].text(), model["digest"].text().substr(0, 12), size_in_words(count_of(model["size"]))});
  }
  print_table(rows);
}

}  // namespace

// To `hearth`, as to its other commands, OWNER/REPO is a repository of the Hugging Face hub.
int pull_command(const Options& options) {
  const std::string& name = arguments_of(options, 1, 1, "pull MODEL")[0];
  if (!options.ollama.is_called_ollama && named_model(options).from_hub) {
    fmt::print("{}\n", resolve_hf({.repo = name, .with_drafter = true}).string());
  } else {
    OllamaClient(options, store)
        .post_with_progress("/api/pull", {{"model", name}, {"insecure", options.ollama.insecure}});
  }
  return 0;
}

int push_command(const Options& options) {
  const std::string& name = arguments_of(options, 1, 1, "push MODEL")[0];
  OllamaClient(options, store)
      .post_with_progress("/api/push", {{"model", name}, {"insecure", options.ollama.insecure}});
  fmt::print("pushed '{}'\n", name);
  return 0;
}

int list_command(const Options& options) {
  arguments_of(options, 0, 1, "list [PREFIX]");
  print_models(
      options, OllamaClient(options, store).get("/api/tags"), {"NAME", "ID", "SIZE", "MODIFIED"},
      [](const JsonValue& model) { return Row{span_in_words(-seconds_until(model["modified_at"])) + " ago"}; });
  return 0;
}

int ps_command(const Options& options) {
  arguments_of(options, 0, 1, "ps [PREFIX]");
  print_models(options, OllamaClient(options, server).get("/api/ps"),
               {"NAME", "ID", "SIZE", "PROCESSOR", "CONTEXT", "UNTIL"}, [](const JsonValue& model) {
                 return Row{processor_of(count_of(model["size"]), count_of(model["size_vram"])),
                            std::to_string(count_of(model["context_length"])),
                            expiry_in_words(seconds_until(model["expires_at"]))};
               });
  return 0;
}

int stop_command(const Options& options) {
  const std::string& name = arguments_of(options, 1, 1, "stop MODEL")[0];
  const JsonValue answer = OllamaClient(options, server).post("/api/generate", {{"model", name}, {"keep_alive", 0}});
  if (!answer["done_reason"].is("unload"))
    fail("that server keeps its one model loaded; --sleep-idle-seconds lets it go");
  return 0;
}

int remove_command(const Options& options) {
  const std::vector<std::string>& names = arguments_of(options, 1, kAnyNumber, "rm MODEL [MODEL...]");
  OllamaClient client(options, store);
  for (const std::string& name : names) {
    client.call({"DELETE", "/api/delete", JsonObject{{"model", name}}.str()});
    fmt::print("deleted '{}'\n", name);
  }
  return 0;
}

int copy_command(const Options& options) {
  const std::vector<std::string>& names = arguments_of(options, 2, 2, "cp SOURCE DESTINATION");
  OllamaClient(options, store).post("/api/copy", {{"source", names[0]}, {"destination", names[1]}});
  fmt::print("copied '{}' to '{}'\n", names[0], names[1]);
  return 0;
}

}  // namespace hearth
