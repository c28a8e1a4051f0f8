"""Factories that are called with guessed arguments."""

import textwrap

import pytest

from tests.support import FACTORY, rules

PREAMBLE = """
import dataclasses, enum, functools, typing
import warp as wp

class Mode(enum.Enum):
    COPY = 1
    SHIFT = 2

@dataclasses.dataclass(frozen=True)
class Tiling:
    shape: tuple[int, int]
    mode: Mode = Mode.COPY
"""
COPY = 'wp.tile_store(a, wp.tile_load(a, shape={}, storage="shared"))'
TILE = 't = wp.tile_load(a, shape=n, storage="shared")\n'


def factory(name, parameters, body, *, before="pass", array="wp.array(dtype=float)", after=""):
    return f"""
@functools.cache
def make_{name}({parameters}):
    {before}

    @wp.kernel(module="unique", enable_backward=False)
    def {name}(a: {array}):
{textwrap.indent(body, " " * 8)}

    return {name}
{after}
"""


def report_on(workspace, *factories):
    workspace.write("made.py", PREAMBLE + "".join(factories))
    return workspace.report("check", "--gpu", "sm_75")


def kernels_with(report, severity):
    return {each["kernel"]: each["rule"] for each in report["findings"] if each["severity"] == severity}


def test_arguments_of_each_kind_are_guessed_and_a_guess_causes_no_finding(workspace):
    sound = [
        factory("untyped", "n, dtype", COPY.format("n"), array="wp.array(dtype=dtype)"),
        factory(
            "record", "tiling: 'Tiling'", COPY.format("(n, m)"), before="n, m = tiling.shape", array="wp.array2d[float]"
        ),
        factory("literal", "n: typing.Literal[5, 7], *, scale: float | None", COPY.format("n")),
        factory("choosy", "n: int", COPY.format("n"), before="assert n % 256 == 0"),
        factory("huge", "n: int", COPY.format("size"), before="size = n * 100_000"),
        factory("needs_many", "n: int", TILE + "a[0] = t[100]"),
        factory("needs_few", "n: int", 't = wp.tile_load(a, shape=8, storage="shared")\na[0] = t[n - 1]'),
        factory("needs_equal", "n: int, m: int", TILE + "for i in range(m):\n    a[i] = t[i]"),
        factory("needs_less", "n: int, m: int", TILE + "a[0] = t[m]"),
        factory("one_each", "n: int", "_, lane = wp.tid()\n" + TILE + "a[lane] = t[lane]"),
        factory("all_threads", "n: int", "_, lane = wp.tid()\n" + TILE + "if lane < n:\n    t[lane] = 1.0"),
        factory(
            "small_blocks",
            "n: int",
            "if a[wp.tid() // 16] > 0.0:\n    a[0] = wp.tile_sum(wp.tile(1.0))[0]",
            after="def go(threads):\n    wp.launch(make_small_blocks(1), dim=64, block_dim=threads)",
        ),
    ]
    report = report_on(workspace, *sound)
    assert (report["status"], report["findings"]) == (0, [])
    assert [report["coverage"][each] for each in ("checked", "probed", "total")] == [0, len(sound), len(sound)]
    assert all(row["probed"] for row in report["kernels"])


def test_a_fault_that_no_guess_explains_is_an_error(workspace):
    launch = "def go(n):\n    wp.launch_tiled(make_{}(n), dim=1, block_dim=64)"
    past = "for i in range(n + 1):\n    a[i] = t[i]"
    report = report_on(
        workspace,
        factory("if_whole", "n: int", f"{TILE}if n % 16 == 0:\n    a[0] = t[2 * n]"),
        factory("one_past", "n: int", TILE + past),
        factory(
            "in_one_mode", "n: int, mode: Mode", f"{TILE}if wp.static(mode == Mode.SHIFT):\n    a[0] = t[n + 1 - 1]"
        ),
        factory("if_asked", "n: int, extra: bool = False", f"{TILE}if wp.static(extra):\n    a[0] = t[2 * n]"),
        factory(
            "first_only",
            "n: int",
            f"_, lane = wp.tid()\n{TILE}if lane == 0:\n    t[0] = 1.0\nwp.tile_store(a, t)",
            after=launch.format("first_only"),
        ),
    )
    assert kernels_with(report, "error") == {
        **dict.fromkeys(("if_whole", "one_past", "in_one_mode", "if_asked"), "tile-overrun"),
        "first_only": "divergent-barrier",
    }


