"""From the source alone, sizes that nothing pins are tried, and a kernel is held against the block that it gets."""

import textwrap

import pytest

import smemcheck
from tests.analysis.threads.twins import Twins, assert_only_the_faulty_twin_has, each_of
from tests.support import RELEASE, rules

KERNEL = """
@wp.kernel(enable_backward=False)
def {name}(src: wp.array2d(dtype=float), n: int, m: int, dst: wp.array2d(dtype=float)):
    block, lane = wp.tid()
{body}

def launch_{name}(src, n, m, dst, blocks):
{before}
    wp.{launch}({name}, dim={dim}, inputs=[src, {n}, m, dst], block_dim=128)
"""
ROW = 'row = wp.tile_load(src[block], shape=128, storage="shared")\n'
STORE = "\nwp.tile_store(dst[block], row)"
PADS = ROW + "if lane >= n:\n    row[lane] = 0.0" + STORE
STRIDES = ROW + "for i in range(lane, src.shape[1], wp.block_dim()):\n    row[lane] = src[block, i]" + STORE
HALO = """
first = wp.max(block * 4 - 2, 0)
strip = wp.tile_load(src, shape=({rows}, 32), offset=(first, 0), storage="shared")
y = block * 4 + lane // 32
total = float(0.0)
for k in range(-2, 3):
    if y + k >= 0 and y + k < src.shape[0]:
        total += strip[y + k - first, lane % 32]
dst[y, lane % 32] = total
"""
SUM = """
total = float(0.0)
for i in range(lane, n, wp.block_dim()):
    total += src[block, i]
whole = wp.tile_sum(wp.tile(total))[0]
if lane == 0:
    dst[block, 0] = whole
"""
HANGS = "divergent-barrier when n = 100"
SITES = {
    "an_argument": (HANGS, {"body": PADS}),
    # Newton's factorisation hung so.
    "a_last_tile_of_a_loaded_size": (
        "divergent-barrier",
        {"body": ROW + "if n * 128 + lane >= int(src[block, 0]):\n    row[lane] = 1.0" + STORE},
    ),
    "a_literal": (None, {"body": PADS, "n": "128"}),
    "a_multiple": (None, {"body": PADS, "n": "m * 128"}),
    "a_rounded_variable": (None, {"body": PADS, "before": "size = (n + 127) // 128 * 128", "n": "size"}),
    "asserted_on_the_host": (None, {"body": PADS, "before": "assert n % 128 == 0"}),
    "refused_on_the_host": (None, {"body": PADS, "before": "if n < 128:\n    raise ValueError(n)"}),
    "only_asserted_positive": (HANGS, {"body": PADS, "before": "assert n > 0"}),
    "asserted_in_the_kernel": (None, {"body": "assert n % 128 == 0\n" + PADS}),
    "asserted_to_fit": (HANGS, {"body": "assert n <= 128\n" + PADS}),
    "a_length": ("divergent-barrier when src.shape[1] = 100", {"body": STRIDES}),
    "an_even_allocation": (None, {"body": STRIDES, "array": "wp.zeros((8, 256))"}),
    "an_even_global": (None, {"body": STRIDES, "array": "wp.array(EVEN)"}),
    "a_ragged_global": ("divergent-barrier", {"body": STRIDES, "array": "wp.array(RAGGED)"}),
    "even_random_data": (None, {"body": STRIDES, "array": "wp.array(np.random.uniform(0, 1, (m, 256)))"}),
    "ragged_random_data": (
        "divergent-barrier",
        {"body": STRIDES, "before": "data = np.random.random((m * 2, 200)).astype(float)", "array": "wp.array(data)"},
    ),
    "a_row_for_each_warp": (
        "divergent-barrier when n = 3",
        {"body": ROW + "if block * 4 + lane // 32 < n:\n    row[lane] = 0.0" + STORE},
    ),
    "a_reversal": (
        "data-race when n = 100",
        {"body": "if lane < n:\n    dst[block, lane] = 1.0\n    src[block, lane] = dst[block, n - 1 - lane]"},
    ),
    "two_ends": (
        "divergent-barrier when n = 100 and m = 1",
        {"body": ROW + "if m + lane < n:\n    row[lane] = 0.0" + STORE},
    ),
    "an_index_up_to_an_argument": (
        None,
        {"body": ROW.replace("128", "32") + "if lane < n:\n    dst[block, lane] = row[lane]"},
    ),
    "a_hole_past_the_count": (
        "uninitialized-read when n = 100",
        {
            "body": 'row = wp.tile_empty(shape=128, dtype=float, storage="shared")\n'
            "wp.tile_scatter_masked(row, lane, 1.0, lane < n)\nwp.tile_store(dst[block], wp.tile_sum(row))"
        },
    ),
    "a_halo_in_inner_blocks": ("tile-overrun when src.shape[0] = 512 and dim[0] = 4", {"body": HALO.format(rows=6)}),
    "a_whole_halo": (None, {"body": HALO.format(rows=8)}),
    # And so Newton bounded its shapes by their first points.
    "one_thread_a_row": ("block-mismatch", {"body": SUM, "launch": "launch", "dim": "len(src)"}),
    "rows_shorter_than_blocks": ("block-mismatch", {"body": SUM, "launch": "launch", "dim": "(blocks, 32)"}),
    "rows_as_long_as_blocks": (None, {"body": SUM, "launch": "launch", "dim": "(blocks, 128)"}),
}


