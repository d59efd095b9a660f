#pragma once

#include <span>

#include "engine/engine.h"

namespace hearth {

// log(sum(exp(logits))): a token's log-probability is its logit less this.
float log_sum_exp(std::span<const float> logits);

// `token` with its log-probability and the `top` likeliest tokens. Among equals the lower token ranks first.
GeneratedToken with_logprobs(Token token, std::span<const float> logits, int top);

}  // namespace hearth
