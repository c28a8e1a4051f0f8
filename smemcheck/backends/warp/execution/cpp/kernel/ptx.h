// The PTX instructions that touch memory. ptx.py turns inline assembly into calls of these.
#pragma once
#include "cuda_memory.h"

namespace smemcheck::ptx {

template <class Address> inline char* in_shared(Address address) {
    return (char*)__cvta_shared_to_generic((u64)address);
}
template <class Address> inline char* in_global(Address address) { return (char*)address; }

inline void check_alignment(const void* address, u32 size) {
    if ((u64)address % size) fault(FaultKind::Misaligned, address, 0, 0, size, 0);
}

// The bytes past `source_size` become zeros.
inline void copy_async(char* to, const char* from, u32 size, u32 source_size) {
    check_alignment(to, size);
    check_alignment(from, size);
    SMEMCHECK_SERVICES->copy_async(to, from, size, source_size);
}

inline void commit_group() { SMEMCHECK_SERVICES->commit_async(); }
inline void wait_group(u32 groups_left) { SMEMCHECK_SERVICES->wait_async(groups_left); }

// One scalar, or the components of a vector.
template <class T, class... Registers> inline void load(const char* address, Registers&... registers) {
    check_alignment(address, sizeof(T) * sizeof...(Registers));
    const T* next = (const T*)address;
    ((registers = *next++), ...);
}

template <class T, class... Registers> inline void store(char* address, Registers... registers) {
    check_alignment(address, sizeof(T) * sizeof...(Registers));
    T* next = (T*)address;
    ((*next++ = registers), ...);
}

}  // namespace smemcheck::ptx
