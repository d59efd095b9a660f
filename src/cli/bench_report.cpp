#include "cli/bench_report.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "base/cpu_topology.h"
#include "base/progress.h"
#include "cli/statistics.h"
#include "cli/version.h"

namespace hearth {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kLlamaBenchBatch = 2048;

int threads(const Options& o) { return o.load.threads > 0 ? o.load.threads : default_thread_count(); }
int gpu_layers(const Options& o) {
  return o.load.gpu_layers.value_or(kAllLayers) == kAllLayers ? -1 : *o.load.gpu_layers;
}
int cpu_moe_layers(const Options& o) { return o.load.cpu_moe_layers == kAllLayers ? -1 : o.load.cpu_moe_layers; }
std::string load_mode(const Options& o) { return o.direct_io ? "dio" : "none"; }

std::string devices(const Options& o) {
  if (!o.load.devices) return "auto";
  return o.load.devices->empty() ? "none" : fmt::to_string(fmt::join(*o.load.devices, "/"));
}

std::string number_or_auto(std::optional<int> value) { return value ? std::to_string(*value) : "auto"; }

struct SettingColumn {
  std::string_view title;
  std::string (*value)(const Options&);
};

constexpr size_t kThreadsColumn = 0, kGpuLayersColumn = 1;
constexpr SettingColumn kSettingColumns[] = {
    {"threads", [](const Options& o) { return std::to_string(threads(o)); }},
    {"ngl", [](const Options& o) { return std::to_string(gpu_layers(o)); }},
    {"n_cpu_moe", [](const Options& o) { return std::to_string(cpu_moe_layers(o)); }},
    {"n_ubatch", [](const Options& o) { return number_or_auto(o.load.step_tokens); }},
    {"main_gpu", [](const Options& o) { return number_or_auto(o.load.main_gpu); }},
    {"dev", devices},
    {"lm", load_mode},
};

struct Rates {
  Moments seconds, tokens_per_second;
  double bytes_per_second = 0, operations_per_second = 0;  // each only for a test of one kind
};

double tokens_per_second(const BenchRow& row, double seconds) {
  return (row.test.prompt + row.test.generated) / seconds;
}

Rates rates_of(const BenchRow& row) {
  Rates rates;
  for (const double seconds : row.seconds) {
    rates.seconds.add(seconds);
    rates.tokens_per_second.add(tokens_per_second(row, seconds));
  }
  if (row.test.prompt == 0) rates.bytes_per_second = row.bytes / rates.seconds.mean();
  if (row.test.generated == 0) rates.operations_per_second = row.operations / rates.seconds.mean();
  return rates;
}

std::string beside_ceiling(double achieved, double ceiling, std::string_view unit, int decimals) {
  if (ceiling == 0) return fmt::format("{:.{}f} {}", achieved, decimals, unit);
  return fmt::format("{:.{}f} of {:.{}f} {} ({:.0f}%)", achieved, decimals, ceiling, decimals, unit,
                     100 * achieved / ceiling);
}

std::string achieved(const BenchRow& row, const Rates& rates) {
  if (row.test.prompt == 0) {
    return beside_ceiling(rates.bytes_per_second / 1e9, row.ceilings.read_bytes_per_second / 1e9, "GB/s", 1);
  }
  if (row.test.generated != 0) return "";
  return beside_ceiling(rates.operations_per_second / 1e12, row.ceilings.int8_ops_per_second / 1e12, "TOP/s", 2);
}

Json record_of(const BenchRow& row) {
  const Options& settings = *row.settings;
  const Rates rates = rates_of(row);
  const auto nanoseconds = [](double seconds) { return std::llround(seconds * 1e9); };
  const auto unless_zero = [](double value) { return value == 0 ? Json() : Json(value); };
  const std::time_t now = std::time(nullptr);
  char time[32];
  std::strftime(time, sizeof time, "%FT%TZ", std::gmtime(&now));
  Json record = {{"build_commit", version().commit},
                 {"build_number", version().build},
                 {"cpu_info", cpu_name()},
                 {"gpu_info", row.gpu},
                 {"backends", row.gpu.empty() ? "CPU" : "CUDA"},
                 {"model_filename", row.model_file},
                 {"model_type", row.model_type},
                 {"model_size", row.model_bytes},
                 {"model_n_params", row.parameters},
                 {"n_batch", settings.batch_tokens.value_or(kLlamaBenchBatch)},
                 {"n_ubatch", row.step_tokens},
                 {"n_threads", threads(settings)},
                 {"cpu_mask", "0x0"},
                 {"cpu_strict", false},
                 {"poll", 50},
                 {"type_k", "f16"},
                 {"type_v", "f16"},
                 {"n_gpu_layers", gpu_layers(settings)},
                 {"n_cpu_moe", cpu_moe_layers(settings)},
                 {"split_mode", "none"},
                 {"main_gpu", settings.load.main_gpu.value_or(0)},
                 {"no_kv_offload", false},
                 {"flash_attn", 1},
                 {"devices", devices(settings)},
                 {"tensor_split", "0.00"},
                 {"tensor_buft_overrides", "none"},
                 {"load_mode", load_mode(settings)},
                 {"embeddings", false},
                 {"no_op_offload", settings.load.stream ? 0 : 1},
                 {"no_host", false},
                 {"fit_target", 0},
                 {"fit_min_ctx", 0},
                 {"n_prompt", row.test.prompt},
                 {"n_gen", row.test.generated},
                 {"n_depth", row.depth},
                 {"test_time", time},
                 {"avg_ns", nanoseconds(rates.seconds.mean())},
                 {"stddev_ns", nanoseconds(rates.seconds.deviation())},
                 {"avg_ts", rates.tokens_per_second.mean()},
                 {"stddev_ts", rates.tokens_per_second.deviation()},
                 {"achieved_gb_s", unless_zero(rates.bytes_per_second / 1e9)},
                 {"ceiling_gb_s", unless_zero(row.ceilings.read_bytes_per_second / 1e9)},
                 {"achieved_top_s", unless_zero(rates.operations_per_second / 1e12)},
                 {"ceiling_top_s", unless_zero(row.ceilings.int8_ops_per_second / 1e12)}};
  for (const double seconds : row.seconds) {
    record["samples_ns"].push_back(nanoseconds(seconds));
    record["samples_ts"].push_back(tokens_per_second(row, seconds));
  }
  return record;
}

std::string csv_cell(const Json& value) {
  if (value.is_boolean()) return value ? "\"1\"" : "\"0\"";
  std::string cell = "\"";
  for (const char c : value.is_string() ? value.get<std::string>() : value.is_null() ? "" : value.dump()) {
    cell.append(c == '"' ? 2 : 1, c);
  }
  return cell + '"';
}

void print_csv(const Json& record, bool with_header) {
  std::vector<std::string> keys, cells;
  for (const auto& [key, value] : record.items()) {
    if (value.is_array()) continue;
    keys.push_back(key);
    cells.push_back(csv_cell(value));
  }
  if (with_header) fmt::print("{}\n", fmt::join(keys, ","));
  fmt::print("{}\n", fmt::join(cells, ","));
}

std::string dump(const Json& record, int indent) {
  return record.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

std::string test_name(BenchTest test, int depth) {
  std::string name = test.prompt > 0 ? fmt::format("pp{}", test.prompt) : "";
  if (test.generated > 0) name += fmt::format("{}tg{}", name.empty() ? "" : "+", test.generated);
  return depth > 0 ? fmt::format("{} @ d{}", name, depth) : name;
}

BenchReport::BenchReport(BenchFormat format, const std::vector<Options>& variants, bool has_gpu) : format_(format) {
  for (size_t column = 0; column < std::size(kSettingColumns); ++column) {
    const auto value = kSettingColumns[column].value;
    const bool is_set = std::ranges::any_of(variants, [&](const Options& o) { return value(o) != value({}); });
    if (is_set || column == (has_gpu ? kGpuLayersColumn : kThreadsColumn)) settings_shown_.push_back(column);
  }
}

void BenchReport::add(const BenchRow& row) {
  if (format_ == BenchFormat::md) add_to_table(row);
  if (format_ == BenchFormat::csv) print_csv(record_of(row), rows_ == 0);
  if (format_ == BenchFormat::json) fmt::print("{}\n{}", rows_ == 0 ? '[' : ',', dump(record_of(row), 2));
  if (format_ == BenchFormat::jsonl) fmt::print("{}\n", dump(record_of(row), -1));
  std::fflush(stdout);
  ++rows_;
}

void BenchReport::finish() const {
  if (format_ == BenchFormat::md && rows_ > 0) fmt::print("\nbuild: {} ({})\n", version().commit, version().build);
  if (format_ == BenchFormat::json) fmt::print("{}]\n", rows_ == 0 ? '[' : '\n');
}

void BenchReport::add_to_table(const BenchRow& row) const {
  std::string titles = "|", rule = "|", cells = "|";
  const auto column = [&](std::string_view title, int width, const std::string& cell) {
    titles += fmt::format(" {:>{}} |", title, width);
    rule += fmt::format(" {:->{}} |", ":", width);
    cells += fmt::format(" {:>{}} |", cell, width);
  };
  const Rates rates = rates_of(row);
  column("model", 20, row.model_type);
  column("size", 10, format_bytes(static_cast<double>(row.model_bytes)));
  column("params", 8, format_count(row.parameters));
  column("backend", 7, row.gpu.empty() ? "CPU" : "CUDA");
  for (const size_t shown : settings_shown_) {
    const auto& [title, value] = kSettingColumns[shown];
    column(title, std::max(static_cast<int>(title.size()), 5), value(*row.settings));
  }
  column("test", 15, test_name(row.test, row.depth));
  column("t/s", 18,
         fmt::format("{:.2f} ± {:.2f}", rates.tokens_per_second.mean(), rates.tokens_per_second.deviation()));
  column("achieved", 24, achieved(row, rates));
  if (rows_ == 0) fmt::print("{}\n{}\n", titles, rule);
  fmt::print("{}\n", cells);
}

}  // namespace hearth
