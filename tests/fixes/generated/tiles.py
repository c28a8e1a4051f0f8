"""Programs with a faulty view or allocation, and correct ones that only take too much shared memory."""

from tests.fixes.generated.program import Program, block, some


def _load(row=0, shape="(4, 4)", storage="shared"):
    return f'wp.tile_load(grid, shape={shape}, offset=({row}, 0), storage="{storage}")'


def _store(tile, row=0):
    return f"wp.tile_store(out, {tile}, offset=({row}, 0))"


def _dense(name, view, shape="(4, 4)"):
    return [f'{name} = wp.tile_zeros(shape={shape}, dtype=float, storage="shared")', f"wp.tile_assign({name}, {view})"]


_WIDE = [f"wide = {_load(0, '(4, 8)')}", "part = wp.tile_view(wide, offset=(0, 2), shape=(4, 4))"]


def view_into_helper(random):
    """The helper takes a view of its parameter, by the strides of the annotation. Inlined, it has the true ones."""
    has_gradients = random.random() < 0.4
    row = "row = wp.tile_view({0}, offset=(1, 0), shape=(2, 4))"
    work = some(random, ["row += row", "{0} += {0}", "wp.tile_assign({0}, {1} * 3.0)"], 1)
    other = random.choice(["own", "own", "wp.tile_view(wide, offset=(0, 0), shape=(4, 4))"])
    result = "wp.tile_sum(row)[0] + wp.tile_sum({1})[0]"
    use = random.choice(
        ["dst[lane] = {}", "dst[lane] = {} + wide[1, 3]", "wp.tile_scatter_masked(wide, 1, 3, {}, lane == 0)"]
    )
    helper = block(
        "def helper(a: Square, b: Square):", *(each.format("a", "b") for each in [row, *work, f"return {result}"])
    )
    start, end = [*_WIDE, f"own = {_load(4)}", f"other = {other}"], [_store("wide")]
    start[-1:] = [] if other == "own" else start[-1:]
    second = "own" if other == "own" else "other"
    inlined = [each.format("part", second) for each in [row, *work, f"got = {result}"]]
    faulty, meant = [use.format(f"helper(part, {second})")], [*inlined, use.format("got")]
    if "scatter" in use:
        meant.insert(-1, "wait(lane)")
    return Program([*start, *faulty, *end], [*start, *meant, *end], has_gradients, tuple(helper))


def sorted_view(random):
    start = [
        't = wp.tile_load(src, shape=32, storage="shared")',
        'u = wp.tile_load(src, shape=32, offset=32, storage="shared")',
    ]
    keys, values = random.choice(["t[::-1]", "t[::2]"]), random.choice(["u[::-1]", "u[0:32]"])
    size = 16 if keys == "t[::2]" else 32
    values = "u[1::2]" if size == 16 else values
    start += [f"keys = {keys}", f"values = {values}"]
    faulty = [random.choice(["wp.tile_sort(keys, values)", f"wp.tile_sort({keys}, values={values})"])]
    meant = [*_dense("a", "keys", size), *_dense("b", "values", size), "wp.tile_sort(a, b)"]
    meant += ["wp.tile_assign(keys, a)", "wp.tile_assign(values, b)"]
    end = ["wp.tile_store(dst, t)", "wp.tile_store(dst, u, offset=32)"]
    return Program([*start, *faulty, *end], [*start, *meant, *end], False)


def second_name_of_view(random):
    later = some(random, ["wide += wide", "same += same", "part += part"])
    start = [f"wide = {_load(0, '(4, 8)')}", "part = wp.tile_view(wide, offset=(0, 1), shape=(4, 2))"]
    end = [*later, _store("same"), _store("wide", 4)]
    meant = _dense("same", "part", "(4, 2)")
    return Program([*start, "same = part", *end], [*start, *meant, *end], random.random() < 0.4)


