#include "cli/bench_row.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/cpu_topology.h"

namespace hearth {
namespace {

std::string layers(int count) { return std::to_string(count == kAllLayers ? -1 : count); }

SettingColumn as_typed(const char* title, const char* flag, const char* unset) {
  return {title, [=](const Options& o) {
            const GivenFlag* given = last_given(o, flag);
            return given == nullptr ? std::string(unset) : given->value;
          }};
}

SettingColumn as_switch(const char* title, bool (*is_on)(const Options&)) {
  return {title, [=](const Options& o) { return is_on(o) ? "1" : "0"; }};
}

const std::vector<SettingColumn>& all_columns() {
  static const std::vector<SettingColumn> columns = {
      {"ngl", [](const Options& o) { return layers(o.load.gpu_layers.value_or(kAllLayers)); }},
      {"n_cpu_moe", [](const Options& o) { return layers(o.load.cpu_moe_layers); }},
      {"threads",
       [](const Options& o) {
         const int cores = default_thread_count(o.memory.cpus.empty() ? allowed_cpus() : o.memory.cpus);
         return std::to_string(o.load.threads > 0 ? o.load.threads : cores);
       }},
      as_typed("cpu_mask", "-C", "0x0"),
      as_typed("n_batch", "-b", "2048"),
      as_typed("n_ubatch", "-ub", "auto"),
      as_typed("type_k", "-ctk", "f16"),
      as_typed("type_v", "-ctv", "f16"),
      as_typed("main_gpu", "-mg", "auto"),
      as_typed("sm", "-sm", "layer"),
      as_switch("nkvo", [](const Options& o) { return o.load.cache_on_host; }),
      as_typed("dev", "-dev", "auto"),
      as_typed("ts", "-ts", "0.00"),
      as_typed("ot", "-ot", "none"),
      {"lm", [](const Options& o) { return o.direct_io     ? "dio"
                                           : o.memory.lock ? "mlock"
                                                           : "none"; }},
      as_switch("embd", [](const Options& o) { return o.load.embeddings; }),
      as_switch("nopo", [](const Options& o) { return !o.load.stream; }),
      as_typed("fitt", "-fitt", "0"),
  };
  return columns;
}

}  // namespace

Moments BenchRow::rates() const {
  Moments moments;
  for (const double time : seconds) moments.add(rate(time));
  return moments;
}

std::string BenchRow::speed() const {
  return seconds.empty() ? "does not fit" : fmt::format("{:.2f} ± {:.2f}", rates().mean(), rates().deviation());
}

std::string test_name(BenchTest test, int depth) {
  std::string name = test.prompt > 0 ? fmt::format("pp{}", test.prompt) : "";
  if (test.generated > 0) name += fmt::format("{}tg{}", name.empty() ? "" : "+", test.generated);
  return depth > 0 ? fmt::format("{} @ d{}", name, depth) : name;
}

std::vector<SettingColumn> columns_for(const std::vector<Options>& variants, bool has_gpu) {
  std::vector<SettingColumn> shown;
  for (const SettingColumn& column : all_columns()) {
    const std::string usual = column.value({});
    const bool is_set = std::ranges::any_of(variants, [&](const Options& o) { return column.value(o) != usual; });
    if (is_set || column.title == (has_gpu ? "ngl" : "threads")) shown.push_back(column);
  }
  return shown;
}

std::string setting_of(const Options& options, std::string_view title) {
  return std::ranges::find(all_columns(), title, &SettingColumn::title)->value(options);
}

}  // namespace hearth
