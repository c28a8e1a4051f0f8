"""What `check` learns from the launches in the source."""

from tests.support import SOUND

FIRST_THREAD_READS = """
import warp as wp


@wp.kernel
def total(src: wp.array(dtype=float), dst: wp.array(dtype=float)):
    _, lane = wp.tid()
    sums = wp.tile_sum(wp.tile_load(src, shape=64))
    if lane == 0:
        dst[0] = sums[0]


def go(a):
"""
PICK = """
import warp as wp

LAST = 64


@wp.kernel(enable_backward=False)
def pick(a: wp.array(dtype=float), at: int):
    a[0] = wp.tile_load(a, shape=64, storage="shared")[at]


def go(a):
    wp.launch_tiled(pick, dim=1, inputs=[a, {}], block_dim=32)
"""


def test_block_dim_is_followed_through_the_defaults_of_dataclasses(workspace):
    workspace.write("my_warp/__init__.py", "")
    workspace.write(
        "my_warp/_src/types.py",
        """
        import dataclasses

        @dataclasses.dataclass
        class Threads:
            stage: int = 96

        @dataclasses.dataclass
        class Model:
            threads: Threads
        """,
    )
    launch = "def go(model: types.Model):\n    wp.launch_tiled(stage, dim=1, block_dim=model.threads.stage)"
    workspace.write("my_warp/_src/a.py", f"from my_warp._src import types\n{SOUND}{launch}")
    assert [row["block_dim"] for row in workspace.report("check")["kernels"]] == [96]


def test_constant_arguments_and_tapes_reach_the_rules(workspace):
    launch = "wp.launch_tiled(total, dim=1, inputs=[a, a], block_dim=64{})"
    workspace.write("forward.py", f"{FIRST_THREAD_READS}    {launch.format('')}")
    workspace.write("adjoint.py", f"{FIRST_THREAD_READS}    {launch.format(', adjoint=True')}")
    workspace.write("taped.py", f"{FIRST_THREAD_READS}    with wp.Tape() as tape:\n        {launch.format('')}")
    workspace.write("inside.py", PICK.format("LAST - 1"))
    workspace.write("outside.py", PICK.format("LAST"))
    assert {each["file"]: (each["severity"], each["rule"]) for each in workspace.report("check")["findings"]} == {
        "forward.py": ("warning", "divergent-barrier"),
        "adjoint.py": ("error", "divergent-barrier"),
        "taped.py": ("error", "divergent-barrier"),
        "outside.py": ("error", "tile-overrun"),
    }


def test_a_launch_of_a_variable_blames_no_kernel_that_it_may_not_hold(workspace):
    program = """
def go(a):
    kernel = pick
    wp.launch_tiled(kernel, dim=1, inputs=[a, 3], block_dim=32)
    kernel = stage
    wp.launch_tiled(kernel, dim=1, inputs=[a, 100], block_dim=32)
"""
    workspace.write("a.py", SOUND + PICK.partition("def go")[0] + program)
    report = workspace.report("check")
    assert (report["findings"], [row["block_dim"] for row in report["kernels"]]) == ([], [32, 32])


def test_a_dim_that_is_surely_one_number_shows_which_index_is_the_thread(workspace):
    kernel = FIRST_THREAD_READS.replace("dst[0] = sums[0]", "wp.tile_store(dst, wp.tile_sum(sums))")
    kernel = kernel.replace("def go(a):", "class Data:\n    worlds: int\n\ndef go(a, data: Data, count: int):")
    dims = {
        "field": "data.worlds",
        "product": "2 * count",
        "length": "len(a)",
        "extent": "a.shape[0]",
        "any": "a.shape",
    }
    for name, dim in dims.items():
        workspace.write(f"{name}.py", f"{kernel}    wp.launch_tiled(total, dim={dim}, block_dim=64)")
    findings = workspace.report("check")["findings"]
    assert {each["file"] for each in findings if each["severity"] == "error"} == {
        f"{name}.py" for name in dims if name != "any"
    }


SITES = {
    "wp.jax_kernel(stage, launch_dims=(96,), block_dim=96)": 96,
    "wp.jax_kernel(kernel=stage, block_dim=THREADS)(a)": 96,
    "jax_kernel(stage, 1, None, None, None, None, None, False, False, 96)": 96,
    "wp.jax_kernel(stage, block_dim=None)": 256,
    "wp.Launch(stage, 'cuda', block_dim=96)": 96,
    "wp.autograd.gradcheck(stage, dim=96, inputs=[a], block_dim=96)": 96,
    "wp.autograd.jacobian(function=stage, dim=96, block_dim=96)": 96,
    "wp.autograd.jacobian_fd(stage, 96, [a], [a], None, None, 0, 96)": 96,
    "wp.context.launch(stage, 96, block_dim=96)": 96,
    "other_name(stage, dim=1, block_dim=96)": 96,
    "tiled(stage, dim=1)": 96,
    "tiled(stage, dim=1, block_dim=32)": 32,
    "functools.partial(wp.launch, block_dim=96)(stage, dim=96)": 96,
    "return functools.partial(wp.launch_tiled, stage, block_dim=96)": 96,
    "wp.launch_tiled(stage, dim=1, **OPTIONS)": 96,
    "wp.launch_tiled(stage, dim=1, **{'block_dim': 96})": 96,
    "wp.launch_tiled(stage, dim=1, **CHANGED)": None,
    "wp.launch_tiled(stage, dim=1, **a)": None,
    "circle(stage, dim=1, block_dim=96)": None,
}
AROUND_SITES = """
import functools
import warp as wp
from warp.jax_experimental.ffi import jax_kernel

@wp.kernel
def stage(a: wp.array(dtype=float)):
    a[0] = 1.0

THREADS = 96
OPTIONS = dict(block_dim=THREADS)
CHANGED = {"block_dim": 96}
CHANGED.update(block_dim=32)
other_name = wp.launch_tiled
tiled = functools.partial(other_name, block_dim=THREADS)
circle = functools.partial(circle)

def go(a):
"""


def test_every_form_of_a_launch_gives_its_block_dim(workspace):
    for number, site in enumerate(SITES):
        workspace.write(f"site_{number:02}.py", f"{AROUND_SITES}    {site}\n")
    rows = workspace.report("check")["kernels"]
    found = [row["block_dim"] if row["block_dim_origin"] == "launch site" else None for row in rows]
    assert dict(zip(SITES, found, strict=True)) == SITES
