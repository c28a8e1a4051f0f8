"""Scenes in which a size of the launch is compared with the lane, and may not fill the block."""

from tests.oracle.threads.generator import statements
from tests.oracle.threads.generator.statements import SHAPES, loaded_tile, store


def _size(code, label, whole, ragged):
    """A size as a kernel gets it: an argument, an array's length or a constant."""
    size = code.either(f"ragged: {label}", whole, ragged)
    spelling = code.rng.choice(["argument", "argument", "shape", "len", "constant"])
    if spelling in ("shape", "len"):
        items = code.array(size)
        return f"{items}.shape[0]" if spelling == "shape" else f"len({items})"
    return code.argument(size) if spelling == "argument" else code.constant(size)


def _with_barrier(code, tile):
    choices = statements.WITH_BARRIER_BACKWARD if code.backward else statements.WITH_BARRIER
    with code.steady():
        code.rng.choice(choices)(code, tile)


def padded_tile(code):
    """The lanes past the last item clear their elements."""
    tile, count = loaded_tile(code, (code.block_dim,)), code.argument(code.block_dim - code.rng.choice([1, 7, 28]))
    masked = [f"wp.tile_scatter_masked({tile.name}, lane, 0.0, lane >= {count})"]
    chosen = [f"{tile.name}[lane] = wp.where(lane < {count}, src[b, lane], 0.0)"]
    branched = [f"if lane >= {count}:", f"    {tile.name}[lane] = 0.0"]
    code.emit(*code.either("ragged: padding", code.rng.choice([masked, chosen]), branched))
    code.emit(f"acc += wp.tile_sum({tile.name})[0]")


def lanes_in_use(code):
    tile, lanes = loaded_tile(code, code.rng.choice(SHAPES)), code.block_dim
    size = _size(code, "lanes in use", lanes, lanes - code.rng.choice([1, 20]))
    test = code.rng.choice([f"lane < {size}", f"{size} > lane", f"lane + 1 <= {size}", f"{size} - lane > 0"])
    with code.block(f"if {test}:"):
        _with_barrier(code, tile)
    store(code, tile)


def items_of_the_grid(code):
    """Each lane has one item. Whole blocks may be spare, but a ragged size splits one."""
    tile, blocks = loaded_tile(code, code.rng.choice(SHAPES)), code.rng.choice([2, 3, 4])
    size = _size(code, "items of the grid", blocks * code.block_dim, blocks * code.block_dim - code.rng.choice([1, 30]))
    with code.block(f"if b * wp.block_dim() + lane < {size}:"), code.knowing(code.variables[:1]):
        _with_barrier(code, tile)
    store(code, tile)


def rounds(code):
    """The lanes share out the items, in a loop that each leaves for itself or that all leave together."""
    tile, whole = loaded_tile(code, (code.block_dim,)), code.block_dim * code.rng.choice([1, 2, 3])
    together, at = code.chance(0.4), code.name("i")
    short = whole - code.rng.choice([1, 13])
    size = _size(code, "rounds", short if together else whole, short)
    if together:
        with code.block(f"for {at} in range({code.either('ragged: first item', 0, 'lane')}, {size}, wp.block_dim()):"):
            code.emit(f"wp.tile_scatter_add({tile.name}, lane, src[b, {at} + lane], {at} + lane < {size})")
    else:
        with code.block(f"for {at} in range(lane, {size}, wp.block_dim()):"):
            code.emit(f"wp.tile_scatter_add({tile.name}, lane, src[b, {at}], True)")
    store(code, tile)


def capacity(code):
    """A tile has room for so many items, and the launch says how many there are."""
    room = code.rng.choice([8, 24, 100])
    tile, at = loaded_tile(code, (room,)), code.name("i")
    size = _size(code, "more items than room", code.rng.choice([room, room - 3]), room + 1)
    with code.block(f"for {at} in range(lane, {size}, wp.block_dim()):"):
        code.emit(f"acc += {tile.name}[{at}]")
