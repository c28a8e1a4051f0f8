"""Scenes in which lanes may touch one element with no barrier between."""

from tests.oracle.threads.generator import control
from tests.oracle.threads.generator.statements import barrier, empty_tile, factors, load, loaded_tile, store, view


def update_in_place(code):
    size = code.block_dim * code.rng.choice([1, 2])
    tile, at = loaded_tile(code, (2 * size,)), code.name("i")
    neighbours = [f"({at} + {code.number(1)}) % {size}", f"{size - 1} - {at}", f"{at} // 2", f"({at} ^ 1)", "0"]
    neighbour = code.rng.choice(neighbours)
    with code.block(f"for {at} in range(lane, {size}, wp.block_dim()):"):
        if code.chance(0.5):
            value = code.let("v", f"{tile.name}[{neighbour}]", "float")
            barrier(code, "no barrier between a read and a write")
        else:
            # Its own element, one that only it will write, and one that no lane writes.
            harmless = code.rng.choice([at, f"({at} + wp.block_dim()) % {size}", f"{size} + {neighbour}"])
            value = f"{tile.name}[{code.either('race: reads a neighbour', harmless, neighbour)}]"
        code.emit(f"{tile.name}[{at}] = 0.75 * {value}")
    store(code, tile)


def scale_one_element(code):
    tile = loaded_tile(code, (8, 8))
    with control.counted_loop(code, split=False):
        turn = code.variables[-1].text
        element = f"{tile.name}[{turn} % 8, 2]"
        source = code.either("update: read and write", f"{tile.name}[{turn} % 8, 3]", element)
        code.emit(f"{element} = 1.01 * {source}")
    store(code, tile)


def exchange(code):
    """Lanes pass values through a tile, turn after turn. A helper's own tile has the same address in each call."""
    shape, reused = (code.block_dim,), code.chance(0.5)
    tile = empty_tile(code, shape) if reused else None
    with control.repeated(code) as turn:
        tile = tile or empty_tile(code, shape)
        code.emit(f"{tile.name}[lane] = src[b, lane] + float({turn})")
        other = code.rng.choice([f"(lane + 1) % {code.block_dim}", "wp.block_dim() - 1 - lane", "3"])
        if code.chance(0.6):
            code.emit(f"acc += {tile.name}[{other}]")
            barrier(code, "no barrier between turns")
        else:
            code.emit(f"acc += {tile.name}[{code.either('race: next turn overwrites', 'lane', other)}]")


def tree_sum(code):
    tile = loaded_tile(code, (64,))
    half = code.let("half", f"int({code.number(32)})")
    with code.block(f"while {half} > 0:"):
        value = code.let("v", "float(0.0)", "float")
        partner = code.either("race: tree", f"lane + {half}", "lane + 1")
        with code.block(f"if lane < {half}:"):
            code.emit(f"{value} = {tile.name}[lane] + {tile.name}[{partner}]")
        code.emit(f"wp.tile_scatter_masked({tile.name}, lane, {value}, lane < {half})", f"{half} = {half} // 2")
    code.emit(f"acc += {tile.name}[0]")


def plain_scatter_add(code):
    tile = loaded_tile(code, (2 * code.block_dim,))
    own = code.rng.choice(["lane", "2 * lane + 1", f"(3 + lane) % {code.block_dim}"])
    shared = code.rng.choice(["lane // 2", "lane % 16"])
    at, atomic = code.either("race: scatter", code.rng.choice([(own, False), (shared, True)]), (shared, False))
    code.emit(f"wp.tile_scatter_add({tile.name}, {at}, src[b, lane], True, atomic={atomic})")
    store(code, tile)


def refill_after_store(code):
    """Whether this races depends on which lanes the store gives each element to."""
    shape = code.rng.choice([(128,), (8, 8), (10, 10), (16, 12)])
    tile = loaded_tile(code, shape)
    turned = len(shape) == 2 and code.chance(0.5)
    code.emit(f"wp.tile_store({code.output(len(shape))}, {f'wp.tile_transpose({tile.name})' if turned else tile.name})")
    source = load(code, shape, code.either("race: assign after a store", "shared", "register"))
    code.emit(f"wp.tile_assign({tile.name}, {source}, offset={(0,) * len(shape)})")
    store(code, tile)


def overlapping_views(code):
    size = code.rng.choice([24, 100, 200])
    tile = loaded_tile(code, (2 * size + code.block_dim,))
    near = code.rng.choice([1, 2, size - 1])
    copy, add, axpy = "wp.tile_assign({0}, {1}, offset=(0,))", "{0} += {1}", "wp.tile_axpy(0.5, {1}, {0})"
    meant = code.rng.choice([(copy, near), (add, near), (axpy, size), (axpy, 0), (axpy, code.block_dim)])
    operation, distance = code.either("race: overlapping views", meant, (axpy, near))
    views = [code.tile(view(tile, [code.number(start)], (size,)), (size,)).name for start in (0, distance)]
    code.rng.shuffle(views)
    code.emit(operation.format(*views))
    store(code, tile)


