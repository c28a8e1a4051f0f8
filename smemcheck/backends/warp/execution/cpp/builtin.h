// Everything that a kernel's source builds on. Warp's compiler precompiles the header of this name.
#pragma once

#include "kernel/cuda_types.h"
#include "kernel/cuda_math.h"
#include "kernel/cuda_collectives.h"
#include "kernel/cuda_memory.h"
#include "kernel/ptx.h"

// Warp's headers have checks of their own written in. These two are for snippets, and would double the compile time.
#pragma clang attribute push(__attribute__((no_sanitize("alignment", "array-bounds"))), apply_to = function)

#include "kernel/entry.h"
#include "warp/crt.h"

// A failed assertion stops the launch, and not the process.
#define _wp_assert(message, file, line) smemcheck::trap(message)

namespace smemcheck {

// A block that is run again, to try other values of unwritten memory, prints nothing more.
template <class... Values> inline int print(const char* format, Values... values) {
    if (smemcheck_port.is_replay) return 0;
    smemcheck_port.is_printing = true;
    const int length = printf(format, values...);
    smemcheck_port.is_printing = false;
    return length;
}

}  // namespace smemcheck

#define printf(...) smemcheck::print(__VA_ARGS__)

#include "warp/builtin.h"
#include "warp/deterministic.h"

#pragma clang attribute pop

#include "kernel/cuda_overloads.h"

// From here on the code is the program's own, which takes its CUDA branches.
#define __CUDA_ARCH__ SMEMCHECK_ARCH
#define __CUDACC__ 1
#define __CUDACC_RTC__ 1
#undef SMEMCHECK_IS_USERS
#define SMEMCHECK_IS_USERS true

// These are rewritten in a kernel's source. In a header that it includes they are refused.
#define __shared__ _Pragma("GCC error \"__shared__ in an included header, or in a macro\"")
#define asm _Pragma("GCC error \"inline PTX in an included header\"")
#define __asm asm
#define __asm__ asm
