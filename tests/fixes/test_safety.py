"""Each hazard makes a fix unsafe, or rules it out, and the same code without it gets a safe one."""

import re
import textwrap

import pytest

from smemcheck.backends.warp.adapter.frontend.builtins import Form, describe
from smemcheck.fixes import builtins
from smemcheck.fixes.source import Unfixable
from smemcheck.ir.builtin import HIDDEN
from smemcheck.ir.values import TileType
from smemcheck.model import remedies
from tests.analysis.threads.test_builtin_table import INSTALLED
from tests.fixes.harness import applied, fixed_body, hoisted, masked, ordered, saving

FILE = """import warp as wp
from elsewhere import imported

N = 64
{constants}
Square = wp.tile(dtype=float, shape=(8, 8), storage="shared")

@wp.func
def tile_scale(t: Square):
    t += t
    return 1.0

@wp.func
def look(t: Square):
    return t[0, 0]

@wp.func
def both(a: Square, b: Square):
    a += b

@wp.func
def top(t: Square):
    return t[0:2, :]

@wp.func
def halve(x: wp.ref[float]):
    x = x * 0.5

{decorator}
def kernel(src: wp.array(dtype=float), dst: wp.array(dtype=float), shift: int, scale: float):
    b, lane = wp.tid()
    row = wp.tile_load(src, shape=N, storage="shared")
    a = wp.tile_load(src, shape=(8, 8), storage="shared")
    w = wp.tile_load(src, shape=(8, 8), storage="shared")
    x = src[lane]
"""
FORWARD, BACKWARD = "@wp.kernel(enable_backward=False)", "@wp.kernel"
write = masked("row[", "lane < 8")
rolled = saving("loop", "wp.tile_matmul(")
accumulated = saving("accumulate", "wp.tile_matmul(w, w)")
renamed = saving("alias", "c = a")
solved = saving("in-place", "wp.tile_cholesky(m)")
summed = hoisted("wp.tile_sum(", "if ")


def copied(call, position=0):
    return lambda at: remedies.DenseCopy(at(call), position=position, copy_back=True)


