import inspect
import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import warp as wp
from warp import launch, launch_tiled

import smemcheck
from smemcheck import SharedMemoryError
from tests.support import CASES, FAULTY, RELEASE, load, rules

KERNELS = (
    FAULTY
    + """

from typing import Any


@wp.kernel
def wide(src: wp.array(dtype=float), dst: wp.array(dtype=float)):
    wp.tile_store(dst, wp.tile_load(src, shape=16000, storage="shared"))


@wp.kernel(enable_backward=False)
def generic(src: wp.array(dtype=Any)):
    wp.tile_store(src, wp.tile_load(src, shape=16000, storage="shared"))


@wp.kernel(enable_backward=False)
def per_thread(dst: wp.array(dtype=float)):
    lanes = wp.tile(wp.mat44d(), preserve_type=True)
    dst[0] = float(lanes[0][0, 0])
"""
)


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    path = tmp_path_factory.mktemp("guard") / "kernels.py"
    path.write_text(KERNELS)
    with wp.ScopedDevice("cpu"):
        yield load(path)


def pair(length=16000, **options):
    return [wp.ones(length, dtype=float, **options), wp.zeros(length, dtype=float, **options)]


@pytest.mark.parametrize(
    "start",
    [
        lambda kernel, inputs: wp.launch_tiled(kernel, dim=[1], inputs=inputs, block_dim=64),
        lambda kernel, inputs: wp.launch(kernel, 64, inputs),
        lambda kernel, inputs: launch(kernel=kernel, dim=64, inputs=inputs, block_dim=64),
        lambda kernel, inputs: launch_tiled(kernel, dim=[1], inputs=inputs, block_dim=64, record_cmd=True),
    ],
)
def test_each_way_of_launching_is_stopped_every_time(kernels, start):
    inputs = pair((32, 32))
    with smemcheck.guard():
        for _ in range(2):
            with pytest.raises(SharedMemoryError) as raised:
                start(kernels.strip, inputs)
    site = raised.value.report.findings[0].related[-1]
    assert (site.message, site.line) == ("launched here", start.__code__.co_firstlineno)
    assert not inputs[1].numpy().any()


def test_a_command_recorded_before_the_guard(kernels):
    command = wp.launch_tiled(kernels.strip, dim=[1], inputs=pair((32, 32)), block_dim=64, record_cmd=True)
    with smemcheck.guard(), pytest.raises(SharedMemoryError):
        command.launch()


def test_a_cpu_launch_is_judged_with_the_callers_block_dim(kernels):
    with smemcheck.guard(gpus=["sm_86"]):
        wp.launch_tiled(kernels.per_thread, dim=[1], inputs=pair(1)[:1], block_dim=512)
        with pytest.raises(SharedMemoryError, match="131,072 B"):
            wp.launch_tiled(kernels.per_thread, dim=[1], inputs=pair(1)[:1], block_dim=1024)


def test_each_overload_of_a_generic_kernel_is_judged_apart(kernels):
    with smemcheck.guard(gpus=["sm_86"]):
        wp.launch_tiled(kernels.generic, dim=[1], inputs=[wp.ones(16000, dtype=wp.float32)], block_dim=64)
        with pytest.raises(SharedMemoryError):
            wp.launch_tiled(kernels.generic, dim=[1], inputs=[wp.ones(16000, dtype=wp.float64)], block_dim=64)


def test_a_backward_fault_is_an_error_only_where_the_backward_pass_is_used(kernels):
    inputs = pair(requires_grad=True)
    with wp.Tape() as earlier:
        wp.launch_tiled(kernels.wide, dim=[1], inputs=inputs, block_dim=64)
    with smemcheck.guard(gpus=["sm_86"]):
        with pytest.raises(SharedMemoryError):
            earlier.backward()
        with pytest.warns(smemcheck.SharedMemoryWarning, match="backward pass"):
            wp.launch_tiled(kernels.wide, dim=[1], inputs=inputs, block_dim=64)
        with wp.Tape(), pytest.raises(SharedMemoryError) as raised:
            wp.launch_tiled(kernels.wide, dim=[1], inputs=inputs, block_dim=64)
    assert rules(raised.value.report) == ["over-limit"]


