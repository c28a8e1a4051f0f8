"""However a launched kernel reaches its tiles, the dry run must not take it for one that has none."""

import pytest
import warp as wp

import smemcheck
from tests.support import CASES, load

SOURCE = """
import types
import warp as wp

@wp.func
def harmless(x: float):
    return x

@wp.func
def hidden(x: float):
    return wp.tile_ones(shape=64, dtype=float, storage="shared")[0]

@wp.struct
class Pair:
    x: float

table, box = {{0: harmless, 1: hidden}}, types.SimpleNamespace(inner=hidden)
{definitions}

@wp.kernel(enable_backward=False)
def kernel(a: wp.array(dtype=float)):
    for i in range(2):
        a[i] = {expression}
"""
OPERATOR = "@wp.func\ndef add(left: Pair, right: Pair):\n    return hidden(left.x)"
OVERLOAD = "@wp.func\ndef either(x: int):\n    return 1.0\n@wp.func\ndef either(x: float):\n    return hidden(x)"


def launched(kernel, block_dim):
    with smemcheck.dry_run("sm_90", compile="never") as launches:
        wp.launch(kernel, 1, [None] * len(kernel.adj.args), block_dim=block_dim)
    return launches.report().kernels[0]


@pytest.mark.parametrize(
    ("expression", "definitions", "needed"),
    [
        ("harmless(wp.sin(a[0]))", "", 0),
        ("hidden(a[0])", "", 256),
        ("wp.static(box.inner)(a[0])", "", 256),
        ("wp.static(table[i])(a[0])", "", 256),
        ("wp.static(table.get(i))(a[0])", "", 256),
        ("wp.static(pick(i))(a[0])", "def pick(i):\n    return table[i]", 256),
        ("Pair(a[0]) + Pair(a[1])", OPERATOR, 256),
        ("either(a[0])", OVERLOAD, 256),
    ],
)
def test_indirect_ways_to_a_tile(workspace, expression, definitions, needed):
    kernel = workspace.load(SOURCE.format(expression=expression, definitions=definitions)).kernel
    assert launched(kernel, 32).forward.needed == needed


@pytest.mark.parametrize("name", ["custom_grad_with_tiles", "native_allocates_tile", "map_function_with_tiles"])
def test_a_launch_gets_the_figures_of_a_full_analysis(name):
    kernel = load(CASES / f"{name}.py").kernel
    row, full = launched(kernel, 64), smemcheck.analyze(kernel, 64, ["sm_90"], compile="never").kernels[0]
    assert (row.forward, row.backward) == (full.forward, full.backward)
