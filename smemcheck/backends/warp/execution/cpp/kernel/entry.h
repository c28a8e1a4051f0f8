// Calls a kernel with the array of pointers to its arguments that a CUDA launch takes.
#pragma once
#include "hooks.h"

namespace smemcheck {

template <class T, T... Positions> struct Sequence {};

template <auto Kernel, class Bounds, class... Parameters, u32... Positions>
SMEMCHECK_INLINE void call(void** arguments, u64 size, Sequence<u32, Positions...>) {
    Bounds bounds = *(Bounds*)arguments[0];
    bounds.size = size;
    Kernel(bounds, *(Parameters*)arguments[1 + Positions]...);
}

// A watched kernel runs one thread. Any other runs threads `first` to `end`, in its own loop if it has one.
template <auto Kernel, bool HasLoop, class Bounds, class... Parameters>
SMEMCHECK_INLINE void enter(void (*)(Bounds, Parameters...), void** arguments, u64 first, u64 end) {
    const __make_integer_seq<Sequence, u32, sizeof...(Parameters)> positions;
    do {
        if (!SMEMCHECK_WATCHED) smemcheck_port.block = first;
        call<Kernel, Bounds, Parameters...>(arguments, end, positions);
    } while (!SMEMCHECK_WATCHED && !HasLoop && ++first < end);
}

}  // namespace smemcheck

#define SMEMCHECK_ENTRY(kernel, has_loop)                                                                              \
    extern "C" void smemcheck_entry(void** arguments, smemcheck::u64 first, smemcheck::u64 end) {                      \
        smemcheck::enter<kernel, has_loop>(kernel, arguments, first, end);                                             \
    }
