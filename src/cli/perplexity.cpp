#include <algorithm>

#include "cli/base_logits.h"
#include "cli/commands.h"
#include "cli/loading.h"
#include "cli/statistics.h"
#include "device/pick.h"
#include "engine/stepper.h"
#include "model/load.h"
#include "options/values.h"

namespace hearth {
namespace {

constexpr int kDefaultWindow = 512;
constexpr int kStepTokens = 128;  // each may need a row of logits, of up to a megabyte

Windows windows_of_text(const Options& options, const Tokenizer& tokenizer) {
  if (options.perplexity.text_file.empty()) fail("name the text to score with -f FILE");
  std::string text = read_text_file(options.perplexity.text_file);
  if (text.ends_with('\n')) text.pop_back();
  Windows windows{options.load.context.value_or(kDefaultWindow), tokenizer.encode(text, Controls::as_text)};
  tokenizer.add_bos(windows.tokens);
  if (windows.count() < 2) {
    fail("{} has {} tokens, and two windows of {} (-c) are needed", options.perplexity.text_file, windows.tokens.size(),
         windows.length);
  }
  return windows;
}

// Gives `score` the log-probabilities before each scored token of a window, and that token.
template <class Score>
void score_window(Stepper& stepper, std::vector<Token> window, int first_output, Score score) {
  stepper.cache().resume({});
  const auto inputs = std::span(window).first(window.size() - 1);
  while (stepper.cache().length() < std::ssize(inputs)) {
    Span span = stepper.next_piece(inputs);
    const int end = stepper.cache().length();
    const int outputs = std::max(end - std::max(span.position, first_output), 0);
    span.outputs = outputs;
    span.return_logits = outputs > 0;
    stepper.submit(std::move(span));
    std::vector<float> logits = stepper.collect().logits;
    for (int row = 0; row < outputs; ++row) {
      const size_t vocabulary = logits.size() / outputs;
      const auto values = std::span(logits).subspan(row * vocabulary, vocabulary);
      const float total = log_sum_exp(values);
      for (float& value : values) value -= total;
      score(values, window[end - outputs + row + 1]);
    }
  }
}

class Comparison {
 public:
  void add(std::span<const float> base, std::span<const float> ours, Token next) {
    // The file holds only a floor for rarer tokens, and llama.cpp leaves out the same ones.
    constexpr float kLeastCounted = -16;
    double divergence = 0;
    for (size_t token = 0; token < base.size(); ++token) {
      if (base[token] > kLeastCounted) divergence += std::exp(base[token]) * (base[token] - ours[token]);
    }
    divergences_.push_back(divergence);
    divergence_.add(divergence);
    base_loss_.add(-base[next]);
    const bool same_top =
        std::ranges::max_element(base) - base.begin() == std::ranges::max_element(ours) - ours.begin();
    same_top_.add(same_top ? 100 : 0);
  }

  void print(const Moments& loss) {
    std::ranges::sort(divergences_);
    const auto quantile = [&](double share) {
      return divergences_[std::lround(share * static_cast<double>(divergences_.size() - 1))];
    };
    for (const auto& [name, of] : {std::pair("Q)   ", loss), std::pair("base)", base_loss_)}) {
      fmt::print("Mean PPL({} : {:10.6f} ± {:10.6f}\n", name, std::exp(of.mean()),
                 std::exp(of.mean()) * of.error_of_mean());
    }
    fmt::print("Mean    KLD: {:10.6f} ± {:10.6f}\n", divergence_.mean(), divergence_.error_of_mean());
    fmt::print("Maximum KLD: {:10.6f}\n99.0%   KLD: {:10.6f}\nMedian  KLD: {:10.6f}\n", quantile(1), quantile(0.99),
               quantile(0.5));
    fmt::print("Same top p: {:6.3f} ± {:5.3f} %\n", same_top_.mean(), same_top_.error_of_mean());
  }

 private:
  std::vector<double> divergences_;
  Moments divergence_, base_loss_, same_top_;
};

}  // namespace

int perplexity_command(const Options& options) {
  const PerplexityOptions& asked = options.perplexity;
  if (asked.compare && asked.base_file.empty()) fail("--kl-divergence needs --kl-divergence-base FILE");
  if (asked.chunks == 0) fail("--chunks must be at least 1, or -1 for all");
  const ModelFile file = open_named_model(options);
  const int vocabulary = build_model(file).facts.vocabulary;
  const Tokenizer tokenizer(file);

  std::optional<BaseLogitsReader> base;
  if (asked.compare && base.emplace(asked.base_file).vocabulary() != vocabulary) {
    fail("{} is of a model with {} tokens, and this one has {}", asked.base_file, base->vocabulary(), vocabulary);
  }
  Windows windows = base ? base->windows() : windows_of_text(options, tokenizer);
  const int count = asked.chunks < 0 ? windows.count() : std::min(asked.chunks, windows.count());
  windows.tokens.resize(static_cast<size_t>(count) * windows.length);
  std::optional<BaseLogitsWriter> saved;
  if (!base && !asked.base_file.empty()) saved.emplace(asked.base_file, windows, vocabulary);

  LoadSettings load = options.load;
  load.context = windows.length;
  load.step_tokens = load.step_outputs = load.step_tokens.value_or(kStepTokens);
  const std::unique_ptr<Runner> runner = load_runner(file, load);
  Stepper stepper(*runner);

  log_info("scoring {} windows of {} tokens", count, windows.length);
  Moments loss;
  Comparison comparison;
  for (int index = 0; index < count; ++index) {
    const auto start = windows.tokens.begin() + static_cast<ptrdiff_t>(index) * windows.length;
    std::vector<Token> window(start, start + windows.length);
    if (const Vocabulary& words = tokenizer.vocabulary(); words.wants_bos())
      window[0] = words.bos().value_or(window[0]);
    score_window(stepper, window, windows.first_output(), [&](std::span<const float> logprobs, Token next) {
      loss.add(-logprobs[next]);
      if (saved) saved->add_row(logprobs);
      if (base) comparison.add(base->next_row(), logprobs, next);
    });
    fmt::print("[{}]{:.4f}{}", index + 1, std::exp(loss.mean()), index + 1 < count ? ',' : '\n');
    std::fflush(stdout);
  }
  if (saved) saved->commit();
  if (base) comparison.print(loss);
  fmt::print("Final estimate: PPL = {:.4f} +/- {:.5f}\n", std::exp(loss.mean()),
             std::exp(loss.mean()) * loss.error_of_mean());
  return 0;
}

}  // namespace hearth