# `{hazard|harmless}` marks where the twins differ.
FORWARD_TWINS = {
    "an index from an argument": ("if lane < 8:\n    row[lane + {shift|b}] = x", write),
    "an index from a negative constant": ("if lane < 8:\n    row[lane + {LAST|N}] = x", write),
    "an index that counts down": ("i = lane\ni {-=|+=} 1\nif lane < 8:\n    row[i] = x", write),
    "an atomic update": ("if lane < 8:\n    row[lane] {^=|*=} 2", write),
    "a product of several threads": ("if lane < 8:\n    row[{0|lane}] *= x", write),
    "random index and value": ("if lane < 8:\n    row[wp.abs(wp.randi(s))] = wp.randf({s|r})", write),
    "the other side reads": ("if lane < 8:\n    row[lane] = x\nelse:\n    x = {row[0]|src[0]}", write),
    "both sides write": ("if lane < 8:\n    row[0] = x\nelse:\n    row[{0|1}] = 0.0", write),
    "a branch binds a tile anew": ("if lane < 8:\n    row[lane] = x\n    {a|v} = wp.tile_transpose(w)", write),
    "an index used after its loop": (
        "for i in range(lane, N, 32):\n    row[i] = x\ndst[{i|lane}] = x",
        masked("row[i]", "for i"),
    ),
    "a stride of unknown sign": ("for i in range(lane, N, {shift|N}):\n    row[i] = x", masked("row[i]", "for i")),
    "a loop over a query": ("if lane < 8:\n    for j in {imported|range}(N):\n        row[j] = x", write),
    "a hidden `len`": ("{len|size} = 3\nif lane < 8:\n    row[-1] = x", write),
    "a sum of each thread's value": ("if lane == 0:\n    dst[0] = wp.tile_sum({wp.tile(x)|row})[0]", summed),
    "a factor of each thread's own": ("if lane == 0:\n    dst[0] = wp.tile_sum(row * {x|scale})[0]", summed),
    "a division that the branch guards": ("if x > 0.0:\n    dst[0] = wp.tile_sum(row / {scale|2.0})[0]", summed),
    "a view that the branch guards": (
        "if x > 0.0:\n    s = wp.tile_sum({wp.tile_view(row, (shift,), (4,))|row})",
        summed,
    ),
    "a write by a helper named like a builtin": (
        "if lane == 0:\n    x = {tile_scale|look}(a)\n    dst[0] = wp.tile_sum(a)[0]",
        summed,
    ),
    "a write earlier in the statement": (
        "if lane == 0:\n    dst[0] = {tile_scale|look}(a) + wp.tile_sum(a)[0]",
        summed,
    ),
    "a write through a helper's view": (
        "v = top({a|w})\nif lane == 0:\n    v[0, 0] = 1.0\n    dst[0] = wp.tile_sum(a)[0]",
        summed,
    ),
    "a write through a row": ("v = {a|w}[1]\nif lane == 0:\n    v[0] = 1.0\n    dst[0] = wp.tile_sum(a)[0]", summed),
    "a write through a tuple's name": (
        "v, u = {a|w}, row\nif lane == 0:\n    v[0, 0] = 1.0\n    dst[0] = wp.tile_sum(a)[0]",
        summed,
    ),
    "a read after a helper's write": (
        "if lane < 8:\n    dst[lane] = {tile_scale|look}(a) + a[0, lane]",
        lambda at: remedies.ReadEverywhere(at("a[0, lane]"), at("lane < 8")),
    ),
    "a count by several threads": ("j = lane{% 4|+ 0}\nk = j\nrow[j] = row[k] + 1.0", ordered("row[k]", "row[j]")),
    "a sweep that reads behind": (
        "for i in range(lane, N, 32):\n    row[i] += row[i + 2] + row[i {-|+} 1]",
        ordered("row[i + 2]", "row[i]"),
    ),
    "a sweep of components": (
        "for i in range(lane, N, 32):\n    x = row[lane + 1].x\n    row[{i|lane}].x = x",
        ordered("row[lane + 1]", "].x = x"),
    ),
    "a sweep by `while`": (
        "i = lane\nwhile i < N:\n    row[{i|lane}] = row[lane + 1]\n    i += 32",
        ordered("row[lane + 1]", "row["),
    ),
    "a result stored over the copy": ("v = a[::-1, :]\n{a[0, 0]|x} = tile_scale(v)", copied("tile_scale(v)")),
    "a read before the copy back": ("v = a[::-1, :]\nx = tile_scale(v) + {a|w}[0, 0]", copied("tile_scale(v)")),
    "a write after the copy": ("v = a[::-1, :]\nx = tile_scale({a|w}) + look(v)", copied("look(v)")),
    "the same bytes twice": ("v = a[::-1, :]\nboth({a|w}, v)", copied("both(", 1)),
    "a written broadcast": (
        "v = wp.{tile_broadcast|tile_reshape}(row, (8, 8))\nx = tile_scale(v)",
        copied("tile_scale(v)"),
    ),
    "a helper's view of the copy": ("v = a[::-1, :]\nu = top(v)\n{u|w}[0, 0] = 1.0", copied("top(v)")),
    "a view of the copy is written at once": (
        "v = a[::-1, :]\nx = {tile_scale|look}(wp.tile_reshape(v, (8, 8)))",
        copied("wp.tile_reshape(v, (8, 8))"),
    ),
    "a stack from an earlier iteration": (
        "for i in range(shift):\n    s = wp.tile_stack(8, int)\n    {old = s|wp.tile_stack_pop(s)}",
        lambda at: remedies.ReuseStack(at("wp.tile_stack(8, int)")),
    ),
    "zeros past the end of an array": (
        "{t = wp.tile_load(src, N|wp.tile_store(dst, row}, bounds_check=False)",
        lambda at: remedies.DropArgument(at(""), "bounds_check", is_out_of_bounds=True),
    ),
    "a total that a view shows": ("v = {a|row}[0:2]\na = a + wp.tile_matmul(w, w)", accumulated),
    "a total for an FFT": ("a += wp.tile_matmul(w, w)\nwp.{tile_fft|tile_sum}(a)", accumulated),
    "a solve of an earlier iteration's tile": (
        "for i in range(shift):\n    {if i == 0: |}m = a + w\n    f = wp.tile_cholesky(m)\n    wp.tile_store(dst, f)",
        solved,
    ),
    "a solve for later iterations": (
        "for i in range(shift):\n    m = a + w\n    if i == 0:\n        f = wp.tile_cholesky(m)\n    {|    }look(f)",
        solved,
    ),
    "a copy for later iterations": (
        "for i in range(shift):\n    if i == 0:\n        c = a\n        x = 0.0\n    {|    }look(c)",
        renamed,
    ),
    "a copy that a helper writes": ("c = a\nx = {tile_scale|look}(c)\nwp.tile_store(dst, a)", renamed),
    "a copy that unknown code gets": ("c = a\nx = {imported|look}(c)\nwp.tile_store(dst, a)", renamed),
    "a copy that a solver writes": ("c = a\nwp.{tile_cholesky_inplace|tile_sum}(c)\nwp.tile_store(dst, a)", renamed),
    "a carried tile with a view": (
        "v = wp.tile_transpose({a|w})\nfor k in range(4):\n    a = wp.tile_matmul(a, v)",
        rolled,
    ),
    "a carried tile of another layout": (
        "for k in range(4):\n    y = wp.tile_matmul(a, w)\n    v = wp.tile_transpose(y)\n    a = {v|y}",
        rolled,
    ),
    "a carried tile from unknown code": (
        "for k in range(4):\n    a = {imported|wp.tile_map}(f, wp.tile_matmul(a, w))",
        rolled,
    ),
    "a swap": ("y = x\nfor k in range(4):\n    x, y = {y, x|x + y, x - y}\n    a = wp.tile_matmul(a, w)", rolled),
    "a total that the first iteration makes": (
        "{|t = w * 1.0}\nfor k in range(4):\n    if k == 0:\n        t = w * 0.0\n    t = t + wp.tile_matmul(a, w)",
        rolled,
    ),
    "a hidden `int`": ("{int|count} = 3\nfor k in range(4):\n    a = wp.tile_matmul(a, w)", rolled),
}
# Each of these hazards does no harm without a backward pass.
BACKWARD_TWINS = {
    "an old total that an adjoint reads": (
        "y = {wp.tile_map(wp.sin, a)|a * 2.0}\na = a + wp.tile_matmul(w, w)",
        accumulated,
    ),
    "a total that the next iteration reads": (
        "for k in range(2):\n    a = a + wp.tile_matmul(w, w)\n{    |}wp.tile_store(dst, a * a)",
        accumulated,
    ),
    "a total that a solve made": ("t = {wp.tile_cholesky(a)|a * 2.0}\nt = t + wp.tile_matmul(w, w)", accumulated),
    "a spent tile that an adjoint reads": ("y = a * a\nc = a\n{c|y} += w\nwp.tile_store(dst, c)", renamed),
    "a copy that is transposed": ("y = a * a\nc = a\nwp.tile_store(dst, wp.{tile_transpose|tile_sum}(c))", renamed),
    "a product that the data guards": ("if {x > 0.0|lane == 0}:\n    dst[0] = wp.tile_sum(row * row)[0]", summed),
    "a product that a loop carries": (
        "for i in range(lane, N, 32):\n    x {*=|+=} src[i]\n    row[i] = src[i]",
        masked("row[i]", "for i"),
    ),
}


