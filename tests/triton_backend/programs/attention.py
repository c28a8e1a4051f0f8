"""Causal attention over descriptors, with a helper for the inner loop."""

import torch
import triton
import triton.language as tl


@triton.jit
def accumulate(state, q, keys, values, base, low, high, rows, BN: tl.constexpr, CAUSAL: tl.constexpr):
    total, mass, peak = state
    for start in range(low, high, BN):
        start = tl.multiple_of(start, BN)
        score = tl.dot(q, keys.load([base + start, 0]).T)
        if CAUSAL:
            score = tl.where(rows[:, None] >= start + tl.arange(0, BN)[None, :], score, -1e6)
        top = tl.maximum(peak, tl.max(score, 1))
        weight, fade = tl.exp2(score - top[:, None]), tl.exp2(peak - top)
        total = tl.dot(weight.to(q.dtype), values.load([base + start, 0]), total * fade[:, None])
        mass, peak = mass * fade + tl.sum(weight, 1), top
    return total, mass, peak


@triton.jit
def attention(Q, K, V, Out, Peaks, length, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    first, base, height = tl.program_id(0) * BM, tl.program_id(1) * length, tl.num_programs(1) * length
    queries = tl.make_tensor_descriptor(Q, [height, D], [D, 1], [BM, D])
    keys = tl.make_tensor_descriptor(K, [height, D], [D, 1], [BN, D])
    values = tl.make_tensor_descriptor(V, [height, D], [D, 1], [BN, D])
    rows, q = first + tl.arange(0, BM), queries.load([base + first, 0])
    state = tl.zeros((BM, D), tl.float32), tl.zeros((BM,), tl.float32), tl.full((BM,), -1e30, tl.float32)
    state = accumulate(state, q, keys, values, base, 0, first, rows, BN, False)
    total, mass, peak = accumulate(state, q, keys, values, base, first, first + BM, rows, BN, True)
    tl.store(Peaks + base + rows, peak)
    tl.store(Out + (base + rows)[:, None] * D + tl.arange(0, D)[None, :], (total / mass[:, None]).to(q.dtype))


def attend(length=1024):
    q, k, v, out = (torch.empty(6, length, 64, dtype=torch.half, device="cuda") for _ in range(4))
    peaks = torch.empty(6, length, device="cuda")
    attention[(triton.cdiv(length, 128), 6)](q, k, v, out, peaks, length, 64, 128, 64, num_stages=2)
