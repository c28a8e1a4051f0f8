// Happens-before within a block. Each synchronisation advances `now`, and orders the events before it.
#pragma once
#include "launch.h"

namespace smemcheck::ordering {

constexpr u32 IN_FLIGHT = ~0u;  // the time of an asynchronous copy that nobody has waited for

// For each lane, the time before which each other lane's events happen before its own.
struct WarpClock {
    u32 all;
    u32 between[WARP_SIZE][WARP_SIZE];

    void join(u32 mask) {
        if (mask == ~0u) {
            all = now;
            return;
        }
        u32 merged[WARP_SIZE] = {};
        for (u32 left = mask; left; left &= left - 1)
            for (u32 lane = 0; lane < WARP_SIZE; ++lane)
                merged[lane] = larger(merged[lane], between[__builtin_ctz(left)][lane]);
        for (u32 left = mask; left; left &= left - 1)
            merged[__builtin_ctz(left)] = now;
        for (u32 left = mask; left; left &= left - 1)
            __builtin_memcpy(between[__builtin_ctz(left)], merged, sizeof(merged));
    }

    bool orders(const Event& earlier, u32 thread) const {
        return earlier.time < larger(all, between[thread % WARP_SIZE][earlier.thread % WARP_SIZE]);
    }
};

// A shuffle or a vote is no memory barrier. But a lane that has arrived there has made its reads.
inline WarpClock for_writes[MAX_WARPS], for_reads[MAX_WARPS];
inline u32 last_barrier, last_synchronization;  // of the block, and of any kind
inline bool has_launch_released, has_block_acquired;

inline void synchronize_block() { last_barrier = last_synchronization = ++now; }

inline void begin_block() {
    if (now > IN_FLIGHT / 2) now = 0, clear(for_writes), clear(for_reads);
    synchronize_block();
    has_block_acquired = false;
}

inline void synchronize_warp(u32 warp, u32 mask, bool orders_writes) {
    last_synchronization = ++now;
    for_reads[warp].join(mask);
    if (orders_writes) for_writes[warp].join(mask);
}

// Which flag or lock a thread goes through is not followed: any release orders its events before any later acquire.
inline void release() { running().released = last_synchronization = ++now, has_launch_released = true; }

inline void acquire() {
    if (has_launch_released) running().acquired = ++now, has_block_acquired = true;
}

// Whether an event happens before what the running thread does now.
inline bool precedes(const Event& earlier) {
    if (earlier.time < last_barrier) return true;
    const u32 thread = port->thread, warp = thread / WARP_SIZE;
    if (earlier.thread == thread) return earlier.time != IN_FLIGHT;
    if (earlier.thread / WARP_SIZE == warp) {
        const WarpClock& clock = earlier.action == Action::Read ? for_reads[warp] : for_writes[warp];
        if (clock.orders(earlier, thread)) return true;
    }
    return earlier.time < smaller(running().acquired, threads[earlier.thread].released);
}

// Stands for all the events of one kind on a cell. Of those that are concurrent, it keeps two threads', from different
// warps if it can: whoever races with any of them then races with one of the two.
struct Witnesses {
    Event first, second;

    void add(const Event& latest) {
        if (precedes(first))
            first = latest;
        else if (first.thread / WARP_SIZE == second.thread / WARP_SIZE || precedes(second))
            second = latest;
    }
};

}  // namespace smemcheck::ordering
