#include "engine/batcher.h"

#include <algorithm>
#include <utility>

namespace hearth {
namespace {

// The cost of a prompt's tokens at its depth is not known before its first piece.
constexpr int kFirstPieceBesideStreams = 64;

// A copy of a whole message runs into the token that ended it, and nothing after that can be kept.
Offer offer_of(const Answer& answer, int most) {
  Offer offer = answer.offer(most);
  if (offer.from_model || offer.chances.empty()) return offer;
  const std::vector<Token> guesses = answer.matched(static_cast<int>(offer.chances.size()));
  offer.chances.resize(std::ranges::find_first_of(guesses, answer.job().request().stop_tokens) - guesses.begin());
  return offer;
}

}  // namespace

Batcher::Batcher(PrefixTree& tree, Slots& slots, const DraftPolicy& policy)
    : tree_(tree), runner_(tree.store().runner()), shape_(tree.shape()), slots_(slots), policy_(policy) {}

void Batcher::advance() {
  for (const auto& answer : slots_.running()) answer->cache().settle();
  const std::vector<Answer*> answers = generating();
  if (lacks_pages(answers)) return outstanding_.empty() ? slots_.set_newest_aside() : collect();
  // Guessing needs the newest token. While that is under way, the one before tells whether to wait for it.
  std::vector<Draft> drafts = plan_drafts(answers);
  const bool has_guesses = std::ranges::any_of(drafts, [](const Draft& draft) { return draft.count > 0; });
  if (!outstanding_.empty() && (has_guesses || !std::ranges::all_of(answers, &Answer::can_run_ahead))) return collect();

  Batch batch;
  add_tokens(drafts, batch);
  add_pieces(batch);
  const bool is_empty = batch.answers.empty();
  if (!is_empty) submit(std::move(batch));
  const size_t depth = shape_.asynchronous && !is_empty && !has_guesses ? 2 : 1;
  if (outstanding_.size() >= depth) collect();
}

// Those whose next input is one token, which they know or are about to pick.
std::vector<Answer*> Batcher::generating() const {
  std::vector<Answer*> answers;
  for (const auto& answer : slots_.running()) {
    const int picks_under_way = 1 - answer->backlog();
    if (!answer->is_catching_up() && answer->room() > picks_under_way && answer->job().wants_tokens()) {
      answers.push_back(answer.get());
    }
  }
  return answers;
}

bool Batcher::lacks_pages(const std::vector<Answer*>& answers) const {
  const auto is_full = [](const Answer* answer) { return answer->cache().length() == answer->cache().reserved(); };
  return std::ranges::count_if(answers, is_full) > tree_.store().available(Unit::page);
}

std::vector<Batcher::Draft> Batcher::plan_drafts(const std::vector<Answer*>& answers) const {
  const Capacity& capacity = shape_.capacity;
  const bool can_grow = tree_.store().available(Unit::page) >= std::ssize(answers);
  std::vector<Offer> offers;
  for (const Answer* answer : answers) {
    const int left_in_page = kPageTokens - 1 - answer->cache().length() % kPageTokens;
    offers.push_back(offer_of(*answer, std::min(capacity.guesses, can_grow ? kPageTokens - 1 : left_in_page)));
  }
  // Each prompt may need an output too.
  const int room = std::min(capacity.step_outputs, capacity.step_tokens) - static_cast<int>(slots_.running().size());
  const std::vector<int> counts = share_room(offers, room, costs_);
  std::vector<Draft> drafts;
  for (size_t i = 0; i < answers.size(); ++i) {
    drafts.push_back({answers[i], offers[i].from_model, counts[i] < policy_.least ? 0 : counts[i]});
  }
  return drafts;
}

// A step of the drafter for each depth, over all the requests that go so deep.
void Batcher::run_drafter(std::vector<Draft>& drafts) {
  std::deque<std::vector<Draft*>> under_way;
  const auto collect_guesses = [&] {
    const StepResult result = runner_.collect();
    for (size_t i = 0; i < result.size(); ++i) under_way.front()[i]->guesses.push_back(result[i].picked);
    under_way.pop_front();
  };
  const Clock::time_point start = Clock::now();
  int depth = 0;
  for (;; ++depth) {
    Step step;
    std::vector<Draft*> members;
    for (Draft& draft : drafts) {
      if (!draft.from_model || draft.count <= depth) continue;
      const Token token = depth == 0          ? draft.answer->tokens().back()
                          : under_way.empty() ? draft.guesses.back()
                                              : kLastPick;
      step.spans.push_back(draft.answer->next_draft(token, depth));
      members.push_back(&draft);
    }
    if (members.empty()) break;
    runner_.submit(std::move(step));
    under_way.push_back(std::move(members));
    if (under_way.size() >= (shape_.asynchronous ? 2U : 1U)) collect_guesses();
  }
  while (!under_way.empty()) collect_guesses();
  if (depth > 0) costs_.record_draft(std::chrono::duration<double>(Clock::now() - start).count() / depth);
}

void Batcher::add_tokens(std::vector<Draft>& drafts, Batch& batch) {
  run_drafter(drafts);
  for (Draft& draft : drafts) {
    if (!draft.from_model && draft.count > 0) draft.guesses = draft.answer->matched(draft.count);
    batch.step.spans.push_back(draft.answer->next_token(draft.guesses, draft.from_model));
    batch.answers.push_back(draft.answer);
    batch.generated_tokens += 1 + draft.count;
  }
}

// The shortest go first, so that a small request never waits for a long prompt.
void Batcher::add_pieces(Batch& batch) {
  std::vector<Answer*> behind;
  for (const auto& answer : slots_.running()) {
    if (answer->is_catching_up() && answer->job().wants_tokens()) behind.push_back(answer.get());
  }
  std::ranges::stable_sort(behind, {}, &Answer::backlog);

  const bool beside_streams = !batch.answers.empty();
  int room = shape_.capacity.step_tokens - batch.generated_tokens;
  if (shape_.embedding != 0) room = std::min(room, shape_.capacity.step_outputs);
  if (beside_streams) room = std::min(room, std::max(costs_.prompt_beside_streams(), shape_.prompt_alignment));
  int spare_windows = std::max(slots_.spare_window_pages(), 0);
  for (Answer* answer : behind) {
    int most = shape_.window > 0 ? std::min(room, (1 + spare_windows) * kPageTokens) : room;
    if (beside_streams && !answer->has_fed()) most = std::min(most, kFirstPieceBesideStreams);
    std::optional<Span> span = answer->next_piece(most);
    if (!span) continue;
    const int count = static_cast<int>(span->tokens.size());
    room -= count;
    spare_windows -= pages_for(count) - 1;
    batch.prompt_tokens += count;
    batch.step.spans.push_back(std::move(*span));
    batch.answers.push_back(answer);
  }
}

void Batcher::submit(Batch batch) {
  batch.submitted = Clock::now();
  runner_.submit(batch.step);
  for (Answer* answer : batch.answers) answer->after_submitting();
  if (batch.prompt_tokens > 0) slots_.note_progress();
  outstanding_.push_back(std::move(batch));
}

void Batcher::collect() {
  results_ = runner_.collect();
  const Batch& batch = outstanding_.front();
  const Clock::time_point start = std::max(batch.submitted, std::exchange(last_collected_, Clock::now()));
  record(batch, std::chrono::duration<double>(last_collected_ - start).count());
}

void Batcher::hand_back() {
  if (!results_) return;
  StepResult results = std::move(*results_);
  results_.reset();
  const Batch batch = std::move(outstanding_.front());
  outstanding_.pop_front();
  for (size_t i = 0; i < results.size(); ++i) {
    Answer& answer = *batch.answers[i];
    const Span& span = batch.step.spans[i];
    const int before = answer.generated();
    metrics_.right_guesses += answer.take(span, std::move(results[i]));
    metrics_.guesses += span.guesses;
    metrics_.drafts += span.guesses > 0 ? 1 : 0;
    metrics_.generated_tokens += answer.generated() - before;
    metrics_.longest_sequence = std::max(metrics_.longest_sequence, static_cast<int>(answer.tokens().size()));
  }
}

void Batcher::record(const Batch& batch, double seconds) {
  ++metrics_.steps;
  metrics_.spans += std::ssize(batch.answers);
  metrics_.prompt_tokens += batch.prompt_tokens;
  if (batch.prompt_tokens == 0) {
    costs_.record(batch.generated_tokens, seconds);
    metrics_.generation_seconds += seconds;
  } else {
    costs_.record_prompt(batch.prompt_tokens, batch.generated_tokens, seconds);
    metrics_.prompt_seconds += seconds;
  }
}

}  // namespace hearth
