"""This module rewrites nvcc's host code so that GCC's optimiser works out each launch.

The runtime's launch functions get bodies that pass their figures to undefined marker functions. After inlining and
unrolling, whatever is constant stands as a number in the marker's call, in GCC's dump of the optimised code.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from smemcheck.backends.cuda.ptx.module import Function, Module
from smemcheck.model.gpus import KNOWN, STATIC_LIMIT, WARP_SIZE, Gpu
from smemcheck.model.kernel import LARGEST_BLOCK
from smemcheck.model.launch_limits import GRID_LIMITS

FILE = "<smemcheck>"
_STRUCT_BYTES = 128  # how much is read of an argument that is a struct
_FLAGS = (
    "-fpreprocessed -w -O2 -g1 -gstatement-frontiers -fno-lto -fno-semantic-interposition",
    # Inline helpers, so that each launch is seen with its own constants. Only the size of the caller limits that.
    "--param=early-inlining-insns=100000000 --param=large-function-insns=50000",
    "-fipa-cp-clone -fno-partial-inlining -fdisable-rtl-loop2_unroll",
    # Keep launches and kernels apart that happen to look alike.
    "-fno-tree-tail-merge -fno-ipa-icf",
    # Make no copy of a launch for a special case, such as an empty vector, that the program may never meet.
    "-fno-thread-jumps",
    # The marker reads as many arguments as any kernel takes, and so reads past those of others.
    "-fno-strict-aliasing -fno-delete-null-pointer-checks",
)
_VERSIONED = re.compile(r"\b(cudaLaunch\w+|cudaGetDeviceProperties)(_ptsz|_v2)\(")
_NO_INLINE = re.compile(r"__attribute(__)?\(\((__)?noinline(__)?\)\)")  # a debug build marks each kernel's stub
_STUB = re.compile(r"volatile static char \*__f __attribute__\(\(unused\)\);\s*__f =")
_MAIN = re.compile(r"^int main\(", re.MULTILINE)
_ARGUMENT_COUNT = re.compile(r"^int main\(int (\w+),[^{;]*\{", re.MULTILINE)
_LAUNCH = re.compile(r"\(__cudaPushCallConfiguration\(|\bcudaLaunch(Cooperative)?Kernel")
_LINE_MARKER = re.compile(r"# (\d+) ")
_COUNTED_LOOP = re.compile(r"for \((?:[^;]*;[^;]*[<>][^;]*;|[^;]* : )")
_MOST_ITERATIONS = 8

_BEFORE = "struct __smemcheck_stub { void** arguments; inline void operator=(const void* kernel); };\n"
_AFTER = """
# 1 "{file}"
extern "C" {{
void __smemcheck_configure(...) throw();
cudaError_t __smemcheck_launch(...) throw();
void __smemcheck_opt_in(...) throw();
cudaError_t __smemcheck_unknown(...) throw();

{inline} cudaError_t __smemcheck_pass(const void* kernel, void** arguments) {{
    return __smemcheck_launch(kernel{words});
}}
{inline} unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t bytes, CUstream_st*) {{
    __smemcheck_configure(grid.x, grid.y, grid.z, block.x, block.y, block.z, bytes);
    return 0;
}}
{inline} cudaError_t cudaLaunchKernel(const void* f, dim3 grid, dim3 block, void** given, size_t bytes, cudaStream_t) {{
    __cudaPushCallConfiguration(grid, block, bytes, 0);
    return __smemcheck_pass(f, given);
}}
{inline} cudaError_t cudaLaunchCooperativeKernel(const void* f, dim3 g, dim3 b, void** given, size_t n, cudaStream_t) {{
    return cudaLaunchKernel(f, g, b, given, n, 0);
}}
{inline} cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* f, void** given) {{
    return cudaLaunchKernel(f, config->gridDim, config->blockDim, given, config->dynamicSmemBytes, 0);
}}
{inline} cudaError_t cudaFuncSetAttribute(const void* f, cudaFuncAttribute which, int value) {{
    if (which != cudaFuncAttributeMaxDynamicSharedMemorySize) return cudaSuccess;
    __smemcheck_opt_in(f, value);
    return value > {limit} ? cudaErrorInvalidValue : cudaSuccess;
}}
{inline} cudaError_t cudaGetDeviceProperties(cudaDeviceProp* device, int) {{
    cudaDeviceProp unknown;
    __smemcheck_unknown(&unknown);
    *device = unknown;
    {fields}
    return cudaSuccess;
}}
{inline} cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int) {{
    *value = {choices} __smemcheck_unknown();
    return cudaSuccess;
}}
}}
{inline} void __smemcheck_stub::operator=(const void* kernel) {{ __smemcheck_pass(kernel, arguments); }}
"""
_INLINE = "inline __attribute__((always_inline))"
_UNSIGNED = {1: "unsigned char", 2: "unsigned short", 4: "unsigned", 8: "unsigned long long"}


class Word(NamedTuple):
    """These are some bytes of one argument."""

    parameter: int
    offset: int
    size: int


def words_of(kernel: Function) -> list[Word]:
    words = []
    for index, parameter in enumerate(kernel.parameters):
        size = min(parameter.align, 4) if parameter.is_array else min(parameter.size, 8)
        words += [Word(index, offset, size) for offset in range(0, min(parameter.size, _STRUCT_BYTES), size)]
    return words


def all_words(module: Module) -> list[Word]:
    """Return what each launch marker is given, after the kernel."""
    return sorted({word for kernel in module.kernels for word in words_of(kernel)})


def has_launches(host: str) -> bool:
    return _LAUNCH.search(host.rpartition('cuda_runtime.h"')[2]) is not None


def without_arguments(host: str) -> str | None:
    """Return the program as it runs with no arguments, so that its defaults are constants, or None if it takes none."""
    changed, count = _ARGUMENT_COUNT.subn(r"\g<0> \1 = 1;", host)
    return changed if count else None


def opt_in_limit(gpu: Gpu | None) -> int:
    return gpu.limit if gpu else max(each.limit for each in KNOWN)


def probed(host: str, words: Sequence[Word], gpu: Gpu | None) -> str:
    host = _STUB.sub("return __smemcheck_stub{__args_arr} =", _NO_INLINE.sub("", host))
    reads = "".join(
        f", *({_UNSIGNED[word.size]}*)((char*)arguments[{word.parameter}] + {word.offset})" for word in words
    )
    known = _device_properties(gpu)
    after = _AFTER.format(
        file=FILE,
        inline=_INLINE,
        words=reads,
        limit=opt_in_limit(gpu),
        fields=" ".join(f"device->{field} = {value};" for field, _, value in known),
        choices=" ".join(f"which == cudaDevAttr{attribute} ? {value} :" for _, attribute, value in known),
    )
    for name, suffix in set(_VERSIONED.findall(host)):  # as the runtime's header has renamed them
        after = after.replace(f"{name}(", f"{name}{suffix}(")
    return _BEFORE + "\n".join(_with_short_loops_unrolled(host)) + after


def compiler_flags(host: str, dump: str) -> list[str]:
    flags = [*" ".join(_FLAGS).split(), f"-fdump-tree-optimized-lineno-asmname-blocks={dump}"]
    if _MAIN.search(host):  # then its helpers have no callers but those that can be seen
        flags.append("-fwhole-program")
    return flags


def _with_short_loops_unrolled(host: str) -> Iterator[str]:
    """Unroll short loops, such as one over block sizes. Unasked, GCC unrolls no loop that makes a call."""
    number, is_system_header = 1, False
    for line in host.split("\n"):
        if marker := _LINE_MARKER.match(line):
            number, is_system_header = int(marker[1]) - 1, "3" in line.rpartition('"')[2]
        elif not is_system_header and _COUNTED_LOOP.match(line):
            yield f"#pragma GCC unroll {_MOST_ITERATIONS}\n# {number}"
        yield line
        number += 1


def _device_properties(gpu: Gpu | None) -> list[tuple[str, str, int]]:
    """List the device's properties with their attributes' names.

    Programs size a launch by them, or choose between two.
    """
    known = [
        ("sharedMemPerBlock", "MaxSharedMemoryPerBlock", STATIC_LIMIT),
        ("maxThreadsPerBlock", "MaxThreadsPerBlock", LARGEST_BLOCK),
        ("warpSize", "WarpSize", WARP_SIZE),
    ]
    for index, axis in enumerate("XYZ"):
        known.append((f"maxGridSize[{index}]", f"MaxGridDim{axis}", GRID_LIMITS[index]))
    if gpu:
        known += [
            ("major", "ComputeCapabilityMajor", gpu.arch // 10),
            ("minor", "ComputeCapabilityMinor", gpu.arch % 10),
            ("sharedMemPerBlockOptin", "MaxSharedMemoryPerBlockOptin", gpu.limit),
            ("sharedMemPerMultiprocessor", "MaxSharedMemoryPerMultiprocessor", gpu.per_sm),
        ]
    return known
