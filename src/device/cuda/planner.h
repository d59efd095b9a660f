#pragma once

#include "device/cuda/workspace.h"

namespace hearth::cuda {

struct PassPlan {
  std::vector<Launch> launches;
  std::vector<Lifetime> buffers;    // the program's values, then temporaries
  std::vector<TiledMatrix> slices;  // in a streamed stage: one for each launch that reads weights
};

// Turns a stage's operations into kernels.
PassPlan plan_pass(Workspace& workspace, const Pass& pass);

// Whether this kind of pass computes the value.
inline bool pass_has(const Program& program, PassKind kind, int value) {
  return kind == PassKind::generated || (kind == PassKind::tail) == (program.values[value].rows == Rows::outputs);
}

}  // namespace hearth::cuda
