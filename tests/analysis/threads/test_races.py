from tests.analysis.threads.twins import SYNC, Twins, assert_only_the_faulty_twin_has, each_of

ROW = 'row = wp.tile_load(src, shape=N, storage="shared")\n'
GRID = 'grid = wp.tile_load(mat, shape=(16, 16), storage="shared")\n'
STORE = "\nwp.tile_store(dst, row)"


def synced(body, *more, **options):
    return Twins(body, *more, helpers=SYNC + options.pop("helpers", ""), **options)


RACES = {
    "reverse in place": synced(ROW + "x = row[N - 1 - lane]\n<<||sync()>>\nrow[lane] = x  # !" + STORE),
    "own element": Twins(ROW + "row[lane] = row[<<(lane + 32) % N||lane>>] * 2.0  # !" + STORE),
    "divide by the first": synced(ROW + "pivot = row[0]\n<<||sync()>>\nrow[lane] = row[lane] / pivot  # !" + STORE),
    "transpose in place": synced(
        'grid = wp.tile_load(mat, shape=(8, 8), storage="shared")\nx = grid[lane % 8, lane // 8]\n<<||sync()>>\n'
        "grid[lane // 8, lane % 8] = x  # !\nwp.tile_store(out, grid)"
    ),
    "one element in every thread": Twins(ROW + "row[3] = row[3] * 2.0  # !" + STORE, block_dim=(64, 32)),
    "next iteration": synced(
        ROW + "for i in range(n):\n    row[lane] = src[i]  # !\n    dst[lane] += row[N - 1 - lane]\n    <<||sync()>>"
    ),
    "next iteration, unrolled": synced(
        ROW + "for i in range(2):\n    row[lane] = src[i]  # !\n    dst[lane] += row[N - 1 - lane]\n    <<||sync()>>"
    ),
    "scan": synced(
        ROW + "step = int(1)\nwhile step < N:\n    x = row[wp.max(lane - step, 0)]\n    <<||sync()>>\n"
        "    wp.tile_scatter_masked(row, lane, row[lane] + x, lane >= step)  # !\n    step *= 2" + STORE
    ),
    "tree reduction": Twins(
        ROW + "step = int(32)\nwhile step > 0:\n    x = row[lane] + row[(lane + step) % N]\n"
        "    wp.tile_scatter_masked(row, lane, x, <<True||lane < step>>)  # !\n    step = step // 2" + STORE
    ),
    "helper called twice": synced(
        ROW + "a = mirror(row, lane, 1.0)\n<<||sync()>>\ndst[lane] = a + mirror(row, lane, 2.0)",
        helpers="@wp.func\ndef mirror(row: Row, lane: int, x: float):\n"
        "    row[lane] = x  # !\n    return row[N - 1 - lane]",
    ),
    "helper's own tile, called twice": Twins(
        "dst[lane] = mirror(lane, src[lane]) + mirror(lane, 2.0)",
        helpers="""
        @wp.func
        def mirror(lane: int, x: float):
            row = wp.tile_<<empty||zeros>>(shape=N, dtype=float, storage="shared")
            row[lane] = x  # !
            return row[N - 1 - lane]
        """,
    ),
    "update after a read": synced(ROW + "x = row[0]\n<<||sync()>>\nrow[lane] += x  # !" + STORE),
    "scatter after a store": synced(
        ROW + "wp.tile_store(dst, row)\n<<||sync()>>\nwp.tile_scatter_masked(row, N - 1 - lane, 0.0, True)  # !"
    ),
    "assign after a read": synced(
        ROW + "x = row[N - 1 - lane]\n<<||sync()>>\nwp.tile_assign(row, wp.tile(x), offset=(0,))  # !" + STORE
    ),
    "indices of a gather": Twins(
        'at = wp.tile_load(ids, shape=N, storage="shared")\n'
        "x = wp.tile_load_indexed(<<mat, at, shape=(N, 2)||src, at, shape=(N,)>>)\nat[lane] = 0  # !"
    ),
    "through a view": synced(
        ROW + "top = wp.tile_view(row, offset=(32,), shape=(32,))\nx = top[lane % 32]\n<<||sync()>>\nrow[lane] = x  # !"
    ),
    "through a transpose": synced(
        GRID + "flipped = wp.tile_transpose(grid)\nx = flipped[lane // 8, lane % 8]\n<<||sync()>>\n"
        "grid[lane // 8, lane % 8] = x  # !"
    ),
    "one tile as two arguments": Twins(
        ROW + 'other = wp.tile_zeros(shape=N, dtype=float, storage="shared")\nreverse(row, <<row||other>>, lane)',
        helpers="@wp.func\ndef reverse(a: Row, b: Row, lane: int):\n    b[lane] = a[N - 1 - lane]  # !",
    ),
    "barrier under a flag": synced(ROW + "x = row[0]\nif n > 0:\n    sync()\nrow[lane] = x + 1.0  # !", n=(0, 1)),
    "after a break on data": synced(
        ROW + "for i in range(n):\n    x = row[i]\n    if x < 0.0:\n        break\n    <<||sync()>>\n"
        "    row[lane] = x + 1.0  # !" + STORE
    ),
    "write under a loaded flag": synced(
        ROW + "x = row[0]\n<<||sync()>>\nif ids[block] > 0:\n    row[lane] = x + 1.0  # !" + STORE
    ),
    "read under a loaded flag": synced(
        ROW + "if ids[block] > 0:\n    dst[lane] = row[0]\n<<||sync()>>\nrow[lane] = 1.0  # !" + STORE
    ),
    "barrier under a loaded flag": synced(
        ROW + "x = row[0]\nif <<ids[block]||N>> > 0:\n    sync()\nrow[lane] = x + 1.0  # !" + STORE, "warning"
    ),
    "different values to one element": Twins(ROW + "row[0] = <<float(lane)||src[0]>>  # !" + STORE),
    "two threads an element": Twins(ROW + "row[lane % 32] = float(lane<<|| % 32>>)  # !" + STORE),
    "loaded values to one element": Twins(ROW + "row[0] = src[<<lane||block>>]  # !" + STORE, "warning"),
    "addition that is not atomic": Twins(
        ROW + "wp.tile_scatter_add(row, lane % 4, src[lane], True, atomic=<<False||True>>)  # !" + STORE
    ),
    "index from data": synced(ROW + "x = row[ids[lane]]\n<<||sync()>>\nrow[lane] = x  # !" + STORE, "warning"),
    "within a warp": synced(ROW + "x = row[lane ^ 1]\n<<||sync()>>\nrow[lane] = x  # !" + STORE, "warning"),
    "axpy onto its transpose": Twins(
        GRID + 'other = wp.tile_load(out, shape=(16, 16), storage="shared")\n'
        "wp.tile_axpy(2.0, wp.tile_transpose(<<grid||other>>), grid)  # !\nwp.tile_store(out, grid)"
    ),
    "product into its second operand": Twins(
        GRID + 'b = wp.tile_load(out, shape=(16, 16), storage="shared")\n'
        'c = wp.tile_zeros(shape=(16, 16), dtype=float, storage="shared")\n'
        "wp.tile_matmul(grid, b, <<b||c>>)  # !\nwp.tile_store(out, b)"
    ),
    "two axis sums": synced(
        'a = wp.tile_load(mat, shape=(8, 64), storage="shared")\nfor i in range(2):\n'
        "    wp.tile_store(out[i], wp.tile_sum(a, axis=1))  # !\n    <<||sync()>>"
    ),
    "snippet writes, kernel reads": synced(
        ROW + "put(row, lane)  # !\n<<||sync()>>\ndst[lane] = row[N - 1 - lane]",
        helpers='@wp.func_native("row.data(lane) = 1.0f;")\ndef put(row: Row, lane: int): ...',
    ),
}
REPETITIONS = {
    "counter": Twins(ROW + "row[<<0||lane>>] += 1.0  # !" + STORE, "warning"),
    "beside a thread's own array": Twins(
        ROW + "own = wp.zeros(shape=2, dtype=int)\nown[0] = lane\nrow[<<0||own[0]>>] += 1.0  # !" + STORE, "warning"
    ),
    "subtraction in a loop": Twins(ROW + "for i in range(n):\n    row[i] -= src[<<i||lane>>]  # !" + STORE, "warning"),
    "scatter": Twins(ROW + "wp.tile_scatter_add(row, 3, src[block], <<True||lane == 0>>)  # !" + STORE, "warning"),
    "in a helper": Twins(
        ROW + "bump(row, <<n||lane>>)" + STORE,
        "warning",
        helpers="@wp.func\ndef bump(row: Row, at: int):\n    row[at] += 1.0  # !",
    ),
}


