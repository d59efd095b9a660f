// The loop that finds the machine's read bandwidth.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/kernels/probes.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/kernels/simd-inl.h"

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

}  // namespace

void add_probes(Kernels& kernels) { kernels.read_through = read_through; }

}  // namespace hearth::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