# One extra pass of Warp's front end over `first` and `squares` changes what a later build requests.
WHOLE_RUN = """
import contextlib, json, pathlib, sys
from typing import Any
import smemcheck, warp as wp

@wp.func
def squares(src: wp.array(dtype=float)):
    row = wp.tile_load(src, shape=8)
    return wp.tile_map(wp.mul, row, row)

@wp.func
def first(row: wp.tile(dtype=float, shape=(8,))):
    return row[0]

@wp.kernel
def tiled(src: wp.array(dtype=float), dst: wp.array(dtype=float)):
    row = wp.tile_load(src, shape=8, storage="shared")
    wp.tile_store(dst, squares(src) * first(row))

@wp.kernel
def double(values: wp.array(dtype=Any)):
    values[wp.tid()] += values[wp.tid()]

wp.overload(double, [wp.array(dtype=float)])
wp.set_device("cpu")
src, dst = wp.array(range(2, 10), dtype=float, requires_grad=True), wp.zeros(8, dtype=float, requires_grad=True)
with smemcheck.guard(gpus=["sm_86"], repair=True) if "guarded" in sys.argv else contextlib.nullcontext():
    with wp.Tape() as tape:
        wp.launch_tiled(tiled, dim=[1], inputs=[src, dst], block_dim=32)
    tape.backward(grads={dst: wp.ones_like(dst)})
    wp.launch(double, 0, [wp.zeros(1, dtype=int)])
    command = wp.launch(double, 8, [dst], record_cmd=True)
    for _ in range(2):
        command.launch()
        wp.launch(double, 8, [dst])
        wp.launch_tiled(tiled, dim=[1], inputs=[src, wp.zeros_like(dst)], block_dim=32)

module, cache = tiled.module, pathlib.Path(wp.config.kernel_cache_dir)
print(json.dumps({
    "results": [each.numpy().tolist() for each in (src.grad, dst)],
    "tape": repr([(each[1], *each[5:]) for each in tape.launches]),
    "hashes": [module.get_module_hash(block_dim).hex() for block_dim in (1, 32, 256)],
    "options": repr([module.options, tiled.options, list(double.overloads), sorted(vars(tiled))]),
    "cache": {
        str(path.relative_to(cache)): path.read_text() if path.suffix in (".cpp", ".meta") else None
        for path in cache.rglob("*")
    },
}))
"""


@pytest.mark.slow
@pytest.mark.skipif(RELEASE < (1, 12), reason="older releases cannot compile a helper that takes a shared tile")
def test_it_changes_no_result(workspace):
    """Nor the tape, a module's hashes and options, or Warp's kernel cache."""
    program, runs = workspace.write("program.py", WHOLE_RUN), {}
    for name in ("guarded", "plain"):
        workspace.environment["WARP_CACHE_PATH"] = str(workspace.folder / name)
        done = workspace.execute(sys.executable, program, name)
        assert done.returncode == 0, done.stderr
        runs[name] = json.loads(done.stdout.splitlines()[-1])
        if RELEASE < (1, 17):  # the order of a module's kernels varies between runs
            runs[name]["cache"] = {
                path: " ".join(sorted(re.findall(r"\w+", text or ""))) for path, text in runs[name]["cache"].items()
            }
    assert runs["guarded"] == runs["plain"]
    assert runs["plain"]["results"][1][0] == 2 * 2 * 2 * 16
    assert any("squares" in text for text in runs["plain"]["cache"].values() if text)


def test_it_nests_and_restores_everything(kernels):
    def state():
        functions = map(inspect.unwrap, (launch, launch_tiled, wp.capture_launch))
        classes = [dict(vars(each)) for each in (wp.Launch, wp._src.context.Graph)]
        return [(each.__code__, each.__kwdefaults__, dict(vars(each))) for each in functions], classes

    before = state()
    with smemcheck.guard(gpus=["h100"], backward=False):
        with smemcheck.guard(gpus=["sm_61"]), pytest.raises(SharedMemoryError, match="sm_61"):
            wp.launch_tiled(kernels.wide, dim=[1], inputs=pair(), block_dim=64)
        wp.launch_tiled(kernels.wide, dim=[1], inputs=pair(), block_dim=64)
        with pytest.raises(SharedMemoryError):
            wp.launch_tiled(kernels.strip, dim=[1], inputs=pair((32, 32)), block_dim=64)
    assert state() == before


