// Where device memory lies. An address alone says which object it was derived from.
//
// Shared memory comes first, as slots with unmapped gaps between them. Then come the global arrays, by size class. The
// whole is surrounded by unmapped space, so that no index reaches the memory of the process.
#pragma once
#include "system.h"

namespace smemcheck::address_space {

constexpr u32 SLOT_BITS = 21, CLASS_BITS = 37, SMALLEST_CLASS = 10, CLASSES = CLASS_BITS - SMALLEST_CLASS + 1;
constexpr u64 SHARED_SIZE = 4 * GIB, HEAP_OFFSET = 1ull << CLASS_BITS, SIZE = (CLASSES + 1ull) << CLASS_BITS;
constexpr u64 MARGIN = 1ull << 40;

inline char* base;

inline void open() {
    const u64 start = (u64)reserve(SIZE + 2 * MARGIN + GIB, PROT_NONE) + MARGIN;
    base = (char*)(start - start % GIB + GIB);
}

inline u64 offset_of(const void* address) { return (const char*)address - base; }

}  // namespace smemcheck::address_space
