// CUDA's qualifiers, vector types and built-in variables.
#pragma once
#include "hooks.h"

#define __host__
#define __device__
#define __global__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline __attribute__((always_inline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(...)
#define __cluster_dims__(...)
#define __maxnreg__(...)

namespace smemcheck {

// Clang checks no alignment where it copies a plain structure. This member makes each copy a call, which is checked.
struct CheckedCopy {
    CheckedCopy() = default;
    constexpr CheckedCopy(const CheckedCopy&) {}
    constexpr CheckedCopy& operator=(const CheckedCopy&) { return *this; }
};

}  // namespace smemcheck

#if SMEMCHECK_WATCHED
#define SMEMCHECK_CHECKED_COPY [[no_unique_address]] smemcheck::CheckedCopy checked_copy;
#else
#define SMEMCHECK_CHECKED_COPY
#endif

#define SMEMCHECK_VECTORS(name, T)                                                                                     \
    struct name##1 { T x; };                                                                                           \
    struct alignas(2 * sizeof(T)) name##2 {                                                                            \
        T x, y;                                                                                                        \
        SMEMCHECK_CHECKED_COPY                                                                                         \
    };                                                                                                                 \
    struct name##3 { T x, y, z; };                                                                                     \
    struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 {                                                       \
        T x, y, z, w;                                                                                                  \
        SMEMCHECK_CHECKED_COPY                                                                                         \
    };                                                                                                                 \
    inline name##1 make_##name##1(T x) { return {x}; }                                                                 \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; }                                                         \
    inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }                                                 \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
SMEMCHECK_VECTORS(char, signed char)
SMEMCHECK_VECTORS(uchar, unsigned char)
SMEMCHECK_VECTORS(short, short)
SMEMCHECK_VECTORS(ushort, unsigned short)
SMEMCHECK_VECTORS(int, int)
SMEMCHECK_VECTORS(uint, unsigned)
SMEMCHECK_VECTORS(long, long)
SMEMCHECK_VECTORS(ulong, unsigned long)
SMEMCHECK_VECTORS(longlong, long long)
SMEMCHECK_VECTORS(ulonglong, unsigned long long)
SMEMCHECK_VECTORS(float, float)
SMEMCHECK_VECTORS(double, double)

using dim3 = uint3;
using ptrdiff_t = long;
constexpr int warpSize = smemcheck::WARP_SIZE;

#if SMEMCHECK_WATCHED
#define threadIdx (uint3{smemcheck_port.thread, 0, 0})
#define blockIdx (uint3{(unsigned)smemcheck_port.block, 0, 0})
#define blockDim (uint3{WP_TILE_BLOCK_DIM, 1, 1})
#define gridDim (uint3{smemcheck_port.grid_size, 1, 1})
#else
// A kernel that does not cooperate is run as one thread, whose grid-stride loop starts at `block`.
#define threadIdx (uint3{0, 0, 0})
#define blockIdx (ulonglong3{smemcheck_port.block, 0, 0})
#define blockDim (uint3{1, 1, 1})
#define gridDim (uint3{1, 1, 1})
#endif
