#pragma once

#include <span>

#include "base/token.h"
#include "model/key_balance.h"
#include "model/model.h"

namespace hearth {

struct ProbedKeys {
  const Attention* op = nullptr;  // of the model
  KeyMoments moments;
};

// Runs at least two tokens, at most a page, through the model's layers on the CPU, for the caches that are `wanted`.
std::vector<ProbedKeys> probe_keys(const Model& model, const std::vector<bool>& wanted, std::span<const Token> tokens,
                                   int threads);

}  // namespace hearth