def twins(text):
    return [re.sub(r"{(.*?)\|(.*?)}", side, text) for side in (r"\1", r"\2")]


def is_safe(body, remedy, decorator, constants="LAST = -1"):
    text = FILE.format(constants=constants, decorator=decorator) + textwrap.indent(body, "    ") + "\n"
    start = text.count("\n", 0, text.index("    x = src[lane]")) + 1
    try:
        return applied(text.encode(), remedy, after_line=start)[1]
    except Unfixable:
        return False


@pytest.mark.parametrize("name", FORWARD_TWINS)
def test_a_hazard_to_the_results(name):
    text, remedy = FORWARD_TWINS[name]
    assert [is_safe(each, remedy, FORWARD) for each in twins(text)] == [False, True]


@pytest.mark.parametrize("name", BACKWARD_TWINS)
def test_a_hazard_to_the_gradients(name):
    text, remedy = BACKWARD_TWINS[name]
    hazard, harmless = twins(text)
    assert [is_safe(each, remedy, BACKWARD) for each in (hazard, harmless)] == [False, True]
    assert is_safe(hazard, remedy, FORWARD)


@pytest.mark.parametrize(
    ("constants", "decorator", "is_forward_only"),
    [
        ('wp.set_module_options({"enable_backward": False})', "@wp.kernel", True),
        ('wp.set_module_options({"enable_backward": False})', '@wp.kernel(module="unique")', False),
        ('wp.set_module_options({"enable_backward": False}, imported)', "@wp.kernel", False),
        ('if imported: wp.set_module_options({"enable_backward": False})', "@wp.kernel", False),
        ("GRADIENTS = False", "@wp.kernel(enable_backward=GRADIENTS)", True),
        ("", "@wp.kernel(enable_backward=imported)", False),
        ('wp.set_module_options({"enable_backward": False})', "@wp.func", False),
    ],
)
def test_a_loop_is_rolled_only_where_no_gradient_can_be_taken(constants, decorator, is_forward_only):
    assert is_safe("for k in range(4):\n    a = wp.tile_matmul(a, w)", rolled, decorator, constants) == is_forward_only


