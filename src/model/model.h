#pragma once

#include "device/program.h"
#include "format/model_file.h"

namespace hearth {

struct ModelFacts {
  int layers = 0;  // without a block for drafting
  int vocabulary = 0;
  int trained_context = 0;
  int window = 0;  // the widest sliding window, or 0
  bool recurrent = false;
};

struct Model {
  Program program;  // one stage
  ModelFacts facts;
  // For each operation, its layer: -1 before the first, and facts.layers for the head.
  std::vector<int> op_layers;
};

// Reads only the small tensors, such as norms and biases.
Model build_model(const ModelFile& file);

inline Program build_program(const ModelFile& file) { return build_model(file).program; }

}  // namespace hearth
