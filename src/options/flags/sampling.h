#pragma once

#include <string>
#include <vector>

#include "device/step.h"

namespace hearth {

// Beside SamplingSettings.
struct AnswerOptions {
  bool ignore_eos = false;
  std::vector<LogitBias> biases;
  std::string grammar, json_schema;  // GBNF and JSON text; at most one is not empty
};

}  // namespace hearth
