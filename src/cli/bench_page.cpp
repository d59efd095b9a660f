#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "base/cpu_topology.h"
#include "base/progress.h"
#include "cli/bench_report.h"
#include "cli/chart.h"
#include "cli/records.h"
#include "cli/version.h"

namespace hearth {
namespace {

constexpr std::string_view kHead = R"(<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Hearth benchmark</title>
<style>
:root { color-scheme: light dark; --faint: #8884; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 1100px; margin: 2rem auto; padding: 0 1rem; }
h1 { margin-bottom: 0; }
p { margin-top: .25rem; opacity: .75; }
ul { list-style: none; padding: 0; display: flex; flex-wrap: wrap; gap: .25rem 2rem; overflow-wrap: anywhere; }
.charts { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(100%, 420px), 1fr)); gap: 1.5rem 2rem; }
figure { margin: 0; }
figcaption { font-weight: 600; }
text { fill: currentColor; font-size: 13px; text-anchor: middle; }
text.end { text-anchor: end; }
.grid { stroke: var(--faint); }
polyline { fill: none; stroke-width: 2; }
circle { stroke: none; }
.scroll { overflow-x: auto; margin-top: 2rem; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; white-space: nowrap; }
th, td { padding: .3rem .6rem; border-bottom: 1px solid var(--faint); text-align: right; }
tr > :first-child { text-align: left; }
td.misfit { white-space: normal; text-align: left; opacity: .75; }
</style>
<h1>Hearth benchmark</h1>
)";

size_t memory_of(const BenchRow& row) { return row.host_bytes + row.gpu_bytes; }

template <class T>
int place_in(std::vector<T>& list, const T& item) {
  auto found = std::ranges::find(list, item);
  if (found == list.end()) found = list.insert(found, item);
  return static_cast<int>(found - list.begin());
}

// A series is a model with one set of settings.
class Page {
 public:
  Page(const std::vector<BenchRow>& rows, const std::vector<SettingColumn>& columns) : rows_(rows) {
    std::vector<std::pair<std::string, const Options*>> seen;
    for (const BenchRow& row : rows) {
      series_.push_back(place_in(seen, {row.model_file, row.settings}));
      place_in(tests_, test_name(row.test, 0));
      if (names_.size() == seen.size()) continue;
      // The folders of a path would tell readers of the page the user's name.
      std::string& name = names_.emplace_back((std::filesystem::path(row.model_file) / "").parent_path().filename());
      for (const auto& [title, value] : columns) name += fmt::format(", {} {}", title, value(*row.settings));
    }
  }

  std::string html() const {
    std::string legend, charts;
    for (int series = 0; series < std::ssize(names_); ++series) {
      legend += fmt::format("<li>{} {}</li>", draw_sample(series), escape_html(names_[series]));
    }
    for (const std::string& test : tests_) {
      charts +=
          chart(test, "depth", "tokens already in the context", [](const BenchRow& row) { return row.depth * 1.0; });
      charts += chart(test, "memory", "GiB of weights, cache and scratch",
                      [](const BenchRow& row) { return static_cast<double>(memory_of(row)) / (1 << 30); });
    }
    return fmt::format(
        "{}<p>{}</p>\n<ul>{}</ul>\n<div class=\"charts\">\n{}</div>\n<div class=\"scroll\">{}</div></html>\n", kHead,
        escape_html(setting()), legend, charts, table());
  }

 private:
  std::string setting() const {
    const std::string gpu = std::ranges::max(rows_, {}, [](const BenchRow& row) { return row.gpu.size(); }).gpu;
    return fmt::format(
        "{}{}{}. Hearth {} ({}), {}. Mean and standard deviation of {} runs. pp is a prompt of that many "
        "tokens, and tg generates them.",
        gpu, gpu.empty() ? "" : ", ", cpu_name(), version().number, version().commit, utc_time_now().substr(0, 10),
        rows_[0].settings->bench.repetitions);
  }

  std::string chart(const std::string& test, std::string_view against, const char* unit,
                    double (*x)(const BenchRow&)) const {
    Chart chart{fmt::format("{}: speed against {}", test, against), unit, "tokens per second"};
    for (int series = 0; series < std::ssize(names_); ++series) chart.lines.push_back({series});
    for (size_t i = 0; i < rows_.size(); ++i) {
      const BenchRow& row = rows_[i];
      if (row.seconds.empty() || test_name(row.test, 0) != test) continue;
      const std::string label =
          fmt::format("{}\n{}: {} t/s", names_[series_[i]], test_name(row.test, row.depth), row.speed());
      chart.lines[series_[i]].points.push_back({x(row), row.rates().mean(), row.rates().deviation(), label});
    }
    return draw_chart(chart);
  }

  std::string table() const {
    std::string html = "<table><tr><th>Model and settings<th>Test<th>Depth<th>Memory<th>Tokens per second\n";
    for (size_t i = 0; i < rows_.size(); ++i) {
      const BenchRow& row = rows_[i];
      html += fmt::format("<tr><td>{} {}<td>{}<td>{}", draw_sample(series_[i]), escape_html(names_[series_[i]]),
                          test_name(row.test, 0), row.depth);
      html += row.seconds.empty()
                  ? fmt::format("<td colspan=\"2\" class=\"misfit\">Does not fit: {}\n", escape_html(row.misfit))
                  : fmt::format("<td>{}<td>{}\n", format_bytes(static_cast<double>(memory_of(row))), row.speed());
    }
    return html + "</table>";
  }

  const std::vector<BenchRow>& rows_;
  std::vector<int> series_;  // of each row
  std::vector<std::string> names_, tests_;
};

}  // namespace

std::string bench_page(const std::vector<BenchRow>& rows, const std::vector<SettingColumn>& columns) {
  return Page(rows, columns).html();
}

}  // namespace hearth
