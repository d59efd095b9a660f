#include "engine/job.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

namespace hearth {
namespace {

// Log-probabilities wait in memory until the caller takes them.
constexpr int64_t kMaxLogprobsInAnswer = int64_t{1} << 24;
constexpr int kMostShiftedContexts = 10;  // in one answer

void check_token(Token token, std::string_view where, int vocabulary) {
  if (token < 0 || token >= vocabulary) {
    fail("token {} in {} is outside the vocabulary of {} tokens", token, where, vocabulary);
  }
}

std::vector<LogitBias> one_bias_for_each_token(const std::vector<LogitBias>& biases, int vocabulary) {
  std::map<Token, float> sums;
  for (const auto& [token, bias] : biases) {
    check_token(token, "logit_bias", vocabulary);
    sums[token] += bias;
  }
  std::vector<LogitBias> merged;
  for (const auto& [token, bias] : sums) {
    if (!(bias < INFINITY)) fail("the logit_bias of token {} is {}", token, bias);
    merged.push_back({token, bias});
  }
  if (std::ranges::count(merged, -INFINITY, &LogitBias::bias) == vocabulary) fail("logit_bias bans every token");
  return merged;
}

}  // namespace

ContextOverflow::ContextOverflow(int prompt_tokens, int context)
    : Error(fmt::format("request ({} tokens) exceeds the available context size ({} tokens)", prompt_tokens, context)),
      prompt_tokens(prompt_tokens),
      context(context) {}

Job::Job(TokenRequest request, const SamplingSettings& defaults, const RunnerShape& shape, bool shifts)
    : request_(std::move(request)),
      settings_(request_.sampling.or_else(defaults)),
      sampling_(resolve_sampling(settings_)) {
  const int prompt_tokens = static_cast<int>(request_.prompt.size());
  const int context = shape.capacity.context;
  if (prompt_tokens == 0) fail("the prompt is empty");
  if (shape.embedding != 0 && request_.max_tokens != 0)
    fail("this model was loaded to give embeddings, and generates nothing");
  if (request_.slot >= shape.capacity.running)
    fail("there is no slot {}: there are {}", request_.slot, shape.capacity.running);
  if (request_.most_guesses.value_or(0) < 0) fail("the number of drafted tokens must be 0 or more");
  if (context - prompt_tokens < (request_.max_tokens == 0 ? 0 : 1)) throw ContextOverflow(prompt_tokens, context);
  const int room = shifts && context > 2 ? kMostShiftedContexts * context : context - prompt_tokens;
  token_limit_ = request_.max_tokens < 0 ? room : std::min(request_.max_tokens, room);
  for (const Token token : request_.prompt) check_token(token, "the prompt", shape.vocabulary);
  sampling_.sampling.biases = one_bias_for_each_token(request_.biases, shape.vocabulary);
  sampling_.sampling.top_k = std::min(sampling_.sampling.top_k, shape.vocabulary);

  const int64_t rivals = std::min(request_.top_logprobs.value_or(0), shape.vocabulary);
  if (rivals < 0) fail("the number of log-probabilities must be 0 or more, not {}", rivals);
  if (rivals * token_limit_ > kMaxLogprobsInAnswer) {
    fail("{} log-probabilities for each of up to {} tokens is over the limit of {} in one answer", rivals, token_limit_,
         kMaxLogprobsInAnswer);
  }
  stats_.seed = sampling_.sampling.seed;
  stats_.prompt_tokens = prompt_tokens;
}

void Job::begin(int cached_tokens, int slot) {
  const std::lock_guard lock(mutex_);
  stats_.cached_tokens = stats_.processed_tokens = cached_tokens;
  stats_.slot = slot;
  phase_start_ = Clock::now();
}

void Job::report_progress(int processed_tokens) {
  const std::lock_guard lock(mutex_);
  stats_.processed_tokens = processed_tokens;
}

void Job::count_guesses(int made, int right) {
  const std::lock_guard lock(mutex_);
  stats_.guesses += made;
  stats_.right_guesses += right;
}

void Job::end_prompt(std::vector<float> embedding) {
  const std::lock_guard lock(mutex_);
  embedding_ = std::move(embedding);
  stats_.processed_tokens = stats_.prompt_tokens;
  stats_.prompt_seconds = seconds_in_phase();
  phase_start_ = Clock::now();
  if (token_limit_ == 0 && !ended()) {
    ending_ = ending_at_limit();
    changed_.notify_all();
  }
}

void Job::put(GeneratedToken token) {
  {
    const std::lock_guard lock(mutex_);
    if (ended()) return;
    if (++tokens_made_ == token_limit_) ending_ = ending_at_limit();
    if (std::ranges::count(request_.stop_tokens, token.token) != 0) ending_ = Ending::stop_token;
    untaken_.push_back({std::move(token), seconds_in_phase()});
  }
  changed_.notify_all();
}

void Job::abort(std::exception_ptr error) {
  const std::lock_guard lock(mutex_);
  if (!ended()) error_ = std::move(error);
  changed_.notify_all();
}

bool Job::wants_tokens() const {
  const std::lock_guard lock(mutex_);
  return !ended();
}

std::optional<GeneratedToken> Job::take() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return ready(); });
  if (untaken_.empty()) {
    if (error_) std::rethrow_exception(error_);
    return std::nullopt;
  }
  TimedToken next = std::move(untaken_.front());
  untaken_.pop_front();
  ++stats_.generated_tokens;
  stats_.generation_seconds = next.seconds;
  return std::move(next.token);
}

bool Job::wait_for(std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, patience, [&] { return ready(); });
}

void Job::cancel() {
  const std::lock_guard lock(mutex_);
  if (!ended() || !untaken_.empty()) ending_ = Ending::cancelled;
  untaken_.clear();
  changed_.notify_all();
}

GenerationStats Job::stats() const {
  const std::lock_guard lock(mutex_);
  GenerationStats stats = stats_;
  if (untaken_.empty()) stats.ending = ending_;
  return stats;
}

std::vector<float> Job::embedding() const {
  const std::lock_guard lock(mutex_);
  return embedding_;
}

Ending Job::ending_at_limit() const {
  return token_limit_ == request_.max_tokens ? Ending::max_tokens : Ending::context_full;
}

Generation::Generation(std::shared_ptr<Job> job) : job_(std::move(job)) {}

Generation::~Generation() {
  if (job_) job_->cancel();
}

std::optional<GeneratedToken> Generation::next() { return job_->take(); }
bool Generation::wait_for(std::chrono::milliseconds patience) { return job_->wait_for(patience); }
void Generation::cancel() { job_->cancel(); }
GenerationStats Generation::stats() const { return job_->stats(); }
std::vector<float> Generation::embedding() const { return job_->embedding(); }

}  // namespace hearth
