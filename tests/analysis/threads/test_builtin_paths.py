"""Faults that turn on the path which a builtin takes, or on memory of its own."""

import pytest

from tests.analysis.threads.twins import SYNC, Twins, assert_only_the_faulty_twin_has, each_of, said
from tests.support import RELEASE

NO_MATHDX = 'wp.set_module_options({f"enable_mathdx_{each}": False for each in ("gemm", "solver", "fft")})\n'
ROW = 'row = wp.tile_load(src, shape=N, storage="shared")\n'
SQUARE = 'square = wp.tile_load(mat, shape=(N, N), storage="shared")\n'
CURSOR = 'cursor = wp.tile_zeros(shape=1, dtype=int, storage="shared")\n'
STORES_A_TILE = """
@wp.func
def store(mat: wp.array2d(dtype=float), out: wp.array2d(dtype=float)):
    wp.tile_store(out, wp.tile_transpose(wp.tile_load(mat, shape=(N, N), storage="shared")))
"""
COUNTS = """
@wp.func
def count(lane: int):
    found = wp.tile_stack(capacity=N, dtype=int)  # !
    wp.tile_stack_push(found, lane, lane > 3)
    <<pass||wp.tile_stack_pop(found)>>
    return wp.tile_stack_count(found)
"""
BOX = "wp.uint64(n), wp.vec3(0.0), wp.vec3(1.0)"
RACES = {
    "a loop's last test": Twins(
        CURSOR
        + """for _ in range(2):
    <<pass||sync()>>
    wp.tile_scatter_masked(cursor, 0, 0, lane == 0)  # !
    while cursor[0] < ids[block]:
        start = cursor[0]
        sync()
        wp.tile_scatter_masked(cursor, 0, start + N, lane == 0)""",
        helpers=SYNC,
    ),
    "a loop's last test before its break": Twins(
        CURSOR
        + """while True:
    if cursor[0] > ids[block]:
        break
    sync()
    wp.tile_scatter_add(cursor, 0, 1, lane == 0)
<<pass||sync()>>
wp.tile_scatter_masked(cursor, 0, 0, lane == 0)  # !""",
        helpers=SYNC,
    ),
    "a counted loop's break": Twins(
        CURSOR
        + """for i in range(20):
    if cursor[0] > ids[block]:
        break
    sync()
    wp.tile_scatter_add(cursor, 0, 1, lane == 0)
<<pass||sync()>>
wp.tile_scatter_masked(cursor, 0, 0, lane == 0)  # !""",
        helpers=SYNC,
    ),
    "a solve in place without MathDx": Twins(
        SQUARE + ROW + "wp.tile_store(dst, row)\nwp.tile_lower_solve_inplace(square, row)  # !",
        helpers=f"<<{NO_MATHDX}||\n>>",
    ),
    "a short sort": Twins(
        """keys = wp.tile_load(src, shape=<<16||32>>, storage="shared")
values = wp.tile_load(ids, shape=<<16||32>>, storage="shared")
dst[lane] = keys[0]
wp.tile_sort(keys, values)  # !"""
    ),
    "a short sort, unless its own warp is the one that reads": Twins(
        """keys = wp.tile_load(src, shape=8, storage="shared")
values = wp.tile_load(ids, shape=8, storage="shared")
if lane < <<N||32>>:
    dst[lane] = keys[lane % 8]
wp.tile_sort(keys, values)  # !"""
    ),
    "a lone warp's read, unless its reduction follows": Twins(
        ROW + "x = row[lane + 1]\n<<pass||total = wp.tile_max(row)>>\nrow[lane] = x  # !", "warning", block_dim=32
    ),
    "a print": Twins(
        ROW + "print(row)\n<<pass||sync()>>\nrow[lane] = 0.0  # !",
        helpers=SYNC,
    ),
    "an FFT's workspace": Twins(
        "wave = wp.tile_zeros(shape=(1, 128), dtype=wp.vec2)\nstore(mat, out)\n"
        "<<pass||sync()>>\nwp.tile_fft(wave)  # !",
        helpers=NO_MATHDX + STORES_A_TILE + SYNC,
    ),
    "a new stack, while the last one's count is read": Twins("ids[lane] = count(lane) + count(lane)", helpers=COUNTS),
    "a gather, unless a thread keeps its column": Twins(
        """rows = wp.tile_load(ids, shape=8, storage="shared")
grid = wp.tile_load(mat, shape=(8, <<48||N>>), storage="shared")
wp.tile_assign(grid, grid[rows, :])  # !""",
        "warning",
    ),
    "a sum into a broadcast view": Twins(
        ROW + "spread = wp.tile_broadcast(row, shape=(8, N))\npart = wp.tile_load(mat, shape=(8, N))\n"
        "<<spread += part||wp.tile_axpy(1.0, part, spread)>>  # !",
        "warning",
    ),
    "a tiled query that starts while its flag is read": Twins(
        f"""for _ in range(2):
    query = wp.tile_mesh_query_aabb({BOX})  # !
    while wp.tile_query_valid(query):
        ids[lane] = wp.untile(wp.tile_mesh_query_aabb_next(query))
    <<pass||sync()>>""".replace("ids[lane]", "ids[block * N + lane]"),
        helpers=SYNC,
    ),
    "a query inside one of its own kind": Twins(
        f"""for face in wp.mesh_query_aabb({BOX}):
    inner, other = wp.<<mesh||bvh>>_query_aabb({BOX}), int(0)  # !
    while wp.<<mesh_query_aabb_next||bvh_query_next>>(inner, other):
        wp.atomic_add(ids, face, other)"""
    ),
    "an inner query, unless the outer one ends with it": Twins(
        f"""outer, at = wp.bvh_query_aabb({BOX}), int(0)
while wp.bvh_query_next(outer, at):
    if at > 3:
        inner = wp.bvh_query_ray({BOX})  # !
        wp.bvh_query_next(inner, at)
        <<continue||break>>"""
    ),
}
HALF_WRITTEN = """square = wp.tile_empty(shape=(8, 8), dtype=float, storage="shared")
wp.tile_scatter_masked(square, lane // 8, lane % 8, 1.0, lane // 8 >= lane % 8)
side = wp.tile_load(src, shape=8, storage="shared")
"""
UNWRITTEN = {
    "a factorization uses one triangle": Twins(
        HALF_WRITTEN + 'factor = wp.tile_cholesky(square, fill_mode="<<upper||lower>>")  # !'
    ),
    "so does a solve": Twins(HALF_WRITTEN + "wp.tile_<<upper||lower>>_solve_inplace(square, side)  # !"),
    "LU uses both": Twins(HALF_WRITTEN + "a, b, c = wp.<<tile_lu||tile_ldlt>>(square)  # !"),
    "a factorization that leaves the other triangle": Twins(
        HALF_WRITTEN + "wp.tile_cholesky_inplace(square, zero_opposite=<<False||True>>)\ndst[0] = square[0, 7]  # !"
    ),
    "a tile that a helper returns": Twins(
        "wp.tile_store(dst, filled(lane))  # !",
        helpers="""
        @wp.func
        def filled(lane: int):
            row = wp.tile_empty(shape=N, dtype=float, storage="shared")
            wp.tile_scatter_masked(row, lane, 1.0, lane < <<N - 1||N>>)
            return row
        """,
    ),
    "the side that a merge takes": Twins(
        ROW + 'empty = wp.tile_empty(shape=N, dtype=float, storage="shared")\n'
        "wp.tile_store(dst, wp.where(n > 0, empty, row))  # !",
        n=(1, 0),
    ),
}
DIVERGENT = {
    "a thread's number from a range": Twins(
        ROW + "at = wp.untile(wp.tile_arange(N, dtype=int))\nif at < <<N - 1||N>>:\n    row[at] = 1.0  # !"
    ),
    "random numbers differ, and a fill does not": Twins(
        ROW + "drawn = wp.<<tile_randf(shape=N, rng=wp.rand_init(1))||tile_full(shape=N, value=src[0], dtype=float)>>\n"
        "if wp.untile(drawn * 2.0) > 0.5:\n    row[lane] = 1.0  # !",
        "warning",
    ),
    "a value that goes through a tile": Twins(
        ROW + "if wp.untile(wp.tile(src[<<lane||0>>] + 1.0)) > 0.5:\n    row[lane] = 1.0  # !", "warning"
    ),
    "a print of registers": Twins(
        'row = wp.tile_load(src, shape=N, storage="<<register||shared>>")\nif lane == 0:\n    print(row)  # !'
    ),
}
SHORT_BLOCKS = {
    "an absent thread's element": Twins("dst[index] = wp.tile(float(index))[<<40||35>>]  # !", plain_dim=100),
    "an absent thread's value": Twins(
        "dst[index] = wp.untile(wp.tile_from_thread(shape=N, value=src[index], thread_idx=<<40||35>>))  # !",
        plain_dim=100,
    ),
    "a sum across the threads, and not within each": Twins(
        "total = wp.tile_sum(wp.tile(wp.vec3(src[index])), axis=<<1||0>>)  # !", plain_dim=100
    ),
    "a sort": Twins("wp.tile_sort(wp.tile(float(index)), wp.tile(index))  # !", plain_dim=(100, 128)),
}


