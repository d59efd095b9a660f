#pragma once

#include <span>

#include "device/step.h"

namespace hearth {

// Samples on the host the token for `position`. `sampling.recent` must hold no kLastPick. Overwrites `logits`.
Token pick_token(std::span<float> logits, const Sampling& sampling, int position);

// The first two steps of pick_token(). Tokens outside `logits` are passed over.
void apply_biases_and_penalties(std::span<float> logits, const Sampling& sampling);

// The `count` tokens with the largest logits, in the sampler's order.
std::vector<Token> likeliest_tokens(std::span<const float> logits, size_t count);

// log(sum(exp(logits))): a token's log-probability is its logit less this.
float log_sum_exp(std::span<const float> logits);

}  // namespace hearth
