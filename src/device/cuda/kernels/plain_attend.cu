// Attention for prompts and spans over an f16 cache.
#include "device/cuda/kernels/attend_span.cuh"
#include "device/cuda/kernels/flash.cuh"
#include "device/cuda/kernels/plain_blocks.cuh"

namespace hearth::cuda {
namespace {

template <int Width>
void add_width(KernelTable& table) {
  constexpr int kSize = PageShape<Width>::kSize;
  table[{"attend span", Width}] = kernel_of<AttendSpan<PlainBlocks<Width, kSize, DealtPages>, most_tiles(kSize)>,
                                            AttentionArgs, kAttentionThreads>();
  table[{"flash attention", Width}] = kernel_of<Flash<PlainBlocks<Width, flash_columns(kSize), PageRange>>,
                                                AttentionArgs, kAttentionThreads, kSize == 64 ? 2 : 1>();
}

}  // namespace

void add_plain_attend_kernels(KernelTable& table) {
  add_width<128>(table);
  add_width<256>(table);
  add_width<512>(table);
  add_width<kSharingWidth>(table);
  add_width<1024>(table);
}

}  // namespace hearth::cuda
