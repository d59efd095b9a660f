#include "cli/compare/run.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "options/values.h"

namespace hearth::compare {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Trial, seed, prompt_words, text, tokens, rounds, concurrencies, sampling)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Sample, first_token_seconds, generation_seconds, prompt_tokens, cached_tokens,
                                   tokens, server_prompt_rate, server_generation_rate, drafted, accepted, thought)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Burst, seconds, samples)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ServerResult, url, model, api, time, settings, bursts)

namespace {

constexpr std::string_view kFormat = "hearth compare";
constexpr int kVersion = 1;

bool is_whole(const ServerResult& server, const Trial& trial) {
  const auto has_all_rounds = [&](const std::vector<Burst>& rounds, int concurrency) {
    const auto is_full = [&](const Burst& burst) { return std::ssize(burst.samples) == concurrency; };
    return concurrency > 0 && std::ssize(rounds) == trial.rounds && std::ranges::all_of(rounds, is_full);
  };
  return std::ranges::equal(server.bursts, trial.concurrencies, has_all_rounds);
}

bool is_whole(const Run& run) {
  const Trial& trial = run.trial;
  return trial.rounds > 0 && trial.prompt_words > 0 && !trial.concurrencies.empty() && !run.servers.empty() &&
         std::ranges::all_of(run.servers, [&](const ServerResult& server) { return is_whole(server, trial); });
}

}  // namespace

Record record_of(const Run& run) {
  return {{"format", kFormat}, {"version", kVersion}, {"trial", run.trial}, {"servers", run.servers}};
}

Run read_run(const std::filesystem::path& path) {
  const Record record = parse_record(read_text_file(path));
  if (text_of(field(record, "/format")) != kFormat) fail("{} is not a run that --save wrote", path.string());
  if (field(record, "/version") != kVersion) fail("{} was saved by a later release of Hearth", path.string());
  try {
    Run run{record.at("trial"), record.at("servers")};
    if (is_whole(run)) return run;
  } catch (const Record::exception& error) {
    fail("{} is damaged: {}", path.string(), error.what());
  }
  fail("{} is damaged: it lacks some of its rounds", path.string());
}

}  // namespace hearth::compare
