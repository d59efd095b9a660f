#include "engine/answer.h"

#include <algorithm>
#include <set>

#include "device/pick.h"

namespace hearth {
namespace {

// A template's opening of the answer, such as an empty thought, is often gone from the next turn's prompt.
constexpr int kUnstableTail = 8;

GeneratedToken with_logprobs(Token token, std::span<const float> logits, int top) {
  const float total = log_sum_exp(logits);
  GeneratedToken result{token, logits[token] - total};
  for (const Token rival : likeliest_tokens(logits, top)) result.top.push_back({rival, logits[rival] - total});
  return result;
}

class Answer {
 public:
  Answer(Job& job, Stepper& stepper, const RunnerShape& shape)
      : job_(job), request_(job.request()), stepper_(stepper), shape_(shape), tokens_(request_.prompt) {}

  void run() {
    // The last token is always processed, for its logits.
    const size_t reusable = request_.cache_prompt ? tokens_.size() - 1 : 0;
    job_.begin(stepper_.cache().resume(std::span(tokens_).first(reusable)));
    submit_prompt();
    const SpanResult first = stepper_.drain();
    job_.end_prompt();
    if (!job_.wants_tokens()) return;
    hand_over(first);
    generate();
  }

 private:
  std::set<int> checkpoints() const {
    const int size = static_cast<int>(tokens_.size());
    std::set<int> positions;
    if (!request_.cache_prompt) return positions;
    for (int position : request_.checkpoints.empty() ? std::vector{size - kUnstableTail} : request_.checkpoints) {
      position = std::min(position, size);
      position -= position % shape_.prompt_alignment;
      if (position > 0 && position >= stepper_.cache().length()) positions.insert(position);
    }
    while (std::ssize(positions) > stepper_.cache().max_checkpoints()) positions.erase(positions.begin());
    return positions;
  }

  void submit_prompt() {
    SequenceCache& cache = stepper_.cache();
    const std::set<int> marks = checkpoints();
    auto mark = marks.begin();
    while (true) {
      for (; mark != marks.end() && *mark <= cache.length(); ++mark) cache.checkpoint(*mark);
      if (cache.length() == std::ssize(tokens_) || !job_.wants_tokens()) return;
      // Recurrent state can be copied only between steps.
      const size_t end = shape_.recurrent && mark != marks.end() ? *mark : tokens_.size();
      Span span = stepper_.next_piece(std::span(tokens_).first(end));
      if (cache.length() == std::ssize(tokens_) && job_.token_limit() > 0) ask_for_pick(span);
      stepper_.submit(std::move(span));
    }
  }

  void generate() {
    SequenceCache& cache = stepper_.cache();
    const int last_input = static_cast<int>(request_.prompt.size()) + job_.token_limit() - 1;
    while (job_.wants_tokens()) {
      while (stepper_.has_room() && cache.length() < last_input) {
        Span span = stepper_.next_token(stepper_.outstanding() == 0 ? tokens_.back() : kLastPick);
        ask_for_pick(span);
        stepper_.submit(std::move(span));
      }
      const SpanResult result = stepper_.collect();
      if (stepper_.outstanding() > 0) cache.name_last_pick(result.picked);
      hand_over(result);
    }
    stepper_.drain();
  }

  void ask_for_pick(Span& span) const {
    span.outputs = 1;
    span.return_logits = request_.top_logprobs.has_value();
    span.sampling = job_.sampling().sampling;
    const int window = job_.sampling().penalty_window;
    if (window == 0) return;
    const bool ahead = span.tokens.back() == kLastPick;
    const ptrdiff_t known = std::min<ptrdiff_t>(ahead ? window - 1 : window, std::ssize(tokens_));
    span.sampling->recent.assign(tokens_.end() - known, tokens_.end());
    if (ahead) span.sampling->recent.push_back(kLastPick);
  }

  void hand_over(const SpanResult& result) {
    tokens_.push_back(result.picked);
    job_.put(request_.top_logprobs ? with_logprobs(result.picked, result.logits, *request_.top_logprobs)
                                   : GeneratedToken{result.picked});
  }

  Job& job_;
  const TokenRequest& request_;
  Stepper& stepper_;
  const RunnerShape& shape_;
  std::vector<Token> tokens_;  // the prompt and the picks collected
};

}  // namespace

void answer(Job& job, Stepper& stepper, const RunnerShape& shape) { Answer(job, stepper, shape).run(); }

}  // namespace hearth
