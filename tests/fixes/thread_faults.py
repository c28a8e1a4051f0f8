"""Kernels whose threads go wrong in ways that `--fix` can mend, each with the numbers that its author meant."""

import numpy as np
import warp as wp

THREADS = 64
N = 128
LIVE = 40
SRC = np.random.default_rng(0).uniform(1.0, 2.0, N).astype(np.float32)
Row = wp.array(dtype=float)


@wp.kernel(enable_backward=False)
def store_by_first_thread(src: Row, dst: Row):
    _, lane = wp.tid()
    row = wp.tile_load(src, shape=N, storage="shared")
    if lane == 0:  # once is enough
        half = N // 2
        doubled = row * 2.0
        wp.tile_store(dst, doubled, offset=half - 64)


@wp.kernel(enable_backward=False)
def read_back_in_the_branch(src: Row, dst: Row):
    _, lane = wp.tid()
    row = wp.tile_zeros(shape=LIVE, dtype=float, storage="shared")
    if lane < LIVE:
        row[lane] = src[lane]
        # the mirror image
        dst[lane] = row[LIVE - 1 - lane]


@wp.kernel(enable_backward=False)
def sum_in_the_branch(src: Row, dst: Row):
    _, lane = wp.tid()
    row = wp.tile_zeros(shape=LIVE, dtype=float, storage="shared")
    if lane < LIVE:
        own = src[lane]
        row[lane] = own
        total = wp.tile_sum(row)
        dst[lane] = own / total[0]


@wp.kernel(enable_backward=False)
def spare_threads_return(src: Row, dst: Row):
    _, lane = wp.tid()
    if lane >= LIVE:
        return
    own = src[lane]
    row = wp.tile_load(src, shape=N, storage="shared")
    row += wp.tile_ones(shape=N, dtype=float)
    peak = wp.tile_max(row)
    dst[lane] = own / peak[0]


@wp.kernel(enable_backward=False)
def spare_threads_continue(src: Row, dst: Row):
    _, lane = wp.tid()
    row = wp.tile_zeros(shape=100, dtype=float, storage="shared")
    for iteration in range(2):
        i = iteration * THREADS + lane
        if i >= 100:
            continue
        row[i] = src[i] * 3.0
    wp.tile_store(dst, row)


@wp.kernel(enable_backward=False)
def spare_threads_break(src: Row, dst: Row):
    _, lane = wp.tid()
    row = wp.tile_zeros(shape=100, dtype=float, storage="shared")
    for iteration in range(2):
        i = iteration * THREADS + lane
        if i >= 100:
            break
        row[i] = src[i] * 3.0
    wp.tile_store(dst, row)


@wp.kernel(enable_backward=False)
def first_thread_fills(src: Row, dst: Row):
    _, lane = wp.tid()
    sums = wp.tile_zeros(shape=20, dtype=float, storage="shared")
    if lane == 0:
        running = float(0.0)
        for i in range(20):
            running += src[i]
            sums[i] = running
        dst[20] = running
    wp.tile_store(dst, sums)


@wp.kernel(enable_backward=False)
def shift_over_two_iterations(src: Row, dst: Row):
    _, lane = wp.tid()
    row = wp.tile_load(src, shape=N, storage="shared")
    for i in range(lane, N, wp.block_dim()):
        row[i] = row[wp.max(i - 1, 0)]
    wp.tile_store(dst, row)


@wp.kernel(enable_backward=False)
def ragged_shift(src: Row, dst: Row):
    _, lane = wp.tid()
    row = wp.tile_load(src, shape=100, storage="shared")
    for i in range(lane, 100, wp.block_dim()):
        row[i] = row[(i + 99) % 100]
    wp.tile_store(dst, row)


@wp.kernel(enable_backward=False)
def scan(src: Row, dst: Row):
    _, lane = wp.tid()
    row = wp.tile_load(src, shape=THREADS, storage="shared")
    for step in range(6):
        gap = 1 << step
        if lane >= gap:
            row[lane] += row[lane - gap]
    wp.tile_store(dst, row)


@wp.kernel(enable_backward=False)
def tree_sum(src: Row, dst: Row):
    _, lane = wp.tid()
    row = wp.tile_load(src, shape=N, storage="shared")
    width = int(THREADS)
    while width > 0:
        if lane < width:
            row[lane] = row[lane] + row[lane + width]
        width = width // 2
    dst[0] = row[0]


@wp.kernel(enable_backward=False)
def lost_additions(src: Row, dst: Row):
    _, lane = wp.tid()
    bins = wp.tile_zeros(shape=4, dtype=float, storage="shared")
    bins[lane % 4] = bins[lane % 4] + src[lane]
    wp.tile_store(dst, bins)


@wp.kernel(enable_backward=False)
def repeated_with_an_index(src: Row, dst: Row):
    _, lane = wp.tid()
    row = wp.tile_load(src, shape=THREADS, storage="shared")
    row[3] -= 0.5
    dst[lane] = row[lane]


@wp.kernel(enable_backward=False)
def repeated_with_no_index(src: Row, dst: Row):
    row = wp.tile_load(src, shape=N, storage="shared")
    row[-1] += 0.5
    wp.tile_store(dst, row)


@wp.kernel(enable_backward=False)
def push_in_a_branch(src: Row, dst: Row):
    _, lane = wp.tid()
    found = wp.tile_stack(capacity=THREADS, dtype=int)
    if lane % 4 == 0:
        wp.tile_stack_push(found, lane, True)
    dst[0] = float(wp.tile_stack_count(found))


@wp.func
def put(row: wp.tile(dtype=float, shape=(LIVE,), storage="shared"), lane: int, value: float):
    if lane < LIVE:
        row[lane] = value


