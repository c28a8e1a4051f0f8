"""Faults between threads that only a launch's grid, scalars or arrays show."""

import threading

import pytest
import warp as wp

import smemcheck
from smemcheck import SharedMemoryError
from smemcheck.analysis import limits
from smemcheck.backends.warp.adapter.interception.dispatcher import LaunchDispatcher
from tests.support import RELEASE, load, rules

KERNELS = """
import warp as wp

N = 2000


@wp.struct
class Choice:
    which: int


@wp.kernel(enable_backward=False)
def pick(src: wp.array(dtype=float), which: int, dst: wp.array(dtype=float)):
    row = wp.tile_load(src, shape=N, storage="shared", bounds_check=False)
    dst[0] = wp.tile_extract(row, which)


@wp.kernel(enable_backward=False)
def pick_by_field(src: wp.array(dtype=float), choice: Choice, dst: wp.array(dtype=float)):
    dst[0] = wp.tile_extract(wp.tile_load(src, shape=N, storage="shared"), choice.which)


@wp.kernel(enable_backward=False)
def copy_rows(src: wp.array2d(dtype=float), dst: wp.array2d(dtype=float)):
    row = wp.tid()
    wp.tile_store(dst[row], wp.tile_load(src[row], shape=64))


@wp.kernel(enable_backward=False, module="unique")
def large(values: wp.array(dtype=float)):
    wp.tile_store(values, wp.tile_load(values, shape=30_000, storage="shared"))
"""
N = 2000


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    path = tmp_path_factory.mktemp("values") / "kernels.py"
    path.write_text(KERNELS)
    with wp.ScopedDevice("cpu"):
        yield load(path)


def arguments(which, length=N):
    return [wp.array(range(length), dtype=float), which, wp.zeros(1, dtype=float)]


def launch(kernel, inputs, outputs=(), **options):
    return wp.launch_tiled(kernel, dim=[1], inputs=inputs, outputs=outputs, **{"block_dim": 64, **options})


def stopped(action, *given, **options):
    with pytest.raises(SharedMemoryError) as raised:
        action(*given, **options)
    return rules(raised.value.report)


@pytest.mark.parametrize("inputs", [0, 1, 2, 3])
@pytest.mark.parametrize("integer", [int, wp.int32])
def test_a_cleared_launch_is_stopped_when_a_value_changes(kernels, inputs, integer):
    def start(which, length=N):
        given = arguments(integer(which), length)
        launch(kernels.pick, given[:inputs], given[inputs:])
        return given[2].numpy()[0]

    with smemcheck.guard(strict=True):
        assert [start(which) for which in (5, 5, N - 1, 5)] == [5, 5, N - 1, 5]
        assert stopped(start, N) == ["tile-overrun"]
        assert stopped(start, 5, length=N - 1) == ["out-of-bounds"]


def test_a_field_that_changes_in_place(kernels):
    choice = kernels.Choice()
    inputs = arguments(choice)  # an older Warp's command does not keep its arrays alive
    with smemcheck.guard(strict=True):
        command = launch(kernels.pick_by_field, inputs, record_cmd=True)
        for _ in range(2):
            launch(kernels.pick_by_field, inputs)
            command.launch()
        choice.which = -1
        assert stopped(launch, kernels.pick_by_field, inputs) == ["tile-overrun"]
        assert stopped(command.launch) == ["tile-overrun"]


def test_a_command_is_checked_with_the_parameters_that_it_has_now(kernels):
    inputs = arguments(5)
    with smemcheck.guard(strict=True):
        command = launch(kernels.pick, inputs, record_cmd=True)
        for change in (command.set_param_by_name, command.set_param_by_name_from_ctype):
            change("which", 5)
            command.launch()
            change("which", N)
            assert stopped(command.launch) == ["tile-overrun"]
        command.set_param_by_name("which", 5)
        command.launch()
        command.set_param_by_name("src", wp.zeros(8, dtype=float))
        assert stopped(command.launch) == ["out-of-bounds"]
    assert not [name for name in vars(command) if "smemcheck" in name]


@pytest.mark.slow
@pytest.mark.skipif(RELEASE < (1, 19), reason="it needs blocks on the CPU")
def test_a_command_from_before_the_guard_has_its_grid(kernels, monkeypatch):
    monkeypatch.setattr(wp.config, "enable_cpu_blocks", True)
    inputs = [wp.ones((64, 64), dtype=float), wp.zeros((64, 64), dtype=float)]
    sound, faulty = (
        start(kernels.copy_rows, dim=[64], inputs=inputs, block_dim=64, record_cmd=True)
        for start in (wp.launch_tiled, wp.launch)
    )
    with smemcheck.guard(strict=True):
        sound.launch()
        assert stopped(faulty.launch) == ["block-mismatch"]
        sound.set_dim(64)
        assert stopped(sound.launch) == ["block-mismatch"]
    assert inputs[1].numpy().all()


