// CUDA's atomics, cache-hinted loads and stores, and shared addresses.
#pragma once
#include "hooks.h"

namespace smemcheck {

template <class T> struct Undeduced {
    using Type = T;
};

}  // namespace smemcheck

#define SMEMCHECK_ATOMIC_IN_SCOPE(name, kind, result)                                                                  \
    template <class T> inline T name(T* address, typename smemcheck::Undeduced<T>::Type value) {                       \
        const smemcheck::Atomic atomic(smemcheck::Atomicity::kind);                                                    \
        const T old = *address;                                                                                        \
        *address = result;                                                                                             \
        return old;                                                                                                    \
    }
#define SMEMCHECK_ATOMIC(name, kind, result)                                                                           \
    SMEMCHECK_ATOMIC_IN_SCOPE(name, kind, result)                                                                      \
    SMEMCHECK_ATOMIC_IN_SCOPE(name##_block, kind, result)                                                              \
    SMEMCHECK_ATOMIC_IN_SCOPE(name##_system, kind, result)
SMEMCHECK_ATOMIC(atomicAdd, Update, old + value)
SMEMCHECK_ATOMIC(atomicSub, Update, old - value)
SMEMCHECK_ATOMIC(atomicMin, Update, value < old ? value : old)
SMEMCHECK_ATOMIC(atomicMax, Update, old < value ? value : old)
SMEMCHECK_ATOMIC(atomicInc, Update, old >= value ? 0 : old + 1)
SMEMCHECK_ATOMIC(atomicDec, Update, old == 0 || old > value ? value : old - 1)
SMEMCHECK_ATOMIC(atomicAnd, Update, old& value)
SMEMCHECK_ATOMIC(atomicOr, Update, old | value)
SMEMCHECK_ATOMIC(atomicXor, Update, old ^ value)
SMEMCHECK_ATOMIC(atomicExch, Lock, value)

template <class T>
inline T
atomicCAS(T* address, typename smemcheck::Undeduced<T>::Type expected, typename smemcheck::Undeduced<T>::Type value) {
    const smemcheck::Atomic atomic(smemcheck::Atomicity::Lock);
    const T old = *address;
    if (old == expected) *address = value;
    return old;
}
#define atomicCAS_block atomicCAS
#define atomicCAS_system atomicCAS

#define SMEMCHECK_LOAD(name)                                                                                           \
    template <class T> inline T name(const T* address) { return *address; }
#define SMEMCHECK_STORE(name)                                                                                          \
    template <class T> inline void name(T* address, typename smemcheck::Undeduced<T>::Type value) { *address = value; }
SMEMCHECK_LOAD(__ldg)
SMEMCHECK_LOAD(__ldca)
SMEMCHECK_LOAD(__ldcg)
SMEMCHECK_LOAD(__ldcs)
SMEMCHECK_LOAD(__ldcv)
SMEMCHECK_LOAD(__ldlu)
SMEMCHECK_STORE(__stcg)
SMEMCHECK_STORE(__stcs)
SMEMCHECK_STORE(__stwb)
SMEMCHECK_STORE(__stwt)

inline unsigned long __cvta_generic_to_shared(const volatile void* address) {
    return (char*)address - SMEMCHECK_SERVICES->shared_base;
}
inline void* __cvta_shared_to_generic(unsigned long offset) {
    return SMEMCHECK_SERVICES->shared_base + (unsigned)offset;
}
inline unsigned long __cvta_generic_to_global(const void* address) { return (unsigned long)address; }
inline void* __cvta_global_to_generic(unsigned long address) { return (void*)address; }
inline unsigned __isShared(const void* address) { return __cvta_generic_to_shared(address) >> 32 == 0; }
