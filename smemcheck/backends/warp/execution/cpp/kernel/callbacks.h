// The functions that Clang's sanitizers call. They pass each event on to the runtime.
#pragma once
#include "hooks.h"

#define SMEMCHECK_CALLBACK                                                                                             \
    extern "C" __attribute__((used, noinline, disable_sanitizer_instrumentation, no_sanitize("coverage", "undefined")))

#define SMEMCHECK_ACCESSES(size)                                                                                       \
    SMEMCHECK_CALLBACK void __tsan_read##size(void* address) { SMEMCHECK_SERVICES->read(address, size, size); }        \
    SMEMCHECK_CALLBACK void __tsan_write##size(void* address) { SMEMCHECK_SERVICES->write(address, size, size); }      \
    SMEMCHECK_CALLBACK void __tsan_unaligned_read##size(void* address) { SMEMCHECK_SERVICES->read(address, size, 1); } \
    SMEMCHECK_CALLBACK void __tsan_unaligned_write##size(void* address) {                                              \
        SMEMCHECK_SERVICES->write(address, size, 1);                                                                   \
    }                                                                                                                  \
    SMEMCHECK_CALLBACK void __sanitizer_cov_store##size(void*) {}
SMEMCHECK_ACCESSES(1)
SMEMCHECK_ACCESSES(2)
SMEMCHECK_ACCESSES(4)
SMEMCHECK_ACCESSES(8)
SMEMCHECK_ACCESSES(16)

SMEMCHECK_CALLBACK void __tsan_init() {}
SMEMCHECK_CALLBACK void __tsan_func_entry(void*) {}
SMEMCHECK_CALLBACK void __tsan_func_exit() {}

SMEMCHECK_CALLBACK void* __tsan_memmove(void* to, const void* from, smemcheck::u64 size) {
    SMEMCHECK_SERVICES->copy(to, from, size);
    return to;
}

SMEMCHECK_CALLBACK void* __tsan_memcpy(void* to, const void* from, smemcheck::u64 size) {
    SMEMCHECK_SERVICES->copy(to, from, size);
    return to;
}

SMEMCHECK_CALLBACK void* __tsan_memset(void* to, int value, smemcheck::u64 size) {
    SMEMCHECK_SERVICES->write(to, size, 1);
    return __builtin_memset(to, value, size);
}

// These three have the layouts in which UndefinedBehaviorSanitizer describes a check.
namespace smemcheck::ubsan {

struct Type {
    u16 kind, info;  // of an integer: twice the logarithm of its bits, plus 1 if it is signed
    char name[1];
};

struct Check {
    const char* file;
    u32 line, column;
    const Type* type;
};

struct AlignmentCheck : Check {
    u8 log_alignment;
};

struct BoundsCheck : Check {
    const Type* index_type;
};

}  // namespace smemcheck::ubsan

SMEMCHECK_CALLBACK void __ubsan_handle_type_mismatch_v1(smemcheck::ubsan::AlignmentCheck* check, void* address) {
    SMEMCHECK_SERVICES->fault(smemcheck::FaultKind::Misaligned, address, {0, 0, 1 << check->log_alignment, 0}, nullptr);
}

SMEMCHECK_CALLBACK void __ubsan_handle_out_of_bounds(smemcheck::ubsan::BoundsCheck* check, smemcheck::u64 bits) {
    const smemcheck::u32 info = check->index_type->info, unused = 64 - (1 << (info >> 1));
    const smemcheck::i64 index = info & 1 ? (smemcheck::i64)(bits << unused) >> unused : bits;
    SMEMCHECK_SERVICES->fault(smemcheck::FaultKind::Subscript, nullptr, {0, index, 1, 0}, check->type->name);
}
