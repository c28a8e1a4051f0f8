// `needs N` is the lower bound on each kernel's dynamic bytes, the same at -O3 and with -G.
#include <cuda_pipeline_primitives.h>
#include <cassert>
#include <cstdint>

extern __shared__ __align__(16) unsigned char raw[];
template <class T> __device__ __forceinline__ volatile T& at(int i) { return reinterpret_cast<volatile T*>(raw)[i]; }

__device__ __noinline__ void poke(volatile int* base, int index) { base[index] = 1; }
__device__ __noinline__ void poke_if(volatile int* base, bool wanted) { if (wanted) base[5000] = 1; }

__global__ void one_byte() { at<char>(99) = 1; }  // needs 100
__global__ void vector(float4* io) { reinterpret_cast<float4*>(raw)[10] = *io; }  // needs 176
__global__ void atomic() { atomicAdd(reinterpret_cast<unsigned long long*>(raw) + 4, 1); }  // needs 40
__global__ void backwards() { (&at<int>(100))[-10] = 1; }  // needs 364
__global__ void in_callee() { poke(&at<int>(10), 20); }  // needs 124
__global__ void dead_in_callee() { poke_if(&at<int>(0), false); }  // needs 0
__global__ void by_thread() { at<int>(256 + threadIdx.x) = 1; }  // needs 1028
__global__ void by_later_thread() { if (threadIdx.x == 32) at<int>(300) = 1; }  // needs 1204
__global__ void by_last_thread() { if (threadIdx.x == blockDim.x - 1) at<int>(300) = 1; }  // needs 1204
__global__ void counted_down() { if (threadIdx.x >= 64) at<int>(100 - threadIdx.x) = 1; }  // needs 0
__global__ void by_argument(int n) { at<int>(1000 - n) = 1; }  // needs 0
__global__ void fixed_loop() { for (int i = 0; i < 1000; i++) at<int>(i) = i; }  // needs 4000
__global__ void behind_flag(bool big) { at<int>(0) = 1; if (big) at<int>(5000) = 1; }  // needs 4
__global__ void behind_either_flag(int a, int b) { if (a || b) at<int>(5000) = 1; }  // needs 0
__global__ void behind_flag_and_thread(int a) { if (a && threadIdx.x == 0) at<int>(5000) = 1; }  // needs 0
__global__ void after_flag(int a, int* out) { if (a) *out = 1; at<int>(9) = 1; }  // needs 40
__global__ void after_assert(int a) { assert(a != 3); at<int>(9) = 1; }  // needs 40
__global__ void after_trap(int a) { if (a == 3) __trap(); at<int>(9) = 1; }  // needs 40

__global__ void after_bounds_check(int n) {  // needs 804
  if (blockIdx.x * blockDim.x + threadIdx.x >= n) return;
  at<int>(200) = 1;
}
__global__ void unrolled_sized_loop(int n) {  // needs at most 4
  #pragma unroll 4
  for (int i = threadIdx.x; i < n; i += 256) at<int>(i) = i;
}
__global__ void unrolled_guards(int n) {  // needs at most 4
  #pragma unroll
  for (int i = 0; i < 16; i++) if (i < n) at<int>(i * 32) = i;
}
__global__ void unrolled_break(int n) {  // needs at most 4
  for (int i = 0; i < 16; i++) { if (i >= n) break; at<int>(i * 32) = i; }
}
__global__ void small_problems_only(int n, int k) {  // needs 0
  if (n <= 1024) for (int i = 0; i < k; i++) at<int>(500) = i;
}
__global__ void block_reduction() {  // needs at most 4
  if (blockDim.x >= 512 && threadIdx.x < 256) at<int>(threadIdx.x) = at<int>(threadIdx.x + 256);
}
__global__ void tile_loop(int k, float* io) {  // needs 4100
  #pragma unroll 1
  for (int tile = 0; tile < k / 32; tile++) { at<float>(1024 + threadIdx.x) = io[tile]; __syncthreads(); }
}
__global__ void rounded_up() {  // needs 2052
  auto start = (reinterpret_cast<uintptr_t>(raw) + 1023) & ~uintptr_t(1023);
  reinterpret_cast<volatile int*>(start)[512] = 1;
}
__global__ void asynchronous_copy(float4* from) {  // needs 528
  __pipeline_memcpy_async(raw + 512, from, 16);
}
__global__ void barrier() {  // needs 72
  asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(unsigned(__cvta_generic_to_shared(raw + 64))));
}
__global__ void beside_static(int i) {  // needs 8
  __shared__ volatile int fixed[1000];
  fixed[999] = i;
  at<int>(1) = fixed[i];
}
__global__ void asks_for_its_size() {  // needs 0
  unsigned size;
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(size));
  if (size >= 4096) at<int>(1023) = 1;
}
