"""Generated adjoints: stale values, gradients that each thread takes, and races in the reverse sweep."""

import pytest
import warp as wp

import smemcheck
from tests.analysis.threads.twins import Twins, assert_only_the_faulty_twin_has, each_of, said

ROW = 'row = wp.tile_load(src, shape=N, storage="shared")\n'
SQUARE = 'square = wp.tile_load(mat, shape=(8, 8), storage="shared")\n'
SUM = "total = float(0.0)\nfor k in range(n):\n    total += src[lane + k]\n"
BARRIER = '@wp.func_native("WP_TILE_SYNC();", adj_snippet="WP_TILE_SYNC();")\ndef sync(<<||lane: int>>): ...'
MIRROR = """
@wp.func_native(
    "return x;", "__shared__ float g[64]; g[threadIdx.x] = adj_ret; FIRST adj_x += g[63 - threadIdx.x];"
)
def mirror(x: float) -> float: ...
"""
COPYING = """
@wp.func
def {}(src: wp.array(dtype=float), dst: wp.array(dtype=float)):
    row = wp.tile_load(src, shape={}, storage="shared"){}
    wp.tile_store(dst, row)
"""
SUMMING = "@wp.func\ndef summed(src: wp.array(dtype=float), n: int):\n    total = float(0.0)\n    for k in range(n):\n"


def differentiated(body, **options):
    return Twins(body, backward=True, **options)


WRONG = {
    "sum of a loop under a curve": differentiated(SUM + "out[block, lane] = <<wp.sin(total)||2.0 * total>>  # !"),
    "sum of a loop as a divisor": differentiated(SUM + "out[block, lane] = <<2.0 / total||total / 2.0>>  # !"),
    "test of a loop's result": differentiated(
        SUM + "if <<total||src[0]>> > 1.0:\n    out[block, lane] = src[lane]  # !"
    ),
    "loop in a helper, which the replay calls": differentiated(
        "out[block, lane] = wp.sin(summed(src, n))",
        helpers=SUMMING + "        total += src[k]\n    return <<total * total||total>>  # !",
    ),
    "sum of a loop, added to behind a flag that is off": differentiated(
        ROW + "for k in range(<<n||2>>):\n    row += wp.tile_load(src, shape=N)\nif n < 0:\n    row += row\n"
        "wp.tile_store(out[block], wp.tile_map(wp.sin, row))  # !"
    ),
    "state of a loop in a helper": differentiated(
        "out[block, lane] = power(src[lane], n)",
        helpers="@wp.func\ndef power(x: float, n: int):\n    y = float(1.0)\n    for k in range(<<n||3>>):\n"
        "        y = y * x  # !\n    return y",
    ),
    "state of a loop": differentiated(
        "x = 1.0 * src[lane]\nfor k in range(<<n||3>>):\n    x = wp.sin(x)  # !\nout[block, lane] = x"
    ),
    "index of a while loop": differentiated(
        "at = int(lane)\n<<while at < 200||for k in range(n)>>:\n"
        "    wp.atomic_add(dst, 0, src[<<at||k>>])\n    at += N  # !"
    ),
    "break": differentiated(
        "for k in range(n):\n    if k == <<5||50>>:\n        break  # !\n    wp.atomic_add(dst, 0, src[k])"
    ),
    "tile added to after its use": differentiated(
        ROW + "wp.tile_store(out[block], <<wp.tile_map(wp.sin, row)||row * 2.0>>)\n"
        "row += wp.tile_load(mat[0], shape=N)  # !"
    ),
    "written again in a loop": differentiated(
        ROW + 'half = wp.tile_zeros(shape=N, dtype=float, storage="shared")\nwp.tile_assign(half, row * 0.5)\n'
        "for k in range(n):\n    wp.tile_assign(half, row * <<2.0||0.5>>)\n"
        "wp.tile_store(out[block], wp.tile_map(wp.sin, half))  # !"
    ),
    "half of a tile overwritten": differentiated(
        ROW + "wp.tile_store(out[block], wp.tile_map(wp.sin, row[:32]))\n"
        'wp.tile_assign(row, wp.tile_load(mat[0], shape=32, storage="shared"), offset=(<<0||32>>,))  # !'
    ),
    "overwritten behind a flag of the launch": differentiated(
        ROW + "wp.tile_store(out[block], wp.tile_map(wp.sin, row))\nif n > 0:\n    row += row  # !", n=(1, 0)
    ),
    "array updated in place": differentiated("out[block + <<0||2>>, lane] = wp.sin(out[block, lane])  # !"),
    "transposed after its use": differentiated(
        SQUARE + "wp.tile_atomic_add(out, <<wp.tile_map(wp.sin, square)||square>>)\n"
        "wp.tile_atomic_add(out, wp.tile_transpose(square))  # !"
    ),
    "transposed in each of two iterations": differentiated(
        SQUARE + "for k in range(n):\n    turned = wp.tile_transpose(square)  # !\n"
        "    wp.tile_atomic_add(out, wp.tile_map(wp.sin, turned))",
        n=(2, 1),
    ),
    "every thread stores a number": differentiated("dst[block] = <<2.0 * src[block]||float(n)>>  # !"),
    "pairs of threads set an element": differentiated(
        ROW + "at = lane<< // 2||>>\nrow[at] = src[at] * 2.0  # !\nwp.tile_store(out[block], row)"
    ),
}
RACING = {
    "barrier with no argument": differentiated(
        "out[block, lane] = src[lane]  # !\nsync(<<||lane>>)\nwp.atomic_add(dst, 0, out[block, N - 1 - lane])",
        helpers=BARRIER,
    ),
    "barrier of a load": differentiated(
        "wp.tile_store(out[block], wp.tile_load(src, shape=N))  # !\n"
        'half = wp.tile_load(out[block], shape=32, offset=<<32||0>>, storage="shared")\nwp.tile_atomic_add(dst, half)'
    ),
    "element set and then added to": differentiated(
        ROW + "row[lane] = src[lane] * 2.0  # !\nrow[<<N - 1 - ||>>lane] += src[lane]\nwp.tile_store(out[block], row)"
    ),
    "element read and the tile then added to": differentiated(
        ROW + "wp.atomic_add(dst, lane, row[<<1||lane>>])\nrow += wp.tile_load(src, shape=N)  # !\n"
        "wp.tile_store(out[block], row)"
    ),
    "helpers whose tiles differ in size": differentiated(
        "first(src, out[block])\nsecond(src, out[block + 2])",
        helpers=COPYING.format("first", "<<48||N>>", "") + COPYING.format("second", "N", "  # !"),
    ),
    "adjoint snippet": differentiated(
        "dst[lane] = mirror(src[lane])  # !", helpers=MIRROR.replace("FIRST", "<<||__syncthreads();>>")
    ),
    "adjoint snippet, called twice": differentiated(
        "dst[lane] = mirror(src[lane])<< + mirror(src[lane + 1])||>>  # !",
        helpers=MIRROR.replace("FIRST", "__syncthreads();"),
    ),
    "sums back to back": differentiated(
        "one = wp.tile_sum(wp.tile_load(src, shape=N))  # !\nother = wp.tile_sum(wp.tile_load(src, shape=<<N||32>>))\n"
        "wp.tile_atomic_add(dst, one + other * 2.0)"
    ),
}
TAPED = """import warp as wp


@wp.kernel
def kernel(src: wp.array(dtype=float), gain: wp.array(dtype=float), dst: wp.array(dtype=float), n: int):
    total = wp.tile_zeros(shape=64, dtype=float)
    for k in range(n):
        total += wp.tile_load(src, shape=64, offset=k)
    wp.tile_store(dst, total * wp.tile_load(gain, shape=64))


def launch(src, gain, dst):
    with {recorder}:
        wp.launch_tiled(kernel, dim=[1], inputs=[src, gain, dst, 3], block_dim=64, device=dst.device)
"""


