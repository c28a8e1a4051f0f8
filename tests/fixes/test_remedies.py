"""The code that each remedy writes, and the code that it must leave alone."""

from textwrap import dedent

import pytest

from smemcheck.fixes.source import Unfixable
from smemcheck.model.remedies import (
    AllOf,
    Barrier,
    DenseCopy,
    DropArgument,
    OneThreadAdds,
    ReadEverywhere,
    Saving,
    Shrink,
    SingleUpdate,
    WrapIndex,
    ZeroFill,
)
from tests.fixes.harness import fixed_body, hoisted, masked, ordered, saving, unguarded

SAFE = {
    "a branch is split before it reads what it wrote, and a loaded condition is read once": (
        "if src[lane] > 0.0:  # live\n    row[lane] = 1.0\n\n    # back\n    src[lane] = row[0]\n",
        masked("row[lane]", "src[lane] > 0.0"),
        """
        is_active = src[lane] > 0.0
        # live
        wp.tile_scatter_masked(row, lane, 1.0, is_active)

        if is_active:
            # back
            src[lane] = row[0]
        """,
    ),
    "a `continue` becomes the mask": (
        "for i in range(n):\n    if i + lane >= N: continue\n    row[i + lane] = 0.0\n",
        masked("row[i + lane]", "i + lane >= N"),
        """
        for i in range(n):
            wp.tile_scatter_masked(row, i + lane, 0.0, i + lane < N)
        """,
    ),
    "a comparison of loaded values is negated, not turned round": (
        "x = src[lane]\nif x > 0.0:\n    return\nrow[lane] = x\n",
        masked("row[lane]", "x > 0.0"),
        "\nx = src[lane]\nwp.tile_scatter_masked(row, lane, x, not (x > 0.0))\n",
    ),
    "the spare threads read element 0": (
        "if lane < N:\n    dst[lane] = row[lane]\n",
        lambda at: ReadEverywhere(at("row[lane]"), at("lane < N")),
        "\nelement = row[wp.where(lane < N, lane, 0)]\nif lane < N:\n    dst[lane] = element\n",
    ),
    "steps that build on each other get a barrier": (
        "for k in range(8):\n    row[k + lane] = row[k]\n",
        ordered("row[k]", "row[k + lane]"),
        "\nfor k in range(8):\n    value = row[k]\n    sync_block()\n    row[k + lane] = value\n",
    ),
    "both operands of a sort are copied and copied back": (
        "wp.tile_sort(row[::-1], values=order)",
        lambda at: AllOf(
            tuple(
                DenseCopy(at("wp.tile_sort(row[::-1], values=order)"), name, position, copy_back=True)
                for position, name in enumerate(["keys", "values"])
            )
        ),
        """
        view = row[::-1]
        dense = wp.tile_zeros(shape=view.shape, dtype=view.dtype, storage="shared")
        wp.tile_assign(dense, view)
        order_dense = wp.tile_zeros(shape=order.shape, dtype=order.dtype, storage="shared")
        wp.tile_assign(order_dense, order)
        wp.tile_sort(dense, values=order_dense)
        wp.tile_assign(order, order_dense)
        wp.tile_assign(view, dense)""",
    ),
    "a second name keeps its name": (
        "same = strip  # why",
        lambda at: DenseCopy(at("same = strip")),
        """
        same = wp.tile_zeros(shape=strip.shape, dtype=strip.dtype, storage="shared")
        wp.tile_assign(same, strip)  # why""",
    ),
    "a barrier between the read and the write, with a name that is free": (
        "value = 1\nrow[lane] = row[lane + value]",
        ordered("row[lane + value]", "row[lane]"),
        """
        value = 1
        value_2 = row[lane + value]
        sync_block()
        row[lane] = value_2""",
    ),
    "a barrier after a statement that shares its line": (
        "fill(row); use(row)  # both",
        lambda at: Barrier(at("fill(row)"), "after"),
        """
        fill(row)
        sync_block()
        use(row)  # both""",
    ),
    "a branch of one write becomes its mask": (
        "if lane == 0: grid[-1, -2] = 0.0",
        masked("grid[-1, -2]", "lane == 0"),
        "\nwp.tile_scatter_masked(grid, len(grid) - 1, len(grid[0]) - 2, 0.0, lane == 0)",
    ),
    "a load stays under its guard, and comments stay": (
        "if lane < N:  # live\n    # take away\n    row[lane] -= src[lane] + 1.0  # here\n",
        masked("row[lane]", "if lane < N"),
        """
        value = row.dtype(0)
        if lane < N:  # live
            # take away
            value = -(src[lane] + 1.0)  # here
        wp.tile_scatter_add(row, lane, value, lane < N)
        """,
    ),
    "each side of a branch has its own flag": (
        "if lane == 0:\n    row[0] = 1.0\nelif lane == 1:\n    row[1] = 2.0\n    dst[0] = 2.0\n",
        masked("row[1]", "lane == 1"),
        """
        has_value = False
        has_value_2 = False
        if lane == 0:
            has_value = True
        elif lane == 1:
            has_value_2 = True
            dst[0] = 2.0
        wp.tile_scatter_masked(row, 0, 1.0, has_value)
        wp.tile_scatter_masked(row, 1, 2.0, has_value_2)
        """,
    ),
    "a ragged loop runs in whole rounds": (
        "for i in range(lane, N, wp.block_dim()):\n    row[i] = 0.0\n",
        masked("row[i]", "range(lane, N, wp.block_dim())"),
        """
        for base in range(0, N, wp.block_dim()):
            i = base + lane
            wp.tile_scatter_masked(row, i, 0.0, i < N)
        """,
    ),
    "a loop inside the branch moves outside": (
        "if lane < N:\n    for j in range(M):\n        grid[lane, j] = 0.0\n",
        masked("grid[lane, j]", "lane < N"),
        """
        for j in range(M):
            wp.tile_scatter_masked(grid, lane, j, 0.0, lane < N)
        """,
    ),
    "a sum leaves the branch with its element read": (
        "if lane == 0:\n    dst[b] = wp.tile_sum(row)[0]\n",
        hoisted("wp.tile_sum(row)", "lane == 0"),
        """
        value = wp.tile_sum(row)[0]
        if lane == 0:
            dst[b] = value
        """,
    ),
    "an argument on its own line": (
        "wp.tile_store(\n    dst,  # out\n    row,\n    aligned=True,\n)",
        lambda at: DropArgument(at("wp.tile_store("), "aligned"),
        "\nwp.tile_store(\n    dst,  # out\n    row,\n)",
    ),
    "a named product is accumulated": (
        "product = wp.tile_matmul(a, c, alpha=2.0)  # twice\nrow += product\n",
        saving("accumulate", "wp.tile_matmul(a, c, alpha=2.0)"),
        "\n# twice\nwp.tile_matmul(a, c, row, alpha=2.0)\n",
    ),
    "a second name that is only read": (
        "same = row\nwp.tile_store(dst, same + row)\n",
        saving("alias", "same = row"),
        "\nwp.tile_store(dst, row + row)\n",
    ),
}
UNSAFE = {
    "a solve in place takes over its input's name": (
        'factor = wp.tile_cholesky(row, fill_mode="upper")  # LL\nwp.tile_store(dst, factor)',
        saving("in-place", 'wp.tile_cholesky(row, fill_mode="upper")'),
        '\nwp.tile_cholesky_inplace(row, fill_mode="upper")  # LL\nwp.tile_store(dst, row)',
    ),
    "tile_empty": (
        "total = wp.tile_empty(shape=N)",
        lambda at: ZeroFill(at("wp.tile_empty(shape=N)")),
        "\ntotal = wp.tile_zeros(shape=N)",
    ),
    "a sweep reads from a copy": (
        "for k in range(2):\n    i = k * 64 + lane\n    row[i] = row[i - 1]\n",
        ordered("row[i - 1]", "row[i]"),
        """
        row_before = wp.tile_zeros(shape=row.shape, dtype=row.dtype, storage="shared")
        wp.tile_assign(row_before, row)
        for k in range(2):
            i = k * 64 + lane
            row[i] = row_before[i - 1]
        """,
    ),
    "what the condition asks of the block stays": (
        "if lane == 0 and b < 4:\n    wp.tile_store(dst, row)\n",
        unguarded("wp.tile_store(dst, row)", "lane == 0 and b < 4"),
        "\nif b < 4:\n    wp.tile_store(dst, row)\n",
    ),
    "tile operations leave the branch in their order": (
        "if (\n    lane == 0  # once\n):\n    at = b * N\n    wp.tile_store(dst, row, at)\n    src[0] = 1.0\n"
        "    row += row\n",
        unguarded("wp.tile_store(dst, row, at)", "lane == 0"),
        """
        # once
        at = b * N
        wp.tile_store(dst, row, at)
        if lane == 0:
            src[0] = 1.0
        row += row
        """,
    ),
    "each thread's part is added atomically": (
        "row[ 0] = src[lane] + row[0]",
        ordered("row[0]", "row[ 0]"),
        "\nrow[ 0] += src[lane]",
    ),
    "one thread adds": (
        "row[0] += x",
        lambda at: OneThreadAdds(at("row[0]"), "lane"),
        "\nwp.tile_scatter_add(row, 0, x, lane == 0)",
    ),
    "an index from the end": (
        "x = wp.tile_extract(row, -1)",
        lambda at: WrapIndex(at("wp.tile_extract(row, -1)"), 0),
        "\nx = row[-1]",
    ),
    "every thread's update": (
        "row[0] *= 2.0 + x",
        lambda at: SingleUpdate(at("row[0]")),
        "\nvalue = row[0] * (2.0 + x)\nsync_block()\nrow[0] = value",
    ),
    "an index that may be negative": (
        "if lane < N:\n    row[lane - 1] = 0.0\n",
        masked("row[lane - 1]", "lane < N"),
        "\nwp.tile_scatter_masked(row, lane - 1, 0.0, lane < N)\n",
    ),
    "a load moves before a return": (
        "if lane >= 8:\n    return\nnext = wp.tile_load(src, shape=N)  # all\ndst[lane] = next[lane]\n",
        hoisted("wp.tile_load(src, shape=N)", "lane >= 8"),
        "\nnext = wp.tile_load(src, shape=N)  # all\nif lane >= 8:\n    return\ndst[lane] = next[lane]\n",
    ),
    "a copy behind a view that is written": (
        "flat = wp.tile_reshape(row, shape=(N,))\nflat[0] = 1.0",
        lambda at: DenseCopy(at("wp.tile_reshape(row, shape=(N,))"), "t", 0),
        """
        row_dense = wp.tile_zeros(shape=row.shape, dtype=row.dtype, storage="shared")
        wp.tile_assign(row_dense, row)
        flat = wp.tile_reshape(row_dense, shape=(N,))
        flat[0] = 1.0""",
    ),
}
REFUSED = {
    "a loop whose count only the branch knows": (
        "if lane == 0:\n    n = count[b]\n    for i in range(n):\n        row[i] = 0.0",
        masked("row[i]", "lane == 0"),
    ),
    "a loop in the branch that is left early": (
        "if lane == 0:\n    for i in range(N):\n        row[i] = 0.0\n        if src[i] > 0.0:\n            break",
        masked("row[i]", "lane == 0"),
    ),
    "a view that only the branch makes": (
        "if lane < 8:\n    half = row[:8]\n    dst[lane] = half[lane]",
        lambda at: ReadEverywhere(at("half[lane]"), at("lane < 8")),
    ),
    "a read after the write, in a branch with another side": (
        "half = row[:8]\nif lane < N:\n    row[lane] = 1.0\n    dst[lane] = half[0]\nelse:\n    row[lane] = 0.0",
        masked("row[lane]", "lane < N"),
    ),
    "a maximum over threads, which a barrier would not mend": (
        "old = row[lane % 4]\nrow[lane%4] = max(old, src[lane])",
        ordered("row[lane % 4]", "row[lane%4]"),
    ),
    "a store that only some blocks may make": (
        "if lane == 0 or b < 4:\n    wp.tile_store(dst, row)",
        unguarded("wp.tile_store(dst, row)", "lane == 0 or b < 4"),
    ),
    "a store to the thread's own place": (
        "if lane < 4:\n    wp.tile_store(dst, row, lane)",
        unguarded("wp.tile_store(dst, row, lane)", "lane < 4"),
    ),
    "a `break` that the data decides": (
        "for i in range(n):\n    if src[lane] > 0.0:\n        break\n    row[lane] = 0.0",
        masked("row[lane]", "src[lane] > 0.0"),
    ),
    "an index that is negative by arithmetic": (
        "x = wp.tile_extract(row, lane - 1)",
        lambda at: WrapIndex(at("wp.tile_extract(row, lane - 1)"), 0),
    ),
    "a way out of the loop": (
        "for i in range(lane, N, 64):\n    if src[i] > 0.0:\n        break\n    row[i] = 0.0",
        masked("row[i]", "for i"),
    ),
    "a loop that counts down": ("for i in range(lane, 0, -64):\n    row[i] = 0.0", masked("row[i]", "for i")),
    "an operand that the branch computes": (
        "if lane == 0:\n    twice = row * 2.0\n    dst[0] = wp.tile_sum(twice)[0]",
        hoisted("wp.tile_sum(twice)", "lane == 0"),
    ),
    "a tile that the branch changes": (
        "if lane == 0:\n    row[0] = 0.0\n    dst[0] = wp.tile_sum(row)[0]",
        hoisted("wp.tile_sum(row)", "lane == 0"),
    ),
    "an index that the branch guards": ("if lane < N:\n    dst[lane] = row[lane]", hoisted("row[lane]", "lane < N")),
    "a copy inside a condition": (
        "while test(row[::2]):\n    pass",
        lambda at: DenseCopy(at("test(row[::2])"), "t", 0),
    ),
    "an input that the next iteration needs": (
        "for i in range(n):\n    wp.tile_store(dst, wp.tile_cholesky(row))",
        saving("in-place", "wp.tile_cholesky(row)"),
    ),
    "an input that a view still shows": (
        "top = row[:2]\nfactor = wp.tile_cholesky(row)\nwp.tile_store(dst, top)",
        saving("in-place", "wp.tile_cholesky(row)"),
    ),
    "a copy that keeps the old values": (
        "old = row\nrow[0] = 1.0\nwp.tile_store(dst, row - old)",
        saving("alias", "old = row"),
    ),
    "a copy from an earlier iteration": (
        "for i in range(n):\n    row[0] = src[i]\n    if i == 0:\n        k = i\n        old = row\nx = old[0]",
        saving("alias", "old = row"),
    ),
    "a total that is a factor": ("row += wp.tile_matmul(row, a)", saving("accumulate", "wp.tile_matmul(row, a)")),
    "a loop that must be unrolled": (
        "for i in range(4):\n    use(wp.tile_ones(wp.static(SIZES[i])))",
        saving("loop", "wp.tile_ones("),
    ),
}


@pytest.mark.parametrize("name", [*SAFE, *UNSAFE])
def test_the_code_that_is_written(name):
    body, remedy, expected = (SAFE | UNSAFE)[name]
    assert fixed_body(body, remedy) == (dedent(expected), name in SAFE)


@pytest.mark.parametrize("name", REFUSED)
def test_a_rewrite_that_would_change_the_meaning_is_refused(name):
    with pytest.raises(Unfixable):
        fixed_body(*REFUSED[name])


def test_savings_stop_once_the_kernel_fits_and_skip_what_does_not_apply():
    body = "row += wp.tile_matmul(row, row)\nx = row\ny = row\nend(1)\n"

    def shrink(excess):
        kinds = {"wp.tile_matmul(row, row)": "accumulate", "x = row": "alias", "y = row": "alias"}
        return lambda at: Shrink(excess, tuple(Saving(kind, at(code), 100) for code, kind in kinds.items()))

    assert fixed_body(body, shrink(100))[0] == "\n" + body.replace("x = row\n", "")
    with pytest.raises(Unfixable, match="free at most 200 B of the 201 B"):
        fixed_body(body, shrink(201))
