"""A fault that lies past a shortcut of the analysis is found, and one past a limit leaves the kernel unchecked."""

import pytest
import warp as wp

import smemcheck
from smemcheck.analysis import limits
from tests.analysis.threads.twins import Twins, assert_only_the_faulty_twin_has, each_of, without_array_races
from tests.support import FAULTY, rules

ROW = 'row = wp.tile_load(src, shape=N, storage="shared")\n'
EMPTY = 'row = wp.tile_empty(shape=N, dtype=float, storage="shared")\n'
LONG = "for i in range(2500):\n    "
WIDE = 'wide = wp.tile_zeros(shape=4096, dtype=float, storage="shared")\n'
FILL = (
    '@wp.func_native("for (int k = 0; k < 64; ++k) wide.data(k * 64 + lane) = 1.0f;")\n'
    "def fill(wide: wp.tile[float, 4096], lane: int): ..."
)
PADDING = "    x = float(lane)\n" + "    x = wp.sin(x) + 1.0\n" * 20

FOUND = {
    "race behind many writes": (
        "data-race",
        Twins(WIDE + "fill(wide, lane)  # !\ndst[lane] = wide[<<(lane + 32) % N||lane>>]", helpers=FILL),
    ),
    "race behind many reads": (
        "data-race",
        Twins(
            ROW
            + "x = row[<<N - 1 - lane||lane>>]\n"
            + "for i in range(1100):\n    x += row[lane] * row[lane] * float(i)\n"
            "row[lane] = x  # !"
        ),
    ),
    "race between warps behind one within a warp": (
        "data-race",
        Twins(ROW + "x = row[lane<< ^ 1||>>] + row[lane<< ^ 32||>>]\nrow[lane] = x  # !"),
    ),
    "index in the middle of a long loop": (
        "tile-overrun",
        Twins(ROW + LONG + "dst[lane] += row[i % <<65||64>>]  # !"),
    ),
    "index that a long loop carries": (
        "tile-overrun",
        Twins(ROW + "at = int(0)\n" + LONG + "at = (at + 1) % <<65||64>>\n    dst[lane] += row[at]  # !"),
    ),
    "barrier in the middle of a long loop": (
        "divergent-barrier",
        Twins(ROW + LONG + "if i != 100<< + lane||>>:\n        row[lane] = 1.0  # !"),
    ),
    "element that a long loop skips": (
        "uninitialized-read",
        Twins(EMPTY + LONG + "row[i % <<63||64>>] = 1.0\nwp.tile_store(dst, row)  # !"),
    ),
    "stack that a loop fills slowly": (
        "block-mismatch",
        Twins(
            "stack = wp.tile_stack(capacity=<<99||100>>, dtype=int)\n"
            "for i in range(100):\n    wp.tile_stack_push(stack, 1, lane == 0)  # !"
        ),
    ),
    "index in a vector from a large helper": (
        "tile-overrun",
        Twins(
            ROW + "dst[lane] = row[place(lane)[0]]  # !",
            helpers="@wp.func\ndef place(lane: int):\n" + PADDING + "    return wp.vec2i(lane<< + 1||>>, int(x))",
        ),
    ),
}
IN_ONE_BLOCK = {
    "index": ("tile-overrun", Twins(ROW + "dst[lane] = row[lane + wp.where(block == 777, <<1||0>>, 0)]  # !")),
    "barrier": ("divergent-barrier", Twins(ROW + "if block != 500<< + lane||>>:\n    row[lane] = 1.0  # !")),
    "race": ("data-race", Twins(ROW + "x = row[lane ^ wp.where(block == 41, <<32||0>>, 0)]\nrow[lane] = x  # !")),
}
PAST_A_LIMIT = {
    "MOST_STEPS": (1000, "limit of 1,000 steps", Twins(ROW + "dst[lane] = 0.0" + "\ndst[lane] += row[lane]" * 300)),
    "DEEPEST_CALLS": (0, "calls nest deeper", Twins(WIDE + "fill(wide, lane)", helpers=FILL)),
    "MOST_COMPARISONS": (10, "pairs of accesses", Twins(WIDE + "fill(wide, lane)", helpers=FILL)),
    "MOST_CONDITIONAL_WRITES": (
        4,
        "4 conditions",
        Twins(EMPTY + "for i in range(8):\n    if ids[i] > 0:\n        row[i] = 1.0"),
    ),
}


def analyzed(workspace, twins, side=0, dim=(2,), **options):
    kernel = workspace.load(twins.text(side)).kernel
    return without_array_races(smemcheck.analyze(kernel, 64, dim=dim, compile="never", **options))


def causes(report):
    return [each.message for each in report.findings if each.rule == "unchecked"]


@each_of(FOUND)
def test_a_fault_past_a_shortcut(twins, workspace):
    assert_only_the_faulty_twin_has(*twins, workspace)


@each_of(IN_ONE_BLOCK)
def test_a_fault_in_one_block_of_a_million(twins, workspace):
    rule, pair = twins
    faulty, sound = (analyzed(workspace, pair, side, dim=[1_000_000]) for side in (0, 1))
    assert ([each.rule for each in faulty.findings], sound.findings) == ([rule], ())
    assert sound.coverage.accesses.proved == sound.coverage.accesses.total


