"""Races on global arrays, within a block and between blocks."""

import pytest

from tests.analysis.threads.twins import SYNC, Twins, assert_only_the_faulty_twin_has, each_of

IN_A_BLOCK = {
    "a neighbour's store": Twins(
        """
        out[block, lane] = src[lane]  # !
        <<pass||sync()>>
        dst[block * 64 + lane] = out[block, 63 - lane]
        """,
        helpers=SYNC,
    ),
    "a kernel that is only launched tiled": Twins(
        """
        out[block, lane] = src[lane]  # !
        dst[block * 64 + lane] = out[block, <<63 - lane||lane>>]
        """
    ),
    "every thread updates one element": Twins(
        """
        if <<True||lane == 0>>:
            dst[block] = dst[block] + src[0]  # !
        """
    ),
    "every thread stores its own value in one element": Twins("dst[block] = float(<<lane||block>>)  # !"),
    "one thread stores what all read": Twins(
        """
        if <<lane == 0||True>>:
            dst[block] = src[block]  # !
        out[block, lane] = dst[block]
        """
    ),
    "a total is read while others add to it": Twins(
        """
        wp.atomic_add(dst, block, src[lane])  # !
        <<pass||sync()>>
        out[block, lane] = dst[block]
        """,
        helpers=SYNC,
    ),
    "two stores of which the later one is one thread's": Twins(
        """
        dst[block] = 0.0
        if <<lane == 0||True>>:
            dst[block] = 1.0  # !
        """
    ),
    "runs that are longer than their pitch": Twins(
        "for k in range(2):\n    dst[block * 128 + lane * n + k] = float(k)  # !", "warning", n=(1, 2)
    ),
    "a store in a helper": Twins(
        """
        publish(out[block], lane)
        <<pass||sync()>>
        dst[block * 64 + lane] = fetch(out[block], 63 - lane)
        """,
        helpers=SYNC
        + """
@wp.func
def publish(row: wp.array(dtype=float), at: int):
    row[at] = 1.0  # !

@wp.func
def fetch(row: wp.array(dtype=float), at: int):
    return row[at]
""",
    ),
    "a tile's store, and then a read of another thread's element": Twins(
        """
        wp.tile_store(out[block], wp.tile_load(src, shape=N))  # !
        dst[block * 64 + lane] = out[block, <<0||lane>>]
        """
    ),
    "a load into registers has no barrier": Twins(
        """
        out[block, 63 - lane] = 1.0  # !
        row = wp.tile_load(out[block], shape=N, storage=<<"register"||"shared">>)
        wp.tile_store(dst, row, offset=block * N)
        """
    ),
    "loops up to a loaded count": Twins(
        """
        count = ids[block]
        for i in range(lane, count, wp.block_dim()):
            out[block, i] = src[i]  # !
        <<pass||sync()>>
        for i in range(lane, count, wp.block_dim()):
            dst[block * 64 + i] = out[block, 0]
        """,
        severity="warning",
        helpers=SYNC,
    ),
    "the two sides of a loaded count": Twins(
        """
        count = ids[block]
        if lane < count:
            out[block, lane] = 1.0  # !
        if <<lane + 1 < count||lane >= count>>:
            dst[block * 64 + lane] = out[block, lane + 1]
        """,
        severity="warning",
    ),
    "two buffers that take turns": Twins(
        """
        side = int(0)
        for _step in range(2000):
            out[2 * block + side, lane] = 1.0  # !
            sync()
            dst[block * 64 + lane] = out[2 * block + side, 63 - lane]
            side = <<side||1 - side>>
        """,
        helpers=SYNC,
    ),
    "two arrays that take turns": Twins(
        """
        old = mat[block]
        new = out[block]
        for _step in range(n):
            new[lane] = old[63 - lane] + 1.0  # !
            <<pass||sync()>>
            spare = old
            old = new
            new = spare
        """,
        helpers=SYNC,
    ),
    "a gather from a row that was just stored": Twins(
        """
        out[block, lane] = src[lane]  # !
        <<pass||sync()>>
        dst[block * 64 + lane] = out[block, ids[lane]]
        """,
        severity="warning",
        helpers=SYNC,
    ),
    "levels of a tree": Twins(
        """
        for level in range(n):
            for node in range(ids[level] + lane, ids[level + 1], wp.block_dim()):
                out[block, node] = out[block, ids[128 + node]] + 1.0  # !
            <<pass||sync()>>
        """,
        severity="warning",
        helpers=SYNC,
    ),
}
BETWEEN_BLOCKS = {
    "each stores its sum in one place": Twins(
        "wp.tile_store(dst, wp.tile_sum(wp.tile_load(mat[block], shape=N)), offset=<<0||block>>)  # !"
    ),
    "each stores the same sum": Twins(
        """
        wp.tile_store(out[block], wp.tile_load(mat[block], shape=N))
        wp.tile_store(dst, wp.tile_sum(wp.tile_load(mat[<<block||0>>], shape=N)))  # !
        """
    ),
    "windows that overlap": Twins(
        """
        row = wp.tile_load(src, shape=N, offset=block * 60)
        wp.tile_store(dst, <<wp.tile_scan_inclusive(row)||row * 2.0>>, offset=block * 60)  # !
        """
    ),
    "a stencil in place": Twins(
        """
        value = <<dst||src>>[block * 64 + 64]
        wp.tile_store(dst, wp.tile_load(mat[block], shape=N, storage="shared") * value, offset=block * 64)  # !
        """
    ),
    "rows that are reversed in place": Twins(
        """
        row = wp.tile_load(<<out||mat>>[1 - block], shape=N, storage="shared")
        wp.tile_store(out[block], row)  # !
        """
    ),
    "the first clears what all add to": Twins(
        """
        if lane == 0:
            if block == 0:
                dst[<<0||1>>] = 0.0  # !
            wp.atomic_add(dst, 0, src[block])
        """
    ),
}
SOUND = {
    "a permutation": "out[block, ids[lane]] = out[block, ids[lane]] + 1.0",
    "rows of a contact that its first row writes": """
        for row in range(lane, ids[200], wp.block_dim()):
            if ids[row] > 0:
                out[block, row] = 1.0
                out[block, ids[row]] = 2.0
        """,
    "a flag that any thread may set": "if src[lane] > 0.0:\n    dst[block] = 1.0",
    "a thread that the data elects": "if src[lane] == src[200]:\n    dst[block] = dst[block] + float(lane)",
    "a block that the data elects": "if ids[block] == 7 and lane == 0:\n    dst[0] = src[block]",
    "a test that saves an atomic": "if src[lane] < dst[block]:\n    wp.atomic_min(dst, block, src[lane])",
    "groups that need no order": """
        for group in range(n):
            for item in range(ids[group] + lane, ids[group + 1], wp.block_dim()):
                out[block, ids[128 + item]] = out[block, ids[128 + item]] * 2.0
        """,
    "branches that exclude each other": """
        if ids[block] > 0:
            out[block, lane] = 1.0
        else:
            dst[block * 64 + lane] = out[block, 0]
        """,
}


