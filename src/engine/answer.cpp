#include "engine/answer.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "device/pick.h"

namespace hearth {
namespace {

// A template's opening of the answer, such as an empty thought, is often gone from the next turn's prompt.
constexpr int kUnstableTail = 8;
constexpr int kLeastBetweenCheckpoints = 16;

GeneratedToken with_logprobs(Token token, std::span<const float> logits, int top) {
  const float total = log_sum_exp(logits);
  GeneratedToken result{token, logits[token] - total};
  for (const Token rival : likeliest_tokens(logits, top)) result.top.push_back({rival, logits[rival] - total});
  return result;
}

}  // namespace

Answer::Answer(std::shared_ptr<Job> job, const RunnerShape& shape, const EngineSettings& settings)
    : job_(std::move(job)),
      request_(job_->request()),
      shape_(shape),
      settings_(settings),
      tokens_(request_.prompt),
      prompt_length_(static_cast<int>(tokens_.size())),
      sampler_(job_->sampling(), request_.token_text),
      picks_on_host_(needs_host(job_->sampling()) || (request_.top_logprobs && request_.logprobs_after_sampling)) {
  DraftPolicy policy = settings.drafting;
  if (request_.most_guesses) policy.most = request_.most_guesses;
  if (shape.capacity.guesses == 0 || policy.most == 0 || job_->token_limit() < 3) return;
  guesser_.emplace(policy, shape.has_drafter);
  guesser_->update(tokens_);
}

// The last token is always processed, for its logits.
std::span<const Token> Answer::reusable() const {
  const bool may_reuse = generated_ > 0 || (request_.cache_prompt && settings_.cache_prompt && !embeds_all());
  return tokens().first(may_reuse ? tokens_.size() - 1 : 0);
}

// A run of positions that starts inside a page touches one more, and so does copying a shared page.
int Answer::window_pages() const {
  if (shape_.window == 0) return 0;
  return std::min(pages_for(shape_.window + kPageTokens), pages_for(static_cast<int>(tokens_.size()) + room())) + 1;
}

void Answer::enter(PrefixTree& tree, int slot) {
  cache_.emplace(tree, slot, settings_.checkpoints);
  last_checkpoint_ = resumed_at_ = cache_->resume(reusable());
  plan_checkpoints(tree);
  cache_->reserve(static_cast<int>(tokens_.size()));
  keep_checkpoints();
  embedding_.clear();
  if (!std::exchange(begun_, true)) job_->begin(cache_->length(), slot);
}

// Beside those that the request names, there is one where it parts from an earlier prompt, as others may too.
void Answer::plan_checkpoints(PrefixTree& tree) {
  checkpoints_.clear();
  if (!request_.cache_prompt || !settings_.cache_prompt || shape_.embedding != 0) return;
  std::vector<int> positions = request_.checkpoints;
  if (positions.empty()) positions.push_back(prompt_length_ - kUnstableTail);
  const int fork = tree.longest(reusable()).length;
  const auto is_near = [&](int position) { return position <= fork && position + kPageTokens > fork; };
  if (!is_near(cache_->length()) && std::ranges::none_of(positions, is_near)) positions.push_back(fork);
  for (int position : positions) {
    position = std::min(position, prompt_length_);
    position -= position % shape_.prompt_alignment;
    if (position >= cache_->length()) checkpoints_.insert(position);
  }
}

void Answer::keep_checkpoints() {
  while (!checkpoints_.empty() && *checkpoints_.begin() <= cache_->length()) {
    last_checkpoint_ = checkpoints_.extract(checkpoints_.begin()).value();
    cache_->checkpoint(last_checkpoint_);
  }
}

void Answer::await(int position) {
  is_awaited_ = true;
  position = std::min(position, prompt_length_);
  position -= position % shape_.prompt_alignment;
  const auto near = checkpoints_.upper_bound(position - kPageTokens);
  if (position > cache_->length() && (near == checkpoints_.end() || *near > position)) checkpoints_.insert(position);
}

void Answer::leave() {
  // The next turn may lack the answer, so where there is room for one state, that of the prompt stays.
  const bool would_displace =
      shape_.recurrent && generated_ > 0 && shape_.capacity.sequences < shape_.capacity.running + 2;
  if (cache_->length() >= last_checkpoint_ + kLeastBetweenCheckpoints && !would_displace)
    cache_->checkpoint(cache_->length());
  cache_->release();
  cache_.reset();
}

void Answer::shift() {
  const int size = static_cast<int>(tokens_.size());
  const int prompt = static_cast<int>(request_.prompt.size());
  const int kept = std::clamp(settings_.keep < 0 ? prompt : settings_.keep, 1, std::max(size - 4, 1));
  tokens_.erase(tokens_.begin() + kept, tokens_.begin() + kept + std::max((size - kept) / 2, 1));
  prompt_length_ = static_cast<int>(tokens_.size());
  if (guesser_) guesser_->start_again(tokens_);
}

int Answer::backlog() const { return static_cast<int>(tokens_.size()) - cache_->length(); }

int Answer::room() const {
  return std::min(job_->token_limit() - generated_, shape_.capacity.context - static_cast<int>(tokens_.size()));
}

bool Answer::can_run_ahead() const { return !picks_on_host_ && !(request_.constraint && request_.constraint->binds()); }

Offer Answer::offer(int most) const { return guesser_ ? guesser_->offer(std::min(most, room() - 1)) : Offer{}; }

std::optional<Span> Answer::next_piece(int most) {
  const int start = cache_->length();
  const bool is_prompt = start < prompt_length_ || shape_.roles_agree;
  int end = shape_.roles_agree || !is_prompt ? static_cast<int>(tokens_.size()) : prompt_length_;
  // Recurrent state can be copied only between steps.
  if (shape_.recurrent && !checkpoints_.empty()) end = std::min(end, *checkpoints_.begin());
  if (end - start > most) end = start + most - (is_prompt ? most % shape_.prompt_alignment : 0);
  if (end <= start) return std::nullopt;

  Span span = cache_->append(tokens().subspan(start, end - start), is_prompt ? Role::prompt : Role::generated);
  ++outstanding_;
  if (shape_.embedding != 0) {
    span.outputs = embeds_all() ? end - start : backlog() == 0 ? 1 : 0;
    span.return_logits = true;
  } else if (backlog() == 0 && room() > 0) {
    ask_for_picks(span);
  }
  return span;
}

Span Answer::next_draft(Token token, int depth) {
  Span span = cache_->draft_span(token, depth);
  span.outputs = 1;
  span.sampling = sampling_now();
  return span;
}

Span Answer::next_token(std::span<const Token> guesses, bool from_model) {
  std::vector<Token> inputs{backlog() == 0 ? kLastPick : tokens_.back()};
  inputs.insert(inputs.end(), guesses.begin(), guesses.end());
  Span span = cache_->append(inputs, Role::generated);
  ++outstanding_;
  span.guesses = static_cast<int>(guesses.size());
  guessed_by_model_ = from_model;
  ask_for_picks(span);
  return span;
}

// A constraint that does not bind yet may do so for any token but the next known one.
void Answer::ask_for_picks(Span& span) const {
  const bool ahead = span.tokens.front() == kLastPick;
  span.outputs = span.guesses + 1;
  span.return_logits = request_.top_logprobs || picks_on_host_ ||
                       (request_.constraint && (ahead || span.guesses > 0 || request_.constraint->binds()));
  if (picks_on_host_) return;
  span.sampling = sampling_now();
  std::vector<Token>& recent = span.sampling->recent;
  if (!ahead || recent.empty()) return;
  if (std::ssize(recent) == span.sampling->recent_limit) recent.erase(recent.begin());
  recent.push_back(kLastPick);
}

Sampling Answer::sampling_now() const {
  Sampling sampling = job_->sampling().sampling;
  sampling.recent_limit = job_->sampling().penalty_window;
  sampling.recent.assign(tokens_.end() - std::min<ptrdiff_t>(sampling.recent_limit, std::ssize(tokens_)),
                         tokens_.end());
  return sampling;
}

void Answer::after_submitting() {
  keep_checkpoints();
  if (!is_catching_up() && std::exchange(is_awaited_, false)) cache_->publish_tail();
}

int Answer::take(const Span& span, SpanResult result) {
  --outstanding_;
  if (shape_.embedding != 0) pool(result.logits);
  if (generated_ == 0 && span.role == Role::prompt) {
    const int end = span.position + static_cast<int>(span.tokens.size());
    end < prompt_length_ ? job_->report_progress(end) : job_->end_prompt(std::move(embedding_));
  }
  if (span.outputs == 0 || shape_.embedding != 0) return 0;

  if (span.guesses == 0 || picks_on_host_) result.picks.assign(span.outputs, result.picked);
  const size_t width = result.logits.size() / span.outputs;
  int kept = 0;
  job_->count_guesses(span.guesses, 0);
  try {
    for (; job_->wants_tokens(); ++kept) {
      const auto logits = std::span(result.logits).subspan(kept * width, width);
      const Token token = decide(result.picks[kept], logits);
      const bool was_guessed = kept < span.guesses && token == span.tokens[kept + 1];
      if (was_guessed) job_->count_guesses(0, 1);
      hand_over(token, logits);
      if (!was_guessed || !job_->wants_tokens()) break;
    }
  } catch (const Error&) {
    job_->abort(std::current_exception());  // a constraint's fault is its request's alone
  }
  if (outstanding_ > 0) cache_->name_last_pick(result.picks[0]);
  if (span.guesses == 0) return 0;
  cache_->commit(span.guesses, kept);
  if (guessed_by_model_) guesser_->record_model(span.guesses, kept);
  return kept;
}

// The free pick stands unless the constraint refuses it; a mask costs far more than asking.
Token Answer::decide(Token picked, std::span<const float> logits) {
  if (picks_on_host_) picked = sampler_.pick(logits, tokens_);
  Constraint* constraint = request_.constraint.get();
  if (constraint == nullptr || !constraint->binds() || constraint->allows(picked)) return picked;
  std::vector<float> masked(logits.begin(), logits.end());
  constraint->mask(masked);
  picked = sampler_.pick(masked, tokens_);
  const auto bans = [&](const LogitBias& each) { return each.token == picked && each.bias == -INFINITY; };
  if (constraint->allows(picked) && std::ranges::none_of(job_->sampling().sampling.biases, bans)) return picked;
  // A whole match ends the answer even if its end is banned, since more text would break the grammar.
  const auto end = std::ranges::find_if(request_.stop_tokens, [&](Token token) { return constraint->allows(token); });
  if (end == request_.stop_tokens.end())
    fail("no token can continue the answer: the grammar and logit_bias leave none");
  return *end;
}

void Answer::hand_over(Token token, std::span<const float> logits) {
  if (request_.constraint) request_.constraint->accept(token);
  sampler_.accept(token);
  tokens_.push_back(token);
  ++generated_;
  if (guesser_) guesser_->update(tokens_);
  if (!request_.top_logprobs) return job_->put({token});
  std::vector<float> drawn_from;
  if (request_.logprobs_after_sampling) {
    logits = drawn_from = sampler_.last_logits(logits.size());
    if (drawn_from[token] == -INFINITY) drawn_from[token] = 0;  // a banned end that was the only way on
  }
  job_->put(with_logprobs(token, logits, *request_.top_logprobs));
}

void Answer::pool(std::span<const float> rows) {
  const size_t width = shape_.embedding;
  if (request_.pooling == Pooling::mean) {
    embedding_.resize(width);
    for (size_t i = 0; i < rows.size(); ++i) embedding_[i % width] += rows[i] / static_cast<float>(prompt_length_);
  } else if (request_.pooling != Pooling::first) {
    embedding_.insert(embedding_.end(), rows.begin(), rows.end());
  } else if (embedding_.empty()) {
    embedding_.assign(rows.begin(), rows.begin() + shape_.embedding);
  }
}

}  // namespace hearth
