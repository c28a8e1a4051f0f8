import gc
import tracemalloc
from pathlib import Path

import numpy
import pytest
import warp as wp

import smemcheck
from tests.support import FACTORY, rules


@pytest.fixture
def make(workspace):
    return workspace.load(FACTORY).make


def run(kernel, **options):
    inputs = [wp.ones(4, dtype=float, requires_grad=True), wp.zeros(4, dtype=float, requires_grad=True)]
    return wp.launch_tiled(kernel, dim=[1], inputs=inputs, block_dim=64, **options) or inputs[1]


def sizes(launches):
    return sorted(row.arguments["n"] for row in launches.report().kernels)


def test_the_program_sees_the_named_gpu_and_afterwards_does_not():
    devices = wp.get_devices()
    with smemcheck.dry_run(gpu="rtx4090"):
        device = wp.get_device("cuda:0")
        assert (device.is_cuda, device.arch, wp.get_device() == device, wp.is_cuda_available()) == (
            True,
            89,
            True,
            True,
        )
        values = wp.array(numpy.arange(6.0), dtype=float, device="cuda:0")
        assert wp.clone(values[::2]).numpy().tolist() == [0.0, 2.0, 4.0]
        survivors = [values, wp.Stream(), wp.Event(), wp.Mesh(wp.zeros(3, dtype=wp.vec3), wp.zeros(3, dtype=int))]
    assert wp.get_devices() == devices
    survivors.clear()
    gc.collect()


def test_nothing_is_compiled_or_executed(make):
    wp.init()
    cached = sorted(Path(wp.config.kernel_cache_dir).rglob("*"))
    kernel = make(4)
    with smemcheck.dry_run("h100") as launches:
        wp.load_module(kernel.module)
        assert not run(kernel).numpy().any()
    assert sorted(Path(wp.config.kernel_cache_dir).rglob("*")) == cached
    assert any("read back" in note.message for note in launches.report().notes)
    with wp.ScopedDevice("cpu"):
        assert run(kernel).numpy().all()


def test_every_path_to_a_launch_is_seen(make):
    with smemcheck.dry_run("sm_86") as launches:
        stream, condition = wp.Stream(), wp.zeros(1, dtype=int)
        run(make(1), stream=stream)
        wp.get_stream().wait_event(stream.record_event())
        with wp.ScopedCapture() as capture:
            assert wp.get_device().is_capturing
            wp.capture_if(condition, lambda: run(make(2)), lambda: run(make(3)))
            wp.capture_while(condition, lambda n: run(make(n)), n=4)
        wp.capture_launch(capture.graph)
        command = run(make(5), record_cmd=True)
        command.set_dim(2)
        command.launch()
    assert sizes(launches) == [1, 2, 3, 4, 5]
    assert {"capture_if", "capture_while"} <= {
        word for note in launches.report().notes for word in note.message.split("`")
    }


def test_a_tape_makes_the_backward_pass_count(make):
    kernel = make(16000)
    with smemcheck.dry_run("sm_86") as launches:
        run(kernel)
        assert (rules(launches.report()), rules(launches.report(), "warning")) == ([], ["over-limit"])
        with wp.Tape() as tape:
            run(kernel)
        tape.backward()
    assert (rules(launches.report()), len(launches.report().kernels)) == (["over-limit"], 1)


def test_a_repeated_launch_costs_no_memory(make):
    kernel = make(4)
    with smemcheck.dry_run("sm_86"):
        inputs = [wp.zeros(4, dtype=float)] * 2
        wp.launch_tiled(kernel, dim=[1], inputs=inputs, block_dim=64)
        tracemalloc.start()
        for _ in range(5000):
            wp.launch_tiled(kernel, dim=[1], inputs=inputs, block_dim=64)
        gc.collect()  # empties Python's free lists
        grown = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
    assert grown < 20_000


def test_an_error_of_the_program_is_raised_and_reported(make):
    with pytest.raises(ZeroDivisionError), smemcheck.dry_run("sm_86") as launches:
        1 / int(run(make(4)).numpy()[0])
    assert (sizes(launches), launches.report().ok) == ([4], False)


def test_a_dry_run_that_saw_nothing_is_not_ok():
    with smemcheck.dry_run("sm_86") as launches:
        pass
    assert not launches.report().ok
