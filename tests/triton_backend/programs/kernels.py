"""Small kernels, each with one way of forming an address."""

import triton
import triton.language as tl


@triton.jit
def copy(X, Y, n, BLOCK: tl.constexpr = 128, MASKED: tl.constexpr = True):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = at < n if MASKED else None
    tl.store(Y + at, tl.load(X + at, mask), mask)


@triton.jit
def row_sums(X, Sums, stride, n, WIDE: tl.constexpr = False):
    row = tl.program_id(0).to(tl.int64) if WIDE else tl.program_id(0)
    start = row * stride
    at = tl.arange(0, 256)
    tl.atomic_add(Sums + row, tl.sum(tl.load(X + start + at, at < n)))


@triton.jit
def shifted(X, Y, by):
    tl.store(Y, tl.load(X + by))


@triton.jit
def gather(X, Index, Y, n):
    at = tl.arange(0, 64)
    tl.store(Y + at, tl.load(X + tl.load(Index + at, at < n), at < n), at < n)


@triton.jit
def guarded_by_data(X, Flags, far):
    if tl.load(Flags) > 0:
        tl.store(X + far, 1.0)
    tl.store(X + far + 1, 1.0, mask=tl.load(Flags + 1) > 0)
    for at in range(tl.load(Flags + 2)):
        tl.store(X + far + at, 1.0)
    if tl.load(Flags + 3) == 0:
        return
    tl.store(X + far + 2, 1.0)


@triton.jit
def returns_early(X, n):
    if tl.program_id(0) >= n:
        return
    tl.store(X + tl.program_id(0), 1.0)


@triton.jit
def walk(X, n, step, KIND: tl.constexpr):
    if KIND == "for":
        for _ in range(n):
            tl.store(X, 1.0)
            X += step
    elif KIND == "down":
        for at in range(n - 1, -1, -1):
            tl.store(X + at * step, 1.0)
    elif KIND == "while":
        at = 0
        while at < n:
            tl.store(X + at * step, 1.0)
            at += 1
    elif KIND == "growing":
        at = 0
        for trip in range(n):
            tl.store(X + at, 1.0)
            at += trip + 1


@triton.jit(noinline=True)
def poke(X, at):
    tl.store(X + at, 1.0)


@triton.jit
def peek(X, at):
    return tl.load(X + at)


@triton.jit
def through_helpers(pair, at):
    tl.store(pair[1], peek(pair[0], at))
    poke(pair[1], at + 1)


@triton.jit
def block_copy(X, Y, rows, columns, stride, CHECKED: tl.constexpr):
    source = tl.make_block_ptr(X, (rows, columns), (stride, 1), (tl.program_id(0) * 16, 0), (16, 16), (1, 0))
    target = tl.make_block_ptr(Y, (rows, columns), (columns, 1), (tl.program_id(0) * 16, 0), (16, 16), (1, 0))
    for _ in range(0, columns, 16):
        tl.store(target, tl.load(source, boundary_check=CHECKED), boundary_check=(0, 1))
        source, target = tl.advance(source, (0, 16)), tl.advance(target, (0, 16))


@triton.jit
def through_table(Table):
    tl.store(tl.load(Table).to(tl.pointer_type(tl.float32)), 1.0)


@triton.jit
def two_products(X, Y, trips):
    rows = tl.arange(0, 256)
    tile = X + rows[:, None] * 16 + tl.arange(0, 16)[None, :]
    first, second = tl.zeros((256, 256), tl.float32), tl.zeros((256, 256), tl.float32)
    for _ in range(trips):
        a, b = tl.load(tile), tl.load(tile + 256 * 16)
        first, second = tl.dot(a, a.T, first), tl.dot(b, a.T, second)
    tl.store(Y + rows[:, None] * 256 + rows[None, :], first * second)


@triton.jit
def picky(X, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK <= 64, "too wide")
    tl.store(X + tl.arange(0, BLOCK), 1.0)


@triton.jit  # smemcheck: ignore[out-of-bounds]
def excused(X):
    tl.store(X - 1, 1.0)


@triton.jit
def wraps_around(X, trips, period):
    for trip in range(trips):
        tl.store(X + (tl.program_id(0) + trip) % period, 1.0)
