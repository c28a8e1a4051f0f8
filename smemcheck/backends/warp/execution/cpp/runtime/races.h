// Races between the threads of one block. A store that changes nothing races only with one that changes something.
#pragma once
#include "ordering.h"
#include "shadow.h"
#include "shared_memory.h"

namespace smemcheck::races {

using ordering::precedes;
using ordering::Witnesses;

// What has happened to a cell since its last store that changed it, other than reads. Few cells have any.
struct History {
    Witnesses repeats;  // stores of the value that was there
    Witnesses updates;  // atomics that changed it
    u32 repeaters;      // a number in `thread_sets`, or 0
    u32 dispute;        // a number in `disputes`, or 0
};

// A store over another thread's. Where all threads run the same statements, this one goes on to store the other's value
// as well. The cell then ends with that value in any order, and there is a race only if it is used in the meantime.
struct Dispute {
    Event earlier, later;
    const void* address;
    u32 value;  // the earlier store's
    bool is_settled;
};

struct ThreadSet {
    u32 bits[MAX_WARPS];
};

inline Pool<History> histories;
inline Pool<ThreadSet> thread_sets;
inline Pool<Dispute> disputes;

struct Cell {
    Event store;
    Witnesses reads;
    u32 history;  // a number in `histories`, or 0
    u32 written;  // the time of the latest write of any kind
    u32 initial;  // its value before this block first wrote it
    bool was_updated;
    bool was_read;  // before a store, with no barrier between

    Cell byte(u32 position) const {
        Cell part = *this;
        part.initial = initial >> 8 * position & 0xff;
        if (history) part.history = histories.size(), *histories.add() = histories[history];
        return part;
    }

    // Where the thread of `store` read it just before, or 0. An event with no time holds that, so a cell stays 64 B.
    u64 read_before_store() const { return reads.second.time ? 0 : reads.second.location; }

