#pragma once

#include <cstdint>
#include <map>
#include <string_view>

namespace hearth::cuda {

struct Kernel {
  const void* function;
  int threads;
};

// As a kernel's resident blocks: two on cards where it starts beside the kernel before it, and else one.
constexpr int kBesideAnother = 0;

// By name, and by a number for the kernels that are built in several sizes.
using KernelTable = std::map<std::pair<std::string_view, int>, Kernel>;

void add_copy_kernels(KernelTable& table);
void add_weight_kernels(KernelTable& table);
void add_narrow_kernels(KernelTable& table);
void add_wide_kernels(KernelTable& table);
void add_expert_kernels(KernelTable& table);
void add_attend_kernels(KernelTable& table);
void add_plain_attend_kernels(KernelTable& table);
void add_pack_kernels(KernelTable& table);
void add_packed_attend_kernels(KernelTable& table);
void add_recurrent_kernels(KernelTable& table);
void add_delta_chunk_kernels(KernelTable& table);
void add_pick_kernels(KernelTable& table);
void add_probe_kernels(KernelTable& table);

inline KernelTable all_kernels() {
  KernelTable table;
  for (const auto add : {add_copy_kernels, add_weight_kernels, add_narrow_kernels, add_wide_kernels, add_expert_kernels,
                         add_attend_kernels, add_plain_attend_kernels, add_pack_kernels, add_packed_attend_kernels,
                         add_recurrent_kernels, add_delta_chunk_kernels, add_pick_kernels, add_probe_kernels}) {
    add(table);
  }
  return table;
}

}  // namespace hearth::cuda