@each_of(WRONG)
def test_wrong_gradient(twins, workspace):
    assert_only_the_faulty_twin_has("wrong-gradient", twins, workspace)


@each_of(RACING)
def test_race_in_the_reverse_sweep(twins, workspace):
    assert_only_the_faulty_twin_has("data-race", twins, workspace)


@pytest.mark.parametrize(
    ("recorder", "with_gradients", "is_wrong"),
    [
        ("wp.Tape()", "gain dst", True),
        ("wp.Tape()", "src dst", False),  # the stale sum is only a factor of the other gradient
        ("wp.Tape()", "src gain", False),
        ("wp.ScopedDevice(None)", "src gain dst", False),
    ],
)
def test_only_a_gradient_that_is_taken_counts(recorder, with_gradients, is_wrong, workspace):
    program = workspace.load(TAPED.format(recorder=recorder))
    with smemcheck.dry_run("sm_90", compile="never") as launches:
        names = ("src", "gain", "dst")
        program.launch(*(wp.zeros(128, device="cuda:0", requires_grad=each in with_gradients) for each in names))
    assert said(launches.report()) == [("wrong-gradient", "error", 9)] * is_wrong


@pytest.mark.parametrize(
    ("made", "severities"),
    [("requires_grad=True", ["error"]), ("requires_grad=wanted", ["warning"]), ("dtype=float", [])],
)
def test_the_source_may_show_which_arrays_have_gradients(made, severities, workspace):
    arrays = f"def launch(src, dst, wanted):\n    gain = wp.zeros(64, {made})"
    workspace.write("taped.py", TAPED.format(recorder="wp.Tape()").replace("def launch(src, gain, dst):", arrays))
    assert [each["severity"] for each in workspace.report("check", "taped.py")["findings"]] == severities
