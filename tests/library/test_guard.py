import contextlib
import inspect
from concurrent.futures import ThreadPoolExecutor

import pytest
import warp as wp
from warp import launch, launch_tiled

import smemcheck
from smemcheck import SharedMemoryError
from tests.support import FAULTY, load, rules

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


def test_it_changes_no_result(kernels):
    def gradient(guard):
        src, dst = pair(requires_grad=True)
        with guard, wp.Tape() as tape:
            wp.launch(kernels.wide, 1, [src, dst], block_dim=32)
        with smemcheck.guard():
            tape.backward(grads={dst: wp.full(16000, 3.0)})
        return dst.numpy().tolist(), src.grad.numpy().tolist(), tape.launches[0][-1]

    assert gradient(smemcheck.guard()) == gradient(contextlib.nullcontext())


def test_it_nests_and_restores_everything(kernels):
    def state():
        functions = (inspect.unwrap(launch), inspect.unwrap(launch_tiled))
        return [(each.__code__, each.__kwdefaults__, dict(vars(each))) for each in functions], wp.Launch.launch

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
