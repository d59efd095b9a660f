#pragma once

// Everything that kernels ask of the hardware. The tests have a twin of each, on which the kernels run without a card.
#ifdef __CUDACC__

#include <cuda_fp16.h>

#include "device/cuda/kernels/arguments.h"
#include "device/cuda/kernels/kernels.h"
#include "device/cuda/kernels/words.h"

#define HEARTH_DEVICE __device__ __forceinline__

namespace hearth::cuda {

HEARTH_DEVICE int thread_index() { return static_cast<int>(threadIdx.x); }
HEARTH_DEVICE int block_x() { return static_cast<int>(blockIdx.x); }
HEARTH_DEVICE int block_y() { return static_cast<int>(blockIdx.y); }
HEARTH_DEVICE int block_z() { return static_cast<int>(blockIdx.z); }
HEARTH_DEVICE int blocks_x() { return static_cast<int>(gridDim.x); }
HEARTH_DEVICE int blocks_y() { return static_cast<int>(gridDim.y); }

HEARTH_DEVICE uint8_t* shared_memory() {
  extern __shared__ __align__(1024) uint8_t bytes[];
  return bytes;
}

HEARTH_DEVICE uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// Whole warps may arrive from different places in the code.
HEARTH_DEVICE void sync_block() { asm volatile("bar.sync 0;" ::: "memory"); }
HEARTH_DEVICE void sync_warp() { __syncwarp(); }

template <class T>
HEARTH_DEVICE T shuffle(T value, int lane) {
  return __shfl_sync(~0U, value, lane);
}

template <class T>
HEARTH_DEVICE T shuffle_xor(T value, int mask) {
  return __shfl_xor_sync(~0U, value, mask);
}

HEARTH_DEVICE uint32_t warp_min(uint32_t value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_min_sync(~0U, value);
#else
  for (int mask = 16; mask > 0; mask /= 2) value = min(value, shuffle_xor(value, mask));
  return value;
#endif
}

HEARTH_DEVICE int atomic_add(int* target, int value) { return atomicAdd(target, value); }
HEARTH_DEVICE void atomic_add(uint64_t* target, uint64_t value) {
  atomicAdd(reinterpret_cast<unsigned long long*>(target), value);
}
HEARTH_DEVICE void atomic_max(uint64_t* target, uint64_t value) {
  atomicMax(reinterpret_cast<unsigned long long*>(target), value);
}

HEARTH_DEVICE uint64_t clock_ns() {
  uint64_t now = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

// Programmatic dependent launch: a kernel may start while the one before it still runs.
#if __CUDA_ARCH__ >= 900
constexpr int kOverlappingKernels = 2;
#else
constexpr int kOverlappingKernels = 1;
#endif

HEARTH_DEVICE void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Called after the wait, so that a kernel that has started knows all but the one before it to be finished.
HEARTH_DEVICE void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

HEARTH_DEVICE void prefetch_line(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

// One thread asks for bytes to be brought into the L2 cache. Address and size are multiples of 16.
HEARTH_DEVICE void prefetch(const void* address, int bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(address), "r"(bytes));
#else
  prefetch_line(address);
#endif
}

// Has the value computed here, rather than where it is used.
HEARTH_DEVICE void compute_now(int& value) { asm volatile("" : "+r"(value)); }

// Bulk copies into shared memory, from compute capability 9.0 on. Each has a signal of its own, which is used once.
HEARTH_DEVICE constexpr bool has_bulk_copies() {
#if __CUDA_ARCH__ >= 900
  return true;
#else
  return false;
#endif
}

// Orders this thread's use of shared memory before what the copy engine and warpgroup products do with it.
HEARTH_DEVICE void hand_over_shared_memory() {
#if __CUDA_ARCH__ >= 900
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
}

// True in one lane. The compiler knows that, and spares a bulk copy its loop over lanes.
HEARTH_DEVICE bool is_elected() {
  uint32_t elected = threadIdx.x % 32 == 0 ? 1 : 0;
#if __CUDA_ARCH__ >= 900
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
#endif
  return elected != 0;
}

HEARTH_DEVICE void prepare_signal(uint64_t* signal) {
#if __CUDA_ARCH__ >= 900
  asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(shared_address(signal)) : "memory");
#endif
}

// By one thread. What is read is the first to leave the L2 cache.
HEARTH_DEVICE void copy_bulk(void* shared, const void* global, int bytes, uint64_t* signal) {
#if __CUDA_ARCH__ >= 900
  uint64_t policy = 0;
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  asm volatile("mbarrier.arrive.expect_tx.relaxed.cta.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(signal)),
               "r"(bytes)
               : "memory");
  asm volatile(
      "cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1], %2, [%3], %4;" ::"r"(
          shared_address(shared)),
      "l"(global), "r"(bytes), "r"(shared_address(signal)), "l"(policy)
      : "memory");
#endif
}

HEARTH_DEVICE void wait_for_signal(uint64_t* signal) {
#if __CUDA_ARCH__ >= 900
  asm volatile(
      "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], 0; @!done bra.uni again; }" ::"r"(
          shared_address(signal))
      : "memory");
#endif
}

// Starts to copy 16 bytes into shared memory, or zeros if not `present`.
HEARTH_DEVICE void copy_async(void* shared, const void* global, bool present = true) {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(shared)), "l"(global),
               "r"(present ? 16 : 0)
               : "memory");
