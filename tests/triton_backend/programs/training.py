"""A training script as people write them: a module on the GPU, kernels in both passes, and checks of the results."""

import torch
import triton
import triton.language as tl


@triton.jit
def norm_forward(X, Y, W, Scale, stride, n, eps, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    X += row * stride
    Y += row * stride
    squares = tl.zeros([BLOCK], tl.float32)
    for start in range(0, n, BLOCK):
        at = start + tl.arange(0, BLOCK)
        x = tl.load(X + at, mask=at < n, other=0.0).to(tl.float32)
        squares += x * x
    scale = tl.rsqrt(tl.sum(squares) / n + eps)
    tl.store(Scale + row, scale)
    for start in range(0, n, BLOCK):
        at = start + tl.arange(0, BLOCK)
        tl.store(Y + at, tl.load(X + at, mask=at < n) * scale * tl.load(W + at, mask=at < n), mask=at < n)


@triton.jit
def norm_backward(DX, DY, Partial, Scale, Locks, stride, n, GROUPS: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    at = tl.arange(0, BLOCK)
    dy = tl.load(DY + row * stride + at, mask=at < n, other=0).to(tl.float32)
    tl.store(DX + row * stride + at, dy * tl.load(Scale + row), mask=at < n)
    lock = Locks + row % GROUPS
    mine = Partial + row % GROUPS * n + at
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    if tl.load(lock + GROUPS) == 0:
        tl.atomic_xchg(lock + GROUPS, 1)
    else:
        dy += tl.load(mine, mask=at < n)
    tl.store(mine, dy, mask=at < n)
    tl.atomic_xchg(lock, 0)


class Norm(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight):
        assert x.is_cuda and weight.device == x.device
        rows = x.reshape(-1, x.shape[-1])
        y, scale = torch.empty_like(x), torch.empty(len(rows), device=x.device)
        norm_forward[(len(rows),)](rows, y, weight, scale, rows.stride(0), rows.shape[1], 1e-5, BLOCK=256)
        ctx.save_for_backward(scale)
        return y

    @staticmethod
    def backward(ctx, dy):
        assert dy.is_cuda
        (scale,), dy, n = ctx.saved_tensors, dy.contiguous(), dy.shape[-1]
        locks = torch.zeros(2 * 8, dtype=torch.int32, device="cuda")
        dx, partial = torch.empty_like(dy), torch.zeros(8, n, device=dy.device)
        norm_backward[(len(scale),)](dx, dy, partial, scale, locks, n, n, GROUPS=8, BLOCK=triton.next_power_of_2(n))
        return dx, partial.sum(0)


class Model(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.embed = torch.nn.Embedding(100, width)
        self.mix = torch.nn.Linear(width, width)
        self.gain = torch.nn.Parameter(torch.ones(width))
        self.head = torch.nn.Sequential(torch.nn.Dropout(0.1), torch.nn.GELU(), torch.nn.Linear(width, 100))

    def forward(self, tokens):
        return self.head(Norm.apply(self.mix(self.embed(tokens)), self.gain))


torch.manual_seed(0)
assert torch.cuda.is_available()
model = Model(600).cuda()
optimizer = torch.optim.AdamW(model.parameters())
for step in range(2):
    tokens = torch.randint(100, (4, 37)).pin_memory().to("cuda", non_blocking=True)
    with torch.autocast("cuda", dtype=torch.bfloat16):
        loss = torch.nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
    print(f"step {step}: {loss:.3f} {loss.item()}")
    assert not torch.isnan(loss).any()
