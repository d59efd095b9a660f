// Around the wide products of a prompt: tokens choose experts, are grouped by them, and add up what comes back.
#include "device/cuda/kernels/product_parts.cuh"

namespace hearth::cuda {
namespace {

// A warp for each token.
struct Route {
  static HEARTH_DEVICE void run(const GroupArgs& args) {
    await_inputs_and_release(args.trace);
    const int row = 4 * block_x() + warp_index();
    if (row >= args.rows) return;
    const int expert = choose_expert(args.route, row);
    const float weight = weigh_expert(args.route, row, expert);
    if (lane_index() < args.route.used) args.choices[row * args.route.used + lane_index()] = {expert, weight};
  }
};

// One block, a thread for each expert. The order within an expert varies from run to run, and no result depends on it.
struct Group {
  static HEARTH_DEVICE void run(const GroupArgs& args) {
    await_inputs_and_release(args.trace);
    int* counts = shared_at<int>(0);
    int* cursors = counts + kMaxExperts;
    const int expert = thread_index(), pairs = args.rows * args.route.used;
    counts[expert] = 0;
    for (int i = thread_index(); i < args.max_batches; i += kMaxExperts) args.batches[i] = {};
    sync_block();
#pragma unroll 8
    for (int i = thread_index(); i < pairs; i += kMaxExperts) atomic_add(&counts[args.choices[i].expert], 1);
    sync_block();
    int first = 0, batch = 0;
    for (int other = 0; other < lesser(expert, args.route.experts); ++other) {
      first += counts[other];
      batch += ceil_div(counts[other], kWideTokens);
    }
    cursors[expert] = first;
    for (int done = 0; done < counts[expert]; done += kWideTokens) {
      args.batches[batch++] = {expert, first + done, lesser(kWideTokens, counts[expert] - done)};
    }
    sync_block();
#pragma unroll 8
    for (int i = thread_index(); i < pairs; i += kMaxExperts)
      args.pairs[atomic_add(&cursors[args.choices[i].expert], 1)] = i;
  }
};

// Grid: (runs of 1024 columns, rows).
struct Mix {
  static HEARTH_DEVICE void run(const MixArgs& args) {
    await_inputs_and_release(args.trace);
    const int column = 4 * (block_x() * 256 + thread_index());
    if (column >= args.width) return;
    Floats total{};
#pragma unroll 4
    for (int pair = block_y() * args.used; pair < (block_y() + 1) * args.used; ++pair) {
      const Floats x = load_floats(args.in, pair, column);
#pragma unroll
      for (int e = 0; e < 4; ++e) total[e] = fmaf(x[e], args.choices[pair].weight, total[e]);
    }
    store_floats(args.out, block_y(), column, total);
  }
};

}  // namespace

void add_expert_kernels(KernelTable& table) {
  table[{"route", 0}] = kernel_of<Route, GroupArgs, 128>();
  table[{"group by expert", 0}] = kernel_of<Group, GroupArgs, kMaxExperts>();
  table[{"mix experts", 0}] = kernel_of<Mix, MixArgs, 256>();
}

}  // namespace hearth::cuda
