// BVH and mesh queries. Those of one kind share a static stack, so starting one ruins any that is still open.
#pragma once
#include "shared_memory.h"

namespace smemcheck::queries {

constexpr u32 MAX_STACKS = 8;  // Warp has four

// The query that a thread last started on a stack.
struct Owner {
    const void* stack;
    u32 query;
    Event start;
};

inline Owner owners[MAX_THREADS][MAX_STACKS];

inline Owner& owner_of(const void* stack) {
    Owner* owner = owners[port->thread];
    while (owner->stack && owner->stack != stack && owner < owners[port->thread] + MAX_STACKS - 1)
        ++owner;
    return *owner;
}

inline void begin_thread() {
    if (owners[port->thread][0].stack) clear(owners[port->thread]);
}

inline void started(const void* stack, u32 query) { owner_of(stack) = {stack, query, event(Action::Write)}; }

inline void used(const void* stack, u32 query) {
    const Owner& owner = owner_of(stack);
    // The traversal may never end from here.
    if (owner.stack == stack && owner.query != query)
        abandon(
            {.kind = FaultKind::QueryOverwritten,
             .event = owner.start,
             .other = event(Action::Read),
             .place = place_of(stack)}
        );
}

}  // namespace smemcheck::queries