#else
  *static_cast<Words<4>*>(shared) = present ? *static_cast<const Words<4>*>(global) : Words<4>{};
#endif
}

HEARTH_DEVICE void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Returns when all but the newest `Pending` groups of this thread's copies have landed.
template <int Pending>
HEARTH_DEVICE void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
#endif
}

// Byte i of the result is byte (nibble i of the selector) of high:low. The nibbles are below 8.
HEARTH_DEVICE uint32_t permute_bytes(uint32_t low, uint32_t high, uint32_t selector) {
  uint32_t result = 0;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(result) : "r"(low), "r"(high), "r"(selector));
  return result;
}

// (bits & mask) | others, in one instruction
HEARTH_DEVICE uint32_t mask_or(uint32_t bits, uint32_t mask, uint32_t others) {
  uint32_t result = 0;
  asm("lop3.b32 %0, %1, %2, %3, 0xEA;" : "=r"(result) : "r"(bits), "r"(mask), "r"(others));
  return result;
}

HEARTH_DEVICE __half2 as_half2(Halves x) { return *reinterpret_cast<const __half2*>(&x); }
HEARTH_DEVICE Halves as_halves(__half2 x) { return *reinterpret_cast<const Halves*>(&x); }
HEARTH_DEVICE Halves pack_halves(float low, float high) { return as_halves(__floats2half2_rn(low, high)); }
HEARTH_DEVICE float half_to_float(Halves x, int which) {
  return which == 0 ? __low2float(as_half2(x)) : __high2float(as_half2(x));
}
HEARTH_DEVICE Halves repeat_half(Halves x, int which) {
  return as_halves(which == 0 ? __low2half2(as_half2(x)) : __high2half2(as_half2(x)));
}
HEARTH_DEVICE Halves halves_sub(Halves a, Halves b) { return as_halves(__hsub2_rn(as_half2(a), as_half2(b))); }
HEARTH_DEVICE Halves halves_mul(Halves a, Halves b) { return as_halves(__hmul2_rn(as_half2(a), as_half2(b))); }
HEARTH_DEVICE Halves halves_fma(Halves a, Halves b, Halves c) {
  return as_halves(__hfma2(as_half2(a), as_half2(b), as_half2(c)));
}

HEARTH_DEVICE float fast_exp(float x) { return __expf(x); }
HEARTH_DEVICE float fast_exp2(float x) {
  float result = 0;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}
HEARTH_DEVICE float fast_divide(float a, float b) { return __fdividef(a, b); }
HEARTH_DEVICE float inverse_sqrt(float x) { return rsqrtf(x); }
HEARTH_DEVICE void fast_sin_cos(float angle, float& sine, float& cosine) { __sincosf(angle, &sine, &cosine); }

