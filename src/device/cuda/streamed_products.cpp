// The products of a streamed stage: a launch for each slice of the weights.
#include "device/cuda/product_planner.h"

namespace hearth::cuda {

void ProductPlanner::add_slices(Input input, const Affine& main, const Affine* up, Activation activation, Value partner,
                                Value out, Routing routing) {
  slicing_ = true;
  for (const WeightStream::Slice& slice : builder_.workspace.stream.slices(main, up, builder_.stream_bytes())) {
    add_product(input, slice.main, up != nullptr ? &slice.up : nullptr, activation,
                partner.columns(slice.first, slice.count), out.columns(slice.first, slice.count), routing);
    flush();
  }
  slicing_ = false;
}

}  // namespace hearth::cuda