@wp.kernel(enable_backward=False)
def guarded_write_in_a_helper(src: Row, dst: Row):
    _, lane = wp.tid()
    row = wp.tile_zeros(shape=LIVE, dtype=float, storage="shared")
    put(row, lane, src[lane])
    wp.tile_store(dst, row)


@wp.func
def successor(row: wp.tile(dtype=float, shape=(THREADS,), storage="shared"), lane: int):
    return row[(lane + 1) % THREADS]


@wp.kernel(enable_backward=False)
def read_through_a_helper(src: Row, dst: Row):
    _, lane = wp.tid()
    row = wp.tile_load(src, shape=THREADS, storage="shared")
    row[lane] = successor(row, lane)
    wp.tile_store(dst, row)


@wp.kernel(enable_backward=False)
def reverse_through_registers(src: Row, dst: Row):
    _, lane = wp.tid()
    row = wp.tile_load(src, shape=THREADS, storage="shared")
    wp.tile_assign(row, wp.tile(row[THREADS - 1 - lane]), offset=(0,))
    wp.tile_store(dst, row)


@wp.kernel(enable_backward=False)
def ragged_while(src: Row, dst: Row):
    _, lane = wp.tid()
    row = wp.tile_zeros(shape=100, dtype=float, storage="shared")
    i = lane
    while i < 100:
        row[i] = src[i] * 3.0
        i += wp.block_dim()
    wp.tile_store(dst, row)


@wp.kernel(enable_backward=False)
def both_sides_write(src: Row, dst: Row):
    _, lane = wp.tid()
    row = wp.tile_empty(shape=THREADS, dtype=float, storage="shared")
    if lane < LIVE:
        row[lane] = src[lane]
    else:
        row[lane] = -1.0
    wp.tile_store(dst, row)


@wp.kernel(enable_backward=False)
def load_by_first_warp(src: Row, dst: Row):
    block, lane = wp.tid()
    stage = wp.tile_zeros(shape=N, dtype=float, storage="shared")
    if lane < 32 and block == 0:
        wp.tile_assign(stage, wp.tile_load(src, shape=N), offset=(0,))
    wp.tile_store(dst, stage)


@wp.kernel(enable_backward=False)
def vectors(src: Row, dst: Row):
    _, lane = wp.tid()
    points = wp.tile_zeros(shape=LIVE, dtype=wp.vec3, storage="shared")
    if src[lane] > 1.5 and lane < LIVE:
        points[lane] = wp.vec3(src[lane])
    dst[0] = wp.tile_sum(points)[0][1]


@wp.kernel
def guarded_read_backward(src: Row, dst: Row):
    _, lane = wp.tid()
    row = wp.tile_load(src, shape=LIVE, storage="shared")
    if lane < LIVE:
        mirrored = LIVE - 1 - lane
        dst[lane] = row[mirrored] * row[lane]


@wp.kernel
def ragged_read_backward(src: Row, dst: Row):
    _, lane = wp.tid()
    row = wp.tile_load(src, shape=100, storage="shared")
    for i in range(lane, 100, wp.block_dim()):
        dst[i] = 3.0 * row[i]


RESULTS = {
    store_by_first_thread: 2 * SRC,
    read_back_in_the_branch: SRC[:LIVE][::-1],
    sum_in_the_branch: SRC[:LIVE] / SRC[:LIVE].sum(),
    spare_threads_return: SRC[:LIVE] / (SRC.max() + 1),
    spare_threads_continue: 3 * SRC[:100],
    spare_threads_break: 3 * SRC[:100],
    first_thread_fills: [*SRC[:20].cumsum(), SRC[:20].sum()],
    shift_over_two_iterations: [SRC[0], *SRC[:-1]],
    ragged_shift: np.roll(SRC[:100], 1),
    scan: SRC[:THREADS].cumsum(),
    tree_sum: [SRC.sum()],
    lost_additions: SRC[:THREADS].reshape(-1, 4).sum(axis=0),
    repeated_with_an_index: SRC[:THREADS] - 0.5 * (np.arange(THREADS) == 3),
    repeated_with_no_index: [*SRC[:-1], SRC[-1] + 0.5],
    push_in_a_branch: [THREADS // 4],
    guarded_write_in_a_helper: SRC[:LIVE],
    read_through_a_helper: np.roll(SRC[:THREADS], -1),
    reverse_through_registers: SRC[:THREADS][::-1],
    ragged_while: 3 * SRC[:100],
    both_sides_write: [*SRC[:LIVE], *[-1.0] * (THREADS - LIVE)],
    load_by_first_warp: SRC,
    vectors: [SRC[:LIVE][SRC[:LIVE] > 1.5].sum()],
}
GRADIENTS = {guarded_read_backward: 2 * SRC[:LIVE][::-1], ragged_read_backward: np.full(100, 3.0)}


def launch(device):
    rows = []
    for kernel in [*RESULTS, *GRADIENTS]:
        src = wp.array(SRC, device=device, requires_grad=True)
        dst = wp.zeros_like(src)
        with wp.Tape() as tape:
            wp.launch_tiled(kernel, dim=[1], inputs=[src, dst], block_dim=THREADS, device=device)
        if kernel in GRADIENTS:
            tape.backward(grads={dst: wp.ones_like(dst)})
        rows.append((src.grad if kernel in GRADIENTS else dst).numpy())
    return wp.array(np.stack(rows), device=device)


def expected():
    return np.stack([np.pad(row, (0, N - len(row))) for row in [*RESULTS.values(), *GRADIENTS.values()]])
