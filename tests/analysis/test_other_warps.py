"""A copy of the installed Warp is edited, as a later release might be."""

import importlib.util
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.support import CASES, FAULTY, RELEASE, SOUND, rules

pytestmark = pytest.mark.slow


@pytest.fixture
def edit_warp(workspace, tmp_path):
    home, copy = Path(importlib.util.find_spec("warp").origin).parent, tmp_path / "site" / "warp"
    shutil.copytree(home, copy, ignore=shutil.ignore_patterns("bin", "native", "examples", "tests"))
    for name in ("bin", "native"):
        (copy / name).symlink_to(home / name)
    workspace.environment["PYTHONPATH"] = str(copy.parent)
    workspace.write("kernels.py", SOUND)

    def append(name, code):
        with open(copy / name, "a") as stream:
            stream.write(f"\n{code}\n")
        return copy / name

    return append


def emitting(statement):
    return f"_plain = codegen_func_forward\ncodegen_func_forward = lambda *a, **k: _plain(*a, **k) + {statement!r}"


@pytest.mark.parametrize(
    "statement",
    [
        "auto extra = wp::tile_alloc_empty<float,wp::tile_shape_t<8>,wp::tile_stride_t<1>,false>();\n",
        "auto extra = wp::ring_buffer_alloc<float, 8>();\n",
    ],
)
def test_an_allocation_that_the_model_lacks_is_unchecked(workspace, edit_warp, statement):
    edit_warp("_src/codegen.py", emitting(statement))
    report = workspace.report("check")
    assert (report["status"], rules(report, "unchecked")) == (2, ["unchecked"])
    assert "the CUDA that Warp emits" in report["findings"][0]["message"]
    assert report["kernels"][0]["forward"]["needed"] is None


def test_a_call_that_the_model_lacks_is_unchecked(workspace, edit_warp):
    edit_warp("_src/codegen.py", emitting("adj_helper_0();\n"))
    helper = "@wp.func\ndef helper():\n    return 1.0\n\n\n@wp.kernel"
    workspace.write("kernels.py", SOUND.replace("@wp.kernel", helper) + "    dst[0] = helper()\n")
    report = workspace.report("check")
    assert report["status"] == 2
    assert "calls `adj_helper_0`" in report["findings"][0]["message"]


def test_needed_does_not_come_from_warps_totals(workspace, edit_warp):
    edit_warp("_src/codegen.py", "Adjoint.get_total_required_shared = lambda *arguments: 16")
    report = workspace.report("check")
    assert (report["kernels"][0]["forward"]["needed"], rules(report)) == (2048, ["under-allocation"])


@pytest.mark.skipif(RELEASE < (1, 19), reason="an older Warp is not what a newer one would look like")
def test_a_newer_release_is_checked_while_the_cross_check_holds(workspace, edit_warp):
    edit_warp("__init__.py", '__version__ = "1.99.0"')
    report = workspace.report("check")
    assert (report["status"], report["kernels"][0]["forward"]["needed"]) == (0, 2048)


def test_the_guard_passes_on_a_launch_parameter_that_is_new(workspace, edit_warp):
    added = "    block_dim: int | None = None,\n    priority=0,\n):\n    assert priority == 7\n"
    context = edit_warp("_src/context.py", "")
    context.write_text(
        re.sub(r"(?s)(\ndef launch\(.*?)    block_dim: [^\n]*\n\):\n", rf"\1{added}", context.read_text(), count=1)
    )
    program = """
import pytest, smemcheck
a = wp.zeros(N, dtype=float)
with smemcheck.guard():
    wp.launch(stage, 0, [a, a], priority=7)
    with pytest.raises(smemcheck.SharedMemoryError):
        wp.launch(strip, 0, [a, a], priority=7)
"""
    done = workspace.execute(sys.executable, workspace.write("main.py", SOUND + FAULTY + program))
    assert done.returncode == 0, done.stderr


def test_moved_internals_are_named(workspace, edit_warp):
    edit_warp("_src/context.py", "del ModuleBuilder.build_meta")
    done = workspace.run("check")
    assert done.returncode == 2
    assert "internals have moved" in done.stdout
    assert "build_meta" in done.stdout


# What Warp's builds for macOS answer, in every process that starts this copy.
CPU_ONLY = """
_start = Runtime.__init__

def _start_without_cuda(runtime):
    _start(runtime)
    runtime.is_cuda_enabled, runtime.toolkit_version, runtime.nvrtc_supported_archs = False, None, set()
    for name in ("wp_is_mathdx_enabled", "wp_nvrtc_supported_arch_count", "wp_nvrtc_supported_archs"):
        setattr(runtime.core, name, lambda *arguments: 0)

Runtime.__init__ = _start_without_cuda
"""
NEEDS_THE_COMPILER = """
import warp as wp

@wp.kernel(enable_backward=False)
def transform(z: wp.array2d(dtype=wp.vec2f), kept: wp.array2d(dtype=wp.vec2f)):
    wp.tile_store(kept, wp.tile_load(z, shape=(1, 8), storage="shared"))
    row = wp.tile_load(z, shape=(1, 1024))
    wp.tile_fft(row)
    wp.tile_store(z, row)

@wp.kernel(enable_backward=False)
def prefix(a: wp.array(dtype=float)):
    wp.tile_store(a, wp.tile_scan_inclusive(wp.tile_load(a, shape=13000)))
"""


def test_a_warp_with_no_cuda_gives_the_targets_verdict_or_says_what_it_cannot_know(workspace, edit_warp):
    edit_warp("_src/context.py", CPU_ONLY)
    # Only MathDx walks this view as if it were dense.
    workspace.write("dense.py", (CASES / "view_into_cholesky.py").read_bytes())
    workspace.write("unknown.py", NEEDS_THE_COMPILER)
    program = """
        import warp as wp, dense, unknown

        dense.launch("cuda:0")
        rows = [wp.zeros((1, 1024), dtype=wp.vec2f) for _ in range(2)]
        wp.launch_tiled(unknown.transform, dim=1, inputs=rows, block_dim=64)
        wp.launch_tiled(unknown.prefix, dim=1, inputs=[wp.zeros(13000)], block_dim=64)
    """
    workspace.write("main.py", program)
    checked = workspace.report("check", "--gpu", "sm_90", "dense.py", "unknown.py")
    for report in (checked, workspace.report("run", "--gpu", "sm_90", "main.py")):
        found = {each["kernel"]: each for each in report["findings"]}
        assert (len(report["findings"]), rules(report)) == (3, ["tile-overrun"])
        assert "has no MathDx" in found["transform"]["message"]
        assert "has no CUDA compiler" in found["prefix"]["message"]
        (transform,) = [each["forward"] for each in report["kernels"] if each["name"] == "transform"]
        assert (transform["requested"], transform["needed"], transform["needed_exact"]) == (None, 64, False)
