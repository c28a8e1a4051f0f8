// CUDA's barriers, fences, shuffles and votes.
#pragma once
#include "cuda_types.h"

namespace smemcheck {

// A barrier is told from another of the same statement by its line, and by whether a snippet has it.
inline u32 barrier(u32 line, bool predicate = false) { return SMEMCHECK_SERVICES->barrier(line, predicate); }

inline u32 lane() { return threadIdx.x % WARP_SIZE; }

template <class T> inline u64 bits_of(T value) {
    static_assert(sizeof(T) <= sizeof(u64), "a warp exchanges at most 8 bytes a lane");
    u64 bits = 0;
    __builtin_memcpy(&bits, &value, sizeof(T));
    return bits;
}

inline u64 collective(Collective kind, u32 mask, u64 value = 0, u32 source = 0, bool is_users = false) {
    return SMEMCHECK_SERVICES->collective(kind, mask, value, source, is_users);
}

// Warp's reductions read absent lanes on purpose and drop the values, so only a snippet's shuffles are held to them.
template <bool IsUsers> struct Shuffles {
    template <class T> static T from(u32 mask, T value, u32 source) {
        const u64 bits = collective(Collective::Shuffle, mask, bits_of(value), source, IsUsers);
        __builtin_memcpy(&value, &bits, sizeof(T));
        return value;
    }
    template <class T> static T index(u32 mask, T value, int source, int width = WARP_SIZE) {
        return from(mask, value, (lane() & -width) + (source & (width - 1)));
    }
    template <class T> static T up(u32 mask, T value, u32 delta, int width = WARP_SIZE) {
        return from(mask, value, lane() % width >= delta % WARP_SIZE ? lane() - delta % WARP_SIZE : lane());
    }
    template <class T> static T down(u32 mask, T value, u32 delta, int width = WARP_SIZE) {
        return from(mask, value, lane() % width + delta % WARP_SIZE < (u32)width ? lane() + delta % WARP_SIZE : lane());
    }
    template <class T> static T butterfly(u32 mask, T value, int lanes, int width = WARP_SIZE) {
        const u32 source = (lane() ^ lanes) % WARP_SIZE;
        return from(mask, value, source <= (lane() | (width - 1)) ? source : lane());
    }
};

template <class T, class Combine> inline T reduce(u32 mask, T value, Combine combine) {
    u32 left = collective(Collective::Vote, mask, true);
    T total = Shuffles<false>::from(mask, value, __builtin_ctz(left));
    while (left &= left - 1)
        total = combine(total, Shuffles<false>::from(mask, value, __builtin_ctz(left)));
    return total;
}

}  // namespace smemcheck

#define SMEMCHECK_IS_USERS false
#define __syncthreads() (void)smemcheck::barrier(2 * __LINE__ + SMEMCHECK_IS_USERS)
#define __syncthreads_count(predicate) (int)smemcheck::barrier(2 * __LINE__ + SMEMCHECK_IS_USERS, predicate)
#define __syncthreads_or(predicate) (int)(__syncthreads_count(predicate) != 0)
#define __syncthreads_and(predicate) (int)(__syncthreads_count(!(predicate)) == 0)
#define __shfl_sync smemcheck::Shuffles<SMEMCHECK_IS_USERS>::index
#define __shfl_up_sync smemcheck::Shuffles<SMEMCHECK_IS_USERS>::up
#define __shfl_down_sync smemcheck::Shuffles<SMEMCHECK_IS_USERS>::down
#define __shfl_xor_sync smemcheck::Shuffles<SMEMCHECK_IS_USERS>::butterfly

inline void __syncwarp(unsigned mask = ~0u) { smemcheck::collective(smemcheck::Collective::Sync, mask); }
inline unsigned __activemask() { return smemcheck::collective(smemcheck::Collective::ActiveMask, 0); }
inline unsigned __ballot_sync(unsigned mask, int predicate) {
    return smemcheck::collective(smemcheck::Collective::Vote, mask, predicate != 0);
}
inline int __any_sync(unsigned mask, int predicate) { return __ballot_sync(mask, predicate) != 0; }
inline int __all_sync(unsigned mask, int predicate) { return __ballot_sync(mask, !predicate) == 0; }
inline int __uni_sync(unsigned mask, int predicate) {
    return __all_sync(mask, predicate) | !__any_sync(mask, predicate);
}

template <class T> inline unsigned __match_any_sync(unsigned mask, T value) {
    return smemcheck::collective(smemcheck::Collective::Match, mask, smemcheck::bits_of(value));
}

template <class T> inline unsigned __match_all_sync(unsigned mask, T value, int* are_equal) {
    *are_equal = __match_any_sync(mask, value) == __ballot_sync(mask, true);
    return *are_equal ? mask : 0;
}

#define SMEMCHECK_REDUCTION(name, result)                                                                              \
    template <class T> inline T __reduce_##name##_sync(unsigned mask, T value) {                                       \
        return smemcheck::reduce(mask, value, [](T a, T b) { return (T)(result); });                                   \
    }
SMEMCHECK_REDUCTION(add, a + b)
SMEMCHECK_REDUCTION(min, a < b ? a : b)
SMEMCHECK_REDUCTION(max, a < b ? b : a)
SMEMCHECK_REDUCTION(and, a& b)
SMEMCHECK_REDUCTION(or, a | b)
SMEMCHECK_REDUCTION(xor, a ^ b)

inline void __threadfence() {
#if SMEMCHECK_WATCHED
    SMEMCHECK_SERVICES->fence();
#endif
}
inline void __threadfence_block() { __threadfence(); }
inline void __threadfence_system() { __threadfence(); }
inline void __nanosleep(unsigned) {}
inline void __trap() { smemcheck::trap("__trap()"); }
inline void __brkpt() { smemcheck::trap("a breakpoint"); }
