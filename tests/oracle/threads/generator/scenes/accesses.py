"""Scenes in which an index may leave its tile or array, or only some lanes may reach a barrier."""

from tests.oracle.threads.generator import control, statements
from tests.oracle.threads.generator.statements import SHAPES, load, loaded_tile, store, view
from tests.oracle.threads.generator.writer import BLOCKS, ROW


def reads(code):
    if code.backward:
        return block_wide(code)
    tile = loaded_tile(code, code.rng.choice(SHAPES))
    with control.nested(code, code.rng.choice([0, 1, 1, 2, 2]), split=code.chance(0.8)):
        code.rng.choice(statements.READS)(code, tile)


def block_wide(code):
    tile = loaded_tile(code, code.rng.choice(SHAPES))
    with control.nested(code, code.rng.choice([0, 1, 1, 2, 2]), split=False):
        code.rng.choice(statements.WITH_BARRIER_BACKWARD if code.backward else statements.WITH_BARRIER)(code, tile)
    store(code, tile)


def spare_blocks_return(code):
    """Only as a kernel's first scene. The launch has no spare block, but the slipped test leaves spare lanes."""
    whole = (f"b >= {code.argument(BLOCKS)}", f"b * wp.block_dim() + lane >= {code.argument(BLOCKS * code.block_dim)}")
    ragged = f"b * wp.block_dim() + lane >= {code.argument(BLOCKS * code.block_dim - 7)}"
    with code.block(f"if {code.either('barrier: return at the start', code.rng.choice(whole), ragged)}:"):
        code.emit("return")


def spare_lanes_return(code):
    """Only as a kernel's last scene."""
    size = code.rng.choice([5, 16, code.block_dim - 1])
    tile = loaded_tile(code, (size,))
    with code.block(f"if lane {code.either('index: return', '>=', '>')} {code.number(size)}:"):
        code.emit("return")
    after = code.rng.choice([f"acc += wp.tile_sum({tile.name})[0]", f"{tile.name}[lane] = 2.5"])
    code.emit(code.either("barrier: after a return", f"acc += {tile.name}[lane]", after))


def plain_launch(code):
    """The kernel works out its block and lane itself. A slip leaves the last block three lanes."""
    code.threads = code.either("block: short last block", BLOCKS * code.block_dim, (BLOCKS - 1) * code.block_dim + 3)


def array_window(code):
    size, unchecked = code.rng.choice([16, 100]), code.chance(0.5)
    if unchecked:
        offset = ROW - size + code.either("array: past the end", 0, 1)
    else:
        offset = code.either("array: before the start", 0, -1)
    row = BLOCKS - 1 if unchecked else 0  # so that a stray load leaves the allocation, which an execution sees
    options = f'offset=({code.computed(offset)},), storage="shared", bounds_check={not unchecked}'
    store(code, code.tile(f"wp.tile_load(src[{row}], shape=({size},), {options})", (size,)))


def array_blocks(code):
    """Each block copies its own stretch of a row, with no bounds check."""
    size = ROW // BLOCKS
    tile = loaded_tile(code, (size,))
    offset = f"b * {code.number(size + code.either('array: stretch of a block', 0, 1))}"
    code.emit(f"wp.tile_store({code.row()}, {tile.name}, offset=({offset},), bounds_check=False)")


def panels(code):
    """The loops of a blocked factorisation, over the panels below the diagonal."""
    size, count = code.rng.choice([(4, 3), (4, 4), (8, 2), (6, 3)])
    side = size * count
    matrix, total = loaded_tile(code, (side, side)), loaded_tile(code, (size, size))
    column, row = code.name("k"), code.name("k")
    with code.block(f"for {column} in range(0, {code.number(side)}, {size}):"):
        stop = code.number(side + code.either("index: last panel", 0, 1))
        first = f"{column} + {code.either('index: first panel', size, size - 1)}"
        with code.block(f"for {row} in range({first}, {stop}, {size}):"):
            panel = code.tile(view(matrix, [row, column], total.shape), total.shape)
            code.emit(f"{total.name} += {panel.name}")
    store(code, total)


def packed_triangle(code):
    side = code.rng.choice([5, 12, 20])
    tile, column = loaded_tile(code, (side * (side + 1) // 2,)), code.name("k")
    rows = code.number(side + code.either("index: rows of a triangle", 0, 1))
    length = f"lane + {code.either('index: row of a triangle', 1, 2)}"
    with code.block(f"if lane < {rows}:"), code.block(f"for {column} in range({length}):"):
        code.emit(f"acc += {tile.name}[lane * (lane + 1) // 2 + {column}]")


def stencil(code):
    """Each lane reads its neighbours, from a tile with a halo or under a test for each edge."""
    radius, halo = code.rng.choice([1, 2]), code.chance(0.5)
    size = code.block_dim + (2 * radius - code.either("index: halo", 0, 1) if halo else 0)
    tile, step = loaded_tile(code, (size,)), code.name("k")
    with code.block(f"for {step} in range(-{radius}, {code.number(radius + 1)}):"):
        at = code.let("at", f"lane + {step} + {radius if halo else 0}")
        if not halo:
            beyond = f"{at} {code.either('index: edge', '>=', '>')} len({tile.name})"
            with code.block(f"if {at} < {code.either('index: first edge', 0, -1)} or {beyond}:"):
                code.emit(f"{at} = lane")
        code.emit(f"acc += wp.tile_extract({tile.name}, {at})")


def flat_loop(code):
    """Lanes share out a matrix by one running number."""
    rows, columns = code.rng.choice([(4, 6), (12, 20), (20, 12)])
    tile, at = loaded_tile(code, (rows, columns)), code.name("i")
    width = code.number(code.either("index: width of a row", columns, rows))
    with code.block(f"for {at} in range(lane, {code.number(rows * columns)}, wp.block_dim()):"):
        row = code.let("at", f"{at} // {width}")
        column = code.rng.choice([f"{at} % {width}", f"{at} - {row} * {width}"])
        code.emit(f"acc += {tile.name}[{row}, {column}]")


def first_lane_writes_total(code):
    """The adjoint of an element read has a barrier, so with a backward pass all lanes must read."""
    total = code.let("total", f"wp.tile_sum({load(code, (100,), 'register')})")
    inside, before = f"{total}[0]", code.let("v", f"{total}[0]", "float")
    meant = before if code.backward else code.rng.choice([inside, before])
    slipped = inside if code.backward else "wp.tile_sum(wp.tile(2.0 * src[b, lane]))[0]"
    with code.block(f"if lane == {code.rng.choice(['0', 'wp.block_dim() - 1'])}:"):
        code.emit(f"acc += {code.either('barrier: under a test for one lane', meant, slipped)}")


def until_converged(code):
    """The loop ends on a value that a reduction has made the same in all lanes."""
    error, turn = code.let("v", "src[b, lane]", "float"), code.name("k")
    reduction = code.rng.choice(["tile_max", "tile_min"])
    with code.block(f"for {turn} in range({code.argument(6)}):"):
        code.emit(f"{error} = {error} * 0.5")
        agreed = code.let("v", f"wp.{reduction}(wp.tile({error}))[0]", "float")
        with code.block(f"if {code.either('barrier: break on loaded data', agreed, error)} < 0.2:"):
            code.emit("break")
    code.emit(f"acc += {error}")
