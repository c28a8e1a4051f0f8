import warp as wp

import smemcheck
from tests.analysis.threads.twins import Twins, assert_only_the_faulty_twin_has, each_of
from tests.support import rules

EMPTY = 'row = wp.tile_empty(shape=N, dtype=float, storage="shared")\n'
EITHER = 'row = wp.tile_<<empty||zeros>>(shape=N, dtype=float, storage="shared")\n'
GRID = 'grid = wp.tile_load(mat, shape=(16, 16), storage="shared")\n'
READ = "\nwp.tile_store(dst, row)  # !"

UNWRITTEN = {
    "stored at once": Twins(EITHER + READ),
    "summed": Twins(EITHER + "dst[lane] = wp.tile_sum(row)[0]  # !"),
    "added to": Twins(EITHER + "row += wp.tile_load(src, shape=N)  # !\nwp.tile_store(dst, row)"),
    "element added to": Twins(EITHER + "row[lane] += src[lane]  # !\nwp.tile_store(dst, row)"),
    "histogram": Twins(EITHER + "wp.tile_scatter_add(row, ids[lane], 1.0, True)  # !\nwp.tile_store(dst, row)"),
    "fewer threads than elements": Twins(EMPTY + "row[lane] = 1.0" + READ, block_dim=(32, 64)),
    "every other element": Twins(EMPTY + "row[lane<< // 2 * 2||>>] = 1.0" + READ),
    "loop stops short": Twins(EMPTY + "for i in range(n):\n    row[i] = src[i]" + READ, n=(63, 64)),
    "last window missing": Twins(
        EMPTY
        + "for i in range(<<3||4>>):\n    wp.tile_assign(row, wp.tile_load(src, shape=16), offset=(16 * i,))"
        + READ
    ),
    "one neighbour too far": Twins(
        EMPTY
        + "wp.tile_scatter_masked(row, lane, 1.0, lane < 48)\nif lane < 48:\n    dst[lane] = row[lane<< + 1||>>]  # !"
    ),
    "triangle": Twins(
        'grid = wp.tile_empty(shape=(8, 8), dtype=float, storage="shared")\n'
        "wp.tile_scatter_masked(grid, lane // 8, lane % 8, 1.0, <<lane % 8 <= lane // 8||True>>)\n"
        "wp.tile_store(out, grid)  # !"
    ),
    "only in the first block": Twins(EMPTY + "if block <<==||>=>> 0:\n    row[lane] = 1.0" + READ),
    "only under the argument": Twins(EMPTY + "if n > 0:\n    row[lane] = 1.0" + READ, n=(0, 1)),
    "only for some data": Twins(EITHER + "if ids[block] > 0:\n    row[lane] = 1.0" + READ, "warning"),
    "mask from data": Twins(EITHER + "wp.tile_scatter_masked(row, lane, 1.0, ids[lane] > 0)" + READ, "warning"),
    "under a second name": Twins(
        EMPTY + "row[lane] = 1.0\nsame = row\ndst[lane] = same[lane<< + 1||>>]  # !", block_dim=32
    ),
    "padding that a loop carries": Twins(
        EMPTY + "for i in range(n):\n    row = wp.tile_empty(shape=N, dtype=float, storage='shared')\n"
        "    row[lane] = 1.0\n    dst[lane] = row[lane<< + 1||>>]  # !",
        block_dim=32,
    ),
    "through a view": Twins(
        EMPTY + "wp.tile_assign(row, wp.tile_ones(shape=32, dtype=float), offset=(0,))\n"
        "wp.tile_store(dst, wp.tile_view(row, offset=(<<8||0>>,), shape=(32,)))  # !"
    ),
    "in a helper": Twins(
        EITHER + "dst[lane] = pick(row, lane)",
        helpers="@wp.func\ndef pick(row: Row, at: int):\n    return row[at]  # !",
    ),
    "written by a snippet": Twins(
        EMPTY + "<<||fill(row, lane)>>" + READ,
        helpers='@wp.func_native("row.data(lane) = 1.0f; __syncthreads();")\ndef fill(row: Row, lane: int): ...',
    ),
    "product's accumulator": Twins(
        GRID + 'total = wp.tile_empty(shape=(16, 16), dtype=float, storage="shared")\n'
        "wp.tile_matmul(grid, grid, total, beta=<<1.0||0.0>>)  # !\nwp.tile_store(out, total)"
    ),
}
MISALIGNED = {
    "promised at an odd column": Twins(
        'a = wp.tile_load(mat, shape=(8, 8), offset=(0, n), storage="shared", aligned=True)  # !', n=(2, 4)
    ),
    "promised with an odd pitch": Twins(
        'a = wp.tile_load(mat, shape=(8, 8), storage="shared", aligned=True)  # !', columns=(63, 64)
    ),
    "promised store by block": Twins(
        GRID + "wp.tile_store(out, grid, offset=(0, block * <<18||20>>), aligned=True)  # !"
    ),
    "promised in a loop": Twins(
        "for i in range(20):\n"
        '    a = wp.tile_load(mat, shape=(8, 8), offset=(0, <<i||i // 4 * 4>>), storage="shared", aligned=True)  # !'
    ),
    "view at the argument": Twins(
        'row = wp.tile_load(src, shape=128, storage="shared")\npart = wp.tile_view(row, offset=(n,), shape=(64,))\n'
        "wp.tile_store(out, wp.tile_reshape(part, shape=(8, 8)))  # !",
        n=(3, 8),
    ),
}
STRIDES = {
    "sort of a column": Twins(
        GRID + 'order = wp.tile_arange(16, dtype=int, storage="shared")\n'
        "keys = <<wp.tile_transpose(grid)||grid>>[2]\nwp.tile_sort(keys, order)  # !\nwp.tile_store(out, grid)"
    ),
    "reshape of a transpose": Twins(
        GRID + "wp.tile_store(dst, wp.tile_reshape(<<wp.tile_transpose(grid)||grid>>, shape=(256,)))  # !"
    ),
    "factor of a view": Twins(
        GRID + "part = <<wp.tile_view(grid, offset=(0, 0), shape=(8, 8))||grid>>\n"
        "wp.tile_cholesky_inplace(part)  # !\nwp.tile_store(out, grid)"
    ),
    "right-hand side in a view": Twins(
        GRID + 'sides = wp.tile_load(out, shape=(16, 8), storage="shared")\n'
        "part = <<wp.tile_view(sides, offset=(0, 0), shape=(16, 4))||sides>>\n"
        "wp.tile_lower_solve_inplace(grid, part)  # !\nwp.tile_store(out, sides)"
    ),
    "transpose into a product's helper": Twins(
        GRID + "wp.tile_store(out, square(<<wp.tile_transpose(grid)||grid>>))",
        helpers="@wp.func\ndef square(a: wp.tile[float, 16, 16]):\n    return wp.tile_matmul(a, a)  # !",
    ),
}


