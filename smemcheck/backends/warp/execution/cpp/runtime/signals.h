// Keeps a kernel's crash or endless loop from the process. The handlers are in place only while a launch runs.
#pragma once
#include "accesses.h"

namespace smemcheck::signals {

constexpr int HANDLED[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGVTALRM};
constexpr i64 TICK_NANOSECONDS = 250'000'000;  // of this thread's processor time; `TICK_S` in runtime.py
constexpr u64 HANDLER_STACK_SIZE = 256 * KIB;

inline SignalAction previous_actions[32];
inline SignalStack previous_stack;
inline char* handler_stack;
inline void* timer;
inline bool has_timer;
inline u64 launching_thread;
inline volatile bool is_in_kernel, has_ticked;
inline u32 block_ticks, idle_ticks;

inline void open() { handler_stack = reserve(HANDLER_STACK_SIZE); }

inline void on_tick() {
    has_ticked = true;
    if (!is_in_kernel) return;
    idle_ticks = has_progressed || !launch->is_watched ? 0 : idle_ticks + 1;
    has_progressed = false;
    ++block_ticks;
    if (port->is_printing) return;  // it holds the lock of standard output
    if (idle_ticks >= launch->stuck_ticks) {
        const bool polls_global = place_of(accesses::last_address).space == Space::Global;
        const bool is_last_block = port->block + 1 == launch->grid_size;
        abandon(
            {.kind = polls_global && !is_last_block ? FaultKind::WaitsForBlock : FaultKind::Hang,
             .event = event(Action::Read)}
        );
    }
    if (block_ticks >= launch->slow_ticks) abandon({.kind = FaultKind::TooSlow, .event = event(Action::Read)});
}

inline void on_signal(int signal, SignalInfo* info, void*) {
    const bool is_own = pthread_self() == launching_thread;
    if (signal == SIGVTALRM) {
        if (is_own) on_tick();
    } else if (!is_own || !is_in_kernel) {
        sigaction(signal, &previous_actions[signal], nullptr);  // the instruction faults again, for its own handler
    } else if (signal == SIGFPE) {
        abandon({.kind = FaultKind::Division, .event = event(Action::Read)});
    } else if (signal == SIGILL || signal == SIGTRAP) {
        abandon({.kind = FaultKind::Trap, .event = event(Action::Read), .text = "an illegal instruction"});
    } else if (fibers::is_near_a_stack(info->address)) {
        shared_memory::refuse("more than 1.5 MiB of local memory, or an index out of a local array");
    } else {
        abandon({.kind = FaultKind::Crash, .event = event(Action::Read), .place = place_of(info->address)});
    }
}

inline void install() {
    launching_thread = pthread_self();
    has_ticked = false;
    const SignalStack stack = {handler_stack, 0, HANDLER_STACK_SIZE};
    sigaltstack(&stack, &previous_stack);
    // A handler that jumps away would leave its signal blocked.
    const SignalAction action = {.handler = on_signal, .flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART | SA_NODEFER};
    for (int signal : HANDLED)
        sigaction(signal, &action, &previous_actions[signal]);
    SignalEvent tick = {.signal = SIGVTALRM, .notify = SIGEV_THREAD_ID, .thread = (int)launch->os_thread};
    const TimerSetting setting = {{0, TICK_NANOSECONDS}, {0, TICK_NANOSECONDS}};
    has_timer = timer_create(CLOCK_THREAD_CPUTIME_ID, &tick, &timer) == 0;
    if (has_timer) timer_settime(timer, 0, &setting, nullptr);
}

inline void remove() {
    if (has_timer) timer_delete(timer);
    for (int signal : HANDLED)
        sigaction(signal, &previous_actions[signal], nullptr);
    sigaltstack(&previous_stack, nullptr);
}

// False if `run` was abandoned.
template <class Run> __attribute__((noinline)) bool protect(Run run) {
    block_ticks = idle_ticks = 0;
    if (_setjmp(&abandonment)) return is_in_kernel = false;
    is_in_kernel = true;
    run();
    is_in_kernel = false;
    return true;
}

}  // namespace smemcheck::signals