def test_a_plain_launch_is_not_taken_for_the_tiled_one_before_it(kernels):
    inputs = [wp.ones((64, 64), dtype=float), wp.zeros((64, 64), dtype=float)]
    with smemcheck.guard(strict=True):
        for _ in range(2):
            wp.launch_tiled(kernels.copy_rows, dim=[64], inputs=inputs, block_dim=64)
            wp.launch(kernels.copy_rows, dim=[64, 64], inputs=inputs, block_dim=64)
        for dim in (64, [64], (64, 1)):
            assert stopped(wp.launch, kernels.copy_rows, dim, inputs, block_dim=64) == ["block-mismatch"]


@pytest.mark.parametrize("has_stopped_one", [False, True])
def test_values_that_keep_changing_are_not_analysed_for_ever(kernels, monkeypatch, has_stopped_one):
    dispatched, dispatch = [], LaunchDispatcher.dispatch
    monkeypatch.setattr(LaunchDispatcher, "dispatch", lambda *given: dispatched.append(None) or dispatch(*given))
    src, _, dst = arguments(0)
    monkeypatch.setattr(limits, "MOST_STEPS_OF_LAUNCHES", 0)
    with smemcheck.guard(), pytest.warns(smemcheck.SharedMemoryWarning, match="256 launches with different values"):
        if has_stopped_one:
            stopped(launch, kernels.pick, [src, N, dst])
        for which in range(400):
            launch(kernels.pick, [src, which, dst])
        if has_stopped_one:
            assert stopped(launch, kernels.pick, [src, N, dst]) == ["tile-overrun"]
        else:
            assert 256 <= len(dispatched) < 260


def test_an_empty_launch_is_held_to_the_kernel_and_not_to_its_arguments(kernels):
    with smemcheck.guard(gpus=["sm_86"], strict=True):
        wp.launch_tiled(kernels.pick, dim=[0], inputs=arguments(N), block_dim=64)
        assert stopped(wp.launch_tiled, kernels.large, dim=[0], inputs=[None], block_dim=64) == ["over-limit"]


@pytest.mark.parametrize("device", ["cpu", "cuda:0"])
def test_a_block_dim_of_0(kernels, device):
    with smemcheck.dry_run("sm_86") as launches, wp.ScopedDevice(device):
        launch(kernels.pick, arguments(5), block_dim=0)
    said = [(each.rule, each.faulty_place.source.split("(")[0].strip()) for each in launches.report().findings]
    assert said == ([("block-mismatch", "return wp.launch_tiled")] if RELEASE < (1, 18) else [])


def test_a_dry_run_has_one_finding_for_many_values_and_executes_only_the_sound(kernels):
    with smemcheck.dry_run("sm_86") as launches, wp.ScopedDevice("cpu"):
        src, _, dst = arguments(0)
        for which in (7, N, N + 1, 1 << 30):
            launch(kernels.pick, [src, which, dst])
        assert dst.numpy()[0] == 7
    report = launches.report()
    assert ([each.rule for each in report.findings], len(report.kernels)) == (["tile-overrun"], 1)


def test_a_plain_launch_is_not_taken_for_another_threads_tiled_one(kernels):
    inputs, outcomes = [wp.ones((64, 64), dtype=float), wp.zeros((64, 64), dtype=float)], []

    def faulty():
        outcomes.extend(stopped(wp.launch, kernels.copy_rows, 64, inputs, device="cpu")[0] for _ in range(20))

    with smemcheck.guard():
        other = threading.Thread(target=faulty)
        other.start()
        while other.is_alive():
            wp.launch_tiled(kernels.copy_rows, dim=[64], inputs=inputs, block_dim=64)
    assert outcomes == ["block-mismatch"] * 20


def test_check_takes_dim_and_inputs(kernels):
    def found(kernel, *given, **options):
        return [(each.rule, each.severity) for each in smemcheck.analyze(kernel, *given, **options).findings]

    assert found(kernels.pick) == found(kernels.pick, 64) == found(kernels.pick, 64, inputs=arguments(5)) == []
    for block_dim in (None, 64):
        assert found(kernels.pick, block_dim, inputs=arguments(N)) == [("tile-overrun", "error")]
    assert found(kernels.pick, 64, inputs=arguments(5, length=8), dim=1) == [("out-of-bounds", "error")]
    assert found(kernels.copy_rows, 64, dim=64) == found(kernels.copy_rows, 64, dim=0) == []
    assert stopped(smemcheck.check, kernels.copy_rows, 64, dim=64, tiled=False) == ["block-mismatch"]
