// Races between blocks: two store different values in one element, or one stores where another updates atomically.
#pragma once
#include "races.h"

namespace smemcheck::block_races {

struct Writer {
    u64 location;
    u32 block;  // plus 1
    u16 thread;
    Action action;

    Writer byte(u32) const { return *this; }
};

inline Shadow<Writer> writers;

inline bool is_conflict(const Writer& earlier, const races::Cell& cell, const Event& later, bool has_changed) {
    if (!earlier.block || ordering::has_block_acquired) return false;
    const bool was_atomic = earlier.action == Action::AtomicUpdate, is_atomic = later.action == Action::AtomicUpdate;
    if (!was_atomic) return has_changed;
    // The last block to count on a counter may reset it.
    const bool is_reset = cell.was_updated && !races::histories[cell.history].updates.first.time;
    return !is_atomic && !is_reset;
}

// Only the values that a block leaves behind count.
inline void end_block() {
    races::shadow.for_each_written([](const races::Cell& cell, u64 offset, u32 size) {
        const Event later = cell.written && offset >= address_space::SHARED_SIZE ? races::last_write(cell) : Event{};
        if (!later.time) return;
        const char* address = address_space::base + offset;
        const bool has_changed = load_cell(address, size) != cell.initial;
        writers.for_each(offset, size, [&](auto&, Writer& earlier, u64, u32) {
            if (is_conflict(earlier, cell, later, has_changed)) {
                const Event other = {earlier.location, 1, earlier.thread, earlier.action};
                report(
                    {.kind = FaultKind::BlockRace,
                     .event = later,
                     .other = other,
                     .other_block = earlier.block - 1ull,
                     .place = place_of(address)}
                );
            }
            earlier = {later.location, (u32)port->block + 1, later.thread, later.action};
        });
    });
}

}  // namespace smemcheck::block_races
