"""What a program can do on the stand-in GPU, with real results."""

import gc

import numpy as np
import pytest
import warp as wp

import smemcheck
from tests.execution.harness import needs_execution

pytestmark = [needs_execution, pytest.mark.slow]
wp.set_module_options({"enable_backward": False})


@wp.struct
class Scaling:
    factors: wp.array(dtype=float)
    shift: wp.float64


@wp.kernel
def add(values: wp.array(dtype=int), step: int):
    values[wp.tid()] += step


@wp.kernel
def scale(flag: bool, scaling: Scaling, by: wp.vec3, values: wp.array(dtype=float)):
    if flag:
        values[wp.tid()] = scaling.factors[wp.tid()] * by[2] + float(scaling.shift) + float(wp.block_dim())


@wp.kernel(enable_backward=True)
def product(a: wp.array2d(dtype=float), b: wp.array2d(dtype=float), out: wp.array2d(dtype=float)):
    wp.tile_store(out, wp.tile_matmul(wp.tile_load(a, shape=(8, 8)), wp.tile_load(b, shape=(8, 8))))


@wp.kernel
def row_sums(rows: wp.array2d(dtype=float), sums: wp.array(dtype=float)):
    row, column = wp.tid()
    value = rows[row, column]
    wp.tile_store(sums, wp.tile_sum(wp.tile(value)), offset=row)


@wp.kernel
def nearby(mesh: wp.uint64, tree: wp.uint64, grid: wp.uint64, out: wp.array(dtype=float)):
    out[0] = wp.mesh_query_ray(mesh, wp.vec3(0.2, 0.2, 3.0), wp.vec3(0.0, 0.0, -1.0), 10.0).t
    query = wp.bvh_query_aabb(tree, wp.vec3(-0.1), wp.vec3(0.1))
    found = int(0)
    while wp.bvh_query_next(query, found):
        out[1] += 1.0
    for _ in wp.hash_grid_query(grid, wp.vec3(0.0), 4.0):
        out[2] += 1.0


@wp.kernel
def sample(texture: wp.Texture2D, out: wp.array(dtype=float)):
    out[0] = wp.texture_sample(texture, wp.vec2(0.5, 0.25), dtype=float)


@wp.kernel
def scatter(at: int, values: wp.array(dtype=int)):
    values[at] = 1


@pytest.fixture
def gpu():
    with smemcheck.sanitize("sm_86"):
        yield wp.get_device()


def test_the_device_is_the_named_gpu_and_its_arrays_outlive_it():
    had_cuda = wp.is_cuda_available()
    with smemcheck.sanitize("sm_86"):
        assert wp.get_device().arch == 86
        values = wp.zeros(1000, dtype=int)
        wp.launch(add, 1000, [values, 2])
    assert wp.is_cuda_available() == had_cuda
    assert (values.numpy() == 2).all()


def test_work_that_waits_for_a_compile_keeps_its_arguments_and_its_order(gpu):
    host, values = np.arange(4, dtype=np.float32), wp.zeros(4)
    scaling = Scaling()
    scaling.factors, scaling.shift = wp.zeros(4), 0.5
    wp.launch(scale, 4, [True, scaling, wp.vec3(0, 0, 2), values], block_dim=32)
    wp.copy(scaling.factors, wp.array(host, device="cpu", copy=False))
    wp.launch(scale, 4, [True, scaling, wp.vec3(0, 0, 3), values], block_dim=7)
    host[:] = -1
    del scaling
    gc.collect()
    wp.full(4, -2.0)
    assert values.numpy().tolist() == [7.5, 10.5, 13.5, 16.5]


def test_a_tape_gives_the_gradients_of_a_product(gpu):
    a, b = np.random.default_rng(0).normal(size=(2, 8, 8))
    left, right, out = (wp.array(each, dtype=float, requires_grad=True) for each in (a, b, 0 * a))
    with wp.Tape() as tape:
        wp.launch_tiled(product, dim=[1], inputs=[left, right, out], block_dim=64)
    tape.backward(grads={out: wp.ones_like(out)})
    np.testing.assert_allclose(out.numpy(), a @ b, atol=1e-5)
    np.testing.assert_allclose(left.grad.numpy(), np.ones((8, 8)) @ b.T, atol=1e-5)


