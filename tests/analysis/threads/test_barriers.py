import pytest
import warp as wp

import smemcheck
from tests.analysis.threads.twins import PLACE, SYNC, Twins, assert_only_the_faulty_twin_has, each_of

ROW = 'row = wp.tile_load(src, shape=N, storage="shared")\n'
STORE = "\nwp.tile_store(dst, row)"
SUM = "dst[lane] = wp.tile_sum(row)[0]  # !"

DIVERGENCES = {
    "field": Twins(
        ROW + "place = Place()\nplace.at = <<lane||block>>\nplace.count = lane\nif place.at < 8:\n    " + SUM,
        helpers=PLACE,
    ),
    "field set in a branch": Twins(
        ROW + "place = Place(0, lane)\nif <<lane||block>> > 0:\n    place.at = 1\nif place.at == 1:\n    " + SUM,
        helpers=PLACE,
    ),
    "component": Twins(ROW + "pair = wp.vec2i(lane, block)\nif pair.<<x||y>> == 0:\n    " + SUM),
    "component that is set": Twins(
        ROW + "pair = wp.vec2i(lane, lane)\npair.<<x||y>> = 1\nif pair[1] == 0:\n    " + SUM
    ),
    "loaded component": Twins(
        ROW + "point = wp.vec3(src[lane], src[0], 1.0)\nif point[<<0||1>>] > 0.0:\n    " + SUM, "warning"
    ),
    "component of a scaled vector": Twins(
        ROW + "point = wp.vec3(src[<<lane||block>>]) * 2.0 - wp.vec3(src[0], 1.0, 2.0)\nif point.z > 0.0:\n    " + SUM,
        "warning",
    ),
    "struct from a helper": Twins(
        ROW + "place = locate(lane)\nif place.<<at||count>> == 0:\n    " + SUM,
        helpers=PLACE + "@wp.func\ndef locate(lane: int):\n    return Place(lane, N)",
    ),
    "float from a helper": Twins(
        ROW + "if weight(<<lane||block>>) > 0.5:\n    " + SUM,
        helpers="@wp.func\ndef weight(at: int):\n    return wp.cos(float(at) / 8.0)",
    ),
    "low bits": Twins(ROW + "if (ids[0] * N + lane) & <<63||0>> == 0:\n    " + SUM),
    "high bits": Twins(ROW + "if (block * N + lane) & <<~31||~63>> < ids[0]:\n    " + SUM, "warning"),
    "scaled axis": Twins(
        ROW + "point = wp.vec3(1.0, 0.0, 0.0) * src[lane]\nif <<wp.length(point)||point.y>> > 0.0:\n    " + SUM,
        "warning",
    ),
    "half of a transform": Twins(
        ROW + "x = src[<<lane||0>>]\npose = wp.transform(wp.vec3(src[lane]), wp.quat(x, x, x, x))\n"
        "if wp.length(wp.transform_get_rotation(pose)) > 0.0:\n    " + SUM,
        "warning",
    ),
    "ticket": Twins(ROW + "ticket = wp.atomic_add(ids, 0, 1)\nif <<ticket||block>> == 1:\n    " + SUM, "warning"),
    "odd threads": Twins(ROW + "if <<lane||block>> % 2 == 1:\n    " + SUM),
    "one warp": Twins(ROW + "if lane < 32:\n    row[lane] = 1.0  # !" + STORE, block_dim=(64, 32)),
    "guard that the argument decides": Twins(ROW + "if lane < n:\n    row[lane] = 1.0  # !" + STORE, n=(48, 64)),
    "else branch": Twins(ROW + "if <<lane||n>> < 8:\n    dst[lane] = 0.0\nelse:\n    " + SUM),
    "both branches": Twins(ROW + "if <<lane||n>> < 32:\n    row[lane] = 1.0  # !\nelse:\n    row[lane] = 2.0" + STORE),
    "update": Twins(ROW + "if <<lane||n>> < 50:\n    row[lane] += 1.0  # !" + STORE),
    "scatter": Twins(ROW + "if <<lane||n>> < 50:\n    wp.tile_scatter_masked(row, lane, 1.0, True)  # !" + STORE),
    "load": Twins('if <<lane||block>> == 0:\n    row = wp.tile_load(src, shape=N, storage="shared")  # !'),
    "fill": Twins('if <<lane||block>> == 0:\n    row = wp.tile_zeros(shape=N, dtype=float, storage="shared")  # !'),
    "store": Twins(ROW + "if <<lane||block>> == 0:\n    wp.tile_store(dst, row)  # !"),
    "sort": Twins(
        ROW + 'order = wp.tile_arange(N, dtype=int, storage="shared")\n'
        "if <<lane||block>> < 32:\n    wp.tile_sort(row, order)  # !" + STORE
    ),
    "product": Twins(
        'a = wp.tile_load(mat, shape=(8, 8), storage="shared")\n'
        "if <<lane||block>> < 32:\n    wp.tile_store(out, wp.tile_matmul(a, a))  # !"
    ),
    "flag in a variable": Twins(ROW + "active = <<lane||block>> < 1\nif active:\n    " + SUM),
    "flag set in a branch": Twins(
        ROW + "flag = int(0)\nif <<lane||block>> > 0:\n    flag = 1\nif flag == 1:\n    " + SUM
    ),
    "warp number": Twins(ROW + "if lane // <<32||64>> == 0:\n    " + SUM),
    "global index": Twins(ROW + "if block * N + lane < n:\n    " + SUM, n=(100, 128)),
    "count by thread": Twins(ROW + "for i in range(<<lane||block>>):\n    " + SUM),
    "start by thread": Twins(
        ROW + "for i in range(lane, n, wp.block_dim()):\n    row[lane] = src[i]  # !" + STORE, n=(200, 192)
    ),
    "while": Twins(ROW + "i = lane\nwhile i < <<100||128>>:\n    row[lane] = src[i]  # !\n    i += N" + STORE),
    "break": Twins(ROW + "for i in range(40):\n    if i > <<lane||block>>:\n        break\n    " + SUM),
    "break after": Twins(ROW + "for i in range(40):\n    " + SUM + "\n    if i > <<lane||block>>:\n        break"),
    "continue": Twins(ROW + "for i in range(40):\n    if i == <<lane||block>>:\n        continue\n    " + SUM),
    "return before a sum": Twins(ROW + "if <<lane||block>> >= 48:\n    return\n" + SUM),
    "return before a store": Twins(ROW + "if <<lane||block>> >= 48:\n    return\nwp.tile_store(dst, row)  # !"),
    "return before a load, unless all that is missing is written later": Twins(
        'if lane >= 60:\n    return\nrow = wp.tile_load(mat, shape=(2, 32), offset=(0, 1), storage="shared")  # !\n'
        "wp.tile_scatter_masked(row, 1, lane, 1.0, lane < <<30||32>>)\nwp.tile_store(out, row)"
    ),
    "return in a helper": Twins(
        ROW + "fill(row, lane)" + STORE,
        helpers="""
        @wp.func
        def fill(row: Row, lane: int):
            if lane >= <<48||64>>:
                return
            row[lane] = 1.0  # !
        """,
    ),
    "condition from a helper": Twins(
        ROW + "if is_first(<<lane||block>>):\n    " + SUM,
        helpers="@wp.func\ndef is_first(at: int):\n    return at == 0",
    ),
    "short circuit": Twins(ROW + "if <<lane||block>> == 0 and wp.tile_sum(row)[0] > 0.0:  # !\n    dst[0] = 1.0"),
    "native barrier": Twins(ROW + "if <<lane||block>> < 32:\n    sync()  # !" + STORE, helpers=SYNC),
    "branch inside a snippet": Twins(
        ROW + "wait(lane)  # !" + STORE,
        helpers='@wp.func_native("if (lane < <<32||64>>) { __syncthreads(); }")\ndef wait(lane: int): ...',
    ),
    "half of a condition, in a loop over the grid": Twins(
        ROW
        + "for e in range(block, ids[0], n):\n    if <<lane||block>> >= ids[e] and <<lane||block>> < 32:\n        "
        + SUM
    ),
    "loaded leader": Twins(ROW + "if <<lane||block>> == ids[0]:\n    " + SUM),
    "first iteration of a loaded count": Twins(
        ROW + "for i in range(ids[0]):\n    if <<lane||block>> <= i:\n        " + SUM
    ),
    "loaded flag": Twins(ROW + "if ids[<<lane||block>>] > 0:\n    " + SUM, "warning"),
    "loaded count": Twins(ROW + "for i in range(ids[<<lane||block>>]):\n    " + SUM, "warning"),
    "tile's own data": Twins(ROW + "if row[<<lane||0>>] > 0.0:\n    " + SUM, "warning"),
    "break on data": Twins(
        ROW + "for i in range(n):\n    " + SUM + "\n    if mat[i, <<lane||block>>] > 0.0:\n        break", "warning"
    ),
    "convergence loop": Twins(
        ROW + "error = src[<<lane||block>>]\nwhile error > 0.001:\n    " + SUM + "\n    error = error * 0.5", "warning"
    ),
    "return on data": Twins(ROW + "if ids[<<lane||block>>] < 0:\n    return\n" + SUM, "warning"),
    "adjoint of a read": Twins(ROW + "if <<lane||block>> < 8:\n    dst[lane] = row[lane]  # !", backward=True),
    "adjoint of a read in a ragged loop": Twins(
        ROW + "for i in range(lane, <<48||64>>, wp.block_dim()):\n    dst[i] = row[i]  # !", backward=True
    ),
    "adjoint of a read in a helper": Twins(
        ROW + "if <<lane||block>> == 0:\n    dst[lane] = first(row)",
        helpers="@wp.func\ndef first(row: Row):\n    return row[0]  # !",
        backward=True,
    ),
}