@pytest.mark.parametrize(
    ("results", "is_apart"),
    [("own[0:2, :], own[2:4, :] * 2.0", True), ("own[0:2, :], own[1:3, :]", False), ("own[0:2, :], t[0:2, :]", True)],
)
def test_only_a_helpers_own_views_are_returned_as_copies(results, is_apart):
    text = f"import warp as wp\n@wp.func\ndef f(t: Any):\n    own = t * 2.0\n    return {results}\n"
    fixed, safe = applied(text.encode(), lambda at: remedies.ReturnCopy(at("return own")))
    assert safe == is_apart
    assert not is_apart or fixed.decode().endswith(f"return result, {results.partition(':], ')[2]}\n")


@pytest.mark.parametrize(
    ("value", "change"),
    [
        ("p.z", "p.z -= 0.5"),
        ("p.z", "p[2] = 0.0"),
        ("x", "halve(x)"),
        ("float(state)", "x = wp.randf(state)"),
        ("p.z", "q.z = 0.0"),
        ("x * y", "dst[lane] = 1.0"),  # a spare thread's infinite `y` would make the gradient of `x` a NaN
    ],
)
def test_a_scatter_takes_the_value_that_the_branch_had(value, change):
    body = f"x, y, state = f()\np = g()\nq, _ = p, x\nif lane < 8:\n    row[lane] = {value}\n    {change}\n"
    fixed, safe = fixed_body(body, write)
    assert safe and fixed.index(f"    value = {value}\n") < fixed.index(change)


def test_a_condition_is_kept_where_the_branch_changes_it():
    fixed, _ = fixed_body("p = g()\nif p.x > 0.0:\n    p.x = 0.0\n    row[lane] = 1.0\n", masked("row[", "p.x > 0.0"))
    assert fixed.endswith("wp.tile_scatter_masked(row, lane, 1.0, has_value)\n")


def test_a_sum_keeps_its_name_inside_a_branch_of_a_loop():
    body = "for k in range(2):\n    if lane == k:\n        s = wp.tile_sum(row)[0]\n        dst[k] = s\ndst[lane] = s\n"
    assert "        s = value\n" in fixed_body(body, summed)[0]


def test_an_addition_stays_atomic_behind_its_barrier():
    fixed, safe = fixed_body("row[lane % 4] += row[lane + 4]\n", ordered("row[lane + 4]", "row[lane % 4]"))
    assert (fixed, safe) == ("\nvalue = row[lane + 4]\nsync_block()\nrow[lane % 4] += value\n", True)


def test_the_builtins_write_what_the_analysis_says_that_they_do():
    for name, written in builtins.WRITTEN.items():
        parameters = dict.fromkeys(INSTALLED[name].overloads[0].input_types)
        row = describe(name, Form((1, 20), parameters, (TileType("float32", 4, (8, 8), (8, 1), True, True),) * 2))
        assert row.written - {"=", *HIDDEN} <= written.keys(), name
        assert written or row.role not in ("write", "update", "push", "pop", "clear"), name