def test_a_recorded_command_takes_new_arguments_and_a_grid_stride(gpu):
    sums = wp.zeros(5)
    command = wp.launch_tiled(
        row_sums, dim=[5], inputs=[wp.ones((5, 64)), sums], block_dim=64, max_blocks=2, record_cmd=True
    )
    rows = wp.full((5, 64), 2.0)
    command.set_param_by_name("rows", rows)
    assert not sums.numpy().any()
    command.launch()
    assert (sums.numpy() == 128).all()


def test_a_graph_runs_its_conditional_nodes_at_each_launch(gpu):
    left, taken, total = wp.zeros(1, dtype=int), wp.zeros(1, dtype=int), wp.zeros(1, dtype=int)

    def iteration():
        scratch = wp.clone(total)  # freed before the graph is launched
        wp.capture_if(taken, lambda: wp.launch(add, 1, [scratch, 100]), lambda: wp.launch(add, 1, [scratch, 1]))
        wp.copy(total, scratch)
        wp.launch(add, 1, [left, -1])

    with wp.ScopedCapture() as capture:
        left.fill_(3)
        wp.capture_while(left, iteration)
    assert total.numpy()[0] == 0
    wp.capture_launch(capture.graph)
    taken.fill_(1)
    wp.capture_launch(capture.graph)
    assert total.numpy()[0] == 303


def test_a_stream_that_joins_a_capture_is_part_of_it(gpu):
    values, other = wp.zeros(1, dtype=int), wp.Stream()
    with wp.ScopedCapture() as capture:
        other.wait_stream(gpu.stream)
        wp.launch(add, 1, [values, 5], stream=other)
        gpu.stream.wait_stream(other)
    wp.launch(add, 1, [values, 1], stream=other)
    assert values.numpy()[0] == 1
    wp.capture_launch(capture.graph)
    assert values.numpy()[0] == 6


def test_meshes_trees_and_grids_answer_queries_and_follow_a_refit(gpu):
    corners = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0]], dtype=np.float32)
    points, out = wp.array(corners, dtype=wp.vec3), wp.zeros(3)
    mesh, tree, grid = wp.Mesh(points, wp.array([0, 1, 2], dtype=int)), wp.Bvh(points, points), wp.HashGrid(16, 16, 16)
    for height, expected in [(0, [3, 1, 3]), (1, [2, 0, 3])]:
        points.assign(corners + np.float32([0, 0, height]))
        mesh.refit(), tree.rebuild(), grid.build(points, 4.0), out.zero_()
        wp.launch(nearby, 1, [mesh.id, tree.id, grid.id, out], block_dim=64)
        assert out.numpy().tolist() == pytest.approx(expected)


def test_a_sparse_matrix_is_built_transposed_and_multiplied(gpu):
    from warp import sparse

    rows, columns = wp.array([0, 0, 1], dtype=int), wp.array([0, 1, 1], dtype=int)
    matrix = sparse.bsr_from_triplets(2, 2, rows, columns, wp.array([1.0, 2.0, 3.0], dtype=float))
    assert sparse.bsr_mv(sparse.bsr_transposed(matrix), wp.array([1.0, 10.0], dtype=float)).numpy().tolist() == [1, 32]


def test_a_texture_is_sampled(gpu):
    out, texture = wp.zeros(1), wp.Texture2D(np.array([[1, 3], [5, 7]], dtype=np.float32))
    wp.launch(sample, 1, [texture, out])
    assert out.numpy()[0] == pytest.approx(2)


def test_a_crash_in_a_kernel_that_is_not_watched_is_explained_each_time(gpu):
    values = wp.zeros(4, dtype=int)
    for _ in range(2):
        with pytest.raises(smemcheck.SharedMemoryError, match=r"(?s)out-of-bounds.*values\[at\] = 1"):
            wp.launch(scatter, 1, [2**30, values], block_dim=64)
            wp.synchronize()
    wp.launch(scatter, 1, [3, values], block_dim=64)
    assert values.numpy().tolist() == [0, 0, 0, 1]


def test_an_error_in_a_kernel_is_warps_own(workspace):
    module = workspace.load("import warp as wp\n@wp.kernel\ndef broken():\n    missing()\n")
    with (
        pytest.raises(Exception, match="missing") as caught,
        pytest.warns(smemcheck.SharedMemoryWarning),
        smemcheck.sanitize(),
    ):
        wp.launch(module.broken, 1)
    assert type(caught.value).__module__.startswith("warp")