def source_of(name, body, before="pass", launch="launch_tiled", dim="[blocks]", n="n", array="src"):
    parts = {"body": textwrap.indent(body.strip(), "    "), "before": textwrap.indent(before, "    ")}
    return KERNEL.format(name=name, launch=launch, dim=dim, n=n, **parts).replace("inputs=[src", f"inputs=[{array}")


@pytest.mark.skipif(RELEASE < (1, 20), reason="written in the language of Warp 1.20")
def test_a_size_is_tried_unless_the_source_pins_it(workspace):
    head = "import numpy as np\nimport warp as wp\nEVEN, RAGGED = np.zeros((8, 256)), np.zeros((8, 200))\n"
    workspace.write("sizes.py", head + "".join(source_of(name, **site) for name, (_, site) in SITES.items()))
    found = dict.fromkeys(SITES)
    for each in workspace.report("check", "sizes.py")["findings"]:
        _, when, sizes = each["message"].partition(" when ")
        assert each["severity"] == "warning" or not when
        found[each["kernel"]] = (found[each["kernel"]] or "") + each["rule"] + when + sizes
    assert found == {name: expected for name, (expected, _) in SITES.items()}


TOTAL = "total = float(0.0)\n"
RESULT = "\nwp.tile_store(dst, wp.tile_sum(wp.tile(total)), offset=block)"
PART = """
@wp.func
def part(src: wp.array(dtype=float), start: int, step: int):
    total = float(0.0)
    for i in range(start, 256, step):  # !
        total += src[i]
    return total
"""
FILL = """
@wp.func
def fill(row: wp.array(dtype=float), lane: int, count: int):
    if lane < count:  # !
        row[lane] = 1.0
"""
NATIVE_PART = """
@wp.func_native(
    "float total = 0.0f;\\n"
    "for (int i = threadIdx.x; i < 256; i += <<128||blockDim.x>>) total += src.data[i];\\n"
    "return total;"
)
def part(src: wp.array(dtype=float)) -> float: ...
"""
WRITTEN_FOR = {
    "a longer stride": Twins(TOTAL + "for i in range(lane, 256, <<128||64>>):  # !\n    total += src[i]" + RESULT),
    "a shorter stride": Twins(TOTAL + "for i in range(lane, 256, <<32||64>>):  # !\n    total += src[i]" + RESULT),
    "a range that one stride covers": Twins(
        TOTAL + "for i in range(lane, <<100||64>>, 128):  # !\n    total += src[i]" + RESULT
    ),
    "a while loop": Twins(
        TOTAL + "i = lane\nwhile i < ids[0]:  # !\n    total += src[i]\n    i += <<128||wp.block_dim()>>" + RESULT
    ),
    "an unrolled loop": Twins(
        TOTAL
        + "for k in range(2):\n    i = lane + k * <<128||64>>\n    if i < 200:  # !\n        total += src[i]"
        + RESULT
    ),
    "a loop that is unrolled by hand": Twins(
        TOTAL + "for i in range(lane, 256, 128):  # !\n    total += src[i]<<|| + src[i + 64]>>" + RESULT
    ),
    "a stride over a tile": Twins(
        TOTAL + 'row = wp.tile_load(src, shape=256, storage="shared")\n'
        "for i in range(lane, 256, <<128||64>>):  # !\n    total += row[i]" + RESULT
    ),
    "a longer tile than the block": Twins(
        'row = wp.tile_load(src, shape=100, storage="shared")\n'
        "if lane < <<100||64>>:  # !\n    out[block, lane] = row[lane]",
        columns=128,
    ),
    "runs of two": Twins(
        TOTAL + "for i in range(lane * 2, 256, <<64||128>>):  # !\n    total += src[i] + src[i + 1]" + RESULT
    ),
    "a lane that is a remainder": Twins(
        TOTAL + "for i in range(index % N, 256, <<128||64>>):  # !\n    total += src[i]\n"
        "dst[index] = wp.tile_sum(wp.tile(total))[0]",
        plain_dim=128,
    ),
    "a stride that a helper is passed": Twins(
        "total = part(src, lane, <<128||wp.block_dim()>>)" + RESULT, helpers=PART
    ),
    "a stride that the launch passes": Twins(
        TOTAL + "for i in range(lane, 256, n):  # !\n    total += src[i]" + RESULT, "warning", n=(128, 64)
    ),
    "a stride in a snippet": Twins("total = part(src)  # !" + RESULT, helpers=NATIVE_PART),
    "a snippet's loop that is unrolled by hand": Twins(
        "total = part(src)  # !" + RESULT,
        helpers=NATIVE_PART.replace("<<128||blockDim.x>>", "128").replace(
            "[i]", "[i]<<|| + src.data[i + blockDim.x]>>"
        ),
    ),
    "pairs that a bit tells apart": Twins(
        TOTAL + "for i in range(lane, 256, 128):  # !\n    total += src[i] * src[i ^ <<1||64>>]" + RESULT
    ),
    "more rows than threads, in a helper": Twins("fill(out[block], lane, <<100||64>>)", helpers=FILL, columns=128),
    "one row each, beside a loop that does them all": Twins(
        TOTAL + "if lane < <<100||64>>:  # !\n    total += src[lane]\n"
        "for i in range(lane, 100, wp.block_dim()):\n    total += src[i]" + RESULT
    ),
    "one wrong stride beside a right one": Twins(
        TOTAL + "for i in range(lane, 256, <<128||64>>):  # !\n    total += src[i]\n"
        "for j in range(lane, 256, wp.block_dim()):\n    total += src[j]" + RESULT
    ),
    "rows and columns of one counter": Twins(
        "for i in range(lane, 256, <<128||64>>):  # !\n    out[block * 16 + i // 16, i % 16] = 1.0"
    ),
    "a mask on the line of a read": Twins(
        'row = wp.tile_load(src, shape=100, storage="shared")\n'
        "wp.tile_scatter_masked(row, lane, 2.0 * row[lane], lane < <<100||64>>)  # !"
    ),
    "no tile at all": Twins("for i in range(lane, 256, <<128||64>>):  # !\n    wp.atomic_add(dst, block, src[i])"),
    "blocks that start too far apart": Twins("i = block * <<128||64>> + lane\nif i < n:  # !\n    dst[i] = 1.0", n=256),
    "more rows than threads": Twins(
        "if lane < n:  # !\n    out[block, lane] = 1.0", "warning", n=(100, 64), columns=128
    ),
    "a longer row than the block": Twins("if lane < out.shape[1]:  # !\n    out[block, lane] = 1.0", columns=(100, 64)),
    "a name that a later loop takes over": Twins(
        """
        row = lane
        if row < <<100||64>>:  # !
            out[block, row] = 1.0
        for k in range(n):
            row = k
            dst[row] = 0.0
        """,
        columns=128,
    ),
    "threads that leave, or pad": Twins(
        "if lane >= 100:  # !\n    <<return||out[block, lane] = 0.0>>\nout[block, lane] = 1.0", columns=128
    ),
    "chunks": Twins(
        TOTAL
        + "for s in range(0, n, <<128||64>>):\n    if s + lane < n:  # !\n        total += src[s + lane]"
        + RESULT,
        n=200,
    ),
    "steps with no test": Twins(
        TOTAL + "for k in range(2):\n    total += src[lane + k * <<128||64>>]  # !" + RESULT, "warning"
    ),
    "a stride in a helper": Twins(
        "total = share(src, lane)" + RESULT,
        helpers="""
        @wp.func
        def share(src: wp.array(dtype=float), lane: int):
            total = float(0.0)
            for i in range(lane, 256, <<128||64>>):  # !
                total += src[i]
            return total
        """,
    ),
    "what is left of a longer row": Twins(
        """
        for start in range(0, <<64||n>>, 64):
            if lane < n<<|| - start>>:  # !
                out[block, start + lane] = 1.0
        """,
        "warning",
        n=100,
        columns=128,
    ),
}


