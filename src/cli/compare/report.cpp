#include "cli/compare/report.h"
#include <span>

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "cli/statistics.h"

namespace hearth::compare {
namespace {

template <class Value>
double mean_over(const Burst& burst, Value value) {
  Moments moments;
  for (const Sample& sample : burst.samples) {
    if (const double each = std::invoke(value, sample); each > 0) moments.add(each);
  }
  return moments.mean();
}

double sum_over(std::span<const Burst> bursts, int Sample::* count) {
  double sum = 0;
  for (const Burst& burst : bursts) {
    for (const Sample& sample : burst.samples) sum += sample.*count;
  }
  return sum;
}

double generation_rate(const Sample& sample) {
  return sample.generation_seconds > 0 ? (sample.tokens - 1) / sample.generation_seconds : 0;
}

// A figure for one round, or 0 where it is not known.
struct Measure {
  const char* key;
  const char* title;
  double (*of)(const Burst&);
};

constexpr Measure kMeasures[] = {
    {"first_token_ms", "first token, ms",
     [](const Burst& b) { return 1000 * mean_over(b, &Sample::first_token_seconds); }},
    {"tokens_per_second", "t/s of a request", [](const Burst& b) { return mean_over(b, generation_rate); }},
    {"total_tokens_per_second", "t/s in all, with prompts",
     [](const Burst& b) { return b.seconds > 0 ? sum_over({&b, 1}, &Sample::tokens) / b.seconds : 0; }},
    {"server_tokens_per_second", "t/s by the server's clock",
     [](const Burst& b) { return mean_over(b, &Sample::server_generation_rate); }},
    {"server_prompt_tokens_per_second", "prompt t/s by the server's clock",
     [](const Burst& b) { return mean_over(b, &Sample::server_prompt_rate); }},
};

struct Figure {
  Moments value;
  Moments log_ratio;  // to the first server's, round by round, which cancels what the prompt and the moment add

