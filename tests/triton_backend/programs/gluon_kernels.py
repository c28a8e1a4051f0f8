"""A kernel in Gluon, Triton's lower-level language, which allocates shared memory by hand."""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl


@gluon.jit
def staged(X, Y, n, BLOCK: gl.constexpr):
    layout: gl.constexpr = gl.BlockedLayout([1], [32], [4], [0])
    at = gl.program_id(0) * BLOCK + gl.arange(0, BLOCK, layout=layout)
    buffer = gl.allocate_shared_memory(gl.float32, [BLOCK], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    buffer.store(gl.load(X + at, at < n))
    gl.store(Y + at, buffer.load(layout), at < n)
