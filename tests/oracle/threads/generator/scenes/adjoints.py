"""Scenes whose forward pass is sound, and whose gradients may not be. All their functions are smooth."""

import contextlib

from tests.oracle.threads.generator.statements import factors, load, loaded_tile, store


def _count(code, label):
    """Warp unrolls a loop over a constant, and then replays it."""
    count = code.rng.choice([2, 3])
    constant, argument = code.constant(count), code.argument(count)
    return code.either(f"gradient: {label}", constant, argument) if code.chance(0.7) else argument


def _of_number(code, value):
    linear = [f"3.0 * {value}", f"{value} / 4.0", f"{value} + src[b, lane]"]
    curved = [
        f"wp.sin({value})",
        f"{value} * src[b, lane]",
        f"wp.sqrt({value} * {value} + 1.0)",
        f"4.0 / (1.0 + {value} * {value})",
    ]
    return code.rng.choice(curved if code.chance(0.7) else linear)


def _of_tile(code, tile):
    name, other = tile.name, load(code, tile.shape, "register")
    linear = [f"{name} * 3.0", f"{name} + {other}", f"-{name}", f"wp.tile_map(wp.sub, {name}, {other})"]
    curved = [f"wp.tile_map(wp.sin, {name})", f"{name} * {other}", f"wp.tile_map(wp.mul, {name}, {name})"]
    if code.chance(0.2):
        function = code.name("curve")
        code.define(f"@wp.func\ndef {function}(x: float):\n    return {code.rng.choice(['x * wp.cos(x)', '2.0 * x'])}")
        return f"wp.tile_map({function}, {name})"
    return code.rng.choice(curved if code.chance(0.7) else linear)


def _use(code, tile):
    code.emit(f"wp.tile_store({code.output(len(tile.shape))}, {_of_tile(code, tile)})")


def sum_of_numbers(code):
    total, turn = code.let("v", "float(0.0)", "float"), code.name("k")
    with code.block(f"for {turn} in range({_count(code, 'sum in a run-time loop')}):"):
        code.emit(f"{total} += {code.rng.choice(['0.3', 'src[b, 5]'])} * src[b, lane + {turn}]")
    code.emit(f"acc += {_of_number(code, total)}")


def sum_of_tiles(code):
    shape, turn = code.rng.choice([(24,), (100,), (4, 6)]), code.name("k")
    total = code.tile(f'wp.tile_zeros(shape={shape}, dtype=float, storage="shared")', shape)
    with code.block(f"for {turn} in range({_count(code, 'sum in a run-time loop')}):"):
        code.emit(f"{total.name} += {load(code, shape, 'register')}")
    _use(code, total)


def recurrence(code):
    state, turn = code.let("v", "1.0 * src[b, lane]", "float"), code.name("k")
    with code.block(f"for {turn} in range({_count(code, 'state of a run-time loop')}):"):
        code.emit(f"{state} = {_of_number(code, state)}")
    code.emit(f"acc += {state}")


def walk(code):
    """The index comes from the counter, or is carried from turn to turn."""
    at, turn, count = code.let("j", "int(lane)"), code.name("k"), code.argument(3)
    counted = [f"for {turn} in range({count}):", f"    acc += wp.sin(src[b, lane + 100 * {turn}])"]
    carried = [f"for {turn} in range({count}):", f"    acc += wp.sin(src[b, {at}])", f"    {at} += 100"]
    ahead = [f"for {turn} in range({count}):", f"    {at} += 100", f"    acc += wp.sin(src[b, {at}])"]
    tested = [f"while {at} < 300:", f"    acc += wp.sin(src[b, {at}])", f"    {at} += 100"]
    broken = [counted[0], f"    if {turn} == {code.argument(2)}:", "        break", counted[1]]
    meant, slipped = code.rng.choice([counted, ahead]), code.rng.choice([carried, tested, broken])
    code.emit(*code.either("gradient: way round a loop", meant, slipped))


def changed_in_place(code):
    size = code.block_dim
    tile = loaded_tile(code, (2 * size,))
    used = code.tile(f"{tile.name}[:{size}]", (size,)) if code.chance(0.4) else tile
    changes = [
        f"{tile.name} += {load(code, tile.shape, 'register')}",
        f"wp.tile_assign({tile.name}, {load(code, (size,))}, offset=({code.rng.choice([0, size])},))",
        f"{tile.name}[{code.rng.choice(['lane', f'lane + {size}'])}] = 2.0 * src[b, lane]",
    ]
    change, is_first = code.rng.choice(changes), code.either("gradient: changed after its use", True, False)
    code.emit(*[change] * is_first)
    _use(code, used)
    code.emit(*[change] * (not is_first))
    store(code, tile)


