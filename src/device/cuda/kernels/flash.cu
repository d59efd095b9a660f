// Prompts over an f16 cache, whose blocks are copied as they are into a ring.
#include "device/cuda/kernels/flash.cuh"

namespace hearth::cuda {
namespace {

template <int KeyBlocks, int ValueBlocks>
class PlainBlocks {
 public:
  using Args = AttentionArgs;
  static constexpr bool kDecodes = false;

  HEARTH_DEVICE PlainBlocks(const Args& args, const RowInfo& row, PageRange pages)
      : args_(args), row_(row), last_page_(pages.last) {
#pragma unroll
    for (int block = 0; block < kStages - 1; ++block) feed(pages.first, block, block);
  }

  HEARTH_DEVICE const Words<4>* next(int page, int block) {
    wait_for_copies<kStages - 2>();
    sync_block();
    feed(page, block + kStages - 1, static_cast<int>((count_ + kStages - 1) % kStages));
    return shared_at<Words<4>>(0) + count_++ % kStages * (kBlockHalves / 8) + lane_index();
  }

  static HEARTH_DEVICE const Words<4>& keys(const Words<4>* block, int eight, int half) {
    return block[eight * 64 + half * 32];
  }
  static HEARTH_DEVICE const Words<4>& values(const Words<4>* block, int eight, int half) {
    return keys(block, eight, half);
  }

 private:
  static constexpr int kStages = kFlashSharedBytes / (2 * kBlockHalves);
  static constexpr int kBlocks = KeyBlocks + ValueBlocks;

  // Starts the copy of block `block`, counted from the start of `page`, which is number `count` overall.
  HEARTH_DEVICE void feed(int page, int block, int count) const {
    page += block / kBlocks;
    block %= kBlocks;
    if (page <= last_page_) {
      const uint16_t* from = page_of<64 * KeyBlocks>(args_, page_id(args_, row_, page), block_y()) +
                             8 * thread_index() +
                             (block < KeyBlocks ? block : block + block_z() * ValueBlocks) * kBlockHalves;
      uint16_t* to = shared_at<uint16_t>(0) + count % kStages * kBlockHalves + 8 * thread_index();
      copy_async(to, from);
      copy_async(to + kBlockHalves / 2, from + kBlockHalves / 2);
    }
    commit_copies();
  }

  const Args& args_;
  const RowInfo& row_;
  int last_page_;
  unsigned count_ = 0;
};

}  // namespace

void add_flash_kernels(KernelTable& table) {
  table[{"flash attention", 64}] = kernel_of<Flash<64, PlainBlocks>, AttentionArgs, kAttentionThreads, 2>();
  table[{"flash attention", 128}] = kernel_of<Flash<128, PlainBlocks>, AttentionArgs, kAttentionThreads>();
  table[{"flash attention", 256}] = kernel_of<Flash<256, PlainBlocks>, AttentionArgs, kAttentionThreads>();
  table[{"flash attention", 512}] = kernel_of<Flash<512, PlainBlocks>, AttentionArgs, kAttentionThreads>();
}

}  // namespace hearth::cuda
