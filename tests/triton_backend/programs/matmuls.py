"""Tuned matrix products, in the styles that Triton offers. Each launcher is correct for any layout of its inputs."""

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor


def config(m, n, k, stages, **options):
    return triton.Config({"BM": m, "BN": n, "BK": k}, num_stages=stages, num_warps=8, **options)


@triton.autotune([config(64, 64, 32, 2), config(128, 128, 64, 5)], key=["m", "n", "k"])
@triton.heuristics({"EVEN": lambda given: given["k"] % given["BK"] == 0})
@triton.jit
def grouped(
    A, B, C, m, n, k, am, ak, bk, bn, cm, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, EVEN: tl.constexpr
):
    tile_m, tile_n = tl.swizzle2d(*divided(tl.program_id(0), tl.cdiv(n, BN)), tl.cdiv(m, BM), tl.cdiv(n, BN), 4)
    rows, columns, depth = tile_m * BM + tl.arange(0, BM), tile_n * BN + tl.arange(0, BN), tl.arange(0, BK)
    a = A + (rows % m)[:, None] * am + depth[None, :] * ak
    b = B + depth[:, None] * bk + (columns % n)[None, :] * bn
    total = tl.zeros((BM, BN), tl.float32)
    for step in range(tl.cdiv(k, BK)):
        if EVEN:
            total = tl.dot(tl.load(a), tl.load(b), total)
        else:
            left = depth < k - step * BK
            total = tl.dot(tl.load(a, left[None, :], 0.0), tl.load(b, left[:, None], 0.0), total)
        a += BK * ak
        b += BK * bk
    inside = (rows < m)[:, None] & (columns < n)[None, :]
    tl.store(C + rows[:, None] * cm + columns[None, :], total.to(tl.float16), inside)


@triton.jit
def divided(index, width):
    return index // width, index % width


def tiles(m, n):
    return lambda meta: (triton.cdiv(m, meta["BM"]) * triton.cdiv(n, meta["BN"]),)


def multiply(a, b, kernel=grouped, **overrides):
    (m, k), n = a.shape, b.shape[1]
    c = torch.empty(m, n, dtype=torch.half, device=a.device)
    sizes = {
        "m": m,
        "n": n,
        "k": k,
        "am": a.stride(0),
        "ak": a.stride(1),
        "bk": b.stride(0),
        "bn": b.stride(1),
        "cm": n,
    }
    kernel[tiles(m, n)](a, b, c, **(sizes | overrides))
    return c


def set_blocks(given):
    given["A"].block_shape = [given["BM"], given["BK"]]
    given["B"].block_shape = [given["BK"], given["BN"]]


@triton.autotune([config(64, 64, 32, 2, pre_hook=set_blocks), config(128, 64, 64, 3, pre_hook=set_blocks)], key=[])
@triton.jit
def persistent(A, B, C, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, SPLIT: tl.constexpr):
    out = tl.make_tensor_descriptor(C, [m, n], [n, 1], [BM, BN])
    count = tl.cdiv(m, BM) * tl.cdiv(n, BN)
    for tile in tl.range(tl.program_id(0), count, tl.num_programs(0), flatten=True, warp_specialize=SPLIT):
        tile_m, tile_n = divided(tile, tl.cdiv(n, BN))
        total = tl.zeros((BM, BN), tl.float32)
        for start in range(0, k, BK):
            total = tl.dot(A.load([tile_m * BM, start]), B.load([start, tile_n * BN]), total)
        out.store([tile_m * BM, tile_n * BN], total.to(tl.float16))


def multiply_by_descriptor(a, b, c, rows_of_a=None, split=False):
    triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device="cuda"))
    (m, k), n = a.shape, b.shape[1]
    first = TensorDescriptor(a, [rows_of_a or m, k], a.stride(), [1, 1])
    workers = torch.cuda.get_device_properties("cuda").multi_processor_count
    persistent[(workers,)](first, TensorDescriptor.from_tensor(b, [1, 1]), c, rows_of_a or m, n, k, SPLIT=split)