def axis_sums(code):
    """Up to 32 terms, each lane reads back only what it wrote to the sum's scratch."""
    if code.block_dim == 32:  # the sum's shuffles keep a single warp in step, which the oracle does not count on
        return overlapping_views(code)
    axis, separated = code.rng.choice([0, 1]), code.chance(0.5)
    terms = 40 if separated else code.either("race: axis sum of more terms", 32, 40)
    kept = 6
    panel = (terms, kept) if axis == 0 else (kept, terms)
    tile = loaded_tile(code, (panel[0] + 2, panel[1] + 2))
    with control.repeated(code) as turn:
        window = view(tile, [f"{turn} % 3", f"{turn} % 2"], panel)
        code.emit(f"wp.tile_store({code.output(1)}, wp.tile_sum({window}, axis={axis}))")
        if separated:
            barrier(code, "no barrier between axis sums")


def product(code):
    left, right, result = factors(code, 3)
    target = code.either("race: product into an operand", result, code.rng.choice([left, right]))
    code.emit(f"wp.tile_matmul({left.name}, {right.name}, {target.name})")
    store(code, target)


def double_buffer(code):
    """Each turn reads one row and writes the other, so one barrier a turn is enough."""
    tile, turn = loaded_tile(code, (2, 64)), code.name("k")
    with code.block(f"for {turn} in range({code.number(code.rng.choice([3, 18]))}):"):
        now = code.let("at", code.rng.choice([f"{turn} % 2", f"{turn} & 1"]))
        at = code.let("at", "lane % 64")
        value = code.let("v", f"0.5 * ({tile.name}[{now}, {at}] + {tile.name}[{now}, ({at} + 1) % 64])", "float")
        later = code.either("race: one buffer", f"1 - {now}", now)
        code.emit(f"wp.tile_scatter_masked({tile.name}, {later}, {at}, {value}, lane < {min(64, code.block_dim)})")
    store(code, tile)


def _scatter_where(code, tile, test, *, indices, value):
    """Only the lanes that will write work out their value."""
    name = code.let("v", "float(0.0)", "float")
    with code.block(f"if {test}:"):
        code.emit(f"{name} = {value}")
    code.emit(f"wp.tile_scatter_masked({tile.name}, {indices}, {name}, {test})")


def eliminate(code):
    """A lane for each row below the pivot's. All of them read the pivot's row, which none may write."""
    side = code.rng.choice([4, 8])
    tile, pivot, column = loaded_tile(code, (side, side)), code.name("k"), code.name("k")
    below = f"lane {code.either('race: row of the pivot', '>', '>=')} {pivot} and lane < {side}"
    value = f"{tile.name}[lane, {column}] - 0.25 * {tile.name}[{pivot}, {column}]"
    with (
        code.block(f"for {pivot} in range({code.number(side - 1)}):"),
        code.block(f"for {column} in range({pivot}, {side}):"),
    ):
        _scatter_where(code, tile, below, indices=f"lane, {column}", value=value)
    store(code, tile)


def mirror_triangle(code):
    tile = loaded_tile(code, (5, 5))
    row, column = code.let("at", "lane // 5"), code.let("at", "lane % 5")
    test = f"lane < 25 and {row} {code.either('race: both triangles', '<', '!=')} {column}"
    _scatter_where(code, tile, test, indices=f"{row}, {column}", value=f"{tile.name}[{column}, {row}]")
    store(code, tile)


def one_lane_tells_all(code):
    tile = loaded_tile(code, (8,))
    with control.repeated(code) as turn:
        speaker = code.rng.choice(["0", turn])
        code.emit(f"wp.tile_scatter_masked({tile.name}, 0, src[b, lane + {turn}], lane == {speaker})")
        code.emit(f"acc += {tile.name}[0]")
        barrier(code, "no barrier after all lanes read")


def native_update(code):
    size = code.block_dim * code.rng.choice([1, 2])
    tile, sync = loaded_tile(code, (size,)), code.rng.choice(["WP_TILE_SYNC();", "__syncthreads();"])
    loop = f"for (int i = WP_TILE_THREAD_IDX; i < {size}; i += WP_TILE_BLOCK_DIM)"
    snippet = f"{loop} {tile.name}.data(i) = 0.5f * {tile.name}.data(i); {code.either('race: snippet', sync, '')}"
    code.emit(code.native(snippet, tile.name), f"acc += {tile.name}[{size - 1} - lane]")
