"""Scenes around the builtins that share out their work in ways of their own."""

from tests.oracle.threads.generator import control
from tests.oracle.threads.generator.statements import barrier, load, loaded_tile, store


def _indices(code, size):
    name = code.let("order", f'wp.tile_load(table[b], shape=({size},), storage="shared")', "")
    code.forget(name)
    return name


def _readers(code, tile):
    """Each of these reads all of a tile with one axis, and gives a tile."""
    size, name = tile.shape[0], tile.name
    scan = code.rng.choice(["inclusive", "exclusive", "max_inclusive", "min_inclusive"])
    return [
        lambda: f"wp.tile_scan_{scan}({name})",
        lambda: f"wp.tile_reduce(wp.mul, {name} * 0.6)",
        lambda: f"wp.tile_astype(wp.tile_arg{scan[:3] if '_' in scan else 'max'}({name}), dtype=float)",
        lambda: f"wp.tile_dot({name}, {name})",
        lambda: f"wp.tile_map(wp.sin, {name})",
        lambda: f"wp.tile_sum(wp.tile_reshape({name}, shape=(4, {size // 4})), axis={size % 3 % 2})",
        lambda: f"wp.tile_broadcast({name}, shape=(1, {size}))[0] * 2.0",
        lambda: f"wp.tile_from_thread(shape=({size},), value={name}[lane % {size}], thread_idx=5)",
        lambda: f"wp.tile_load_indexed(src[b], indices={_indices(code, size)}, shape=({size},)) + {name}",
    ]


def _in_place(code, tile):
    """Each of these changes all of a tile with one axis."""
    size, name = tile.shape[0], tile.name
    return [
        lambda: f"wp.tile_sort({name}, {loaded_tile(code, tile.shape).name})",
        lambda: f"wp.tile_axpy(0.5, {load(code, tile.shape, 'register')}, {name})",
        lambda: f"{name} -= {load(code, tile.shape, 'register')}",
        lambda: f"wp.tile_assign({name}, wp.tile_arange({size}, dtype=float), offset=(0,))",
    ]


def _other_element(code, size):
    return code.rng.choice([f"(lane + 33) % {size}", f"{size - 1} - lane % {size}", "1"])


def _set_own_elements(code, tile):
    size = tile.shape[0]
    mask = f"lane < {min(size, code.block_dim)}"
    code.emit(f"wp.tile_scatter_masked({tile.name}, ({size - 1} - lane) % {size}, src[b, lane], {mask})")


def write_after_builtin(code):
    """Whether this needs the barrier depends on whether the builtin has one after its reads."""
    tile = loaded_tile(code, (code.rng.choice([8, 64, 100, 200]),))
    result = code.rng.choice(_readers(code, tile))()
    code.emit(f"wp.tile_store({code.output(1)}, {result})")
    barrier(code, "no barrier after a builtin")
    _set_own_elements(code, tile)
    store(code, tile)


def read_before_builtin(code):
    tile = loaded_tile(code, (code.rng.choice([8, 64, 100, 200]),))
    statement = code.rng.choice(_in_place(code, tile))()
    code.emit(f"acc += {tile.name}[{_other_element(code, tile.shape[0])}]")
    barrier(code, "no barrier before a builtin")
    code.emit(statement, f"acc += {tile.name}[{_other_element(code, tile.shape[0])}]")


def builtin_in_a_branch(code):
    tile = loaded_tile(code, (code.rng.choice([8, 64, 100]),))
    is_reader = code.chance(0.6)
    text = code.rng.choice(_readers(code, tile)[:4] if is_reader else _in_place(code, tile)[1:3])()
    with control.nested(code, 1, split=False):
        code.emit(f"acc += {text}[0]" if is_reader else text)
    store(code, tile)


def solver(code):
    side = code.rng.choice([4, 8])
    diagonal = f"wp.tile_full(shape=({side},), value=40.0, dtype=float)"
    matrix = code.tile(f"wp.tile_diag_add({loaded_tile(code, (side, side)).name}, {diagonal})", (side, side))
    factor, right = code.tile(f"wp.tile_cholesky({matrix.name})", matrix.shape), loaded_tile(code, (side,))
    name = code.rng.choice(["lower_solve", "cholesky_solve"])
    if code.chance(0.5):
        code.emit(f"acc += {right.name}[{_other_element(code, side)}]")
        barrier(code, "no barrier before a solve")
        code.emit(f"wp.tile_{name}_inplace({factor.name}, {right.name})")
    else:
        store(code, code.tile(f"wp.tile_{name}({factor.name}, {right.name})", right.shape))
        barrier(code, "no barrier after a solve")
        _set_own_elements(code, right)
    store(code, right)


def stack(code):
    """The lanes push, and the result is ignored, so a push onto a full stack is lost."""
    pushers = code.rng.choice([5, 20, code.block_dim])
    room = pushers - code.either("index: capacity of a stack", 0, 1)
    name = code.let("stack", f"wp.tile_stack(capacity={room}, dtype=float)", "")
    code.forget(name)
    code.emit(f"wp.tile_stack_push({name}, src[b, lane], lane < {pushers})")
    value, slot = code.name("v", "float"), code.name("at")
    code.emit(f"{value}, {slot} = wp.tile_stack_pop({name})", f"acc += wp.where({slot} >= 0, {value}, 0.0)")


def update_of_a_broadcast(code):
    row = loaded_tile(code, (code.rng.choice([8, 40]),))
    shape = (code.either("race: update of a broadcast", 1, 3), *row.shape)
    wide = code.tile(f"wp.tile_broadcast({row.name}, shape={shape})", shape)
    code.emit(f"{wide.name} += {load(code, shape, 'register')}")
    store(code, row)
