// The calls that are written into Warp's headers and into a kernel's source, and those that Clang inserts.
#pragma once
#include "../interface.h"

// ThreadSanitizer leaves other address spaces alone, so the bookkeeping is not itself watched.
#define SMEMCHECK_UNWATCHED __attribute__((address_space(1)))
#define SMEMCHECK_INLINE inline __attribute__((always_inline))

extern "C" {
SMEMCHECK_UNWATCHED smemcheck::Port smemcheck_port = {};
}

// A volatile store also keeps the optimiser from moving an access into another statement.
#define SMEMCHECK_SET(field, value)                                                                                    \
    (void)(*(volatile SMEMCHECK_UNWATCHED smemcheck::u32*)& smemcheck_port.field = (smemcheck::u32)(value))
#define SMEMCHECK_AT(number) SMEMCHECK_SET(site, number)
#define SMEMCHECK_EXIT(reason) SMEMCHECK_SET(exit, smemcheck::Exit::reason)
#define SMEMCHECK_SERVICES ((const SMEMCHECK_UNWATCHED smemcheck::Services*)(smemcheck::u64)smemcheck_port.services)

namespace smemcheck {

// Adds the calling statement to the call path for as long as a function runs.
template <u32 SiteBits> class Call {
public:
    SMEMCHECK_INLINE Call() : path(smemcheck_port.path), site(smemcheck_port.site) {
        smemcheck_port.path = path << SiteBits | site;
    }
    SMEMCHECK_INLINE ~Call() {
        smemcheck_port.path = path;
        SMEMCHECK_AT(site);
    }

private:
    u64 path;
    u32 site;
};

// Marks the loads and stores of its scope as one atomic operation. No other thread runs meanwhile.
class Atomic {
public:
#if SMEMCHECK_WATCHED
    SMEMCHECK_INLINE explicit Atomic(Atomicity kind) : outer(smemcheck_port.atomicity) {
        SMEMCHECK_SET(atomicity, kind);
    }
    SMEMCHECK_INLINE ~Atomic() { SMEMCHECK_SET(atomicity, outer); }

private:
    Atomicity outer;
#else
    explicit Atomic(Atomicity) {}
#endif
};

__attribute__((noinline, cold)) inline void
fault(FaultKind kind, const void* address, i64 axis, i64 index, i64 extent, i64 length, const char* text = nullptr) {
    SMEMCHECK_SERVICES->fault(kind, address, {axis, index, extent, length}, text);
}

inline void unsupported(const char* what) { fault(FaultKind::Unsupported, nullptr, 0, 0, 0, 0, what); }
inline void trap(const char* what) { fault(FaultKind::Trap, nullptr, 0, 0, 0, 0, what); }

template <class Array> SMEMCHECK_INLINE auto data_of(const Array& array, int) -> decltype((const void*)array.data) {
    return array.data;
}
template <class Indexed> SMEMCHECK_INLINE const void* data_of(const Indexed& indexed, long) { return indexed.arr.data; }

// A negative index of an array counts from its end.
SMEMCHECK_INLINE void check_array_index(const void* data, int axis, int index, int length) {
#if SMEMCHECK_WATCHED
    if (index < -length || index >= length) fault(FaultKind::ArrayIndex, data, axis, index, 1, length);
#endif
}

SMEMCHECK_INLINE void check_tile_index(const void* data, int axis, int index, int length) {
    if ((u32)index >= (u32)length) fault(FaultKind::TileIndex, data, axis, index, 1, length);
}

template <class Shape, int Axis = 0, class Coord>
SMEMCHECK_INLINE void check_tile_coord(const void* data, const Coord& c) {
    if constexpr (Axis < Shape::N) {
        check_tile_index(data, Axis, c.indices[Axis], Shape::dim(Axis));
        check_tile_coord<Shape, Axis + 1>(data, c);
    }
}

// Only a view with its parent's strides has an extent on the parent's axes; a slice is made from constants.
template <class View, class Tile, class Coord> inline void check_view(Tile& tile, const Coord& offset) {
    using Outer = typename Tile::Layout;
    using Inner = typename View::Layout;
    constexpr int dropped = Outer::Shape::N - Inner::Shape::N;
    for (int axis = 0; axis < Inner::Shape::N; ++axis)
        if (Inner::Stride::dim(axis) != Outer::Stride::dim(axis + dropped)) return;
    for (int axis = dropped; axis < Outer::Shape::N; ++axis) {
        const int start = offset.indices[axis], extent = Inner::Shape::dim(axis - dropped),
                  length = Outer::Shape::dim(axis);
        if (start < 0 || start + extent > length)
            fault(FaultKind::TileView, tile.data.ptr, axis, start, extent, length);
    }
}

// `slot` is the result of a push that the kernel does not look at.
template <template <class, int> class Stack, class T, int Capacity>
inline void check_push(const Stack<T, Capacity>& stack, bool has_value, int slot) {
    if (has_value && slot < 0) fault(FaultKind::StackOverflow, stack.data, 0, Capacity, 1, Capacity);
}

// The 16 bytes that a tile's load or store moves at a time.
struct Packet {
    Packet& operator=(const Packet& other) {
        if ((u64)&other % sizeof(Packet)) fault(FaultKind::Misaligned, &other, 0, 0, sizeof(Packet), 0);
        if ((u64)this % sizeof(Packet)) fault(FaultKind::Misaligned, this, 0, 0, sizeof(Packet), 0);
        __builtin_memcpy(words, other.words, sizeof(words));
        return *this;
    }
    u32 words[4];
};

template <class T> struct ElementOf {
    using Type = T;
};
template <class T, u64 N> struct ElementOf<T[N]> : ElementOf<T> {};

template <class T> inline T& static_shared(const char* name, bool is_users) {
    return *(T*)SMEMCHECK_SERVICES->static_shared({name, sizeof(T), sizeof(typename ElementOf<T>::Type), is_users});
}

template <class T> inline T& dynamic_shared() { return *(T*)SMEMCHECK_SERVICES->dynamic_shared; }

// All queries of one kind keep their traversal stack in the same static array.
template <class Query> inline auto stack_of(const Query& query, int) -> decltype((const void*)query.stack.ptr) {
    return query.stack.ptr;
}
template <class Query> inline auto stack_of(const Query& query, int) -> decltype((const void*)query.stack_shared_mem) {
    return query.stack_shared_mem;
}
template <class Query> inline const void* stack_of(const Query&, long) { return nullptr; }

template <class Query> inline void query_started(const Query& query, u32 number) {
    if (const void* stack = stack_of(query, 0)) SMEMCHECK_SERVICES->query_started(stack, number);
}

template <class Query> inline void query_used(const Query& query, u32 number) {
    if (const void* stack = stack_of(query, 0)) SMEMCHECK_SERVICES->query_used(stack, number);
}

}  // namespace smemcheck