// sums[16 x 8] += a[16 x 16] b[16 x 8]. With g = lane / 4 and t = lane % 4, a lane holds
//   a: (g, 2t), (g + 8, 2t), (g, 2t + 8), (g + 8, 2t + 8), each with the column after it;
//   b: rows 2t and 2t + 8 of column g, each with the row after it;
//   sums: (g, 2t), (g, 2t + 1), (g + 8, 2t), (g + 8, 2t + 1).
HEARTH_DEVICE void mma(Floats& sums, const Words<4>& a, Halves b0, Halves b1) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, "
      "%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#else
  for (int half = 0; half < 2; ++half) {
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                 : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(half == 0 ? b0 : b1));
  }
#endif
}

// Lanes 8i to 8i + 7 name the 16-byte rows of matrix i. Word i of the result is word t of its row g.
HEARTH_DEVICE Words<4> load_matrices(const uint8_t* shared_row) {
  Words<4> w;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
               : "r"(shared_address(shared_row))
               : "memory");
  return w;
}

// Likewise, but word i is column g of rows 2t and 2t + 1.
HEARTH_DEVICE Words<4> load_transposed_matrices(const uint8_t* shared_row) {
  Words<4> w;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(w[0]), "=r"(w[1]), "=r"(w[2]), "=r"(w[3])
               : "r"(shared_address(shared_row))
               : "memory");
  return w;
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define HEARTH_WARPGROUP_MMA

HEARTH_DEVICE void warpgroup_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
HEARTH_DEVICE void warpgroup_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int Pending>
HEARTH_DEVICE void warpgroup_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

#define HEARTH_SUMS(i) "+f"(sums[i][0]), "+f"(sums[i][1]), "+f"(sums[i][2]), "+f"(sums[i][3])

// Starts 16 mma() on the same `a` in each of four warps. `b` points into the first of 128 rows of 128 bytes, whose
// 16-byte pieces are swizzled by the row's number.
HEARTH_DEVICE void warpgroup_mma(Floats (&sums)[16], const Words<4>& a, const uint8_t* b) {
  constexpr uint64_t kLayout = 1ULL << 62 | 64ULL << 32 | 1ULL << 16;  // 128-byte swizzle, 1024 bytes to 8 rows on
  const uint64_t descriptor = kLayout | (shared_address(b) >> 4 & 0x3FFF);
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {"
      "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, "
      "%24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, "
      "%46, %47, %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63}, "
      "{%64, %65, %66, %67}, %68, 1, 1, 1, 0;"
      : HEARTH_SUMS(0), HEARTH_SUMS(1), HEARTH_SUMS(2), HEARTH_SUMS(3), HEARTH_SUMS(4), HEARTH_SUMS(5), HEARTH_SUMS(6),
        HEARTH_SUMS(7), HEARTH_SUMS(8), HEARTH_SUMS(9), HEARTH_SUMS(10), HEARTH_SUMS(11), HEARTH_SUMS(12),
        HEARTH_SUMS(13), HEARTH_SUMS(14), HEARTH_SUMS(15)
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(descriptor));
}

// Keeps the compiler from moving a use of the sums across a wait.
HEARTH_DEVICE void pin_sums(Floats (&sums)[16]) {
#pragma unroll
  for (int i = 0; i < 16; ++i) asm volatile("" : HEARTH_SUMS(i)::"memory");
}

#undef HEARTH_SUMS
#endif

template <class Body, class Args, int Threads, int Resident>
__global__ void __launch_bounds__(Threads, Resident != kBesideAnother ? Resident : kOverlappingKernels)
    entry(const __grid_constant__ Args args) {
  const auto stamp = [&](bool start) {
    if (args.trace == nullptr || threadIdx.x != 0) return;
    const uint64_t now = clock_ns();
    if (!start) atomic_max(&args.trace->finished, now);
    const unsigned index = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
    if (index >= kTracedBlocks) return;
    Trace::Block& block = args.trace->blocks[index];
    (start ? block.started : block.finished) = now;
    asm("{ .reg .u32 id; mov.u32 id, %%smid; cvt.u64.u32 %0, id; }" : "=l"(block.multiprocessor));
  };
  stamp(true);
  Body::run(args);
  stamp(false);
}

// The kernel that runs Body::run(Args), with few enough registers for `Resident` blocks on a multiprocessor.
template <class Body, class Args, int Threads, int Resident = 1>
Kernel kernel_of() {
  return {reinterpret_cast<const void*>(&entry<Body, Args, Threads, Resident>), Threads};
}

}  // namespace hearth::cuda

#endif
