"""A tuned matrix product with two faults that its author's H100 and test sizes never show.

    smemcheck run --gpu h100 --gpu rtx4090 samples/triton/matmul.py

Two configs do not fit an RTX 4090, and `rows * c_stride` wraps once the result passes 2**31 elements.
"""

import torch
import triton
import triton.language as tl


@triton.autotune(
    configs=[
        triton.Config({"BM": 64, "BN": 64, "BK": 32}, num_warps=4, num_stages=3),
        triton.Config({"BM": 128, "BN": 128, "BK": 64}, num_warps=8, num_stages=5),
        triton.Config({"BM": 128, "BN": 256, "BK": 64}, num_warps=8, num_stages=4),
    ],
    key=["m", "n", "k"],
)
@triton.jit
def matmul(A, B, C, m, n, k, a_stride, b_stride, c_stride, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    columns = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, k, BK):
        depth = start + tl.arange(0, BK)
        a = tl.load(A + rows * a_stride + depth[None, :], (rows < m) & (depth[None, :] < k), 0.0)
        b = tl.load(B + depth[:, None] * b_stride + columns, (depth[:, None] < k) & (columns < n), 0.0)
        total = tl.dot(a, b, total)
    tl.store(C + rows * c_stride + columns, total.to(tl.float16), (rows < m) & (columns < n))


def multiply(a, b):
    (m, k), n = a.shape, b.shape[1]
    c = torch.empty(m, n, dtype=a.dtype, device=a.device)

    def grid(config):
        return triton.cdiv(m, config["BM"]), triton.cdiv(n, config["BN"])

    matmul[grid](a, b, c, m, n, k, a.stride(0), b.stride(0), c.stride(0))
    return c


if __name__ == "__main__":
    activations = torch.randn(32_768, 1024, dtype=torch.float16, device="cuda")
    vocabulary = torch.randn(1024, 128_256, dtype=torch.float16, device="cuda")
    logits = multiply(activations, vocabulary)