@each_of(WRITTEN_FOR)
def test_a_kernel_that_is_written_for_another_block(twins, workspace):
    assert_only_the_faulty_twin_has("block-mismatch", twins, workspace)


BINS = 'bins = wp.tile_zeros(shape=32, dtype=float, storage="shared")\n'
CONFINED = {
    "a mask": "ids[lane] & <<63||31>>",
    "a remainder": "ids[lane] % <<33||32>>",
    "a clamp": "wp.clamp(ids[lane], 0, <<32||31>>)",
    "no byte of a word": "ids[lane] & <<63||255>>",
}


@each_of(
    {
        name: Twins(BINS + f"wp.tile_scatter_add(bins, {index}, 1.0, True)  # !", severity="warning")
        for name, index in CONFINED.items()
    }
)
def test_an_index_that_is_confined_to_more_than_its_tile(twins, workspace):
    assert_only_the_faulty_twin_has("tile-overrun", twins, workspace)


ON_THE_CPU = """
import warp as wp

@wp.kernel(enable_backward=False)
def ranks(out: wp.array2d(dtype=int)):
    block, lane = wp.tid()
    out[block, lane] = wp.tile_scan_inclusive(wp.tile(lane % 2))[lane]

@wp.kernel(enable_backward=False)
def fill(out: wp.array2d(dtype=int)):
    block, lane = wp.tid()
    for i in range(lane, out.shape[1], 64):
        out[block, i] = 1

out = wp.zeros((2, 64), dtype=int, device="{0}")
wp.launch(ranks, dim=(2, 64), inputs=[out], block_dim=64, device="{0}")
wp.launch_tiled(fill, dim=2, inputs=[out], block_dim=64, device="{0}")
"""