@each_of(RACES)
def test_two_threads_with_no_barrier_between(twins, workspace):
    assert_only_the_faulty_twin_has("data-race", twins, workspace)


@each_of(REPETITIONS)
def test_an_update_that_every_thread_makes(twins, workspace):
    assert_only_the_faulty_twin_has("repeated-update", twins, workspace)


@each_of({"keys as values": Twins('keys = wp.tile_load(ids, shape=N, storage="shared")\nwp.tile_sort(keys, keys)')})
def test_a_tile_may_be_sorted_by_itself(twins, workspace):
    assert twins.report(workspace, 0).findings == ()


MIRROR = """
square = wp.tile_load(mat, shape=(8, 8), storage="shared")
i = lane // 8
j = lane % 8
value = square[wp.max(i, j), wp.min(i, j)]
{change}
square[i, j] = value  # !
"""


@each_of(
    {
        "mirrored": Twins(MIRROR.format(change="<<value = value * 2.0||pass>>")),
        "mirrored and padded": Twins(
            MIRROR.format(change="if i >= ids[0] or <<i == 7||j >= ids[0]>>:\n    value = 1.0")
        ),
    }
)
def test_a_write_of_what_the_element_holds_is_no_race(twins, workspace):
    assert_only_the_faulty_twin_has("data-race", twins, workspace)
