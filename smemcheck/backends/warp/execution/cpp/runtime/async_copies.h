// `cp.async`. The bytes are copied at once, but the write counts as unordered until its thread has waited for it.
#pragma once
#include "accesses.h"

namespace smemcheck::async_copies {

constexpr u32 MAX_IN_FLIGHT = 1 << 16;

struct Copy {
    u64 offset;
    u32 size, group;
};

// A ring of one thread's copies.
struct Queue {
    u32 first, end, open_group;
    Copy copies[MAX_IN_FLIGHT];
};

inline Queue* queues;
inline bool is_used;

inline void open() { queues = (Queue*)reserve(MAX_THREADS * sizeof(Queue)); }

inline void begin_block() {
    for (u32 thread = 0; is_used && thread < MAX_THREADS; ++thread)
        queues[thread].first = queues[thread].end = 0;
    is_used = false;
}

inline void start(void* to, const void* from, u32 size, u32 source_size) {
    Queue& queue = queues[port->thread];
    if (queue.end - queue.first == MAX_IN_FLIGHT)
        shared_memory::refuse("more than 65,536 asynchronous copies of one thread in flight");
    accesses::begin_access(to, 1);
    if (source_size && accesses::is_device(from)) accesses::watch_read(from, source_size);
    accesses::watch_write(to, size, Action::AsyncWrite);
    __builtin_memset(to, 0, size);
    __builtin_memcpy(to, from, source_size);
    accesses::pending.event.time = ordering::IN_FLIGHT;
    queue.copies[queue.end++ % MAX_IN_FLIGHT] = {accesses::pending.bytes.offset, size, queue.open_group};
    is_used = true;
    accesses::settle();
}

inline void commit() { ++queues[port->thread].open_group; }

inline void wait(u32 groups_left) {
    accesses::settle();
    Queue& queue = queues[port->thread];
    const auto land = [](Event& write) {
        if (write.time == ordering::IN_FLIGHT && write.thread == port->thread) write.time = now;
    };
    for (; queue.first != queue.end; ++queue.first) {
        const Copy& copy = queue.copies[queue.first % MAX_IN_FLIGHT];
        if (queue.open_group - copy.group <= groups_left) break;
        races::shadow.for_each(copy.offset, copy.size, [&](auto&, races::Cell& cell, u64, u32) {
            land(cell.store);
            land(races::histories[cell.history].repeats.first);
            land(races::histories[cell.history].repeats.second);
        });
    }
}

}  // namespace smemcheck::async_copies