@each_of(IN_A_BLOCK | BETWEEN_BLOCKS)
def test_a_race_on_an_array_is_found(twins, workspace):
    assert_only_the_faulty_twin_has("data-race", twins._replace(owns_its_elements=True), workspace)


@each_of({name: Twins(body, owns_its_elements=True) for name, body in SOUND.items()})
def test_what_the_data_may_keep_apart_is_no_race(twins, workspace):
    assert [each.message for each in twins.report(workspace, 0).findings] == []


@pytest.mark.parametrize(("second", "races"), [("x", True), ("y", False)])
def test_the_components_of_a_structs_array_are_told_apart(workspace, second, races):
    workspace.write(
        "parts.py",
        f"""
        import warp as wp

        @wp.struct
        class State:
            points: wp.array(dtype=wp.vec3)

        @wp.kernel(enable_backward=False)
        def kernel(state: State):
            block, lane = wp.tid()
            if lane == 0:
                state.points[block].x = 1.0
            if lane == 32:
                state.points[block].{second} = 2.0

        def launch(state):
            wp.launch_tiled(kernel, dim=[4], inputs=[state], block_dim=64)
        """,
    )
    report = workspace.report("check", "parts.py")
    assert [each["rule"] for each in report["findings"]] == ["data-race"] * races
    assert (report["coverage"]["checked"], report["coverage"]["total"]) == (1, 1)


IN_AND_OUT = """
import warp as wp

@wp.kernel(enable_backward=False)
def kernel(old: wp.array(dtype=float), scaled: wp.array2d(dtype=float), new: wp.array(dtype=float)):
    block, lane = wp.tid()
    scaled[block, lane] = old[block]
    if lane == 0:
        new[block] = 1.0

first, second, scaled = (wp.zeros(shape, dtype=float) for shape in (4, 4, (4, 64)))
wp.launch_tiled(kernel, dim=4, inputs=[first, scaled], outputs=[second], block_dim=64)
wp.launch_tiled(kernel, dim=4, inputs=[first, scaled], outputs=[{new}], block_dim=64)
"""


@pytest.mark.slow
@pytest.mark.parametrize("command", ["check", "run"])
@pytest.mark.parametrize(("new", "expected"), [("first", ["data-race"]), ("second", [])])
def test_an_input_that_is_also_the_output_is_one_array(workspace, command, new, expected):
    workspace.write("main.py", IN_AND_OUT.format(new=new))
    assert [each["rule"] for each in workspace.report(command, "main.py")["findings"]] == expected


TOTAL = "total = wp.tile_sum(wp.tile(src[lane] + 1.0))[0]\n"


@each_of(
    {
        "by one thread": Twins(TOTAL + "if <<True||lane == 0>>:\n    wp.atomic_add(dst, 0, total)  # !", "warning"),
        "a share each": Twins(TOTAL + "dst[block] += <<total||src[lane] / total>>  # !", "warning"),
    }
)
def test_a_blocks_sum_is_added_to_an_array_once(twins, workspace):
    assert_only_the_faulty_twin_has("repeated-update", twins._replace(owns_its_elements=True), workspace)


THROUGH_A_VARIABLE = '''
@wp.func_native("""
    __shared__ float kept;
    if (threadIdx.x == 0) kept = x;
    __syncthreads();
    return kept;
""")
def of_the_first(x: float) -> float: ...
'''
READ_BACK = {
    "a tile": Twins("result = wp.tile_sum(wp.tile(2.0 * mat[ROW, lane]))[0]"),
    "a variable": Twins("result = of_the_first(mat[ROW, lane])", helpers=THROUGH_A_VARIABLE),
}


@each_of(READ_BACK)
@pytest.mark.parametrize(("row", "place"), [("block", "<<block // 2||block>>"), ("<<block||0>>", "0")])
def test_each_block_finds_its_own_values_in_shared_memory(twins, workspace, row, place):
    body = f"{twins.body.replace('ROW', row)}\nif lane == 0:\n    dst[{place}] = result  # !"
    assert_only_the_faulty_twin_has("data-race", twins._replace(body=body, owns_its_elements=True), workspace)