@pytest.mark.slow
@pytest.mark.parametrize("command", ["check", "run"])
@pytest.mark.parametrize("device", ["cpu", "cuda:0"])
def test_a_launch_on_the_cpu_is_also_judged_as_one_thread(workspace, command, device):
    workspace.write("main.py", ON_THE_CPU.format(device))
    found = {
        (each["kernel"], each["rule"], each["severity"]) for each in workspace.report(command, "main.py")["findings"]
    }
    on_cpu = {("ranks", "tile-overrun", "error"), ("fill", "block-mismatch", "warning")}
    assert found == (on_cpu if device == "cpu" else set())


POWERS = """
import warp as wp

Matrix = wp.types.matrix(({side}, {side}), float)

@wp.kernel(enable_backward=False{bounds})
def kernel(src: wp.array(dtype=Matrix), steps: int, dst: wp.array(dtype=float)):
    block, lane = wp.tid()
    step = src[lane]
    power = step
    for _k in range(steps):
        power = power @ step
    wp.tile_store(dst, wp.tile_sum(wp.tile(wp.trace(power))), offset=block)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("side", "block_dim", "bounds", "expected", "compiles"),
    [
        (8, 1024, "", ["invalid-launch"], True),
        (8, 1024, ", launch_bounds=1024", [], True),
        (8, 256, "", [], False),
        (2, 1024, "", [], False),
    ],
)
def test_registers_are_counted_only_where_a_block_can_pass_their_limit(
    workspace, side, block_dim, bounds, expected, compiles
):
    kernel = workspace.load(POWERS.format(side=side, bounds=bounds)).kernel
    report = smemcheck.analyze(kernel, block_dim, ["sm_90"], dim=[1])
    assert (rules(report), report.kernels[0].forward.gpus["sm_90"].static_exact) == (expected, compiles)
