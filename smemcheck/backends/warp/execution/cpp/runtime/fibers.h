// A stack for each thread of a block, and the switch between them. Warp's compiler has no assembler.
#pragma once
#include "launch.h"

namespace smemcheck::fibers {

// Less than a huge page, and three times the local memory that CUDA gives a thread.
constexpr u64 STACK_SIZE = 1536 * KIB, STRIDE = 2 * MIB;

struct Fiber {
    JumpBuffer start, paused;
};

inline char* stacks;
inline Fiber* all;
inline u32 count;
inline JumpBuffer creator;

inline void open() {
    stacks = reserve(MAX_THREADS * STRIDE, PROT_NONE);
    all = (Fiber*)reserve(MAX_THREADS * sizeof(Fiber));
}

inline bool is_near_a_stack(const void* address) { return (u64)((const char*)address - stacks) < MAX_THREADS * STRIDE; }

// This frame stays at the top of its stack for good, so that a fiber can be started afresh from any state.
__attribute__((noinline)) inline void wait_for_start(Fiber* fiber, void (*body)(), volatile char*) {
    if (!_setjmp(&fiber->start)) _longjmp(&creator, 1);
    body();
}

// An allocation of the right size moves the stack pointer anywhere.
__attribute__((noinline, optnone)) inline void create(Fiber* fiber, char* top, void (*body)()) {
    char here;
    wait_for_start(fiber, body, (char*)__builtin_alloca(&here - top));
}

// `body` must never return.
inline void provide(u32 needed, void (*body)()) {
    for (; count < needed; ++count) {
        char* end = stacks + (count + 1) * STRIDE;
        mprotect(end - STACK_SIZE, STACK_SIZE, PROT_READ_WRITE);
        // The tops are staggered, or they would all compete for the same lines of the processor's cache.
        if (!_setjmp(&creator)) create(all + count, end - 4 * KIB - count % 256 * 320, body);
    }
}

}  // namespace smemcheck::fibers