def overlapping_operands(random):
    start = [
        't = wp.tile_load(src, shape=64, storage="shared")',
        "left = t[0:48]",
        f"right = t[{(at := random.randint(1, 16))}:{at + 48}]",
    ]
    end, has_gradients = ["wp.tile_store(dst, t)"], random.random() < 0.5
    meant = [*_dense("old", "right", 48), "wp.tile_axpy(-0.5, old, left)"]
    if random.random() < 0.5:
        return Program([*start, "wp.tile_axpy(-0.5, right, left)", *end], [*start, *meant, *end], has_gradients)
    start, end = [f"a = {_load()}", f"b = {_load(4)}"], [_store("a")]
    meant = [*_dense("old", "a"), "wp.tile_matmul(old, b, a)"]
    return Program([*start, "wp.tile_matmul(a, b, a)", *end], [*start, *meant, *end], has_gradients)


def returned_view(random):
    """One result is a view of the helper's own tile. The other may be of the same tile, or of the caller's."""
    second = random.choice(["own[2:4, :]", "own[1:3, :]", "given[0:2, :]", "given[0:2, :]", "own[2:4, :] * 2.0"])
    first = random.choice(["own[0:2, :]", "wp.tile_view(own, offset=(0, 0), shape=(2, 4))"])
    helper = block("def helper(grid: Grid, given: Square):", f"own = {_load(4)}", f"return {first}, {second}")
    later = some(random, ["one += one", "two += two", "given += given"])
    start, end = [f"given = {_load()}"], [*later, _store("one"), _store("two", 2), _store("given", 4)]
    meant = [f"own = {_load(4)}", f"one = {first}", f"two = {second}"]
    faulty = ["one, two = helper(grid, given)"]
    return Program([*start, *faulty, *end], [*start, *meant, *end], False, tuple(helper))


def returned_part(random):
    view = random.choice(["own[0:2, :]", "own[::2, :]", "wp.tile_view(own, offset=(1, 1), shape=(2, 2))"])
    helper = block("def helper(grid: Grid):", f"own = {_load(4)}", f"return {view}")
    end = [_store(random.choice(["part", "part * part", "wp.tile_map(wp.sin, part)"]))]
    meant = [f"own = {_load(4)}", f"part = {view}"]
    return Program(["part = helper(grid)", *end], [*meant, *end], random.random() < 0.6, tuple(helper))


def broken_promise(random):
    offset = random.choice(["(1, 1)", "(0, 2)", "(3, 3)"])
    lines = [f'a = wp.tile_load(grid, shape=(4, 4), offset={offset}, storage="shared"{{}})', _store("a * a")]
    faulty, meant = ([each.format(promise) for each in lines] for promise in (", aligned=True", ""))
    return Program(faulty, meant, random.random() < 0.5)


def uncounted_scratch(random):
    lines = [
        f"a = {_load()}",
        *some(random, [f"b = {_load(4)}\na += b"], 1),
        "dst[lane] = park(lane, src[lane])",
        _store("a"),
    ]
    return Program(lines, lines, False)


def _too_large(lines, has_gradients):
    return Program(lines, lines, has_gradients, is_too_large=True)


def running_total(random):
    has_gradients = random.random() < 0.6
    first = random.choice(
        [_load(), _load(), _load(), _load(storage="register"), 'wp.tile_ones((4, 4), float, "shared")', "w * w"]
    )
    factor = random.choice([_load(2), _load(2), _load(1), "wp.tile_map(wp.sin, h)", "h * w", "h + w", "h * 2.0"])
    product = f"wp.tile_matmul(a, w{random.choice(['', ', alpha=0.5'])})"
    addition = random.choice([[f"h = h + {product}"], [f"h += {product}"], [f"ab = {product}", "h = ab + h"]])
    kept = random.choice(["w", "w", "w", "h[0:2, :]", "h * h", "wp.tile_transpose(h)"])
    step = [f"a = {factor}", *addition]
    if random.random() < 0.3:
        step = block(random.choice(["for step in range(2):", "if shift < 0:"]), *step)
    end = [_store(random.choice(["h", "h * h"])), _store("w" if kept == "w" else "kept", 4)]
    return _too_large(
        [f"w = {_load(4)}", f"h = {first}", *([] if kept == "w" else [f"kept = {kept}"]), *step, *end], has_gradients
    )


