// What a compiled kernel and the runtime know of each other. Neither has a standard library.
#pragma once

namespace smemcheck {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i64 = long long;

constexpr u32 WARP_SIZE = 32;
constexpr u32 MAX_STATIC_ARRAYS = 512;

// The names and the order are those of `FaultKind` in runtime.py.
enum class FaultKind : u32 {
    Race,
    BlockRace,
    QueryOverwritten,
    DivergentBarrier,
    DivergentCollective,
    OutsideOwnMask,
    InactiveLane,
    Hang,
    ArrayIndex,
    TileIndex,
    TileView,
    Subscript,
    OutsideMemory,
    PastRequest,
    StackOverflow,
    UnwrittenRead,
    Misaligned,
    Crash,
    Division,
    Trap,
    Unsupported,
    WaitsForBlock,
    TooSlow,
};

enum class Collective : u32 { Sync, Shuffle, Vote, Match, ActiveMask };

// An exchange or a compare-and-swap may be a lock, and so orders the accesses around it.
enum class Atomicity : u32 { None, Update, Lock };

// Why a thread that has ended is not waited for.
enum class Exit : u32 { Unexplained, HelperReturn, KernelReturn };

struct StaticArray {
    const char* name;
    u32 size, element_size;
    bool is_users;  // else it is a builtin's scratch
    u64 location;   // where it was first reached
};

// Positions `index` to `index + extent` on an axis that has `length`.
struct Range {
    i64 axis, index, extent, length;
};

struct Services {
    void (*read)(const void* address, u64 size, u64 alignment);
    void (*write)(void* address, u64 size, u64 alignment);
    void (*copy)(void* to, const void* from, u64 size);
    void (*copy_async)(void* to, const void* from, u32 size, u32 source_size);
    void (*commit_async)();
    void (*wait_async)(u32 groups_left);
    void (*fence)();
    u32 (*barrier)(u32 identity, bool predicate);  // how many threads gave true
    u64 (*collective)(Collective kind, u32 mask, u64 value, u32 source_lane, bool is_users);
    void* (*static_shared)(StaticArray array);
    void* (*allocate_tile)(int size);  // a negative size frees
    void (*reset_tiles)();
    void (*query_started)(const void* stack, u32 query);
    void (*query_used)(const void* stack, u32 query);
    void (*fault)(FaultKind kind, const void* address, Range range, const char* text);
    char* dynamic_shared;
    char* shared_base;  // a 32-bit shared address counts from here
};

// The state of the running thread. Each compiled kernel has one, which the runtime updates as it switches threads.
struct Port {
    u64 path;  // the sites of the calls that lead here, `site_bits` each, innermost lowest
    u32 site;  // the running statement
    Atomicity atomicity;
    Exit exit;
    u32 thread, block_size, grid_size;
    u64 block;
    bool is_replay, is_printing;
    const Services* services;
    u32 static_count;
    StaticArray statics[MAX_STATIC_ARRAYS];
};

}  // namespace smemcheck
