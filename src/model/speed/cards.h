#pragma once

#include <string_view>

#include "device/cuda/cuda_device.h"

namespace hearth {

// A card by its name, in any letter case and with or without "NVIDIA GeForce RTX". Fails, listing those it knows.
GpuInfo described_card(std::string_view name);

// Multiply-adds a second of its tensor cores, on f16 with f32 sums, and its multiprocessors' cycles a second together.
struct CardPeaks {
  double multiplications = 0;
  double cycles = 0;
};

CardPeaks peaks_of(const GpuInfo& gpu);

}  // namespace hearth