def test_a_factory_that_refuses_every_guess_leaves_its_kernel_unreached_and_says_why(workspace):
    report = report_on(
        workspace,
        factory("fine", "n", COPY.format("n")),
        factory("live", "scene", COPY.format("n"), before="n = scene.size"),
        factory("exits", "n", COPY.format("n"), before="raise SystemExit(3)"),
        factory("crashes", "n", COPY.format("n"), before="import os; os._exit(3)"),
    )
    assert (report["status"], set(kernels_with(report, "warning"))) == (0, {"live", "exits", "crashes"})
    assert "has no attribute 'size'" in report["findings"][0]["help"]


@pytest.mark.slow
def test_without_probes_the_suggested_entry_works_when_pasted(workspace):
    workspace.write("my examples/made.py", FACTORY)
    findings = workspace.report("check", "--no-probe")["findings"]
    (advice,) = [each["help"] for each in findings if each["rule"] == "unreached-kernel"]
    workspace.write("pyproject.toml", advice.partition("\n")[2])
    report = workspace.report("check", "--no-probe")
    assert (report["status"], rules(report, "warning"), report["coverage"]["checked"]) == (0, [], 1)


def test_an_untyped_parameter_takes_its_type_from_the_helper_that_a_call_passes(workspace):
    workspace.write(
        "made.py",
        """
        import typing
        import warp as wp

        @wp.struct
        class Sink:
            values: wp.array(dtype=float)

        @wp.func
        def write(sink: Sink):
            values = sink.values
            wp.tile_store(values, wp.tile_ones(shape=8, dtype=float, storage="shared"))

        def make(writer):
            @wp.kernel
            def kernel(sink: typing.Any):
                writer(sink)

            return kernel

        def go():
            return make(write)
        """,
    )
    report = workspace.report("check")
    assert (report["findings"], [row["forward"]["needed"] for row in report["kernels"]]) == ([], [32])


STRIDED = "_, lane = wp.tid()\n" + TILE + "for i in range(lane, n, threads):\n    t[i] = 1.0\nwp.tile_store(a, t)"


def strided(name, *lines, before="pass", size="n", threads="threads", body=STRIDED):
    launch = f"wp.launch_tiled(make_{name}({size}, {threads}), dim=1, inputs=[a], block_dim={threads})"
    caller = f"def run_{name}(a, n, threads):\n" + textwrap.indent("\n".join([*lines, launch]), "    ")
    return factory(name, "n: int, threads: int", body, before=before, after=caller)


def test_a_barrier_that_ragged_sizes_miss_is_a_warning_unless_the_source_rules_them_out(workspace):
    faulty = {
        "free": {},
        "of_an_array": {"size": "a.shape[0]", "threads": "64"},
        "half_padded": {"size": "(n + 15) // 16 * 16"},
        "at_least_a_block": {"before": "assert n >= threads"},
        "guarded": {"body": STRIDED.replace("for i in range(lane, n, threads)", "i = lane\nif i < n")},
    }
    report = report_on(
        workspace,
        *(strided(name, **options) for name, options in faulty.items()),
        strided("asserted", before="assert n % threads == 0"),
        strided("asserted_by_caller", "assert n % threads == 0"),
        strided("refused_by_caller", "if len(a) % threads:\n    raise ValueError", size="a.shape[0]"),
        strided("validated", "check_sizes(n, threads)"),
        strided("padded", "whole = -(-n // threads) * threads", size="whole"),
        strided("padded_elsewhere", size="round_up(n, threads)"),
        strided("one_each", threads="n"),
        strided("block_to_fit", threads="min(n, 1024)"),
        strided("constant", size="128", threads="64"),
        strided("constant_above") + "\ndef main(a):\n    run_constant_above(a, 96, 32)\n",
    )
    assert (report["status"], kernels_with(report, "warning")) == (0, dict.fromkeys(faulty, "divergent-barrier"))
    (message,) = [each["message"] for each in report["findings"] if each["kernel"] == "free"]
    assert "only 19 of the 32 threads" in message and "n=19" in message