@each_of(RACES)
def test_races(twins, workspace):
    assert_only_the_faulty_twin_has("data-race", twins, workspace)


@each_of(UNWRITTEN)
def test_unwritten_elements(twins, workspace):
    assert_only_the_faulty_twin_has("uninitialized-read", twins, workspace)


@each_of(DIVERGENT)
def test_divergent_barriers(twins, workspace):
    assert_only_the_faulty_twin_has("divergent-barrier", twins, workspace)


@each_of(SHORT_BLOCKS)
def test_short_blocks(twins, workspace):
    assert_only_the_faulty_twin_has("block-mismatch", twins, workspace)


@pytest.mark.parametrize("columns", [64, 8])
def test_a_narrow_view_is_stored_as_dense_up_to_warp_1_12_if_the_pitches_agree(columns, workspace):
    text = 'grid = wp.tile_load(mat, shape=(8, 16), storage="shared")\n'
    report = Twins(text + "wp.tile_store(out, wp.tile_view(grid, (0, 0), (8, 8)))", columns=columns, plain_dim=64)
    found = [rule for rule, *_ in said(report.report(workspace, 0))]
    assert found == ["wrong-strides"] * (RELEASE < (1, 13) and columns == 64)


@pytest.mark.skipif(RELEASE < (1, 12), reason="`beta` is new in Warp 1.12")
@pytest.mark.parametrize("has_mathdx", [False, True])
def test_a_product_without_mathdx_reads_what_it_scales_by_zero_up_to_warp_1_18(has_mathdx, workspace):
    text = SQUARE + 'product = wp.tile_empty(shape=(N, N), dtype=float, storage="shared")\n'
    twins = Twins(text + "wp.tile_matmul(square, square, product, beta=0.0)", helpers="" if has_mathdx else NO_MATHDX)
    found = [rule for rule, *_ in said(twins.report(workspace, 0))]
    assert found == ["uninitialized-read"] * (RELEASE < (1, 19) and not has_mathdx)
