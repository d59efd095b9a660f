// Kernels that examine the card, for tests and benchmarks.
#include "device/cuda/kernels/common.cuh"

namespace hearth::cuda {
namespace {

// One warp shows what each primitive does, so that the tests can hold the card and the emulator to the same results.
struct ShowPrimitives {
  static HEARTH_DEVICE void run(const PrimitivesArgs& args) {
    await_inputs(args.trace);
    PrimitiveLane& own = args.lanes[lane_index()];
    const Words<4> a{own.a[0], own.a[1], own.a[2], own.a[3]};
    auto* rows = shared_at<Words<4>>(0);
    auto* signal = shared_at<uint64_t>(1024) + lane_index();
    copy_async(&rows[lane_index()], own.a);
    commit_copies();
    if (has_bulk_copies()) {
      prepare_signal(signal);
      hand_over_shared_memory();
      sync_warp();
      copy_bulk(&rows[32 + lane_index()], own.a, 16, signal);
      sync_warp();
      for (int lane = 0; lane < 32; ++lane) wait_for_signal(shared_at<uint64_t>(1024) + lane);
    }
    wait_for_copies<0>();
    sync_block();
    Floats product{};
    mma(product, a, own.b[0], own.b[1]);
    const Words<4> matrices = load_matrices(shared_memory() + 16 * lane_index());
    const Words<4> transposed = load_transposed_matrices(shared_memory() + 16 * lane_index());
    for (int i = 0; i < 4; ++i) {
      own.product[i] = product[i];
      own.matrices[i] = matrices[i];
      own.transposed[i] = transposed[i];
      own.copied[i] = rows[(has_bulk_copies() ? 32 : 0) + 31 - lane_index()][i];
    }
    own.permuted = permute_bytes(a[0], a[1], own.selector);
    own.masked = mask_or(a[0], a[1], a[2]);
    own.fused = halves_fma(halves_sub(a[0], a[1]), repeat_half(a[2], 1), halves_mul(a[3], own.b[0]));
    own.packed = pack_halves(half_to_float(a[0], 1), half_to_float(a[1], 0));
    own.shuffled = shuffle(a[0], 7) ^ shuffle_xor(a[1], 5);
    own.least = warp_min(a[2]);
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
        const Words<4> words = *reinterpret_cast<const Words<4>*>(args.data + at + i * 8192);
        bits |= words[0] ^ words[1] ^ words[2] ^ words[3];
      }
    }
    if (bits == 0x5EED5EED) *args.sink = bits;
  }
};

}  // namespace

void add_probe_kernels(KernelTable& table) {
  table[{"primitives", 0}] = kernel_of<ShowPrimitives, PrimitivesArgs, 32>();
  table[{"read", 0}] = kernel_of<Read, ReadArgs, 512, 2>();
}

}  // namespace hearth::cuda
