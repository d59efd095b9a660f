#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/token.h"

// One pass over the model, and its result, as plain data.
namespace hearth {

constexpr int kPageTokens = 64;

// In place of a token: the one that this sequence picked last, which the host may not have collected yet.
constexpr Token kLastPick = -1;

// A GPU chooses its kernels by role, never by batch size.
//
// A draft span runs the drafter in place of the model, on one token, and picks a guess at the next. The first of a
// round holds the sequence's newest token, which the model has not seen; each later one holds the guess before it. It
// changes nothing that the model reads. A step has only draft spans or none.
enum class Role : uint8_t { prompt, generated, draft };

struct LogitBias {
  Token token = 0;
  float bias = 0;  // minus infinity bans the token
};

// Applied in this order: biases, penalties, top-k, top-p, min-p, temperature, the draw of device/noise.h.
struct Sampling {
  uint64_t seed = 0;
  float temperature = 0;  // 0: greedy. Among equal logits the lower token ranks first.
  int top_k = 0;          // 0: off
  float top_p = 1;
  float min_p = 0;
  float repeat_penalty = 1;
  float presence_penalty = 0;
  float frequency_penalty = 0;
  // The penalties' window, oldest first. It ends with the span's last token that is no guess, which may be kLastPick.
  std::vector<Token> recent;
  int recent_limit = 0;           // as guesses join `recent`, only this many of the newest tokens count
  std::vector<LogitBias> biases;  // at most one for each token
};

// Consecutive tokens of one sequence. A step holds at most one span of each sequence.
struct Span {
  int sequence = 0;  // names its recurrent state, which starts from zero at position 0
  int position = 0;  // of the first token
  Role role = Role::prompt;
  std::vector<Token> tokens;  // kLastPick only as the first
  // Entry i is the page of positions [64 i, 64 i + 64), in each pool. Window entries that no token of the span can
  // see are never read.
  std::vector<int32_t> pages, window_pages;
  int outputs = 0;  // how many of the last tokens get logits
  bool return_logits = false;
  std::optional<Sampling> sampling;  // picks a token from the last output, or with guesses from every output
  // How many of the last tokens of a generated span are guesses. It then has one token before them, and outputs for
  // all. The sequence must be committed before its next span.
  int guesses = 0;
  int draft_depth = 0;  // of a draft span: how many came before it in this round
};

struct Step {
  std::vector<Span> spans;
  bool whole_vocabulary = false;  // of draft spans; the runner sets it for text that the trimmed one suits badly
};

struct SpanResult {
  Token picked = kLastPick;   // set if the span has `sampling`
  std::vector<Token> picks;   // in its place, one for each output, if the span has guesses too
  std::vector<float> logits;  // [outputs][vocabulary], before biases and penalties, if the span has `return_logits`
};

using StepResult = std::vector<SpanResult>;  // one for each span

}  // namespace hearth
