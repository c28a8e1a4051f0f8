// Values that are undefined on a GPU: unwritten shared memory, and a shuffle from an absent lane.
//
// Reading one is no fault in itself, since padding is copied and dropped all the time. So the block is run again with
// other values in their place, and the read is reported only if the block's results change.
#pragma once
#include "races.h"

namespace smemcheck::undefined {

constexpr u32 MAX_SOURCES = 64, EVERY_SOURCE = ~0u;
// As floats: NaN, a large positive and a large negative number. A minimum or a maximum ignores two of the three.
constexpr u8 PATTERNS[] = {0xff, 0x5f, 0xdf};

struct Saved {
    void* address;
    u32 size, value;
    Event write;
};

inline Fault sources[MAX_SOURCES];  // the block's first read of an undefined value at each location
inline u32 source_count;
inline u32 tried_source;
inline u8 pattern;
inline Pool<Saved> poisoned, results;

inline void open() {
    poisoned.open(GIB);
    results.open(256 * GIB);
}

// Whether the running statement is to get the pattern.
inline bool is_tried() { return tried_source == EVERY_SOURCE || sources[tried_source].event.location == location(); }

inline bool is_new_source(FaultKind kind) {
    const auto is_here = [kind](const Fault& fault) {
        return fault.kind == kind && fault.event.location == location();
    };
    for (u32 number = source_count; number--;)
        if (is_here(sources[number])) return false;
    for (u32 number = 0; number < launch->fault_count; ++number)
        if (is_here(launch->faults[number])) return false;
    return source_count < MAX_SOURCES;  // the rest are tried along with these
}

__attribute__((noinline)) inline void on_unwritten_read(void* address, u32 size) {
    if (!port->is_replay) {
        if (is_new_source(FaultKind::UnwrittenRead))
            sources[source_count++] = {
                .kind = FaultKind::UnwrittenRead, .event = event(Action::Read), .place = place_of(address)
            };
    } else if (is_tried()) {
        *poisoned.add() = {address, size, load_cell(address, size)};
        __builtin_memset(address, pattern, size);
    }
}

// The pattern is for one read alone.
inline void remove_poison() {
    for (const Saved& saved : poisoned)
        store_cell(saved.address, saved.size, saved.value);
    poisoned.empty();
}

inline u64 from_absent_lane(u32 source_thread) {
    if (port->is_replay) return is_tried() ? pattern * 0x0101010101010101ull : 0;
    if (is_new_source(FaultKind::InactiveLane))
        sources[source_count++] = {
            .kind = FaultKind::InactiveLane, .event = event(Action::Collective), .other = {.thread = (u16)source_thread}
        };
    return 0;
}

// Puts global memory back as the block found it, and returns a hash of what the block had changed.
inline u64 undo_block(bool keeps_results) {
    u64 hash = 0;
    races::shadow.for_each_written([&](const races::Cell& cell, u64 offset, u32 size) {
        if (!cell.written || offset < address_space::SHARED_SIZE) return;
        u8* bytes = (u8*)address_space::base + offset;
        if (keeps_results) *results.add() = {bytes, size, load_cell(bytes, size), races::last_write(cell)};
        // By byte, since another run may split its cells differently.
        for (u32 byte = 0; byte < size; ++byte) {
            if (bytes[byte] == (u8)(cell.initial >> 8 * byte)) continue;
            const u64 mixed = ((offset + byte) << 8 | bytes[byte]) * 0x9e3779b97f4a7c15ull;
            hash += (mixed ^ mixed >> 29) * 0xbf58476d1ce4e5b9ull;
        }
        store_cell(bytes, size, cell.initial);
    });
    return hash;
}

// The first of the block's stores that has now come out differently.
inline Event changed_store() {
    for (const Saved& saved : results)
        if (load_cell(saved.address, saved.size) != saved.value) return saved.write;
    return {};
}

// `run_block` returns false if the block did not reach its end.
template <class RunBlock> void report_those_that_matter(RunBlock run_block) {
    const u64 expected = undo_block(true);
    Event changed = {};
    const auto changes_results = [&](u32 source) {
        tried_source = source;
        for (u8 each : PATTERNS) {
            pattern = each;
            const bool has_ended = run_block();
            poisoned.empty();
            changed = has_ended ? changed_store() : Event{};
            if (undo_block(false) != expected || !has_ended) return true;
        }
        return false;
    };
    port->is_replay = true;
    u32 blamed = EVERY_SOURCE;
    if (changes_results(EVERY_SOURCE)) {
        for (blamed = 0; blamed < source_count && !changes_results(blamed);)
            ++blamed;
        blamed %= source_count;
    }
    port->is_replay = is_derailed = false;
    if (blamed != EVERY_SOURCE) {
        if (sources[blamed].kind == FaultKind::UnwrittenRead) sources[blamed].other = changed;
        report(sources[blamed]);
    }
    for (const Saved& saved : results)
        store_cell(saved.address, saved.size, saved.value);
    results.empty();
}

}  // namespace smemcheck::undefined
