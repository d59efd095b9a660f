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
enum class Role : uint8_t { prompt, generated };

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
  // The penalties' window, oldest first. It ends with the span's last token, which may be kLastPick.
  std::vector<Token> recent;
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
  std::optional<Sampling> sampling;  // picks a token from the last output
};

struct Step {
  std::vector<Span> spans;
};

struct SpanResult {
  Token picked = kLastPick;   // set if the span has `sampling`
  std::vector<float> logits;  // [outputs][vocabulary], before biases and penalties, if the span has `return_logits`
};

using StepResult = std::vector<SpanResult>;  // one for each span

}  // namespace hearth