@each_of(UNWRITTEN)
def test_a_read_of_what_nothing_wrote(twins, workspace):
    assert_only_the_faulty_twin_has("uninitialized-read", twins, workspace)


@each_of(MISALIGNED)
def test_a_wide_access_at_an_odd_address(twins, workspace):
    assert_only_the_faulty_twin_has("misaligned-access", twins, workspace)


@each_of({"a view at an odd offset": MISALIGNED["view at the argument"]})
def test_only_a_dense_array_is_stored_in_pieces(twins, workspace):
    kernel = workspace.load(twins.text(0)).kernel
    flat, wide = wp.zeros(256), wp.zeros((8, 16))
    for out, expected in ((wide, ["misaligned-access"]), (wide[:, :8], []), (wp.zeros((16, 8))[::2], [])):
        inputs = [flat, wide, wp.zeros(1, dtype=int), flat, out, 3]
        assert rules(smemcheck.analyze(kernel, 64, inputs=inputs, dim=[1], compile="never")) == expected


@each_of({"a view at an odd offset": MISALIGNED["view at the argument"]})
def test_check_sees_that_a_launch_passes_a_slice(twins, workspace):
    launch = "def launch(a, b):\n    part = {}\n    wp.launch_tiled(kernel, 1, [a, b, a, a, part, 3], block_dim=64)\n"
    for name, array in {"rows": "b[1:]", "columns": "b[:, :8]", "every_other": "b[::2]"}.items():
        workspace.write(f"{name}.py", twins.text(0) + launch.format(array))
    report = workspace.report("check", "--compile", "never")
    assert [(each["file"], each["rule"]) for each in report["findings"]] == [("rows.py", "misaligned-access")]


@each_of(STRIDES)
def test_a_walk_with_other_strides_than_the_tile_has(twins, workspace):
    assert_only_the_faulty_twin_has("wrong-strides", twins, workspace)
