#pragma once

#include <memory>
#include <optional>

#include "device/program.h"
#include "format/model_file.h"

namespace hearth {

struct ModelFacts {
  int layers = 0;  // without a block for drafting
  int vocabulary = 0;
  int trained_context = 0;
  int window = 0;  // the widest sliding window, or 0
  bool recurrent = false;
  int embedding = 0;  // if not 0, the model ends in hidden states of this width
};

struct Model {
  Program program;  // one stage
  ModelFacts facts;
  // For each operation, its layer: -1 before the first, and facts.layers for the head.
  std::vector<int> op_layers;

  // A drafter is either the program's last operations, which alone run for draft spans, or a model of its own.
  std::optional<size_t> first_draft_op;
  std::shared_ptr<Model> companion;
  int companion_gpu_layers = 0;
};

// Reads only the small tensors, such as norms and biases.
Model build_model(const ModelFile& file);

// Ends the model after its final norm.
Model without_head(Model model);

inline Program build_program(const ModelFile& file) { return build_model(file).program; }

}  // namespace hearth
