#pragma once

#include <vector>

#include "device/program.h"

namespace hearth {

// The least that a device must do for its part of a model, without the drafter and the streamed copies.
struct Work {
  struct Matrix {
    WeightType type;
    double weights = 0;    // that one token multiplies
    double bytes = 0;      // of those
    double all_bytes = 0;  // with the experts that it does not choose
    bool for_all = true;   // tokens of a prompt, and not only for those with logits
  };
  struct Reading {
    KvCache cache;
    int heads = 0;
    bool for_all = true;

    int keys_at(int position) const;
    double bytes_for_key() const;
  };

  explicit Work(const Program& program);

  // Stored weights, recurrent state, keys and values that are read to generate `count` tokens after `depth` others.
  double generation_bytes(int depth, int count = 1) const;

  // Multiplications and additions with weights, for a prompt of which only the last token gets logits.
  double prompt_operations(int count) const;

  std::vector<Matrix> matrices;
  std::vector<Reading> readings;
  double state_cells = 0;  // of the delta rule
  int operations = 0;
  int mixers = 0;  // attention, convolutions and delta rules
  int expert_layers = 0;
  int gathers = 0;
  double gathered_bytes = 0;  // that arrive for each token of a prompt
};

}  // namespace hearth
