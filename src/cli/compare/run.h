#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/records.h"

// What `hearth compare` asks of servers and what it measures.
namespace hearth::compare {

// The same for every server. The prompts follow from it.
struct Trial {
  int seed = 0;
  int prompt_words = 0;
  std::string text;  // that the prompts are taken from; empty: they are made up
  int tokens = 0;
  int rounds = 0;
  std::vector<int> concurrencies;
  std::map<std::string, double> sampling;  // empty: each server's own

  bool operator==(const Trial&) const = default;
};

// No two prompts of a run begin alike, so no cache can serve them. Each `copy` differs in its first word alone.
std::string make_prompt(const Trial& trial, int number, int copy);

// One request. What a server does not report is 0.
struct Sample {
  double first_token_seconds = 0;
  double generation_seconds = 0;  // from the first token to the last
  int prompt_tokens = 0, cached_tokens = 0, tokens = 0;
  double server_prompt_rate = 0, server_generation_rate = 0;
  int drafted = 0, accepted = 0;
  bool thought = false;
};

// Requests that were sent at once.
struct Burst {
  double seconds = 0;
  std::vector<Sample> samples;
};

using Settings = std::map<std::string, std::string>;

struct ServerResult {
  std::string url, model, api, time;
  Settings settings;                       // as the server reports them
  std::vector<std::vector<Burst>> bursts;  // [concurrency][round]
};

struct Run {
  Trial trial;
  std::vector<ServerResult> servers;
};

Record record_of(const Run& run);
Run read_run(const std::filesystem::path& path);

}  // namespace hearth::compare
