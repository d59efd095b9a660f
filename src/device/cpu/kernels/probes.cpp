// Loops that find the machine's ceilings.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/kernels/probes.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/kernels/dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hearth::HWY_NAMESPACE {
namespace {

uint32_t read_through(const uint8_t* bytes, size_t count) {
  Words sum = hn::Zero(di32);
  for (size_t line = 0; line < count; line += 64) {
    hwy::Prefetch(bytes + line + 2048);
    HEARTH_UNROLL
    for (int i = 0; i < 64; i += 4 * kLanes) sum = hn::Xor(sum, load_words(bytes + line + i));
  }
  return hn::ReduceSum(di32, sum);
}

// The products' fastest multiply-add, with nothing loaded, widened or scaled.
int64_t multiply_add(int rounds) {
  constexpr int kPairs = kTileTokens == 8 ? 8 : 6;
  Words sums[kPairs][2];
  Words codes = hn::Iota(di32, rounds);
  const Words x = pinned(hn::Set(di32, 0x01020304));
  for_each_sum<kPairs>([&](int i, int half) HEARTH_LAMBDA { sums[i][half] = hn::Set(di32, 2 * i + half); });
#pragma GCC unroll 4
  for (int round = 0; round < rounds; ++round) {
    for_each_sum<kPairs>([&](int i, int half) HEARTH_LAMBDA {
      codes = pinned(codes);  // or one product would serve all
      sums[i][half] = accumulate<kNarrowDot>(sums[i][half], codes, x);
    });
  }
  for_each_sum<kPairs>([&](int i, int half) HEARTH_LAMBDA { codes = hn::Xor(codes, sums[i][half]); });
  hwy::PreventElision(hn::GetLane(codes));
  return int64_t{rounds} * kPairs * kPanel * 4;
}

}  // namespace

void add_probes(Kernels& kernels) {
  kernels.read_through = read_through;
  kernels.multiply_add = multiply_add;
}

}  // namespace hearth::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
