#include <algorithm>
#include <chrono>
#include <future>
#include <nlohmann/json.hpp>
#include <random>

#include "base/error.h"
#include "base/file.h"
#include "cli/commands.h"
#include "cli/compare/peer.h"
#include "cli/compare/report.h"
#include "cli/terminal.h"

namespace hearth {
namespace compare {
namespace {

constexpr int kWarmUpTokens = 16;
constexpr const char* kTrialFlags[] = {
    "-np", "-p", "-f", "-n", "-r", "-s", "--temp", "--top-k", "--top-p", "--min-p", "--own-sampling"};

Trial trial_of(const Options& options) {
  const CompareOptions& asked = options.compare;
  Trial trial{.seed = asked.seed.value_or(static_cast<int>(std::random_device{}() % 1'000'000)),
              .prompt_words = asked.prompt_words,
              .text = asked.text,
              .tokens = asked.tokens,
              .rounds = asked.rounds,
              .concurrencies = asked.concurrencies.empty() ? std::vector{1, 4} : asked.concurrencies};
  if (asked.own_sampling) return trial;
  const SamplingSettings sampling = options.sampling.or_else(built_in_sampling());
  const auto tidy = [](std::optional<float> value) { return std::round(*value * 1e6) / 1e6; };
  trial.sampling = {{"temperature", tidy(sampling.temperature)},
                    {"top_k", *sampling.top_k},
                    {"top_p", tidy(sampling.top_p)},
                    {"min_p", tidy(sampling.min_p)},
                    {"repeat_penalty", 1},
                    {"presence_penalty", 0},
                    {"frequency_penalty", 0}};
  return trial;
}

// The servers take turns within each round, and another goes first in the next, so that drift hits all alike.
class Contest {
 public:
  Contest(const Trial& trial, std::vector<Peer> peers, bool unload)
      : trial_(trial),
        peers_(std::move(peers)),
        unload_(unload),
        full_length_(std::ranges::none_of(peers_, &Peer::speaks_ollama)),
        most_at_once_(std::ranges::max(trial.concurrencies)) {}

  std::vector<ServerResult> hold() {
    const std::string time = utc_time_now();
    for (const Peer& peer : peers_) {
      if (unload_) peer.unload();
      results_.push_back({peer.url(), peer.model(), peer.speaks_ollama() ? "Ollama" : "OpenAI", time});
      results_.back().bursts.resize(trial_.concurrencies.size());
    }
    for (int round = 0; round < trial_.rounds && !peers_.empty(); ++round) {
      log_info("round {} of {}", round + 1, trial_.rounds);
      for (size_t turn = 0; turn < peers_.size(); ++turn) take_turn((turn + round) % peers_.size(), round);
    }
    return results_;
  }

 private:
  void take_turn(size_t server, int round) {
    if (round == 0 || unload_) warm_up(server);
    if (round == 0) results_[server].settings = peers_[server].settings();
    const int levels = static_cast<int>(trial_.concurrencies.size());
    for (int level = 0; level < levels; ++level) {
      const int first_prompt = (round * levels + level) * most_at_once_;
      results_[server].bursts[level].push_back(burst(trial_, server, first_prompt, trial_.concurrencies[level]));
    }
    if (unload_) peers_[server].unload();
  }

  // Its prompts have negative numbers.
  void warm_up(size_t server) {
    Trial brief = trial_;
    brief.tokens = std::min(brief.tokens, kWarmUpTokens);
    peers_[server].warm_up(brief, prompt_for(server, -1));
    if (most_at_once_ > 1) burst(brief, server, -1 - most_at_once_, most_at_once_);
  }

  // One server under two URLs would have the second's prompts in its cache.
  std::string prompt_for(size_t server, int number) const {
    const auto shares_cache = [&](const Peer& other) { return peers_[server].shares_cache_with(other); };
    return make_prompt(trial_, number,
                       static_cast<int>(std::ranges::count_if(std::span(peers_).first(server), shares_cache)));
  }

  Burst burst(const Trial& trial, size_t server, int first_prompt, int count) const {
    std::vector<std::string> prompts(count);
    for (int i = 0; i < count; ++i) prompts[i] = prompt_for(server, first_prompt + i);
    const auto start = std::chrono::steady_clock::now();
    std::vector<std::future<Sample>> answers(count);
    for (int i = 0; i < count; ++i) {
      answers[i] =
          std::async(std::launch::async, [&, i] { return peers_[server].ask(trial, prompts[i], full_length_); });
    }
    Burst burst;
    for (std::future<Sample>& answer : answers) burst.samples.push_back(answer.get());
    burst.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    return burst;
  }

  const Trial& trial_;
  std::vector<Peer> peers_;
  bool unload_;
  bool full_length_;  // Ollama's API cannot ask for it, and then no server is asked
  int most_at_once_;
  std::vector<ServerResult> results_;
};

std::vector<Peer> connect(const std::vector<std::string>& urls, const CompareOptions& asked) {
  if (asked.models.size() > 1 && asked.models.size() != urls.size()) {
    fail("-m names {} models for {} URLs", asked.models.size(), urls.size());
  }
  // One key for all would be shown to servers that it is not meant for.
  if (!asked.api_keys.empty() && asked.api_keys.size() != urls.size()) {
    fail("--api-key needs an entry for each of the {} URLs, with - where there is no key", urls.size());
  }
  std::vector<Peer> peers;
  for (size_t i = 0; i < urls.size(); ++i) {
    const std::string key = asked.api_keys.empty() || asked.api_keys[i] == "-" ? "" : asked.api_keys[i];
    peers.emplace_back(urls[i], asked.models.empty() ? "" : asked.models[i % asked.models.size()], key);
  }
  return peers;
}

// The saved runs among the arguments, which then set the trial.
Run saved_runs(const Options& options, std::vector<std::string>& urls) {
  Run all{trial_of(options)};
  for (const std::string& argument : options.arguments) {
    std::error_code unreadable;
    if (argument.find(':') != argument.npos && !std::filesystem::is_regular_file(argument, unreadable)) {
      urls.push_back(argument);
      continue;
    }
    const Run saved = read_run(argument);
    if (!all.servers.empty() && saved.trial != all.trial) {
      fail("{} was run with other prompts or settings; to repeat a saved run, name it beside the URL", argument);
    }
    for (const char* flag : kTrialFlags) {
      if (last_given(options, flag) != nullptr)
        fail("{} cannot be given: {} has set the prompts and settings", flag, argument);
    }
    all.trial = saved.trial;
    all.servers.insert(all.servers.end(), saved.servers.begin(), saved.servers.end());
  }
  return all;
}

}  // namespace
}  // namespace compare

int compare_command(const Options& options) {
  const CompareOptions& asked = options.compare;
  if (options.arguments.empty()) fail("name the servers, as in: hearth compare localhost:8080 localhost:11434");
  std::optional<AtomicFile> saved;  // before the run, which a path that cannot be written would waste
  if (!asked.save_file.empty()) saved.emplace(asked.save_file);
  std::vector<std::string> urls;
  compare::Run run = compare::saved_runs(options, urls);
  std::ranges::move(compare::Contest(run.trial, compare::connect(urls, asked), asked.unload).hold(),
                    std::back_inserter(run.servers));
  print_text(compare::report(run, asked.format));
  if (saved) {
    saved->write(json_text(compare::record_of(run)) + '\n');
    saved->commit();
  }
  return 0;
}

}  // namespace hearth
