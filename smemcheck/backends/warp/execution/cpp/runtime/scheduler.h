// Runs the threads of one block in turn, each until it has to wait, and resolves barriers and warp collectives.
#pragma once
#include "fibers.h"
#include "ordering.h"
#include "trace.h"
#include "undefined.h"

namespace smemcheck::scheduler {

// Each field has a bit for each lane.
struct Warp {
    u32 live, ready, preempted, started, at_collective;
    u32 skipped;  // ended with no `return` to explain why it passed the later barriers by
};

inline Warp warps[MAX_WARPS];
inline u32 warp_count;
inline JumpBuffer block_end;

inline u32 bit_of(u32 thread) { return 1u << thread % WARP_SIZE; }

template <class Visit> void for_each_lane(u32 warp, u32 mask, Visit visit) {
    for (; mask; mask &= mask - 1)
        visit(threads[warp * WARP_SIZE + __builtin_ctz(mask)], (u32)__builtin_ctz(mask));
}

inline Thread& first_of(u32 warp, u32 mask) { return threads[warp * WARP_SIZE + __builtin_ctz(mask)]; }

inline void wake(u32 warp, u32 mask) {
    for_each_lane(warp, mask, [](Thread& thread, u32) { thread.state = State::Running; });
    warps[warp].at_collective &= ~mask;
    warps[warp].ready |= mask;
}

inline Fault divergence(FaultKind kind, const Thread& arrived, const Thread& absent, u32 count) {
    return {.kind = kind, .event = arrived.waits, .other = absent.waits, .range = {0, count, 1, launch->block_size}};
}

// The lanes of a warp that wait in the same collective as `thread`.
inline u32 partners_of(u32 warp, const Thread& thread) {
    u32 partners = 0;
    for_each_lane(warp, warps[warp].at_collective, [&](Thread& other, u32 lane) {
        const bool is_in_step =
            thread.collective != Collective::ActiveMask || other.waits.location == thread.waits.location;
        if (other.collective == thread.collective && other.mask == thread.mask && is_in_step) partners |= 1u << lane;
    });
    return partners;
}

inline void exchange(u32 warp, u32 group, Collective kind) {
    u64 values[WARP_SIZE];
    u32 votes = 0;
    for_each_lane(warp, group, [&](Thread& thread, u32 lane) {
        values[lane] = thread.value, votes |= (u32)(thread.value & 1) << lane;
    });
    for_each_lane(warp, group, [&](Thread& thread, u32 lane) {
        thread.has_source = kind != Collective::Shuffle || group >> thread.source_lane & 1;
        thread.value = kind == Collective::Vote ? votes : kind == Collective::ActiveMask ? group : 0;
        if (kind == Collective::Shuffle && thread.has_source) thread.value = values[thread.source_lane];
        if (kind == Collective::Match)
            for_each_lane(warp, group, [&](Thread&, u32 other) {
                thread.value |= (u32)(values[other] == values[lane]) << other;
            });
    });
    wake(warp, group);
}

// A collective goes ahead when every lane of its mask that has not ended is there.
inline void try_collective(u32 warp, const Thread& thread) {
    const Warp& lanes = warps[warp];
    const u32 mask = thread.mask, group = mask & lanes.live;
    if (thread.collective == Collective::ActiveMask || group & ~lanes.at_collective) return;
    if (partners_of(warp, thread) != group) return;
    if (mask & lanes.skipped)
        derail(divergence(
            FaultKind::DivergentCollective, thread, first_of(warp, mask & lanes.skipped), __builtin_popcount(group)
        ));
    ordering::synchronize_warp(warp, mask, thread.collective == Collective::Sync);
    exchange(warp, group, thread.collective);
}

// All live threads wait at a barrier. As on a GPU, they go on even if it is not the same one.
inline void release_barrier() {
    const Thread *first = nullptr, *absent = nullptr;
    u32 arrived = 0, votes = 0;
    for (u32 warp = 0; warp < warp_count; ++warp) {
        if (warps[warp].skipped && !absent) absent = &first_of(warp, warps[warp].skipped);
        for_each_lane(warp, warps[warp].live, [&](Thread& thread, u32) {
            if (!first) first = &thread;
            votes += thread.value;
            if (thread.waits.location == first->waits.location && thread.barrier == first->barrier)
                ++arrived;
            else if (!absent || absent->state == State::Exited)
                absent = &thread;
        });
    }
    if (absent) derail(divergence(FaultKind::DivergentBarrier, *first, *absent, arrived));
    trace::add({first->waits});
    ordering::synchronize_block();
    for (u32 warp = 0; warp < warp_count; ++warp) {
        for_each_lane(warp, warps[warp].live, [&](Thread& thread, u32) { thread.value = votes; });
        wake(warp, warps[warp].live);
    }
}

// No thread is ready. Makes some ready, or ends the block.
inline void resolve() {
    u32 live = 0, woken = 0;
    for (u32 warp = 0; warp < warp_count; ++warp) {
        Warp& lanes = warps[warp];
        for_each_lane(warp, lanes.at_collective, [&](Thread& thread, u32) {
            if (thread.state == State::AtCollective && thread.collective == Collective::ActiveMask)
                exchange(warp, partners_of(warp, thread), Collective::ActiveMask);
        });
        lanes.ready |= lanes.preempted;
        lanes.preempted = 0;
        live |= lanes.live, woken |= lanes.ready;
    }
    if (!live) _longjmp(&block_end, 1);
    if (woken) return;
    for (u32 warp = 0; warp < warp_count; ++warp) {
        if (!warps[warp].at_collective) continue;
        const Thread& thread = first_of(warp, warps[warp].at_collective);
        const u32 partners = partners_of(warp, thread), absent = thread.mask & warps[warp].live & ~partners;
        abandon(
            divergence(FaultKind::DivergentCollective, thread, first_of(warp, absent), __builtin_popcount(partners))
        );
    }
    release_barrier();
}

// A warp runs for as long as any of its lanes can, so the first warp gets as far ahead as barriers let it.
[[noreturn]] inline void run_next() {
    u32 warp = port->thread / WARP_SIZE;
    while (!warps[warp].ready)
        if (++warp == warp_count) {
            for (warp = 0; warp < warp_count && !warps[warp].ready;)
                ++warp;
            if (warp == warp_count) resolve(), warp = 0;
        }
    Warp& lanes = warps[warp];
    const u32 thread = port->thread = warp * WARP_SIZE + __builtin_ctz(lanes.ready);
    const bool has_started = lanes.started & bit_of(thread);
    lanes.ready &= ~bit_of(thread);
    lanes.started |= bit_of(thread);
    _longjmp(has_started ? &fibers::all[thread].paused : &fibers::all[thread].start, 1);
}

__attribute__((noinline)) inline void pause() {
    const u64 path = port->path;
    const u32 site = port->site;
    const Exit exit = port->exit;
    if (!_setjmp(&fibers::all[port->thread].paused)) run_next();
    port->path = path, port->site = site, port->exit = exit;
}

// Lets the others run, since this thread may be spinning until one of them has.
inline void preempt() {
    warps[port->thread / WARP_SIZE].preempted |= bit_of(port->thread);
    pause();
}

inline u32 barrier(u32 identity, bool predicate) {
    Thread& thread = running();
    thread.state = State::AtBarrier, thread.waits = event(Action::Wait);
    thread.barrier = identity, thread.value = predicate;
    pause();
    return thread.value;
}

inline u64 collective(Collective kind, u32 mask, u64 value, u32 source_lane, bool is_users) {
    Thread& thread = running();
    const u32 warp = port->thread / WARP_SIZE;
    thread.waits = event(Action::Collective);
    if (kind != Collective::ActiveMask && !(mask & bit_of(port->thread)))
        abandon({.kind = FaultKind::OutsideOwnMask, .event = thread.waits, .range = {0, mask}});
    thread.state = State::AtCollective, thread.collective = kind;
    thread.mask = mask, thread.value = value, thread.source_lane = source_lane;
    warps[warp].at_collective |= bit_of(port->thread);
    try_collective(warp, thread);
    pause();
    return thread.has_source || !is_users ? thread.value : undefined::from_absent_lane(warp * WARP_SIZE + source_lane);
}

[[noreturn]] inline void end_thread() {
    const u32 warp = port->thread / WARP_SIZE;
    running().state = State::Exited, running().waits = event(Action::Exit);
    warps[warp].live &= ~bit_of(port->thread);
    // A thread past the end of the grid has run no statement.
    if (port->exit == Exit::Unexplained && port->site) warps[warp].skipped |= bit_of(port->thread);
    for_each_lane(warp, warps[warp].at_collective, [&](Thread& thread, u32) {
        if (thread.state == State::AtCollective) try_collective(warp, thread);
    });
    run_next();
}

inline void run_threads() {
    warp_count = (launch->block_size + WARP_SIZE - 1) / WARP_SIZE;
    for (u32 warp = 0; warp < warp_count; ++warp) {
        const u32 lanes = ~0u >> (WARP_SIZE - smaller(WARP_SIZE, launch->block_size - warp * WARP_SIZE));
        warps[warp] = {.live = lanes, .ready = lanes};
    }
    __builtin_memset(threads, 0, launch->block_size * sizeof(Thread));
    port->thread = 0;
    if (!_setjmp(&block_end)) run_next();
}

}  // namespace smemcheck::scheduler
