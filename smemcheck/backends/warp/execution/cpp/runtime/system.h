// The parts of Linux's C library that the runtime uses. Warp's compiler comes with no system headers.
#pragma once
#include "../interface.h"

namespace smemcheck {

constexpr int PROT_NONE = 0, PROT_READ_WRITE = 3;
constexpr int MAP_SHARED = 1, MAP_PRIVATE = 2, MAP_FIXED = 0x10, MAP_ANONYMOUS = 0x20, MAP_NORESERVE = 0x4000;
constexpr int MREMAP_TO_FIXED = 3, MADV_DONTNEED = 4, MADV_DONTDUMP = 16;
constexpr int SIGILL = 4, SIGTRAP = 5, SIGBUS = 7, SIGFPE = 8, SIGSEGV = 11, SIGVTALRM = 26;
constexpr int SA_SIGINFO = 4, SA_ONSTACK = 0x08000000, SA_RESTART = 0x10000000, SA_NODEFER = 0x40000000;
constexpr int CLOCK_THREAD_CPUTIME_ID = 3, SIGEV_THREAD_ID = 4;
constexpr u64 KIB = 1ull << 10, MIB = 1ull << 20, GIB = 1ull << 30;

struct SignalInfo {
    int number, error, code;
    void* address;
};

struct SignalAction {
    void (*handler)(int, SignalInfo*, void*);
    u64 blocked[16];
    int flags;
    void (*restorer)();
};

struct SignalStack {
    void* base;
    int flags;
    u64 size;
};

struct SignalEvent {
    void* value;
    int signal, notify, thread;
    int padding[11];
};

struct Duration {
    i64 seconds, nanoseconds;
};

struct TimerSetting {
    Duration interval, first;
};

struct alignas(16) JumpBuffer {
    u64 registers[40];
};

extern "C" {
void* mmap(void* address, u64 size, int protection, int flags, int file, i64 offset);
void* mremap(void* address, u64 old_size, u64 size, int flags, ...);
int mprotect(void* address, u64 size, int protection);
int madvise(void* address, u64 size, int advice);
int sigaction(int signal, const SignalAction* action, SignalAction* previous);
int sigaltstack(const SignalStack* stack, SignalStack* previous);
int timer_create(int clock, SignalEvent* event, void** timer);
int timer_settime(void* timer, int flags, const TimerSetting* setting, TimerSetting* previous);
int timer_delete(void* timer);
int getpid();
u64 pthread_self();
int fflush(void* stream);
__attribute__((returns_twice)) int _setjmp(JumpBuffer* buffer);
__attribute__((noreturn)) void _longjmp(JumpBuffer* buffer, int value);
}

template <class T> constexpr T smaller(T a, T b) { return a < b ? a : b; }
template <class T> constexpr T larger(T a, T b) { return a < b ? b : a; }
template <class T> void clear(T& object) { __builtin_memset((void*)&object, 0, sizeof(T)); }

inline bool has_run_out_of_address_space = false;

// Address space whose pages cost nothing until they are written.
inline char* reserve(u64 size, int protection = PROT_READ_WRITE) {
    char* start = (char*)mmap(nullptr, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    has_run_out_of_address_space |= start == (char*)-1;
    madvise(start, size, MADV_DONTDUMP);
    return start;
}

// A list that never moves and takes no lock, so that a launch can be abandoned at any instruction.
template <class T> class Pool {
public:
    void open(u64 bytes) { items = (T*)reserve(bytes); }
    T* add(u64 number = 1) {
        T* first = items + count;
        count += number;
        __builtin_memset((void*)first, 0, number * sizeof(T));
        return first;
    }
    void empty() {
        if (count * sizeof(T) > KEPT_BYTES)
            madvise((char*)items + KEPT_BYTES, count * sizeof(T) - KEPT_BYTES, MADV_DONTNEED);
        count = 0;
    }
    u64 size() const { return count; }
    T& operator[](u64 index) { return items[index]; }
    T* begin() { return items; }
    T* end() { return items + count; }

private:
    static constexpr u64 KEPT_BYTES = 64 * MIB;
    T* items;
    u64 count;
};

}  // namespace smemcheck
