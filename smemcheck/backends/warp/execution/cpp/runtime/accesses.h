// Every load and store of a watched kernel comes here just before it is made.
#pragma once
#include "scheduler.h"

namespace smemcheck::accesses {

using namespace address_space;

constexpr u32 TIME_SLICE = 4096;  // accesses

// Bytes of device memory. All mappings of dynamic shared memory have the same `offset`.
struct Bytes {
    char* address;
    u64 offset, size;
    u32 born;  // of shared memory: a write before this time does not count. 0 for global memory
};

// A store is judged at the next event, when its value can be seen.
struct PendingStore {
    Bytes bytes;
    Event event;
    bool is_release;
};

inline PendingStore pending;
inline char* previous_bytes;
inline u32 slice_left;
inline const void* last_address;

inline void open() { previous_bytes = reserve(64 * GIB); }

inline void judge_store() {
    const Bytes bytes = pending.bytes;
    const Event& store = pending.event;
    pending.bytes.size = 0;
    races::shadow.for_each(bytes.offset, bytes.size, [&](auto&, races::Cell& cell, u64 offset, u32 size) {
        const char* address = bytes.address + (offset - bytes.offset);
        const u32 before = load_cell(previous_bytes + (offset - bytes.offset), size);
        const u32 value = load_cell(address, size);
        const bool is_change = cell.written < bytes.born || before != value;
        cell.written = now;
        if (is_change) has_progressed = true;
        if (store.action == Action::AtomicUpdate) {
            if (is_change) races::on_atomic_update(cell, store, address, pending.is_release);
        } else if (is_change) {
            races::on_store(cell, store, address, before, value);
        } else {
            races::on_repeated_store(cell, store, address);
        }
    });
    if (pending.is_release) ordering::release();
}

inline void settle() {
    if (pending.bytes.size) judge_store();
    if (undefined::poisoned.size()) undefined::remove_poison();
}

// A read out of bounds is let through, since a GPU mostly survives it too.
__attribute__((noinline)) inline void on_outside(const void* address, u64 size, Action action) {
    const Fault fault = {
        .kind = FaultKind::OutsideMemory, .event = event(action), .place = place_of(address), .range = {0, 0, (i64)size}
    };
    if (action != Action::Read) abandon(fault);
    derail(fault);
}

__attribute__((noinline)) inline void on_bad_subscript(const void* address, Action action) {
    Thread& thread = running();
    if (thread.subscript_location == location())
        derail(
            {.kind = FaultKind::Subscript,
             .event = event(action),
             .place = place_of(address),
             .range = {0, thread.subscript, 1},
             .text = thread.subscripted_type}
        );
    thread.subscript_location = 0;
}

// False for bytes that are out of bounds.
__attribute__((always_inline)) inline bool locate(Bytes& bytes, Action action) {
    using namespace shared_memory;
    u64 start = 0, size = 0;
    const u64 offset = bytes.offset, number = offset >> SLOT_BITS;
    if (offset >= SHARED_SIZE) {
        if (const heap::Allocation* allocation = heap::find(offset); allocation && allocation->is_live)
            start = offset_of(allocation->start), size = allocation->size;
    } else if (number >= TILE_SLOTS) {
        if (running().subscript_location) on_bad_subscript(bytes.address, action);
        if (number - TILE_SLOTS < port->static_count) size = port->statics[number - TILE_SLOTS].size;
        start = offset_of(slot(number)), bytes.born = 1;
    } else {
        const Tile tile = number ? allocators[port->thread].tiles[number] : Tile{.size = launch->requested_bytes};
        start = offset_of(slot(number)) + tile.offset, size = tile.size;
        bytes.offset -= number << SLOT_BITS, bytes.born = larger(tile.born, 1u);
    }
    if (offset >= start && offset + bytes.size <= start + size) return true;
    on_outside(bytes.address, bytes.size, action);
    return false;
}

inline void begin_access(const void* address, u64 alignment) {
    settle();
    if (port->atomicity == Atomicity::None && ++slice_left % TIME_SLICE == 0) scheduler::preempt();
    if (port->exit == Exit::HelperReturn) port->exit = Exit::Unexplained;
    last_address = address;
    if ((u64)address & (alignment - 1))
        abandon(
            {.kind = FaultKind::Misaligned,
             .event = event(Action::Read),
             .place = place_of(address),
             .range = {0, 0, (i64)alignment}}
        );
}

__attribute__((always_inline)) inline void watch_read(const void* address, u64 size) {
    const bool is_atomic = port->atomicity != Atomicity::None;
    const Event read = event(is_atomic ? Action::AtomicRead : Action::Read);
    Bytes bytes = {(char*)address, offset_of(address), size, 0};
    if (!locate(bytes, read.action)) return;
    if (launch->is_traced) trace::add_access(read, bytes.offset, size);
    if (is_atomic)
        ordering::acquire();
    else
        running().has_fenced = false;
    races::shadow.for_each(bytes.offset, size, [&](auto&, races::Cell& cell, u64 offset, u32 cell_size) {
        char* part = bytes.address + (offset - bytes.offset);
        if (cell.written < bytes.born) undefined::on_unwritten_read(part, cell_size);
        races::on_read(cell, read, part);
    });
}

inline void watch_write(void* address, u64 size, Action action) {
    Thread& thread = running();
    // What a thread stores straight after a fence is the flag that announces its work.
    const bool is_release = thread.has_fenced || port->atomicity == Atomicity::Lock;
    if (action == Action::Write && thread.has_fenced) action = Action::Signal;
    if (port->atomicity != Atomicity::None) action = Action::AtomicUpdate;
    thread.has_fenced = false;
    Bytes bytes = {(char*)address, offset_of(address), size, 0};
    locate(bytes, action);
    if (launch->is_traced) trace::add_access(event(action), bytes.offset, size);
    // Whatever becomes of the thread now, the block's stores can be undone.
    races::shadow.for_each(bytes.offset, size, [&](auto& line, races::Cell& cell, u64 offset, u32 cell_size) {
        const u32 before = load_cell(bytes.address + (offset - bytes.offset), cell_size);
        store_cell(previous_bytes + (offset - bytes.offset), cell_size, before);
        if (!cell.written && !bytes.born) cell.initial = before, cell.written = now, line.is_written = true;
    });
    pending = {bytes, event(action), is_release};
}

// Anything outside the address space is a thread's own, a constant, or a structure that Warp built on the host.
inline bool is_device(const void* address) { return offset_of(address) < SIZE; }

inline void read(const void* address, u64 size, u64 alignment) {
    if (!is_device(address)) return;
    begin_access(address, alignment);
    watch_read(address, size);
}

inline void write(void* address, u64 size, u64 alignment) {
    if (!is_device(address) || !size) return;
    begin_access(address, alignment);
    watch_write(address, size, Action::Write);
}

inline void copy(void* to, const void* from, u64 size) {
    if (size && (is_device(to) || is_device(from))) {
        begin_access(from, 1);
        if (is_device(from)) watch_read(from, size);
        if (is_device(to)) watch_write(to, size, Action::Write);
    }
    __builtin_memmove(to, from, size);
}

}  // namespace smemcheck::accesses