def test_guards_that_overlap_in_threads(kernels):
    code = inspect.unwrap(launch).__code__

    def stopped(block_dim):
        with smemcheck.guard(), pytest.raises(SharedMemoryError) as raised:
            wp.launch(kernels.strip, 1, pair((32, 32), device="cpu"), block_dim=block_dim, device="cpu")
        return raised.value.report.kernels[0].block_dim

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(stopped, range(32, 72))) == list(range(32, 72))
    assert inspect.unwrap(launch).__code__ is code


def test_a_wrong_call_gets_warps_own_error():
    with smemcheck.guard(), pytest.raises(RuntimeError, match="decorated with"):
        wp.launch(print, dim=1)


@pytest.mark.parametrize("scope", [smemcheck.guard, smemcheck.dry_run])
def test_an_empty_launch_may_have_any_arguments(kernels, scope):
    overloads = dict(kernels.generic.overloads)
    with scope():
        for inputs in ([], [None], [wp.ones(1, dtype=int)], [1, 2, 3], None):
            wp.launch(kernels.generic, 0, inputs)
            wp.launch(kernels.generic, (4, 0), inputs)
    assert kernels.generic.overloads == overloads


def test_arguments_that_can_be_read_only_once(kernels):
    with smemcheck.guard():
        for _ in range(3):
            src, dst = pair()
            wp.launch_tiled(kernels.wide, dim=[1], inputs=iter([src]), outputs=iter([dst]), block_dim=64)
            assert dst.numpy().all()


@pytest.mark.skipif(not hasattr(wp, "grad"), reason="its case needs `wp.grad`")
def test_on_the_cpu_a_repair_is_one_warning():
    case = load(CASES / "grad_only_tiles.py")
    with pytest.warns(smemcheck.SharedMemoryWarning) as caught, smemcheck.guard(repair=True, strict=True):
        assert [case.launch("cpu").numpy()[0] for _ in range(2)] == [case.N] * 2
    assert ["would be repaired to 4,128 B" in str(each.message) for each in caught] == [True]


@pytest.mark.skipif(not hasattr(wp, "grad"), reason="its case needs `wp.grad`")
def test_what_more_bytes_do_not_cure_still_raises(kernels, workspace):
    large = workspace.load((CASES / "grad_only_tiles.py").read_text().replace("N = 512", "N = 16_000"))
    with smemcheck.guard(gpus=["sm_86"], repair=True):
        with pytest.raises(SharedMemoryError) as raised:
            large.launch("cpu")
        assert rules(raised.value.report) == ["over-limit", "under-allocation"]
        with pytest.raises(SharedMemoryError, match="tile-overrun"):
            wp.launch_tiled(kernels.strip, dim=[1], inputs=pair((32, 32)), block_dim=64)


STRIDES = """
import warp as wp


@wp.kernel(enable_backward=False)
def kernel(dst: wp.array2d(dtype=float)):
    row, first = wp.tid()
    for column in range(first, 256, 128):
        dst[row, column] = 1.0
"""


def test_a_kernel_that_passed_a_plain_launch_is_looked_at_again_when_its_rows_are_blocks(workspace):
    kernel, dst = workspace.load(STRIDES).kernel, wp.zeros((2, 256), dtype=float, device="cpu")
    with smemcheck.guard(gpus=["sm_90"]):
        for _ in range(2):
            launch(kernel, dim=(2, 128), inputs=[dst], block_dim=64, device="cpu")
        with pytest.raises(SharedMemoryError, match="strides by 128"):
            launch(kernel, dim=(2, 64), inputs=[dst], block_dim=64, device="cpu")
