// Kernels that move rows about, at most normalising them on the way.
#include "device/cuda/kernels/row.cuh"

namespace hearth::cuda {
namespace {

// Reads the step table from host memory. The first words are on their way before their number is known.
struct Fetch {
  static HEARTH_DEVICE void run(const FetchArgs& args) {
    const auto* from = reinterpret_cast<const Words<4>*>(args.host_table);
    int index = block_x() * 256 + thread_index();
    const Words<4> first = from[index];
    const int count = ceil_div(args.host_table[0], 4);
    await_inputs_and_release(args.trace);
    reinterpret_cast<Words<4>*>(args.table)[index] = first;
    while ((index += blocks_x() * 256) < count) reinterpret_cast<Words<4>*>(args.table)[index] = from[index];
  }
};

struct Copy {
  static HEARTH_DEVICE void run(const CopyArgs& args) {
    await_inputs_and_release(args.trace);
    const int column = block_x() * 256 + thread_index();
    if (column < args.width) store(args.to, block_y(), column, load(args.from, block_y(), column));
  }
};

// In the order of the inputs, which may be in another card's memory or the host's.
struct Sum {
  static HEARTH_DEVICE void run(const SumArgs& args) {
    await_inputs_and_release(args.trace);
    const int column = block_x() * 256 + thread_index();
    if (column >= args.width) return;
    float total = load(args.in[0], block_y(), column);
#pragma unroll
    for (int i = 1; i < kMostSummands; ++i) {
      if (i < args.count) total += load(args.in[i], block_y(), column);
    }
    store(args.out, block_y(), column, total);
  }
};

struct Prepare {
  static HEARTH_DEVICE void run(const PrepareArgs& args) {
    const float* weight = warp_index() == 0 ? args.row.norm.weight : args.row.branch_norm.weight;
    if (block_y() == 0 && warp_index() < 2 && weight != nullptr && is_elected()) prefetch(weight, 4 * args.row.width);
    await_inputs_and_release(args.trace);
    const int first = block_x() * args.row.width;
    prepare_row(args.row, block_y(), first, args.row.combined.data != nullptr, [&](int column, const Floats& x) {
      if (args.out.data != nullptr) store_floats(args.out, block_y(), first + column, x);
    });
  }
};

}  // namespace

void add_copy_kernels(KernelTable& table) {
  table[{"fetch", 0}] = kernel_of<Fetch, FetchArgs, 256>();
  table[{"copy", 0}] = kernel_of<Copy, CopyArgs, 256>();
  table[{"sum", 0}] = kernel_of<Sum, SumArgs, 256>();
  table[{"prepare", 0}] = kernel_of<Prepare, PrepareArgs, kRowThreads, 2>();
}

}  // namespace hearth::cuda
