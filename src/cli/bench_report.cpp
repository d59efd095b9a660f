#include "cli/bench_report.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/cpu_topology.h"
#include "base/progress.h"
#include "cli/records.h"
#include "cli/version.h"

namespace hearth {
namespace {

Moments times_of(const BenchRow& row) {
  Moments times;
  for (const double seconds : row.seconds) times.add(seconds);
  return times;
}

// Each only for a test of one kind.
double gigabytes_per_second(const BenchRow& row) {
  return row.test.prompt == 0 ? row.bytes / times_of(row).mean() / 1e9 : 0;
}
double teraops_per_second(const BenchRow& row) {
  return row.test.generated == 0 ? row.operations / times_of(row).mean() / 1e12 : 0;
}

std::string beside_ceiling(double achieved, double ceiling, std::string_view unit, int decimals) {
  if (ceiling == 0) return fmt::format("{:.{}f} {}", achieved, decimals, unit);
  return fmt::format("{:.{}f} of {:.{}f} {} ({:.0f}%)", achieved, decimals, ceiling, decimals, unit,
                     100 * achieved / ceiling);
}

std::string achieved(const BenchRow& row) {
  if (row.seconds.empty() || (row.test.prompt != 0 && row.test.generated != 0)) return "";
  if (row.test.prompt == 0) {
    return beside_ceiling(gigabytes_per_second(row), row.ceilings.read_bytes_per_second / 1e9, "GB/s", 1);
  }
  return beside_ceiling(teraops_per_second(row), row.ceilings.int8_ops_per_second / 1e12, "TOP/s", 2);
}

int64_t nanoseconds(double seconds) { return std::llround(seconds * 1e9); }

Record llama_bench_record(const BenchRow& row) {
  const Options& settings = *row.settings;
  const auto text = [&](std::string_view title) { return setting_of(settings, title); };
  const auto number = [&](std::string_view title) { return std::stoi(text(title)); };
  return {{"build_commit", version().commit},
          {"build_number", version().build},
          {"cpu_info", cpu_name()},
          {"gpu_info", row.gpu},
          {"backends", row.gpu.empty() ? "CPU" : "CUDA"},
          {"model_filename", row.model_file},
          {"model_type", row.model_type},
          {"model_size", row.model_bytes},
          {"model_n_params", row.parameters},
          {"n_batch", number("n_batch")},
          {"n_ubatch", row.step_tokens},
          {"n_threads", number("threads")},
          {"cpu_mask", text("cpu_mask")},
          {"cpu_strict", false},
          {"poll", 50},
          {"type_k", text("type_k")},
          {"type_v", text("type_v")},
          {"n_gpu_layers", number("ngl")},
          {"n_cpu_moe", number("n_cpu_moe")},
          {"split_mode", text("sm")},
          {"main_gpu", settings.load.main_gpu.value_or(0)},
          {"no_kv_offload", settings.load.cache_on_host},
          {"flash_attn", 1},
          {"devices", text("dev")},
          {"tensor_split", text("ts")},
          {"tensor_buft_overrides", text("ot")},
          {"load_mode", text("lm")},
          {"embeddings", settings.load.embeddings},
          {"no_op_offload", number("nopo")},
          {"no_host", false},
          {"fit_target", number("fitt")},
          {"fit_min_ctx", 0},
          {"n_prompt", row.test.prompt},
          {"n_gen", row.test.generated},
          {"n_depth", row.depth},
          {"test_time", utc_time_now()},
          {"avg_ns", nanoseconds(times_of(row).mean())},
          {"stddev_ns", nanoseconds(times_of(row).deviation())},
          {"avg_ts", row.rates().mean()},
          {"stddev_ts", row.rates().deviation()}};
}

void add_own_fields(Record& record, const BenchRow& row) {
  const auto unless_zero = [](double value) { return value == 0 ? Record() : Record(value); };
  record["achieved_gb_s"] = unless_zero(gigabytes_per_second(row));
  record["ceiling_gb_s"] = unless_zero(row.ceilings.read_bytes_per_second / 1e9);
  record["achieved_top_s"] = unless_zero(teraops_per_second(row));
  record["ceiling_top_s"] = unless_zero(row.ceilings.int8_ops_per_second / 1e12);
  record["host_bytes"] = row.host_bytes;
  record["gpu_bytes"] = row.gpu_bytes;
  for (const double seconds : row.seconds) {
    record["samples_ns"].push_back(nanoseconds(seconds));
    record["samples_ts"].push_back(row.rate(seconds));
  }
}

}  // namespace

void BenchReport::add(const BenchRow& row) {
  if (row.seconds.empty() && format_ != BenchFormat::md) return;
  fmt::print(stream_, "{}", text_for(row));
  std::fflush(stream_);
  is_first_ = false;
}

void BenchReport::finish() const {
  if (format_ == BenchFormat::md && !is_first_) {
    fmt::print(stream_, "\nbuild: {} ({})\n", version().commit, version().build);
  }
  if (format_ == BenchFormat::json) fmt::print(stream_, "{}]\n", is_first_ ? '[' : '\n');
}

std::string BenchReport::text_for(const BenchRow& row) const {
  if (format_ == BenchFormat::md) return table_row(row);
  Record record = llama_bench_record(row);
  // With no further columns, the rows go into a database that llama-bench began.
  if (format_ == BenchFormat::sql)
    return (is_first_ ? sql_table("llama_bench", record) : "") + sql_row("llama_bench", record);
  add_own_fields(record, row);
  if (format_ == BenchFormat::csv) return (is_first_ ? csv_header(record) : "") + csv_row(record);
  if (format_ == BenchFormat::json) return (is_first_ ? "[\n" : ",\n") + json_text(record, 2);
  return json_text(record) + '\n';
}

std::string BenchReport::table_row(const BenchRow& row) const {
  Cells titles, cells;
  std::vector<int> widths;
  const auto column = [&](const std::string& title, int width, const std::string& cell) {
    titles.push_back(title);
    widths.push_back(width);
    cells.push_back(cell);
  };
  column("model", -20, row.model_type);
  column("size", 10, format_bytes(static_cast<double>(row.model_bytes)));
  column("params", 8, format_count(row.parameters));
  column("backend", -7, row.gpu.empty() ? "CPU" : "CUDA");
  for (const auto& [title, value] : columns_) {
    column(title, std::max(static_cast<int>(title.size()), 5), value(*row.settings));
  }
  column("test", 15, test_name(row.test, row.depth));
  column("t/s", 18, row.speed());
  column("achieved", 24, achieved(row));
  return (is_first_ ? markdown_row(titles, widths) + markdown_rule(widths) : "") + markdown_row(cells, widths);
}

}  // namespace hearth