def transposed(code):
    left, right = factors(code, 2)
    turn = f"wp.tile_store({code.output(2)}, wp.tile_transpose({left.name}))"
    is_first = code.either("gradient: transposed after its use", True, False)
    code.emit(*[turn] * is_first)
    if code.chance(0.5):
        _use(code, left)
    else:
        code.emit(f"wp.tile_store({code.output(2)}, wp.tile_matmul({left.name}, {right.name}))")
    code.emit(*[turn] * (not is_first))


def stored_by_all(code):
    value = code.let("v", code.rng.choice(["src[b, 3] * src[b, 4]", "src[b, 3] * 2.0"]), "float")
    test = code.either(
        "gradient: stored by several lanes", "lane == 0", code.rng.choice(["lane >= 0", "lane % 8 == 0"])
    )
    if code.chance(0.5):
        with code.block(f"if {test}:"):
            code.emit(f"{code.element(2)} = {value}")
    else:
        tile = loaded_tile(code, (24,))
        code.emit(f"wp.tile_scatter_masked({tile.name}, 2, {value}, {test})")
        store(code, tile)


def through_an_array(code):
    row, name = code.row(), code.name("sync")
    has_argument, has_adjoint = code.either("gradient: barrier", (True, True), code.rng.choice([(0, 1), (1, 0)]))
    adjoint = ', adj_snippet="WP_TILE_SYNC();"' * has_adjoint
    code.define(f'@wp.func_native("WP_TILE_SYNC();"{adjoint})\ndef {name}({"lane: int" * has_argument}): ...')
    at = code.rng.choice([f"(lane + 1) % {code.block_dim}", f"{code.block_dim - 1} - lane", "lane", "0"])
    code.emit(f"{row}[lane] = wp.sin(src[b, lane])", f"{name}({'lane' * has_argument})", f"acc += 2.0 * {row}[{at}]")


def set_then_added(code):
    """The adjoint of `+=` on an element has no barrier, and that of a scatter has one."""
    tile, at = loaded_tile(code, (code.block_dim,)), f"(lane + {code.rng.choice([0, 1, 40])}) % {code.block_dim}"
    scatter, update = (
        f"wp.tile_scatter_add({tile.name}, {at}, src[b, lane], True)",
        f"{tile.name}[{at}] += src[b, lane]",
    )
    code.emit(f"{tile.name}[lane] = wp.sin(src[b, lane])", code.either("gradient: update", scatter, update))
    store(code, tile)


def two_sums(code):
    size = code.rng.choice([24, 100])
    first = code.tile(f"wp.tile_sum({load(code, (size,), 'register')})", (1,))
    is_apart = code.either("gradient: sums back to back", True, False)
    code.emit(*[f"acc += {first.name}[0]"] * is_apart)
    second = code.tile(f"wp.tile_sum({load(code, (size,), 'register')})", (1,))
    code.emit(f"acc += {first.name}[0] + 3.0 * {second.name}[0]")


def at_random(code):
    """Whole tiles are read and changed in any order, inside loops, branches and helpers."""
    shape = code.rng.choice([(24,), (100,), (6, 6)])
    tiles = [loaded_tile(code, shape) for _ in range(2)]
    for _ in range(code.rng.choice([2, 3, 4])):
        turn, (target, source) = code.name("k"), code.rng.sample(tiles, 2)
        around = [
            contextlib.nullcontext,
            contextlib.nullcontext,
            code.helper,
            lambda: code.block(f"for {turn} in range({_count(code, 'run-time loop')}):"),  # noqa: B023
            lambda: code.block(f"if {code.argument(code.either('gradient: branch', 0, 1))} > 0:"),
        ]
        with code.rng.choice(around)():
            action, value = code.rng.randrange(5), f"wp.tile_map(wp.cos, {_of_tile(code, source)})"
            value = code.rng.choice([value, f"{source.name} * 0.5", load(code, shape, "register")])
            if action == 0:
                code.emit(f"{target.name} += {value}")
            elif action == 1:
                code.emit(f"wp.tile_assign({target.name}, {value}, offset={(0,) * len(shape)})")
            elif action == 2 and len(shape) == 2:
                code.emit(f"wp.tile_atomic_add({code.output(2)}, wp.tile_transpose({source.name}))")
            elif action == 3:
                code.emit(f"acc += {_of_number(code, source.name + str([1] * len(shape)))}")
            else:
                code.emit(f"wp.tile_atomic_add({code.output(len(shape))}, {_of_tile(code, source)})")
    for tile in tiles:
        code.emit(f"wp.tile_atomic_add({code.output(len(shape))}, {tile.name})")
