#include "device/cuda/emulator/twin.h"

#include <gtest/gtest.h>

#include <bit>
#include <memory>
#include <utility>

#include "base/half.h"

namespace hearth::cuda {
namespace {

const std::vector<float> kHalfValues = [] {
  std::vector<float> values(1 << 16);
  for (size_t bits = 0; bits < values.size(); ++bits) values[bits] = f16_to_float(bits);
  return values;
}();

struct BulkCopy {
  void* to;
  const void* from;
  int bytes;
};

void expect_aligned(const void* address, int bytes = 0) {
  if ((reinterpret_cast<uintptr_t>(address) | bytes) % 16 != 0) ADD_FAILURE() << "not a multiple of 16 bytes";
}

}  // namespace

float half_to_float(Halves pair, int which) { return kHalfValues[pair >> (16 * which) & 0xFFFF]; }

uint32_t warp_min(uint32_t value) {
  std::memcpy(emulator::own_offer().data(), &value, sizeof value);
  const emulator::Offer* lanes = emulator::meet_warp();
  for (int lane = 0; lane < 32; ++lane) value = std::min(value, std::bit_cast<uint32_t>(lanes[lane][0]));
  return value;
}

void prefetch(const void* address, int bytes) { expect_aligned(address, bytes); }

// A copy lands only when it is waited for. Until then its target holds garbage.
void copy_async(void* shared, const void* global, bool present) {
  expect_aligned(shared);
  expect_aligned(global);
  std::memset(shared, 0xFF, 16);
  emulator::Thread& thread = *emulator::block.thread;
  thread.copies.push_back({shared, {}, thread.committed});
  if (present) std::memcpy(thread.copies.back().bytes.data(), global, 16);
}

// A signal is 0 until its copy starts, then points to that copy, and is 1 once it has landed.
void copy_bulk(void* shared, const void* global, int bytes, uint64_t* signal) {
  expect_aligned(shared, bytes);
  expect_aligned(global);
  EXPECT_EQ(*signal, 0);
  std::memset(shared, 0xFF, bytes);
  *signal = std::bit_cast<uint64_t>(new BulkCopy{shared, global, bytes});
}

void wait_for_signal(uint64_t* signal) {
  while (*signal == 0) emulator::let_others_run();
  if (*signal == 1) return;
  const std::unique_ptr<BulkCopy> copy(std::bit_cast<BulkCopy*>(std::exchange(*signal, 1)));
  std::memcpy(copy->to, copy->from, copy->bytes);
}

void land_copies(int pending) {
  emulator::Thread& thread = *emulator::block.thread;
  std::erase_if(thread.copies, [&](const emulator::PendingCopy& copy) {
    if (copy.group >= thread.committed - pending) return false;
    std::memcpy(copy.to, copy.bytes.data(), 16);
    return true;
  });
}

uint32_t permute_bytes(uint32_t low, uint32_t high, uint32_t selector) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  uint32_t result = 0;
  for (int i = 0; i < 4; ++i)
    result |= static_cast<uint32_t>(bytes >> (8 * (selector >> (4 * i) & 7)) & 255) << (8 * i);
  return result;
}

Halves pack_halves(float low, float high) { return uint32_t{float_to_f16(high)} << 16 | float_to_f16(low); }

Halves halves_fma(Halves a, Halves b, Halves c) {
  return pack_halves(half_to_float(a, 0) * half_to_float(b, 0) + half_to_float(c, 0),
                     half_to_float(a, 1) * half_to_float(b, 1) + half_to_float(c, 1));
}

void mma(Floats& sums, const Words<4>& a, Halves b0, Halves b1) {
  // Four numbers each of row g, of row g + 8 and of column g.
  const std::array<Halves, 6> pairs = {a[0], a[2], a[1], a[3], b0, b1};
  emulator::Offer& own = emulator::own_offer();
  for (int i = 0; i < 12; ++i) own[i] = half_to_float(pairs[i / 2], i % 2);
  const emulator::Offer* lanes = emulator::meet_warp();
  const int g = thread_index() % 32 / 4, t = thread_index() % 4;
  for (int e = 0; e < 4; ++e) {
    Floats partial{};
    for (int part = 0; part < 4; ++part) {
      const float* row = &lanes[4 * g + part][e / 2 * size_t{4}];
      const float* column = &lanes[4 * (2 * t + e % 2) + part][8];
      for (int i = 0; i < 4; ++i) partial[i] += row[i] * column[i];
    }
    sums[e] += (partial[0] + partial[1]) + (partial[2] + partial[3]);
  }
}

Words<4> load_matrices(const uint8_t* shared_row) {
  expect_aligned(shared_row);
  std::memcpy(emulator::own_offer().data(), shared_row, 16);
  const emulator::Offer* lanes = emulator::meet_warp();
  Words<4> words{};
  for (int i = 0; i < 4; ++i)
    words[i] = std::bit_cast<uint32_t>(lanes[8 * i + thread_index() % 32 / 4][thread_index() % 4]);
  return words;
}

Words<4> load_transposed_matrices(const uint8_t* shared_row) {
  expect_aligned(shared_row);
  std::memcpy(emulator::own_offer().data(), shared_row, 16);
  const emulator::Offer* lanes = emulator::meet_warp();
  const int column = thread_index() % 32 / 4, row = thread_index() % 4 * 2;
  const auto half = [&](int lane) {
    return std::bit_cast<uint32_t>(lanes[lane][column / 2]) >> column % 2 * 16 & 0xFFFF;
  };
  Words<4> words{};
  for (int i = 0; i < 4; ++i) words[i] = half(8 * i + row) | half(8 * i + row + 1) << 16;
  return words;
}

}  // namespace hearth::cuda