def test_a_tile_that_may_be_longer_than_the_block_needs_a_loop(workspace):
    """Newton's blocked solver gathered one row a thread, with a tile and a block that its user sets apart."""
    start = '_, lane = wp.tid()\nt = wp.tile_zeros(shape=n, dtype=float, storage="shared")\n'
    gather = "wp.tile_scatter_masked(t, row, a[wp.min(row, n - 1)], row < n)"
    end = "\nwp.tile_store(a, t * float(wp.block_dim()))"
    report = report_on(
        workspace,
        factory("one_each", "n: int", f"{start}row = lane\n{gather}{end}"),
        factory(
            "looped", "n: int", f"{start}for i in range(0, n, wp.block_dim()):\n    row = i + lane\n    {gather}{end}"
        ),
        factory("asserted", "n: int", f"{start}row = lane\n{gather}{end}", before="assert n <= 32"),
        factory("fitted", "n: int", f"{start}row = lane\n{gather}\nwp.tile_store(a, t)"),
    )
    assert [(each["kernel"], each["rule"], each["severity"]) for each in report["findings"]] == [
        ("one_each", "block-mismatch", "warning")
    ]


def test_a_stride_or_a_count_is_not_held_against_a_block_that_is_only_guessed(workspace):
    start, end = "_, lane = wp.tid()\ntotal = float(n)\n", "\nwp.tile_store(a, wp.tile_sum(wp.tile(total)))"
    strides = f"{start}for i in range(lane, 4096, 192):\n    total += a[i]{end}"
    report = report_on(
        workspace,
        factory("strides", "n: int", strides),
        factory("counts", "n: int", f"{start}if lane < 600:\n    total += a[lane]{end}"),
        factory(
            "launched", "n: int", strides, after="def go(n):\n    wp.launch_tiled(make_launched(n), 1, block_dim=64)"
        ),
    )
    assert [(each["kernel"], each["rule"]) for each in report["findings"]] == [("launched", "block-mismatch")]


def test_with_no_launch_the_last_index_is_taken_for_the_thread(workspace):
    start = '_, lane = wp.tid()\nt = wp.tile_zeros(shape=1024, dtype=float, storage="shared")\n'
    report = report_on(
        workspace,
        factory("sound", "n: int", f"{start}a[lane] = t[lane] * float(n)"),
        factory("in_any_launch", "n: int", f"{start}a[lane] = t[lane * 0 + 1024] * float(n)"),
        factory("if_a_thread", "n: int", f"{start}if lane % 2 == 0:\n    wp.tile_store(a, wp.tile_sum(t * float(n)))"),
    )
    assert {each["kernel"]: (each["rule"], each["severity"]) for each in report["findings"]} == {
        "in_any_launch": ("tile-overrun", "error"),
        "if_a_thread": ("divergent-barrier", "warning"),
    }


def test_a_kernel_that_warp_refuses_at_one_block_dim_is_tried_at_another(workspace):
    body = "_, lane = wp.tid()\nwp.tile_store(a, wp.tile(float(lane)) + wp.tile_ones(shape=64, dtype=float))"
    report = report_on(workspace, factory("for_64", "flag: bool", body))
    assert {row["block_dim"] for row in report["kernels"]} == {64}
