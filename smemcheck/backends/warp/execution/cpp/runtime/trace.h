// A list of every access to shared memory and every block barrier, for a launch that asks for one.
#pragma once
#include "shared_memory.h"

namespace smemcheck::trace {

inline Pool<TraceEntry> entries;

inline void open() { entries.open(16 * GIB); }

inline void add(TraceEntry entry) {
    if (!launch->is_traced || port->is_replay) return;
    *entries.add() = entry;
    launch->trace = entries.begin(), launch->trace_count = entries.size();
}

// `offset` is in the address space, where dynamic shared memory has its first mapping.
inline void add_access(const Event& event, u64 offset, u64 size) {
    using namespace shared_memory;
    if (offset >= SHARED_SIZE) return;
    const u32 number = offset >> SLOT_BITS;
    add({event, number ? number - TILE_SLOTS + 1 : 0, (u32)(offset - offset_of(slot(number))), size});
}

}  // namespace smemcheck::trace
