#pragma once

#include <vector>

#include "device/step.h"

namespace hearth {

// Beside SamplingSettings.
struct AnswerOptions {
  bool ignore_eos = false;
  std::vector<LogitBias> biases;
};

}  // namespace hearth
