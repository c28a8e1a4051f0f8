// Global memory. Each allocation is followed by a gap at least as large as itself.
#pragma once
#include "address_space.h"

namespace smemcheck::heap {

using namespace address_space;

constexpr u64 ALIGNMENT = 256;  // as CUDA's allocators have it

struct Allocation {
    char* start;
    u64 size;
    u32 next_free;  // a slot's number plus 1
    bool is_live;
};

// Slots of one power of two. Freed ones are reused oldest first, so that a stale pointer stays recognisable.
struct SizeClass {
    Pool<Allocation> slots;
    u64 mapped;
    u32 first_free, last_free;
};

inline SizeClass classes[CLASSES];

inline void open() {
    for (u32 number = 0; number < CLASSES; ++number)
        classes[number].slots.open(sizeof(Allocation) << (CLASS_BITS - SMALLEST_CLASS - number));
}

inline char* start_of_class(u32 number) { return base + HEAP_OFFSET + ((u64)number << CLASS_BITS); }

// The allocation in whose slot an offset into the address space lies.
inline Allocation* find(u64 offset) {
    const u64 number = (offset - HEAP_OFFSET) >> CLASS_BITS;
    if (number >= CLASSES) return nullptr;
    const u64 slot = offset % (1ull << CLASS_BITS) >> (SMALLEST_CLASS + number);
    return slot < classes[number].slots.size() ? &classes[number].slots[slot] : nullptr;
}

inline Allocation* add_slot(u32 number) {
    SizeClass& sized = classes[number];
    const u64 slot_size = 1ull << (SMALLEST_CLASS + number), slot = sized.slots.size(), end = (slot + 1) * slot_size;
    if (end > 1ull << CLASS_BITS) return nullptr;
    if (end > sized.mapped) {
        const u64 more = larger(slot_size, 64 * KIB);
        if (mprotect(start_of_class(number) + sized.mapped, more, PROT_READ_WRITE)) return nullptr;
        sized.mapped += more;
    }
    // A quarter of the slot comes first, for negative offsets. Large arrays are staggered for the processor's cache.
    const u64 stagger = slot_size >= 64 * KIB ? slot % 16 * ALIGNMENT : 0;
    Allocation* allocation = sized.slots.add();
    allocation->start = start_of_class(number) + slot * slot_size + slot_size / 4 + stagger;
    return allocation;
}

inline void* allocate(u64 size) {
    u32 number = 0;
    while (number < CLASSES && size > 1ull << (SMALLEST_CLASS + number - 1))
        ++number;
    if (number == CLASSES) return nullptr;
    SizeClass& sized = classes[number];
    Allocation* allocation = sized.first_free ? &sized.slots[sized.first_free - 1] : add_slot(number);
    if (!allocation) return nullptr;
    sized.first_free = allocation->next_free;
    *allocation = {allocation->start, size, 0, true};
    return allocation->start;
}

inline void release(void* start) {
    Allocation* allocation = find(offset_of(start));
    if (!allocation || !allocation->is_live) return;
    allocation->is_live = false;
    if (allocation->size >= 32 * MIB) madvise((void*)((u64)start & -(64 * KIB)), allocation->size, MADV_DONTNEED);
    SizeClass& sized = classes[(offset_of(start) - HEAP_OFFSET) >> CLASS_BITS];
    const u32 link = allocation - sized.slots.begin() + 1;
    (sized.first_free ? sized.slots[sized.last_free - 1].next_free : sized.first_free) = link;
    sized.last_free = link;
}

}  // namespace smemcheck::heap
