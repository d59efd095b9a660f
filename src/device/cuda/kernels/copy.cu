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

struct Prepare {
  static HEARTH_DEVICE void run(const PrepareArgs& args) {
    await_inputs_and_release(args.trace);
    const int first = block_x() * args.row.width;
    prepare_row(args.row, block_y(), first, args.row.combined.data != nullptr, [&](int column, const Floats& x) {
      if (args.out.data != nullptr) store_floats(args.out, block_y(), first + column, x);
    });
  }
};

// Measures how fast memory can be read.
struct Read {
  static HEARTH_DEVICE void run(const ReadArgs& args) {
    await_inputs(args.trace);
    uint32_t bits = 0;
    const int64_t stride = blocks_x() * int64_t{512 * 64};
    for (int64_t at = block_x() * 512 * 64 + thread_index() * 16; at + 3 * 8192 < args.bytes; at += stride) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const Words<4> words = load_constant<4>(args.data + at + i * 8192);
        bits |= words[0] ^ words[1] ^ words[2] ^ words[3];
      }
    }
    if (bits == 0x5EED5EED) *args.sink = bits;
  }
};

}  // namespace

void add_copy_kernels(KernelTable& table) {
  table[{"fetch", 0}] = kernel_of<Fetch, FetchArgs, 256>();
  table[{"copy", 0}] = kernel_of<Copy, CopyArgs, 256>();
  table[{"prepare", 0}] = kernel_of<Prepare, PrepareArgs, kRowThreads, 2>();
  table[{"read", 0}] = kernel_of<Read, ReadArgs, 512, 4>();
}

}  // namespace hearth::cuda
