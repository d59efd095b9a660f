#include "model/speed/cards.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <ranges>

#include "base/ascii.h"
#include "base/error.h"

namespace hearth {
namespace {

struct Card {
  std::string_view name;
  int compute_capability, multiprocessors, gibibytes, gigabytes_per_second;
};

// NVIDIA's specifications. Of a card that comes in two sizes, the larger.
constexpr Card kCards[] = {
    {"RTX 2060", 75, 30, 6, 336},
    {"RTX 2070", 75, 36, 8, 448},
    {"RTX 2080", 75, 46, 8, 448},
    {"RTX 2080 Ti", 75, 68, 11, 616},
    {"T4", 75, 40, 15, 320},
    {"A100", 80, 108, 80, 2039},
    {"RTX 3050", 86, 20, 8, 224},
    {"RTX 3060", 86, 28, 12, 360},
    {"RTX 3060 Ti", 86, 38, 8, 448},
    {"RTX 3070", 86, 46, 8, 448},
    {"RTX 3080", 86, 68, 10, 760},
    {"RTX 3080 Ti", 86, 80, 12, 912},
    {"RTX 3090", 86, 82, 24, 936},
    {"RTX 3090 Ti", 86, 84, 24, 1008},
    {"RTX A4000", 86, 48, 16, 448},
    {"RTX A5000", 86, 64, 24, 768},
    {"RTX A6000", 86, 84, 48, 768},
    {"RTX 4060", 89, 24, 8, 272},
    {"RTX 4060 Ti", 89, 34, 16, 288},
    {"RTX 4070", 89, 46, 12, 504},
    {"RTX 4070 Super", 89, 56, 12, 504},
    {"RTX 4070 Ti", 89, 60, 12, 504},
    {"RTX 4070 Ti Super", 89, 66, 16, 672},
    {"RTX 4080", 89, 76, 16, 717},
    {"RTX 4080 Super", 89, 80, 16, 736},
    {"RTX 4090", 89, 128, 24, 1008},
    {"L4", 89, 58, 23, 300},
    {"L40S", 89, 142, 45, 864},
    {"H100", 90, 132, 80, 3350},
    {"H200", 90, 132, 141, 4800},
    {"RTX 5060", 120, 30, 8, 448},
    {"RTX 5060 Ti", 120, 36, 16, 448},
    {"RTX 5070", 120, 48, 12, 672},
    {"RTX 5070 Ti", 120, 70, 16, 896},
    {"RTX 5080", 120, 84, 16, 960},
    {"RTX 5090", 120, 170, 32, 1792},
    {"RTX PRO 6000", 120, 188, 96, 1792},
};

struct Generation {
  int compute_capability, shared_kib, multiplications_per_cycle;
  double hertz;
};

// The multiplications of the 7.5, 8.6, 8.9 and 12.0 are those of GeForce cards.
constexpr Generation kGenerations[] = {{75, 64, 256, 1.7e9}, {80, 163, 1024, 1.41e9}, {86, 99, 256, 1.75e9},
                                       {89, 99, 256, 2.5e9}, {90, 227, 2048, 1.83e9}, {120, 99, 256, 2.55e9}};

const Generation& generation_of(int compute_capability) {
  return *(std::ranges::upper_bound(std::span(kGenerations).subspan(1), compute_capability, {},
                                    &Generation::compute_capability) -
           1);
}

std::string key_of(std::string_view name) {
  std::string key = lower_case(name);
  std::erase_if(key, [](unsigned char letter) { return std::isalnum(letter) == 0; });
  for (const std::string_view word : {"nvidia", "geforce", "rtx"}) {
    if (key.starts_with(word)) key.erase(0, word.size());
  }
  return key;
}

}  // namespace

GpuInfo described_card(std::string_view name) {
  const auto* card = std::ranges::find(kCards, key_of(name), [](const Card& each) { return key_of(each.name); });
  if (card == std::end(kCards)) {
    fail("'{}' is not a card that Hearth knows; give its memory with --gpu-memory, or name one of: {}", name,
         fmt::join(kCards | std::views::transform(&Card::name), ", "));
  }
  const size_t total = static_cast<size_t>(card->gibibytes) << 30;
  // What the driver and CUDA keep.
  const size_t kept = std::min(total * 3 / 100, size_t{1} << 30) + (size_t{200} << 20);
  return {.name = std::string(card->name),
          .compute_capability = card->compute_capability,
          .multiprocessors = card->multiprocessors,
          .shared_memory = static_cast<size_t>(generation_of(card->compute_capability).shared_kib) << 10,
          .total_bytes = total,
          .free_bytes = total - kept,
          .bytes_per_second = 1e9 * card->gigabytes_per_second};
}

CardPeaks peaks_of(const GpuInfo& gpu) {
  const Generation& generation = generation_of(gpu.compute_capability);
  const double cycles = generation.hertz * gpu.multiprocessors;
  return {cycles * generation.multiplications_per_cycle, cycles};
}

}  // namespace hearth
