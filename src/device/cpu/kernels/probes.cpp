// Loops that find the machine's ceilings.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/kernels/probes.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/kernels/dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hearth::HWY_NAMESPACE {
namespace {

uint32_t read_through(const uint8_t* bytes, size_t count, int streams, int ahead) {
  Words sum = hn::Zero(di32);
  const size_t length = count / streams;
  for (size_t at = 0; at < length; at += 128) {
    for (const uint8_t* lines = bytes + at; lines < bytes + count; lines += length) {
      if (ahead != 0) {
        hwy::Prefetch(lines + ahead);
        hwy::Prefetch(lines + ahead + 64);
      }
      HEARTH_UNROLL
      for (int i = 0; i < 128; i += 4 * kLanes) sum = hn::Xor(sum, load_words(lines + i));
    }
  }
  return hn::ReduceSum(di32, sum);
}

// The products' fastest multiply-add, with nothing loaded, widened or scaled.
int64_t multiply_add(int rounds) {
  constexpr int kPairs = kTileTokens;
  Words sums[kPairs][2];
  Words codes = hn::Iota(di32, rounds);
  const Words x = pinned(hn::Set(di32, 0x01020304));
  for_each_sum<kPairs>([&](int i, int half) HEARTH_LAMBDA { sums[i][half] = hn::Set(di32, 2 * i + half); });
  for (int round = 0; round < rounds; ++round) {
    for_each_sum<4 * kPairs>([&](int i, int half) HEARTH_LAMBDA {
      codes = pinned(codes);  // or one product would serve all
      sums[i % kPairs][half] = accumulate<kNarrowDot>(sums[i % kPairs][half], codes, x);
    });
  }
  for_each_sum<kPairs>([&](int i, int half) HEARTH_LAMBDA { codes = hn::Xor(codes, sums[i][half]); });
  hwy::PreventElision(hn::GetLane(codes));
  return int64_t{rounds} * 4 * kPairs * kPanel * 4;
}

}  // namespace

void add_probes(Kernels& kernels) {
  kernels.read_through = read_through;
  kernels.multiply_add = multiply_add;
}

}  // namespace hearth::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
