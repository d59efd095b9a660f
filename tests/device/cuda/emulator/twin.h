#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>

#include "device/cuda/emulator/fibers.h"
#include "device/cuda/kernels/arguments.h"
#include "device/cuda/kernels/kernels.h"
#include "device/cuda/kernels/words.h"

// The host's twin of kernels/primitives.cuh, which says what each function means.
#define HEARTH_DEVICE inline

namespace hearth::cuda {

inline int thread_index() { return emulator::block.thread->index; }
inline int block_x() { return emulator::block.index[0]; }
inline int block_y() { return emulator::block.index[1]; }
inline int block_z() { return emulator::block.index[2]; }
inline int blocks_x() { return emulator::block.grid[0]; }
inline int blocks_y() { return emulator::block.grid[1]; }
inline uint8_t* shared_memory() { return emulator::block.shared; }

inline void sync_block() { emulator::meet_block(); }
inline void sync_warp() { emulator::meet_warp(); }

template <class T>
T shuffle(T value, int lane) {
  std::memcpy(emulator::own_offer().data(), &value, sizeof value);
  std::memcpy(&value, emulator::meet_warp()[lane & 31].data(), sizeof value);
  return value;
}

template <class T>
T shuffle_xor(T value, int mask) {
  return shuffle(value, thread_index() ^ mask);
}

uint32_t warp_min(uint32_t value);

inline int atomic_add(int* target, int value) { return (*target += value) - value; }
inline void atomic_add(uint64_t* target, uint64_t value) { *target += value; }
inline void atomic_max(uint64_t* target, uint64_t value) { *target = std::max(*target, value); }

inline uint64_t clock_ns() { return 0; }
inline void wait_for_previous_kernel() { emulator::meet_previous_kernel(); }
inline void let_next_kernel_start() { emulator::block.releases = true; }
inline void prefetch_line(const void* /*address*/) {}
void prefetch(const void* address, int bytes);

inline void compute_now(int& /*value*/) {}

inline bool has_bulk_copies() { return emulator::block.compute_capability >= 90; }
inline void hand_over_shared_memory() {}
inline bool is_elected() { return thread_index() % 32 == 0; }
inline void prepare_signal(uint64_t* signal) { *signal = 0; }
void copy_bulk(void* shared, const void* global, int bytes, uint64_t* signal);
void wait_for_signal(uint64_t* signal);

void copy_async(void* shared, const void* global, bool present = true);
inline void commit_copies() { ++emulator::block.thread->committed; }
void land_copies(int pending);

template <int Pending>
void wait_for_copies() {
  land_copies(Pending);
}

uint32_t permute_bytes(uint32_t low, uint32_t high, uint32_t selector);
inline uint32_t mask_or(uint32_t bits, uint32_t mask, uint32_t others) { return (bits & mask) | others; }

Halves pack_halves(float low, float high);
float half_to_float(Halves pair, int which);
inline Halves repeat_half(Halves x, int which) { return (x >> (16 * which) & 0xFFFF) * 0x10001; }
Halves halves_fma(Halves a, Halves b, Halves c);
inline Halves halves_sub(Halves a, Halves b) { return halves_fma(b, 0xBC00BC00, a); }
inline Halves halves_mul(Halves a, Halves b) { return halves_fma(a, b, 0x80008000); }

inline float fast_exp(float x) { return std::exp(x); }
inline float fast_exp2(float x) { return std::exp2(x); }
inline float fast_divide(float a, float b) { return a / b; }
inline float inverse_sqrt(float x) { return 1 / std::sqrt(x); }
inline void fast_sin_cos(float angle, float& sine, float& cosine) {
  sine = std::sin(angle);
  cosine = std::cos(angle);
}

void mma(Floats& sums, const Words<4>& a, Halves b0, Halves b1);
Words<4> load_matrices(const uint8_t* shared_row);
Words<4> load_transposed_matrices(const uint8_t* shared_row);

using EmulatedKernel = void (*)(const uint8_t* arguments);

template <class Body, class Args, int Threads, int Resident = 1>
Kernel kernel_of() {
  static constexpr EmulatedKernel kRun = [](const uint8_t* bytes) { Body::run(*reinterpret_cast<const Args*>(bytes)); };
  return {static_cast<const void*>(&kRun), Threads};
}

}  // namespace hearth::cuda