def solve(random):
    """The first rows of `grid` are positive definite."""
    start = [f"a = {_load()}", f"y = {_load(4)}", *some(random, ["top = a[0:2, :]", "top = y[0:2, :]"], 1)]
    name = random.choice(["tile_cholesky_solve", "tile_lower_solve"])
    work = ["low = wp.tile_cholesky(a)", random.choice([f"x = wp.{name}(low, y)", f"x = wp.{name}(low, y * 2.0)"])]
    end = [_store("x + low"), *([_store("top", 4)] if len(start) > 2 else some(random, [_store("a", 4)], 1))]
    match random.choice(["plain", "plain", "loop", "made once", "solved once"]):
        case "loop":
            return _too_large(block("for step in range(-shift):", *start, *work, *end), False)
        case "made once":
            return _too_large(block("for step in range(-shift):", *block("if step == 0:", *start), *work, *end), False)
        case "solved once":
            return _too_large(block("for step in range(-shift):", *start, *block("if step == 0:", *work), *end), False)
    return _too_large([*start, *work, *end], random.random() < 0.2)


def second_name(random):
    has_gradients = random.random() < 0.5
    before = some(random, ["top = a[0:2, :]\ntop += top", _store("wp.tile_map(wp.sin, a)", 8), "top = a[0:2, :]"], 1)
    changes = [
        "a += a",
        "b += b",
        "dst[lane] = tile_double(a)",
        "dst[lane] = tile_double(b)",
        "wp.tile_assign(b, b * 2.0)",
    ]
    changes += [_store("wp.tile_transpose(b)", 12), *(["top += top"] if "top" in "".join(before) else [])]
    end = [*some(random, changes, 1), _store("b * b"), *some(random, [_store("a", 4)], 1)]
    if random.random() < 0.2:
        step = [f"a = {_load('step')}", *block("if step == 0:", "b = a"), _store("b * b", "4 * step")]
        return _too_large(block("for step in range(-shift):", *step), False)
    return _too_large([f"a = {_load()}", *before, "b = a", *end], has_gradients)


def unrolled_loop(random):
    start = [
        f"p = {_load(storage=random.choice(['shared', 'register']))}",
        f"q = {_load(4)}",
        "u = float(1.0)",
        "v = float(2.0)",
    ]
    start += [f"w = {random.choice([_load(8), _load(8), _load(8), 'wp.tile_transpose(p)'])}"]
    product = "y = wp.tile_matmul(p, w) * 0.125"
    step = random.choice(
        [
            ["p = wp.tile_matmul(p, w, alpha=0.125)"],
            [product, "p = y"],
            [product, "p = y + q"],
            [product, "q += y"],
            [product, "p = wp.tile_transpose(y)"],
            [product, "p, q = q, y"],
            [product, "q = p", "p = y"],
            [product, *block("if step == 1:", "p = y")],
            [*block("if step == 0:", f"total = {_load(2)}"), product, "total = total + y", _store("total", 8)],
            [f"y = {_load('step')}", _store("y * u", 8)],
        ]
    )
    step += some(
        random,
        ["u, v = v, u + v", "u, v = v, u", "u = u * v", "u += float(step)", "if step == 1:\n    continue\nv += 1.0"],
        1,
    )
    end = [_store("p"), _store("q", 4), "dst[lane] = u + 10.0 * v"]
    return _too_large([*start, *block("for step in range(3):", *step), *end], random.random() < 0.15)


# With how often each is drawn.
FAMILIES = {
    view_into_helper: 2,
    sorted_view: 0.5,
    second_name_of_view: 1,
    overlapping_operands: 1,
    returned_view: 1,
    returned_part: 1,
    broken_promise: 0.5,
    uncounted_scratch: 0.25,
    running_total: 4,
    solve: 2,
    second_name: 3,
    unrolled_loop: 4,
}
