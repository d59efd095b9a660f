#pragma once

#include "device/cuda/workspace.h"

namespace hearth::cuda {

// The ranks of a tensor split meet between launches.
struct Meeting {
  size_t launches_before = 0;
  std::vector<size_t> bytes_by_rank;
};

struct PassPlan {
  std::vector<Launch> launches;
  std::vector<Lifetime> buffers;    // the program's values, then temporaries
  std::vector<TiledMatrix> slices;  // in a streamed stage: one for each launch that reads weights
  std::vector<Meeting> meetings;
};

// Turns a stage's operations into kernels.
PassPlan plan_pass(Workspace& workspace, const Pass& pass);

// Whether the pass computes the value.
inline bool pass_has(const Program& program, const Pass& pass, int value) {
  const ValueShape& shape = program.values[value];
  const Rows lacking = pass.kind == PassKind::tail ? Rows::all : Rows::outputs;
  return shape.is_computed(pass.whole_vocabulary) && (pass.kind == PassKind::generated || shape.rows != lacking);
}

}  // namespace hearth::cuda