  double ratio() const { return std::exp(log_ratio.mean()); }
  bool is_within_noise() const {
    return log_ratio.count() < 2 || std::abs(log_ratio.mean()) <= log_ratio.margin_of_mean();
  }
};

Figure figure_of(const Run& run, size_t server, size_t level, const Measure& measure) {
  Figure figure;
  for (int round = 0; round < run.trial.rounds; ++round) {
    const double value = measure.of(run.servers[server].bursts[level][round]);
    const double first = measure.of(run.servers[0].bursts[level][round]);
    if (value > 0) figure.value.add(value);
    if (value > 0 && first > 0 && server > 0) figure.log_ratio.add(std::log(value / first));
  }
  return figure;
}

std::optional<double> acceptance_of(const std::vector<Burst>& bursts) {
  const double drafted = sum_over(bursts, &Sample::drafted);
  return drafted > 0 ? std::optional(sum_over(bursts, &Sample::accepted) / drafted) : std::nullopt;
}

// With what the answers show, which a server may not say.
Settings all_settings(const ServerResult& server) {
  std::vector<Burst> bursts;
  for (const std::vector<Burst>& rounds : server.bursts) bursts.insert(bursts.end(), rounds.begin(), rounds.end());
  double requests = 0;
  bool thinks = false, has_timings = false;
  for (const Burst& burst : bursts) {
    requests += static_cast<double>(burst.samples.size());
    thinks |= std::ranges::any_of(burst.samples, &Sample::thought);
    has_timings |= mean_over(burst, &Sample::server_generation_rate) > 0;
  }
  Settings settings = server.settings;
  settings["API"] = server.api;
  settings["thinks"] = thinks ? "yes" : "no";
  if (has_timings && server.api == "OpenAI") settings["drafts"] = acceptance_of(bursts) ? "yes" : "no";
  const double prompt = sum_over(bursts, &Sample::prompt_tokens);
  if (prompt > 0) settings["tokens in a prompt"] = fmt::format("{:.0f}", prompt / requests);
  if (prompt > 0) settings["prompts cached"] = sum_over(bursts, &Sample::cached_tokens) > prompt / 2 ? "yes" : "no";
  settings["tokens in an answer"] = fmt::format("{:.0f}", sum_over(bursts, &Sample::tokens) / requests);
  return settings;
}

struct Difference {
  std::string name;
  Cells values;  // empty where the server does not say
  bool overridden = false;
};

std::vector<Difference> differences_of(const Run& run) {
  std::map<std::string, Cells> table;
  for (size_t server = 0; server < run.servers.size(); ++server) {
    for (const auto& [name, value] : all_settings(run.servers[server])) {
      table.try_emplace(name, run.servers.size()).first->second[server] = value;
    }
  }
  std::vector<Difference> differences;
  for (const auto& [name, values] : table) {
    std::set<std::string> known(values.begin(), values.end());
    known.erase("");
    // That one server drafts, or uses a rare sampler, matters even if another does not say whether it does.
    const auto is_on = [&](const std::string& value) { return value != "no" && value != "0"; };
    const bool is_rare =
        name == "drafts" || name == "dry_multiplier" || name == "xtc_probability" || name == "mirostat";
    const bool may_differ = is_rare && std::ranges::any_of(known, is_on) && std::ranges::count(values, "") > 0;
    if (known.size() > 1 || may_differ) differences.push_back({name, values, run.trial.sampling.contains(name)});
  }
  return differences;
}

std::string label_of(size_t server) {
  return server < 26 ? std::string(1, static_cast<char>('A' + server)) : std::to_string(server + 1);
}

std::string speed_table(const Run& run, size_t level) {
  const int at_once = run.trial.concurrencies[level];
  std::vector<Cells> rows{{at_once == 1 ? "1 request at a time" : fmt::format("{} requests at once", at_once)}};
  for (const Measure& measure : kMeasures) rows.push_back({measure.title});
  rows.push_back({"drafts accepted"});
  for (size_t server = 0; server < run.servers.size(); ++server) {
    rows[0].push_back(label_of(server));
    if (server > 0) rows[0].push_back(label_of(server) + " / A");
    for (size_t row = 1; const Measure& measure : kMeasures) {
      const Figure figure = figure_of(run, server, level, measure);
      Cells& cells = rows[row++];
      cells.push_back(figure.value.count() == 0
                          ? ""
                          : fmt::format("{:.1f} ± {:.1f}", figure.value.mean(), figure.value.deviation()));
      if (server == 0) continue;
      cells.push_back(figure.log_ratio.count() == 0
                          ? ""
                          : fmt::format("{}{:.2f}", figure.is_within_noise() ? "within noise: " : "", figure.ratio()));
    }
    const std::optional<double> acceptance = acceptance_of(run.servers[server].bursts[level]);
    rows.back().push_back(acceptance ? fmt::format("{:.0f}%", 100 * *acceptance) : "");
    rows.back().resize(rows[0].size());
  }
  std::erase_if(rows, [](const Cells& row) { return std::ranges::count(row, "") + 1 == std::ssize(row); });
  return markdown_table(rows, 1);
}

std::string settings_table(const Run& run) {
  std::vector<Cells> rows{{"settings that differ"}};
  for (size_t server = 0; server < run.servers.size(); ++server) rows[0].push_back(label_of(server));
  for (const auto& [name, values, overridden] : differences_of(run)) {
    rows.push_back(
        {overridden ? fmt::format("{} (by default; all were sent {:g})", name, run.trial.sampling.at(name)) : name});
    for (const std::string& value : values) rows.back().push_back(value.empty() ? "not said" : value);
  }
  return rows.size() > 1 ? markdown_table(rows, rows[0].size()) : "The servers report no setting that differs.\n";
}

std::string as_tables(const Run& run) {
  std::vector<Cells> servers{{"", "server", "model", "API", "measured"}};
  for (const ServerResult& server : run.servers) {
    servers.push_back({label_of(servers.size() - 1), server.url, server.model, server.api, server.time});
  }
  std::string text = markdown_table(servers, servers[0].size());
  for (size_t level = 0; level < run.trial.concurrencies.size(); ++level) text += '\n' + speed_table(run, level);
  if (run.servers.size() > 1) text += '\n' + settings_table(run);
  const Trial& trial = run.trial;
  text +=
      fmt::format("\nMean ± standard deviation of {} {}; prompts of {} words, answers of {} tokens, seed {}.\n",
                  trial.rounds, trial.rounds == 1 ? "round" : "rounds", trial.prompt_words, trial.tokens, trial.seed);
  if (std::ranges::count(run.servers, run.servers[0].time, &ServerResult::time) != std::ssize(run.servers)) {
    text +=
        "The servers were timed in separate runs, so the noise leaves out any change in the machine between them.\n";
  }
  return text;
}

Record result_of(const Run& run, size_t server, size_t level) {
  const ServerResult& of = run.servers[server];
  Record record = {{"url", of.url}, {"model", of.model}, {"concurrency", run.trial.concurrencies[level]}};
  for (const Measure& measure : kMeasures) {
    const Figure figure = figure_of(run, server, level, measure);
    const std::string key = measure.key;
    const bool is_known = figure.value.count() > 0, is_compared = figure.log_ratio.count() > 0;
    record[key] = is_known ? Record(figure.value.mean()) : Record();
    record[key + "_deviation"] = is_known ? Record(figure.value.deviation()) : Record();
    record[key + "_ratio"] = is_compared ? Record(figure.ratio()) : Record();
    record[key + "_within_noise"] = is_compared ? Record(figure.is_within_noise()) : Record();
  }
  const std::optional<double> acceptance = acceptance_of(of.bursts[level]);
  record["draft_acceptance"] = acceptance ? Record(*acceptance) : Record();
  return record;
}

std::string as_csv(const Run& run) {
  const std::vector<Difference> differences = differences_of(run);
  std::string text;
  for (size_t level = 0; level < run.trial.concurrencies.size(); ++level) {
    for (size_t server = 0; server < run.servers.size(); ++server) {
      std::string settings;
      for (const Difference& difference : differences) {
        settings += fmt::format("{}{}={}", settings.empty() ? "" : "; ", difference.name, difference.values[server]);
      }
      Record record = result_of(run, server, level);
      record["differences"] = settings;
      text += (text.empty() ? csv_header(record) : "") + csv_row(record);
    }
  }
  return text;
}

std::string as_json(const Run& run) {
  Record record = record_of(run);
  for (size_t level = 0; level < run.trial.concurrencies.size(); ++level) {
    for (size_t server = 0; server < run.servers.size(); ++server)
      record["results"].push_back(result_of(run, server, level));
  }
  record["differences"] = Record::object();
  for (const auto& [name, values, overridden] : differences_of(run)) {
    record["differences"][name] = {{"values", values}, {"overridden", overridden}};
  }
  return json_text(record, 2) + '\n';
}

}  // namespace

std::string report(const Run& run, CompareFormat format) {
  if (format == CompareFormat::csv) return as_csv(run);
  return format == CompareFormat::json ? as_json(run) : as_tables(run);
}

}  // namespace hearth::compare