    History& own_history() {
        if (!history) history = histories.size(), histories.add();
        return histories[history];
    }
};

inline Shadow<Cell> shadow;

inline void open() {
    shadow.open();
    histories.open(256 * GIB);
    thread_sets.open(256 * GIB);
    disputes.open(256 * GIB);
}

inline void begin_block() {
    shadow.empty();
    histories.empty(), histories.add();
    thread_sets.empty(), thread_sets.add();
    disputes.empty(), disputes.add();
}

// The block's last plain store in a cell, or else its last atomic.
inline Event last_write(const Cell& cell) {
    const History& history = histories[cell.history];
    if (cell.store.time) return cell.store;
    return history.repeats.first.time ? history.repeats.first : history.updates.first;
}

__attribute__((noinline)) inline void report_race(const Event& earlier, const Event& later, const void* address) {
    report({.kind = FaultKind::Race, .event = later, .other = earlier, .place = place_of(address)});
}

inline void check(const Event& earlier, const Event& later, const void* address) {
    if (!precedes(earlier)) report_race(earlier, later, address);
}

inline void check(const Witnesses& earlier, const Event& later, const void* address) {
    check(earlier.first, later, address);
    check(earlier.second, later, address);
}

inline void report_race(const Dispute& dispute) { report_race(dispute.earlier, dispute.later, dispute.address); }

inline void on_use(const History& history) {
    const Dispute& dispute = disputes[history.dispute];
    if (history.dispute && !(dispute.is_settled && precedes(dispute.earlier) && precedes(dispute.later)))
        report_race(dispute);
}

inline void end_block() {
    for (const Dispute& dispute : disputes)
        if (dispute.later.time && !dispute.is_settled) report_race(dispute);
}

// A thread that has stored the same value itself reads that value, whichever store comes first.
inline bool has_repeated_store(const Cell& cell) {
    if (!cell.history) return false;
    const History& history = histories[cell.history];
    const u32 thread = port->thread;
    const auto is_seen = [](const Event& repeat) { return repeat.time && precedes(repeat); };
    return thread_sets[history.repeaters].bits[thread / WARP_SIZE] >> thread % WARP_SIZE & 1 ||
           is_seen(history.repeats.first) || is_seen(history.repeats.second);
}

inline void on_read(Cell& cell, const Event& read, const void* address) {
    if (cell.history) on_use(histories[cell.history]);
    if (cell.store.action == Action::Signal)
        ordering::acquire();
    else if (!precedes(cell.store) && !has_repeated_store(cell))
        report_race(cell.store, read, address);
    if (cell.history && read.action == Action::Read) {
        const Witnesses& updates = histories[cell.history].updates;
        // Polling a flag that another thread set after a fence is how that thread's work is taken up.
        if (updates.first.time && threads[updates.first.thread].released >= updates.first.time)
            ordering::acquire();
        else
            check(updates, read, address);
    }
    cell.reads.add(read);
}

inline void on_atomic_update(Cell& cell, const Event& update, const void* address, bool is_release) {
    History& history = cell.own_history();
    on_use(history);
    check(history.repeats, update, address);
    if (!is_release && cell.reads.first.action == Action::Read) check(cell.reads.first, update, address);
    if (!is_release && cell.reads.second.action == Action::Read) check(cell.reads.second, update, address);
    history.updates.add(update);
    cell.was_updated = true;
}

inline void on_repeated_store(Cell& cell, const Event& store, const void* address) {
    History& history = cell.own_history();
    check(history.updates, store, address);
    history.repeats.add(store);
    if (precedes(cell.store)) return;
    // In another order, this is the store that changes what the first thread to store had read.
    if (const u64 location = cell.read_before_store())
        check(Event{location, cell.store.time, cell.store.thread, Action::Read}, store, address);
    if (!history.repeaters) history.repeaters = thread_sets.size(), thread_sets.add();
    thread_sets[history.repeaters].bits[store.thread / WARP_SIZE] |= 1u << store.thread % WARP_SIZE;
}

__attribute__((noinline)) inline void on_rival_store(Cell& cell, const Dispute& rivalry) {
    History& history = cell.own_history();
    const bool is_open = history.dispute && !disputes[history.dispute].is_settled;
    if (is_open && disputes[history.dispute].later.thread == rivalry.later.thread) return;
    if (is_open || cell.was_read || rivalry.later.action != Action::Write) return report_race(rivalry);
    if (!history.dispute) history.dispute = disputes.size(), disputes.add();
    disputes[history.dispute] = rivalry;
}

// Whether the store brings back the value that its thread had overwritten.
inline bool settles_dispute(Cell& cell, const Event& store, const void* address, u32 value) {
    const History& history = histories[cell.history];
    Dispute& dispute = disputes[history.dispute];
    const bool is_in_time = dispute.later.thread == store.thread && !precedes(dispute.earlier);
    if (dispute.is_settled || !is_in_time || history.repeats.first.time || dispute.value != value) return false;
    dispute.is_settled = true;
    cell.store = dispute.earlier;
    if (cell.read_before_store()) clear(cell.reads.second);
    on_repeated_store(cell, store, address);
    return true;
}

inline void on_store(Cell& cell, const Event& store, const void* address, u32 before, u32 value) {
    const auto compare = [&](const Event& earlier) {
        if (!precedes(earlier)) on_rival_store(cell, {earlier, store, address, before, false});
    };
    if (store.action != Action::Signal) check(cell.reads, store, address);
    if (cell.history && settles_dispute(cell, store, address, value)) return;
    cell.was_read |= cell.reads.first.time >= ordering::last_barrier;
    compare(cell.store);
    if (cell.history) {
        History& history = histories[cell.history];
        compare(history.repeats.first), compare(history.repeats.second);
        check(history.updates, store, address);
        history = {.dispute = history.dispute};
    }
    const Event& read = cell.reads.first;
    const bool is_own =
        read.thread == store.thread && read.time >= ordering::last_synchronization && read.action == Action::Read;
    cell.store = store;
    cell.reads = {.second = {.location = is_own && store.action == Action::Write ? read.location : 0}};
}

}  // namespace smemcheck::races
