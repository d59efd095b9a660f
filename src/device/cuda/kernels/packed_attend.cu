// Attention over a packed cache. Queries come mixed from the kernel "pack", and results go to "unmix".
#include "device/cuda/kernels/attend_span.cuh"
#include "device/cuda/kernels/flash.cuh"
#include "device/cuda/kernels/packed_blocks.cuh"

namespace hearth::cuda {
namespace {

template <int Size>
void add_size(KernelTable& table) {
  using Dealt = PackedBlocks<Size, Size, DealtPages>;
  table[{"packed attend", Size}] = kernel_of<AttendSpan<Dealt, 1>, PackedArgs, kAttentionThreads, 2>();
  table[{"packed attend span", Size}] = kernel_of<AttendSpan<Dealt, most_tiles(Size)>, PackedArgs, kAttentionThreads>();
  table[{"packed flash attention", Size}] =
      kernel_of<Flash<PackedBlocks<Size, flash_columns(Size), PageRange>>, PackedArgs, kAttentionThreads>();
}

}  // namespace

void add_packed_attend_kernels(KernelTable& table) {
  add_size<64>(table);
  add_size<128>(table);
  add_size<256>(table);
  add_size<512>(table);
}

}  // namespace hearth::cuda
