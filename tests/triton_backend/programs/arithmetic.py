"""Integer expressions. As a script, it prints their extremes as Triton's interpreter computes them."""

import json

import torch
import triton
import triton.language as tl

COUNT = 15
INPUTS = [(7, 3), (-1001, 13), (2**31 - 5, 29), (123456789, -7)]


@triton.jit
def expressions(Out, a, b, WHICH: tl.constexpr, AS_ADDRESS: tl.constexpr):
    i = tl.arange(0, 16)
    square = tl.arange(0, 4)[:, None] * a + tl.arange(0, 4)[None, :] * b
    if WHICH == 0:
        value = i * a - b
    elif WHICH == 1:
        value = (a - i) // b
    elif WHICH == 2:
        value = (a - i) % b
    elif WHICH == 3:
        value = (a + i).to(tl.uint32) // b.to(tl.uint32) + (a + i).to(tl.uint32) % b.to(tl.uint32)
    elif WHICH == 4:
        value = ((a << i) >> 3) ^ (b | i) & a
    elif WHICH == 5:
        value = (a.to(tl.uint32) >> i.to(tl.uint32)).to(tl.int64)
    elif WHICH == 6:
        value = (a + i).to(tl.int8) * b.to(tl.int16)
    elif WHICH == 7:
        value = tl.where((a + i).to(tl.uint32) < 1000, tl.minimum(a, i), tl.maximum(b * i, -9))
    elif WHICH == 8:
        value = i.to(tl.int64) * a * b + (i > b) + tl.abs(a + i)
    elif WHICH == 9:
        value = tl.reshape(tl.trans(square), [16]) * i
    elif WHICH == 10:
        value = tl.cumsum(i * b, 0) + tl.max(i * a, 0) - tl.sum(i * b, 0)
    elif WHICH == 11:
        value = tl.reshape(tl.join(tl.arange(0, 8) * a, tl.arange(0, 8) * b), [16]) * i
    elif WHICH == 12:
        value = i
        for _ in range(1000):
            value += a
    elif WHICH == 13:
        value = i
        for trip in range(40):
            value = value * 3 + trip * b
    else:
        value = tl.reshape(tl.split(tl.reshape(tl.arange(0, 32) * a, [16, 2]))[1], [16]) - b
    if AS_ADDRESS:
        tl.store(Out + value.to(tl.int64), 0)
    else:
        tl.store(Out + i, value.to(tl.int64))


def extremes(which, a, b):
    out = torch.empty(16, dtype=torch.int64)
    expressions[(1,)](out, a, b, which, False)
    return int(out.min()), int(out.max())


if __name__ == "__main__":
    print(json.dumps([[extremes(which, a, b) for a, b in INPUTS] for which in range(COUNT)]))
