"""Single uses of a tile, with indices from whatever variables are known where they stand."""

from tests.oracle.threads.generator.indices import index

SHAPES = [(8,), (24,), (64,), (100,), (200,), (4, 6), (8, 8), (12, 20)]


def load(code, shape, storage="shared"):
    """No two loads start at one place, since to overwrite a value with itself is harmless."""
    array, number = "src" if len(shape) == 1 else "grid", next(code.loads)
    offset = (1 + number * 37 % 400,) if len(shape) == 1 else (number % 8, (3 * number + number // 8) % 8)
    return f'wp.tile_load({array}[b], shape={shape}, offset={offset}, storage="{storage}")'


def loaded_tile(code, shape):
    return code.tile(load(code, shape), shape)


def empty_tile(code, shape):
    return code.tile(f'wp.tile_empty(shape={shape}, dtype=float, storage="shared")', shape)


def factors(code, count):
    return [loaded_tile(code, (16, 16)) for _ in range(count)]


def view(tile, offset, shape):
    return f"wp.tile_view({tile.name}, offset=({', '.join(map(str, offset))},), shape={shape})"


def barrier(code, label):
    """A statement that holds a barrier. When it slips, one that only looks as if it did."""
    if code.chance(0.25):
        code.emit(code.native(code.either(f"race: {label}", "WP_TILE_SYNC();", "/* WP_TILE_SYNC(); */")))
        return
    shape = (16,)
    meant = code.rng.choice(
        [
            load(code, shape),
            f'wp.tile_zeros(shape={shape}, dtype=float, storage="shared")',
            f'wp.tile_full(shape={shape}, value=3.5, dtype=float, storage="shared")',
        ]
    )
    store(code, code.tile(code.either(f"race: {label}", meant, load(code, shape, "register")), shape))


def store(code, tile):
    code.emit(f"wp.tile_store({code.output(len(tile.shape))}, {tile.name})")


def _indices(code, sizes, **options):
    return [index(code, size, **options) for size in sizes]


def _named_indices(code, tile, **options):
    return [code.let("at", each) for each in _indices(code, tile.shape, **options)]


def _one_too_far(code, tile):
    *leading, size = tile.shape
    with code.steady():
        last = index(code, size)
    return [*_indices(code, leading), code.let("at", f"1 + ({last})")]


def _window(code, tile, *, uniform):
    shape = tuple(code.rng.choice([1, 2, size // 2, size - 1]) for size in tile.shape)
    room = [size - extent + 1 for size, extent in zip(tile.shape, shape, strict=True)]
    return f"({', '.join(_indices(code, room, uniform=uniform))},)", shape


def _value_for(code, indices):
    """One that is the same in all lanes that write one element."""
    meant = code.rng.choice(["src[b, 9]", f"float({indices[-1]}) + 0.25", "7.5"])
    return code.either("race: lanes write different values", meant, "src[b, lane]")


# With no barrier in the forward pass, so that any lanes may run them


def read(code, tile):
    code.emit(f"acc += {tile.name}[{', '.join(_indices(code, tile.shape, wraps=True))}]")


def extract(code, tile):
    code.emit(f"acc += wp.tile_extract({tile.name}, {', '.join(_indices(code, tile.shape))})")


def read_through_view(code, tile):
    offset, shape = _window(code, tile, uniform=False)
    read(code, code.tile(f"wp.tile_view({tile.name}, offset={offset}, shape={shape})", shape))


def read_through_row(code, tile):
    """A row of a matrix or of its transpose, or the tail of a vector."""
    if len(tile.shape) == 1:
        read(code, code.tile(f"{tile.name}[2:]", (tile.shape[0] - 2,)))
        return
    if code.chance(0.5):
        tile = code.tile(f"wp.tile_transpose({tile.name})", tile.shape[::-1])
    read(code, code.tile(f"{tile.name}[{index(code, tile.shape[0], wraps=True)}]", tile.shape[1:]))


def read_through_slice(code, tile):
    """Every other element of the last axis, or all of them in reverse."""
    *leading, size = tile.shape
    last, extent = code.rng.choice([("::2", size // 2), ("1::2", size // 2), ("::-1", size), ("1:-1", size - 2)])
    read(code, code.tile(f"{tile.name}[{':, ' * len(leading)}{last}]", (*leading, extent)))


def read_through_two_views(code, tile):
    shape = tuple(size - 1 for size in tile.shape)
    read_through_view(code, code.tile(view(tile, [1] * len(shape), shape), shape))


def guarded_read(code, tile):
    """The last index runs past the end, and a test keeps the read in range."""
    indices, size = _one_too_far(code, tile), tile.shape[-1]
    limit = code.rng.choice([code.number(size), f"len({tile.name})" if len(indices) == 1 else size])
    test = f"{indices[-1]} {code.either('index: guard', '<', '<=')} {limit}"
    element = f"{tile.name}[{', '.join(indices)}]"
    spellings = [
        [f"if {test}:", f"    acc += {element}"],
        [f"if {indices[-1]} >= 0 and {test}:", f"    acc += {element}"],
        [f"if not ({test}):", "    acc += 0.5", "elif b >= 0:", f"    acc += {element}"],
        [f"acc += {element} if {test} else 0.5"],
        [f"if {test} and {element} > 0.0:", "    acc += 0.5"],
    ]
    code.emit(*code.rng.choice(spellings))


# With a barrier, so that all lanes must run them


def write(code, tile):
    indices = _named_indices(code, tile, wraps=True)
    code.emit(f"{tile.name}[{', '.join(indices)}] = {_value_for(code, indices)}")


def add(code, tile):
    uniform = code.chance(0.5)
    indices = ", ".join(_indices(code, tile.shape, uniform=uniform, wraps=True))
    amount = code.either("update: element", "src[b, lane]", "0.25") if uniform else "src[b, lane]"
    code.emit(f"{tile.name}[{indices}] {code.rng.choice(['+=', '-='])} {amount}")


def scatter(code, tile):
    indices = _named_indices(code, tile)
    value = _value_for(code, indices)
    code.emit(f"wp.tile_scatter_masked({tile.name}, {', '.join(indices)}, {value}, True)")


def masked_scatter_add(code, tile):
    """The last index runs past the end, and the mask keeps the update in range."""
    indices, size = _one_too_far(code, tile), tile.shape[-1]
    mask = f"{indices[-1]} {code.either('index: mask', '<', '<=')} {size}"
    code.emit(f"wp.tile_scatter_add({tile.name}, {', '.join(indices)}, src[b, lane], {mask})")


def add_by_one_lane(code, tile):
    indices = ", ".join(_indices(code, tile.shape, uniform=True))
    mask = code.either("update: scatter", "lane == 0", "lane >= 0")
    code.emit(f"wp.tile_scatter_add({tile.name}, {indices}, src[b, 3], {mask})")


def assign_window(code, tile):
    offset, shape = _window(code, tile, uniform=True)
    source = load(code, shape, code.rng.choice(["register", "shared"]))
    code.emit(f"wp.tile_assign({tile.name}, {source}, offset={offset})")


def sum_window(code, tile):
    offset, shape = _window(code, tile, uniform=True)
    code.emit(f"acc += wp.tile_sum(wp.tile_view({tile.name}, offset={offset}, shape={shape}))[0]")


def add_whole(code, tile):
    code.emit(f"{tile.name} += {load(code, tile.shape, 'register')}")


def reduce(code, tile):
    operand = code.rng.choice([tile.name, "wp.tile(2.0 * src[b, lane])"])
    code.emit(f"acc += wp.{code.rng.choice(['tile_sum', 'tile_max', 'tile_min'])}({operand})[0]")


def load_another(code, tile):
    """It has no name, since Warp would merge a name after a branch, and so copy a tile that was never loaded."""
    code.emit(f"acc += {load(code, (24,))}[lane % 24]")


def native_barrier(code, tile):
    code.emit(code.native(code.rng.choice(["WP_TILE_SYNC();", "__syncthreads();"])))


THROUGH_VIEWS = [read_through_view, read_through_row, read_through_slice, read_through_two_views]
READS = [read, read, extract, guarded_read, guarded_read, *THROUGH_VIEWS]
ELEMENT_WRITES = [write, write, add, scatter, masked_scatter_add, add_by_one_lane]
WITH_BARRIER = [*ELEMENT_WRITES, assign_window, sum_window, add_whole, reduce, load_another, native_barrier]
# The adjoint of a write by several lanes to one element is a race, and that of a read has a barrier.
WITH_BARRIER_BACKWARD = [read, read, extract, read_through_view, masked_scatter_add, assign_window, sum_window]
