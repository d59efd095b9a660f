#pragma once

#include "device/cuda/kernels/attention_parts.cuh"

// The blocks of an f16 cache are copied as they are into a ring in shared memory.
namespace hearth::cuda {

// Gives every thread of a block each page's blocks of keys, and then `Columns` dimensions of its values, from
// `first_value_block` on, which is a multiple of four.
template <int Width, int Columns, class Pages>
class PlainBlocks {
  using Shape = PageShape<Width>;

 public:
  using Args = AttentionArgs;
  static constexpr bool kDecodes = false;
  static constexpr int kKeyBlocks = Shape::kSize / 64, kValueBlocks = Columns / 64;

  HEARTH_DEVICE PlainBlocks(const Args& args, const RowInfo& row, int kv_head, Pages pages, int first_value_block)
      : args_(args),
        table_(same_in_warp(page_table(args, row))),
        kv_head_(kv_head),
        pages_(pages),
        first_value_block_(first_value_block) {
#pragma unroll
    for (int block = 0; block < kStages - 1; ++block) feed(pages.first, block);
  }

  // By one thread: a page that is wanted soon.
  static HEARTH_DEVICE void ask_for(const Args& args, const RowInfo& row, int page, int kv_head) {
    prefetch(page_of<Width>(args, page_id(args, row, page), kv_head), 2 * kPageTokens * Width);
  }

  // Every thread asks for every block in order, and passes a barrier for each.
  HEARTH_DEVICE const uint8_t* next(int turn, int block) {
    wait_for_copies<kStages - 2>();
    sync_block();
    feed(turn, block + kStages - 1);
    return stage(turn, block);
  }

  // The `b` of two mma(): eight keys by 32 dimensions, or 32 keys by eight dimensions.
  static HEARTH_DEVICE const Words<4>& keys(const uint8_t* data, int eight, int half) {
    return reinterpret_cast<const Words<4>*>(data)[eight * 64 + half * 32 + lane_index()];
  }
  static HEARTH_DEVICE Words<4> values(const uint8_t* data, int block, int eight, int half) {
    return Shape::is_shared(block) ? swizzled_values(data, eight, half) : keys(data, eight, half);
  }

 private:
  static constexpr int kStages = kPlainRingBytes / kBlockBytes;
  static constexpr int kBlocks = kKeyBlocks + kValueBlocks;

  static HEARTH_DEVICE uint8_t* stage(unsigned turn, unsigned block) {
    return shared_memory() + (turn * kBlocks + block) % kStages * kBlockBytes;
  }

  // Starts the copy of block `block`, counted from the start of that turn's page.
  HEARTH_DEVICE void feed(int turn, int block) const {
    turn += block / kBlocks;
    block %= kBlocks;
    if (turn <= pages_.last) {
      const int value = block - kKeyBlocks;
      const bool shared = value >= 0 && Shape::is_shared(value);
      const int stored =
          value < 0 ? block : Shape::stored_as(value) + first_value_block_ / (Shape::kShares && !shared ? 4 : 1);
      const unsigned thread = fresh(thread_index());
      const uint16_t* from = page_of<Width>(args_, args_.table[table_ + pages_.page(turn)], kv_head_) +
                             (8 * thread + stored * kBlockHalves);
      uint8_t* to = stage(turn, block) + (shared ? swizzled_keys(warp_index() / 2, warp_index() % 2) : 16 * thread);
      // Without a branch here, ptxas puts off products until after the next barrier, and spills to hold their operands.
#pragma unroll 1
      for (int half = 0; half < 2; ++half) copy_async(to + half * (kBlockBytes / 2), from + half * (kBlockHalves / 2));
    }
    commit_copies();
  }

  const Args& args_;
  int table_;
  int kv_head_;
  Pages pages_;
  int first_value_block_;
};

}  // namespace hearth::cuda