@each_of({"rows of 100": Twins(ROW + "dst[lane] = row[wp.where(block == 333, <<64||63>>, 0)]")})
def test_a_fault_in_one_row_of_a_grid_whose_blocks_straddle_rows(twins, workspace):
    faulty, sound = (analyzed(workspace, twins, side, dim=[1600, 100], tiled=False) for side in (0, 1))
    assert (rules(faulty), sound.findings) == (["tile-overrun"], ())


@each_of({"a million each": Twins(ROW + "for i in range(1000000):\n    dst[lane] += row[(i + block + lane) % N]")})
def test_what_holds_for_any_block_and_iteration_takes_no_search(twins, workspace, monkeypatch):
    monkeypatch.setattr(limits, "MOST_STEPS", 1000)
    report = analyzed(workspace, twins, dim=[1_000_000])
    assert report.findings == () and report.coverage.accesses.proved == report.coverage.accesses.total


@each_of(
    {
        "blocks": ("the blocks of its grid", Twins(ROW + "dst[lane] = row[(block * block) % 67]")),
        "iterations": ("the iterations of a loop", Twins(ROW + LONG + "dst[lane] += row[(i * i) % 67]")),
    }
)
def test_a_search_that_passes_the_limit_is_unchecked(twins, workspace, monkeypatch):
    """No square leaves 66 when divided by 67, but bounds alone do not show that."""
    cause, pair = twins
    monkeypatch.setattr(limits, "MOST_STEPS", 2000)
    (message,) = causes(analyzed(workspace, pair._replace(body=pair.body.replace("shape=N", "shape=66")), dim=[4000]))
    assert cause in message


@each_of({name: (name, *case) for name, case in PAST_A_LIMIT.items()})
def test_past_a_limit_the_kernel_is_unchecked(twins, workspace, monkeypatch):
    name, value, cause, pair = twins
    kernel = workspace.load(pair.text(0)).kernel
    assert without_array_races(smemcheck.analyze(kernel, 64, dim=[2], compile="never")).findings == ()
    monkeypatch.setattr(limits, name, value)
    report = smemcheck.analyze(kernel, 64, dim=[2], compile="never")
    (message,) = causes(report)
    assert cause in message and not report.ok
    assert report.coverage.checked == 0 and report.coverage.accesses.proved < report.coverage.accesses.total


@each_of({"an index for each launch": Twins(ROW + "dst[lane] = row[n // 8]")})
def test_every_launch_is_followed_until_the_limit(twins, workspace, monkeypatch):
    def after_300_launches():
        kernel = workspace.load(twins.text(0)).kernel
        with smemcheck.dry_run(compile="never") as launches:
            arrays = [wp.zeros(64), wp.zeros((1, 1)), wp.zeros(1, dtype=int), wp.zeros(64), wp.zeros((1, 1))]
            for n in (*range(300), 512):
                wp.launch_tiled(kernel, dim=[1], inputs=[*arrays, n], block_dim=64)
        return launches.report()

    assert [each.rule for each in after_300_launches().findings] == ["tile-overrun"]
    monkeypatch.setattr(limits, "MOST_STEPS_OF_LAUNCHES", 0)
    (message,) = causes(after_300_launches())
    assert "256 launches with different values" in message


@pytest.mark.slow
@each_of({"twenty sites": Twins(ROW + "dst[lane] = row[n]")})
def test_every_launch_site_is_followed(twins, workspace):
    site = "    wp.launch_tiled(kernel, 1, [a, a, a, a, a, {}], block_dim=64)\n"
    workspace.write("sites.py", twins.text(0) + "def launch(a):\n" + "".join(map(site.format, range(45, 65))))
    assert rules(workspace.report("check", "--compile", "never")) == ["tile-overrun"]


MODES = """
import typing
import warp as wp

def make(mode: {kind}):
    last = 64 if mode == 6 else 63

    @wp.kernel(enable_backward=False, module="unique")
    def kernel(a: wp.array(dtype=float)):
        a[0] = wp.tile_load(a, shape=64, storage="shared")[2 * last - 63]

    return kernel

def use():
    return [{calls}]
"""
WRAPPED = "def wrap_0(f):\n    return wp.kernel(f)\n" + "".join(
    f"def wrap_{at + 1}(f):\n    return wrap_{at}(f)\n" for at in range(8)
)


@pytest.mark.slow
def test_check_gets_to_the_last_of_many_calls_choices_and_wrappers(workspace):
    workspace.write("calls.py", MODES.format(kind="int", calls=", ".join(f"make({at})" for at in range(7))))
    workspace.write("choices.py", MODES.format(kind="typing.Literal[0, 1, 2, 3, 4, 5, 6]", calls=""))
    jump = '@wp.func_native("again: __syncthreads(); if (more()) goto again;")\ndef wait(): ...\n'
    workspace.write("probed.py", MODES.format(kind="int", calls="").replace("a[0] =", "wait(); a[0] =") + jump)
    workspace.write("wrappers.py", "import warp as wp\n" + WRAPPED)
    workspace.write(
        "wrapped.py", "from wrappers import wrap_8" + FAULTY.replace("wp.kernel(enable_backward=False)", "wrap_8")
    )
    findings = workspace.report("check", "--compile", "never")["findings"]
    assert {each["file"] for each in findings if each["rule"] == "tile-overrun"} == {
        "calls.py",
        "choices.py",
        "wrapped.py",
    }
    assert [each["file"] for each in findings if each["rule"] == "unchecked"] == ["probed.py"]