@each_of(DIVERGENCES)
def test_an_operation_that_only_some_threads_reach(twins, workspace):
    assert_only_the_faulty_twin_has("divergent-barrier", twins, workspace)


@each_of(
    {
        "through a variable": Twins(ROW + "half = lane // 32\nif half == 0:\n    " + SUM),
        "unrolled continue": Twins(
            ROW + "half = lane // 32\nfor _ in range(2):\n    if half == 0:\n        continue\n    " + SUM
        ),
    }
)
def test_the_finding_shows_the_operation_the_branch_and_the_value(twins, workspace):
    lines = twins.text(0).splitlines()
    (finding,) = twins.report(workspace, 0).findings
    shown = [lines[each.line - 1].strip() for each in finding.related[:3]]
    assert shown == [SUM, "if half == 0:", "block, lane = wp.tid()"]


GUARDED_READ = """
import warp as wp

wp.set_module_options({options})


@wp.kernel(module="unique")
def total(src: wp.array(dtype=float), dst: wp.array(dtype=float)):
    _, lane = wp.tid()
    result = wp.tile_sum(wp.tile_load(src, shape={size}))
    if lane == 0:
        dst[0] = result[0]
"""


@pytest.mark.parametrize(
    ("options", "adjoint", "severities"),
    [
        ({}, False, ["warning"]),
        ({}, True, ["error"]),
        ({"enable_backward": False}, False, []),
        ({"enable_backward": False}, True, ["error"]),
    ],
)
def test_a_backward_pass_that_would_hang_is_as_grave_as_it_is_wanted(options, adjoint, severities, workspace):
    size = 64 if options else 128  # Warp would take two unique kernels with one text for the same
    kernel = workspace.load(GUARDED_READ.format(options=options, size=size)).total
    with smemcheck.dry_run(compile="never") as launches:
        arrays = [wp.zeros(64, device="cuda:0")] * 2
        passed = {"inputs": arrays, "adj_inputs": arrays, "adjoint": adjoint}
        wp.launch_tiled(kernel, dim=[1], block_dim=64, device="cuda:0", **passed)
    assert [each.severity for each in launches.report().findings] == severities


SQUARE = 'square = wp.tile_load(mat, shape=(8, 8), offset=(0, <<1||0>>), storage="shared")  # !'


@each_of({"64 floats": Twins(f"if lane >= 20:\n    return\n{SQUARE}\nwp.tile_store(out, square)")})
def test_a_load_by_vectors_needs_only_a_thread_for_each(twins, workspace):
    assert_only_the_faulty_twin_has("divergent-barrier", twins, workspace)
