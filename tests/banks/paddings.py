"""Each use of a tile that padding accepts, as a kernel before and after."""

import textwrap

import numpy as np

from smemcheck import fixes
from smemcheck.fixes.draft import Draft
from smemcheck.model.remedies import PadRows
from smemcheck.model.source import Span

KERNEL = """
import warp as wp

SIDE = 16


@wp.func
def doubled(tile: wp.tile[float, SIDE, SIDE]):
    return tile * 2.0


@wp.kernel
def kernel(src: wp.array2d(dtype=float), dst: wp.array2d(dtype=float)):
    b, lane = wp.tid()
    at = (0, SIDE * b)
    square = (SIDE, SIDE)
{}
"""
LOAD = 't = wp.tile_load(src, shape=(SIDE, SIDE), offset=at, storage="shared")\n'
OTHER = 'u = wp.tile_load(src, shape=(16, 16), storage="shared")\n'
USES = {
    "transposed_store": LOAD + "wp.tile_store(dst, wp.tile_transpose(t), offset=at)",
    "atomic_add": LOAD + "wp.tile_atomic_add(dst, t, offset=at)",
    "arithmetic": LOAD + OTHER + "wp.tile_store(dst, -t * 3.0 + wp.tile_map(wp.sin, t) - u, offset=at)",
    "reductions": LOAD
    + """\
wp.tile_store(dst[0], wp.tile_sum(t, axis=0), offset=SIDE * b)
wp.tile_store(dst[1], wp.tile_sum(t, axis=1), offset=SIDE * b)
wp.tile_store(dst[2], wp.tile_sum(t), offset=b)
wp.tile_store(dst[3], wp.tile_max(t) + wp.tile_min(t), offset=b)
wp.tile_store(dst[4], wp.tile_reduce(wp.mul, t, axis=1), offset=SIDE * b)""",
    "elements": LOAD + "dst[lane // 16, SIDE * b + lane % 16] = t[lane % 16, lane // 16] * wp.tile_extract(t, 3, 2)",
    "views": LOAD
    + """\
column = wp.tile_view(t, (0, 5), (SIDE, 1))
wp.tile_store(dst, wp.tile_astype(wp.tile_broadcast(column, square), float), offset=at)""",
    "product_in_a_loop": """\
total = wp.tile_zeros(shape=square, dtype=float)
for k in range(src.shape[1] // SIDE):
    t = wp.tile_load(src, square, (0, k * SIDE), bounds_check=False)
    wp.tile_matmul(t, wp.tile_transpose(wp.tile_load(src, shape=square, offset=at)), total)
wp.tile_store(dst, total, offset=at)""",
    "total_of_a_product": OTHER
    + """\
t = wp.tile_ones(shape=(16, 16), dtype=float)
wp.tile_matmul(u, wp.tile_load(src, shape=square, offset=at), t)
wp.tile_store(dst, t, offset=at)""",
    "updates": OTHER
    + """\
shape = (SIDE, wp.static(SIDE * 1))
t = wp.tile_zeros(shape, dtype=float, storage="shared")
t += u
wp.tile_scatter_add(t, lane % 16, lane // 16, src[0, lane % 32], True)
wp.tile_store(dst, t, offset=at)""",
    "assignment": OTHER
    + """\
t = wp.tile_full(shape=square, value=2.0, dtype=float, storage="shared")
wp.tile_assign(t, wp.tile_view(u, (0, 0), (8, 8)), offset=(4, 4))
wp.tile_scatter_masked(t, 0, lane % 16, src[1, lane % 16], lane < 16)
wp.tile_store(dst, t, offset=at)""",
}


def kernel_text(body):
    return KERNEL.format(textwrap.indent(body, "    "))


def padded(workspace, text, elements):
    """Pad the tile `t`."""
    path = workspace.write("dense.py", text)
    number, line = next(each for each in enumerate(path.read_text().splitlines(), 1) if " t = " in each[1])
    draft = Draft(fixes.Proposer().read)
    fixes.apply(draft, PadRows(Span(str(path), number, line, line.index("wp."), len(line)), 2, elements), ())
    assert draft.safe
    return draft.sources[str(path)].text


def numbers_and_gradients(workspace, text):
    import warp as wp

    random = np.random.default_rng(0)
    src, seed = (wp.array(random.uniform(0.5, 1.5, (16, 32)), dtype=float, requires_grad=True) for _ in range(2))
    dst = wp.zeros_like(src)
    with wp.Tape() as tape:
        wp.launch_tiled(workspace.load(text).kernel, dim=[2], inputs=[src, dst], block_dim=64)
    numbers = dst.numpy().copy()
    tape.backward(grads={dst: seed})
    return np.stack([numbers, src.grad.numpy()])


def assert_padding_keeps_the_results(workspace, use, elements):
    text = kernel_text(USES[use])
    before, after = (numbers_and_gradients(workspace, each) for each in (text, padded(workspace, text, elements)))
    assert before[0].any() and before[1].any()
    np.testing.assert_allclose(after, before, rtol=1e-5)
