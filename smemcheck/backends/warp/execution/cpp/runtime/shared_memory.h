// Shared memory, with the layout that Warp's allocator gives it on a GPU.
//
// The dynamic bytes are mapped once for each depth of the allocator's stack. So tiles that share bytes on a GPU share
// them here, and yet a pointer tells which tile it was derived from. Each static array has a slot to itself.
#pragma once
#include "heap.h"
#include "launch.h"

namespace smemcheck::shared_memory {

using namespace address_space;

constexpr u32 TILE_SLOTS = 1024, TILE_ALIGNMENT = 16;  // slot 0 is `extern __shared__`
constexpr u64 CAPACITY = MIB, SLOT_MARGIN = CAPACITY / 2;

struct Tile {
    u64 location;
    u32 offset, size;
    u32 born;  // bytes that were written before this time were written for another tile
    bool is_gradient;
};

// Every thread runs the allocator for itself. Warp frees by size and not in order, so a freed entry stays readable.
struct Allocator {
    u32 depth, top, count;
    Tile tiles[TILE_SLOTS];
};

struct Birth {
    u64 location;
    u32 time;
};

inline Allocator* allocators;
inline Pool<Birth> births;  // of the block's allocations, in the order in which each thread makes them
inline u32 mapped_tile_slots, mapped_static_slots, used_bytes;
inline int owner;

inline char* slot(u64 number) { return base + (number << SLOT_BITS) + SLOT_MARGIN; }

inline void open() {
    allocators = (Allocator*)reserve(MAX_THREADS * sizeof(Allocator));
    births.open(16 * GIB);
}

// A forked process would share the mapping with its parent.
inline void begin_launch() {
    if (owner == getpid()) return;
    owner = getpid();
    mmap(slot(0), CAPACITY, PROT_READ_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    mapped_tile_slots = 1;
}

inline void map_static_slots() {
    for (; mapped_static_slots < port->static_count; ++mapped_static_slots)
        mprotect(slot(TILE_SLOTS + mapped_static_slots), CAPACITY, PROT_READ_WRITE);
}

inline void begin_block() {
    __builtin_memset(slot(0), 0, smaller<u64>(larger(used_bytes, launch->requested_bytes), CAPACITY));
    for (u32 number = 0; number < port->static_count; ++number)
        __builtin_memset(slot(TILE_SLOTS + number), 0, port->statics[number].size);
    used_bytes = 0;
    births.empty();
    for (u32 thread = 0; thread < launch->block_size; ++thread)
        allocators[thread].depth = allocators[thread].top = allocators[thread].count = 0;
}

[[noreturn]] inline void refuse(const char* what) {
    abandon({.kind = FaultKind::Unsupported, .event = event(Action::Write), .text = what});
}

inline void* static_shared(StaticArray array) {
    if (port->static_count == MAX_STATIC_ARRAYS) refuse("more than 512 __shared__ variables");
    if (array.size > CAPACITY) refuse("a __shared__ variable of more than 1 MiB");
    array.location = location();
    port->statics[port->static_count++] = array;
    map_static_slots();
    return __builtin_memset(slot(TILE_SLOTS + port->static_count - 1), 0, array.size);
}

inline void reset_tiles() { allocators[port->thread].depth = allocators[port->thread].top = 0; }

// When the first thread made this allocation. Threads that allocate differently cannot be compared.
inline u32 birth_time(u32 count) {
    if (count == births.size()) *births.add() = {location(), ++now};
    return births[count].location == location() ? births[count].time : 0;
}

inline Place place_in(const Tile& tile, i64 offset) {
    const Space space = tile.is_gradient ? Space::TileGradient : Space::Tile;
    return {.space = space, .origin = tile.location, .size = tile.size, .offset = offset - tile.offset};
}

inline void* allocate_tile(int size) {
    Allocator& allocator = allocators[port->thread];
    const u32 aligned = ((size < 0 ? -size : size) + TILE_ALIGNMENT - 1) / TILE_ALIGNMENT * TILE_ALIGNMENT;
    if (size < 0) {
        allocator.top -= smaller(aligned, allocator.top);
        allocator.depth -= allocator.depth > 0;
        return nullptr;
    }
    const u32 depth = ++allocator.depth;
    if (depth == TILE_SLOTS) refuse("more than 1,023 shared tiles at a time");
    if (allocator.top + aligned > CAPACITY) refuse("more than 1 MiB of shared tiles");
    if (depth == mapped_tile_slots) mremap(slot(0), 0, CAPACITY, MREMAP_TO_FIXED, slot(mapped_tile_slots++));

    Tile& tile = allocator.tiles[depth];
    const bool is_gradient = depth > 1 && allocator.tiles[depth - 1].location == location();
    tile = {location(), allocator.top, (u32)size, birth_time(allocator.count++), is_gradient};
    allocator.top += aligned;
    used_bytes = larger(used_bytes, allocator.top);
    if (tile.offset + tile.size > launch->requested_bytes) {
        const Range range = {0, tile.offset, tile.size, launch->requested_bytes};
        report(
            {.kind = FaultKind::PastRequest,
             .event = event(Action::Write),
             .place = place_in(tile, tile.offset),
             .range = range}
        );
    }
    return slot(depth) + tile.offset;
}

}  // namespace smemcheck::shared_memory

namespace smemcheck {

// The tile or the array from which the running thread derived an address.
inline Place place_of(const void* address) {
    using namespace shared_memory;
    const u64 offset = offset_of(address), number = offset >> SLOT_BITS;
    if (offset >= SHARED_SIZE) {
        const heap::Allocation* allocation = heap::find(offset);
        if (!allocation) return {.offset = (i64)address};
        const Space space = allocation->is_live ? Space::Global : Space::Freed;
        return {
            .space = space,
            .origin = (u64)allocation->start,
            .size = allocation->size,
            .offset = (const char*)address - allocation->start
        };
    }
    const i64 within = (const char*)address - slot(number);
    if (number == 0) return {.space = Space::Dynamic, .size = launch->requested_bytes, .offset = within};
    if (number < TILE_SLOTS) return place_in(allocators[port->thread].tiles[number], within);
    if (number - TILE_SLOTS >= port->static_count) return {.offset = (i64)address};
    const StaticArray& array = port->statics[number - TILE_SLOTS];
    return {
        .space = array.is_users ? Space::Static : Space::Scratch,
        .element_size = array.element_size,
        .origin = array.location,
        .name = array.name,
        .size = array.size,
        .offset = within
    };
}

}  // namespace smemcheck
