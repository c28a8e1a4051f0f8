// A launch as Python describes it, the faults that go back, and the state of its threads.
#pragma once
#include "system.h"

namespace smemcheck {

constexpr u32 MAX_THREADS = 1024, MAX_WARPS = MAX_THREADS / WARP_SIZE, MAX_FAULTS = 256;

// The structures down to `Launch` are mirrored in runtime.py.
enum class Action : u8 { Read, Write, AtomicRead, AtomicUpdate, AsyncWrite, Signal, Wait, Collective, Exit };
enum class Space : u32 { Unknown, Global, Freed, Tile, TileGradient, Static, Scratch, Dynamic };
enum class Status : u32 { Finished, Paused, Abandoned };

// What one thread did, and where. A location is a call path followed by a site.
struct Event {
    u64 location;
    u32 time;  // 0 for no event
    u16 thread;
    Action action;
};

// A byte of a tile or an array.
struct Place {
    Space space;
    u32 element_size;
    u64 origin;  // a global allocation's address, or the location that made shared memory
    const char* name;
    u64 size;
    i64 offset;
};

struct Fault {
    FaultKind kind;
    Event event, other;
    u64 block, other_block;
    Place place;
    Range range;
    const char* text;
};

// An access to shared memory, or a barrier.
struct TraceEntry {
    Event event;
    u32 variable;  // 0 for dynamic shared memory, else the number of a static variable
    u32 offset;
    u64 size;
};

struct Launch {
    void (*entry)(void** arguments, u64 first, u64 end);
    Port* port;
    void** arguments;
    u64 thread_count, next_block, end_block;
    u32 grid_size, block_size, requested_bytes, site_bits;
    u32 is_watched, os_thread;
    u32 stuck_ticks, slow_ticks;  // how long a block may run with no progress, and at all
    u32 fault_count, is_traced;
    Fault* faults;
    TraceEntry* trace;
    u64 trace_count;
};

enum class State : u8 { Running, AtBarrier, AtCollective, Exited };

struct Thread {
    State state;
    Event waits;
    // What it waits with.
    u32 barrier, mask, source_lane;
    Collective collective;
    u64 value;
    bool has_source;
    // When it last published its accesses through a fence or a lock, and when it last took up those of others.
    u32 released, acquired;
    bool has_fenced;
    // The subscript of a C array that is out of range, until the access shows which array it is.
    u64 subscript_location;
    i64 subscript;
    const char* subscripted_type;
};

inline Launch* launch;
inline Port* port;
inline Thread threads[MAX_THREADS];
inline u32 now;  // counts synchronisations
inline JumpBuffer abandonment;
inline volatile bool has_progressed;
// After a barrier has diverged or an index has gone astray, the rest of the block's faults only follow from that.
inline bool is_derailed;

inline Thread& running() { return threads[port->thread]; }
inline u64 location() { return port->path << launch->site_bits | port->site; }
inline Event event(Action action) { return {location(), now, (u16)port->thread, action}; }

inline bool is_between_warps(const Fault& fault) {
    return fault.event.thread / WARP_SIZE != fault.other.thread / WARP_SIZE;
}

// Keeps one fault for each pair of locations. A race between warps is the graver witness.
inline void report(Fault fault) {
    if (is_derailed || port->is_replay) return;
    fault.block = port->block;
    if (fault.kind != FaultKind::BlockRace) fault.other_block = port->block;
    for (u32 number = 0; number < launch->fault_count; ++number) {
        Fault& known = launch->faults[number];
        if (known.kind != fault.kind || known.event.location != fault.event.location) continue;
        if (known.other.location != fault.other.location) continue;
        if (fault.kind == FaultKind::Race && is_between_warps(fault) && !is_between_warps(known)) known = fault;
        return;
    }
    if (launch->fault_count < MAX_FAULTS) launch->faults[launch->fault_count++] = fault;
}

inline void derail(const Fault& fault) {
    report(fault);
    is_derailed = true;
}

[[noreturn]] inline void abandon(const Fault& fault) {
    report(fault);
    _longjmp(&abandonment, 1);
}

}  // namespace smemcheck
