"""Scenes in C++, with `__shared__` arrays and warp collectives."""

from tests.oracle.threads.generator import control

_FULL = "0xffffffffu"


def _call(code, *lines):
    """The snippet has the lane as `t` and its item as `x`, and returns a number."""
    thread = code.rng.choice(["threadIdx.x", "WP_TILE_THREAD_IDX", "lane"])
    body = [f"const int t = {thread};", "float x = value;", *lines]
    if code.chance(0.5):
        body = ["#if defined(__CUDA_ARCH__)", *body, "#else", "return value;", "#endif"]
    return code.function_in_cpp(body)


def _sync(code, label, slipped=""):
    return code.either(f"race: snippet, {label}", code.rng.choice(["__syncthreads();", "WP_TILE_SYNC();"]), slipped)


def _neighbour(code):
    lanes = code.block_dim
    return code.rng.choice([f"(t + 1) % {lanes}", f"{lanes - 1} - t", "t ^ 17", "0", f"(t * 3 + 1) % {lanes}"])


def exchange(code):
    """A second call uses the same array, so it needs a barrier at one end too."""
    calls, size = code.rng.choice([1, 1, 2]), code.block_dim - code.either("index: length of a __shared__ array", 0, 1)
    stored = code.rng.choice([["cells[t] = x;"], ["float* own = cells + t;", "*own = x;"]])
    after = _sync(code, "before the next call") if calls > 1 else ""
    between = _sync(code, "between a write and a read", code.rng.choice(["", "__syncwarp();"]))
    read = f"x = cells[{_neighbour(code)}];"
    function = _call(code, f"__shared__ float cells[{size}];", *stored, between, read, after, "return x;")
    code.emit(*(f"acc += float(lane) * {function}(lane, src[b, lane + {call}])" for call in range(calls)))


def tree_sum(code):
    """The last steps are within a warp."""
    half = 64 if code.block_dim > 64 else code.block_dim // 2
    guard = f"t < s && t + s < {code.block_dim}"
    inside = code.either("barrier: snippet, inside a test of the lane", False, True)
    step = [f"if ({guard}) {{", "cells[t] += cells[t + s];", *(["__syncthreads();", "}"] if inside else ["}"])]
    sync = _sync(code, "between steps")
    loop = [f"for (int s = {half}; s > 0; s >>= 1) {{", *step, "" if inside else sync, "}"]
    start = [f"__shared__ float cells[{code.block_dim}];", "cells[t] = x;", "__syncthreads();"]
    code.emit(f"acc += {_call(code, *start, *loop, 'return cells[0];')}(lane, src[b, lane])")


def sum_of_warps(code):
    """Shuffles, then one cell for each warp."""
    warps = code.block_dim // 32
    shuffle = code.rng.choice(["__shfl_down_sync", "__shfl_xor_sync"])
    writer = code.either("race: snippet, every lane writes its warp's cell", "t % 32 == 0", "t % 32 < 2")
    count = warps + code.either("unwritten: snippet, cell of a warp that is not there", 0, 1)
    lines = [
        "__shared__ float partial[8];",
        f"for (int o = 16; o > 0; o /= 2) x += {shuffle}({_FULL}, x, o) * 0.5f;",
        f"if ({writer}) partial[t / 32] = x;",
        _sync(code, "after the warps' sums", "__syncwarp();"),
        "float total = 0.0f;",
        f"for (int w = 0; w < {count}; ++w) total += partial[w];",
        "return total;",
    ]
    code.emit(f"acc += {_call(code, *lines)}(lane, src[b, lane])")


def collective_in_a_branch(code):
    """The mask must name the lanes that take the branch, and no others."""
    lanes, test = code.rng.choice([(16, "t % 32 < 16"), (8, "(t & 31) < 8"), (32, "t < 32")])
    mask = f"{(1 << lanes) - 1:#x}u"
    mask, test = code.either("barrier: snippet, mask", (mask, test), (_FULL, "t % 32 < 16"))
    use = code.rng.choice(
        [
            f"x += __shfl_sync({mask}, x, 0);",
            f"x += (float)__popc(__ballot_sync({mask}, x > 1.5f));",
            f"x += __any_sync({mask}, x > 1.5f) ? 1.0f : 0.0f;",
            f"__syncwarp({mask});",
        ]
    )
    code.emit(f"acc += {_call(code, f'if ({test}) {{', use, '}', 'return x;')}(lane, src[b, lane])")


def within_a_warp(code):
    partner = code.either("race: snippet, partner in another warp", "t ^ 1", f"(t + 32) % {code.block_dim}")
    sync = code.either("race: snippet, no __syncwarp", "__syncwarp();", "")
    lines = [f"__shared__ float cells[{code.block_dim}];", "cells[t] = x;", sync, f"return cells[{partner}];"]
    code.emit(f"acc += float(lane) * {_call(code, *lines)}(lane, src[b, lane])")


def histogram(code):
    bins = code.rng.choice([4, 16])
    update = code.either("race: snippet, no atomic", f"atomicAdd(&bins[t % {bins}], x);", f"bins[t % {bins}] += x;")
    cleared = bins - code.either("unwritten: snippet, last bin", 0, 1)
    lines = [f"__shared__ float bins[{bins}];", f"if (t < {cleared}) bins[t] = 0.0f;", _sync(code, "after clearing")]
    lines += [update, _sync(code, "after the atomics"), f"return bins[(t + 1) % {bins}];"]
    code.emit(f"acc += {_call(code, *lines)}(lane, src[b, lane])")


def vector_read(code):
    start = code.either("alignment: snippet", 4, 2)
    lines = [f"__shared__ __align__(16) float cells[{code.block_dim}];", "cells[t] = x;", "__syncthreads();"]
    lines += [f"float4 four = *reinterpret_cast<float4*>(&cells[{start} + 4 * (t % 4)]);", "return four.x + four.w;"]
    code.emit(f"acc += {_call(code, *lines)}(lane, src[b, lane])")


def called_by_some_lanes(code):
    """The snippet is sound, if the whole block calls it."""
    with code.steady():
        lines = ["__shared__ float first;", "if (t == 0) first = x;", "__syncthreads();", "x += first;"]
        function = _call(code, *lines, "__syncthreads();", "return x;")
    with control.nested(code, 1, split=False):
        code.emit(f"acc += {function}(lane, src[b, lane])")
