"""Statements that call Warp's tile builtins. Each function here writes one use into a scope."""

import math
from dataclasses import dataclass
from functools import partial

from tests.oracle.generator.operands import any_tile, bind_view, constant, new_tile, operand, two_alike
from tests.oracle.generator.program import FLOATS, NUMBERS, SCALARS

INTS = ("wp.int32",)


@dataclass(frozen=True)
class Operation:
    write: object
    needs_arguments: bool  # the kernel's arrays or `mode`, which a scalar function lacks


# Keyed by the builtin that the statement is there to call.
OPERATIONS = {}


def covers(*builtins, needs_arguments=False):
    def register(write):
        for builtin in builtins:
            OPERATIONS[builtin] = Operation(partial(write, builtin=builtin), needs_arguments)
        return write

    return register


def storage(scope):
    return f'storage="{scope.pick(("shared", "register"))}"'


def coordinates(scope, tile):
    return ", ".join(str(scope.pick((0, extent - 1))) for extent in tile.shape)


def slip(scope):
    """Now and then, a constant that a programmer got wrong."""
    return scope.pick((-1, 1, 40)) if scope.chance(8) else 0


@covers("tile_zeros", "tile_ones", "tile_empty", "tile_full", "tile_from_thread")
def filled(scope, builtin):
    dtype = scope.dtype(SCALARS) if builtin in ("tile_ones", "tile_from_thread") else scope.dtype()
    shape = scope.program.shape()
    contents = {
        "tile_full": f"value={constant(dtype)}, dtype={dtype}",
        "tile_from_thread": f"value={constant(dtype)}, thread_idx=0",
    }.get(builtin, f"dtype={dtype}")
    scope.bind(f"wp.{builtin}(shape={shape}, {contents}, {storage(scope)})", dtype, shape)


@covers("tile_randi", "tile_randf")
def random(scope, builtin):
    shape, dtype = scope.program.shape(), "wp.int32" if builtin == "tile_randi" else "wp.float32"
    scope.bind(f"wp.{builtin}(shape={shape}, rng=wp.rand_init(7), {storage(scope)})", dtype, shape)


@covers("tile_arange")
def arange(scope, builtin):
    (size,) = scope.program.shape(ranks=(1,))
    scope.bind(f"wp.tile_arange({size}, dtype=wp.int32, {storage(scope)})", "wp.int32", (size,))


@covers("tile_load", "tile_store", needs_arguments=True)
def round_trip(scope, builtin):
    dtype, shape = scope.dtype(), scope.program.shape()
    array = scope.program.array(dtype, shape)
    tile = scope.bind(f"wp.tile_load({array}, shape={shape}, {storage(scope)})", dtype, shape)
    scope.emit(f"wp.tile_store({array}, {tile})")


def indices(scope, extent):
    """Kept out of the scope's tiles, so that nothing changes them."""
    name = scope.program.name("indices")
    scope.emit(f"{name} = wp.tile_arange({extent}, dtype=wp.int32)")
    return name


@covers("tile_load_indexed", "tile_store_indexed", "tile_atomic_add_indexed", "tile_atomic_add", needs_arguments=True)
def global_memory(scope, builtin):
    tile = any_tile(scope, NUMBERS)
    array = scope.program.array(tile.dtype, tile.shape)
    arguments = array if builtin == "tile_atomic_add" else f"{array}, {indices(scope, tile.shape[0])}"
    if builtin == "tile_store_indexed":
        scope.emit(f"wp.{builtin}({arguments}, {tile})")
    else:
        rest = f"shape={tile.shape}, {storage(scope)}" if builtin == "tile_load_indexed" else tile
        scope.bind(f"wp.{builtin}({arguments}, {rest})", tile.dtype, tile.shape)


@covers("tile_slice_indexed")
def gather(scope, builtin):
    tile = any_tile(scope, ranks=(2,))
    scope.bind(f"{tile}[{indices(scope, tile.shape[0])}, :]", tile.dtype, tile.shape)


@covers("tile_view")
def window(scope, builtin):
    tile = any_tile(scope)
    offset = tuple(scope.pick((0, extent // 2)) for extent in tile.shape)
    first, *rest = (extent - start for extent, start in zip(tile.shape, offset, strict=True))
    shape = (first + abs(slip(scope)), *rest)
    bind_view(scope, f"wp.tile_view({tile}, offset={offset}, shape={shape})", tile, shape)


@covers("tile_squeeze")
def squeeze(scope, builtin):
    shape = scope.program.shape(ranks=(1, 2))
    tile = operand(scope, scope.dtype(), (1, *shape))
    bind_view(scope, f"wp.tile_squeeze({tile}, axis=(0,))", tile, shape)


@covers("tile_reshape")
def flatten(scope, builtin):
    tile = any_tile(scope, dense=True)
    bind_view(scope, f"wp.tile_reshape({tile}, shape=(-1,))", tile, (math.prod(tile.shape),), dense=True)


@covers("tile_transpose")
def transpose(scope, builtin):
    tile = any_tile(scope, ranks=(2,))
    bind_view(scope, f"wp.tile_transpose({tile})", tile, tile.shape[::-1])


@covers("tile_broadcast")
def broadcast(scope, builtin):
    tile = any_tile(scope, ranks=(1, 2, 3))
    shape = (scope.pick((2, 3, 8)), *tile.shape)
    bind_view(scope, f"wp.tile_broadcast({tile}, shape={shape})", tile, shape)


@covers("tile_astype")
def convert(scope, builtin):
    tile, dtype = any_tile(scope, SCALARS), scope.dtype(SCALARS)
    scope.bind(f"wp.tile_astype({tile}, dtype={dtype})", dtype, tile.shape)


@covers("tile_assign")
def paste(scope, builtin):
    target = any_tile(scope)
    shape = tuple(scope.pick((extent, (extent + 1) // 2)) for extent in target.shape)
    source = operand(scope, target.dtype, shape)
    first, *rest = (whole - part for whole, part in zip(target.shape, shape, strict=True))
    scope.emit(f"wp.tile_assign({target}, {source}, offset={(first + abs(slip(scope)), *rest)})")


@covers("tile", "untile")
def per_thread(scope, builtin):
    tile = scope.bind("wp.tile(1.0)", "wp.float32", (scope.program.block_dim,))
    if builtin == "untile":
        scope.use(f"wp.untile({tile})")


@covers("tile_extract", "len")
def extract(scope, builtin):
    tile = any_tile(scope)
    if builtin == "len":
        scope.use(f"len({tile})")
    elif tile.shared and len(tile.shape) == 1:
        scope.use(f"wp.tile_extract({tile}, {tile.shape[0] - 1 + abs(slip(scope))})")
    else:
        scope.use(f"{tile}[{coordinates(scope, tile)}]")


@covers("tile_scatter_add", "tile_scatter_masked")
def scatter(scope, builtin):
    tile = any_tile(scope, SCALARS)
    index = ", ".join(map(str, (slip(scope), *(extent - 1 for extent in tile.shape[1:]))))
    scope.emit(f"wp.{builtin}({tile}, {index}, {constant(tile.dtype)}, True)")


SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "bit_and": "&", "bit_or": "|", "bit_xor": "^"}
IN_PLACE = [name for name in SYMBOLS if name not in ("mul", "div")]


def dtypes_for(builtin):
    return INTS if "bit" in builtin else FLOATS if builtin in ("mul", "div") else NUMBERS


@covers("assign", *(f"tile_{name}_inplace" for name in IN_PLACE))
def update_element(scope, builtin):
    tile = any_tile(scope, dtypes_for(builtin))
    symbol = SYMBOLS.get(builtin.removeprefix("tile_").removesuffix("_inplace"), "")
    scope.emit(f"{tile}[{coordinates(scope, tile)}] {symbol}= {constant(tile.dtype)}")


@covers(*(f"{name}_inplace" for name in IN_PLACE))
def update_tile(scope, builtin):
    left, right = two_alike(scope, dtypes_for(builtin))
    scope.emit(f"{left} {SYMBOLS[builtin.removesuffix('_inplace')]}= {right}")


@covers(*SYMBOLS)
def arithmetic(scope, builtin):
    left, right = two_alike(scope, dtypes_for(builtin))
    if builtin in ("mul", "div") and scope.chance(2):
        right = constant(left.dtype)
    scope.bind(f"{left} {SYMBOLS[builtin]} {right}", left.dtype, left.shape)


@covers("neg")
def negate(scope, builtin):
    tile = any_tile(scope, NUMBERS)
    scope.bind(f"-{tile}", tile.dtype, tile.shape)


@covers("tile_map")
def elementwise(scope, builtin):
    left, right = two_alike(scope, SCALARS)
    scope.bind(f"wp.tile_map({scope.pick((f'wp.abs, {left}', f'wp.max, {left}, {right}'))})", left.dtype, left.shape)


@covers("tile_sum", "tile_reduce", "tile_min", "tile_max", "tile_argmin", "tile_argmax")
def reduce(scope, builtin):
    tile = any_tile(scope, SCALARS)
    arguments = f"wp.max, {tile}" if builtin == "tile_reduce" else tile
    if builtin in ("tile_sum", "tile_reduce") and len(tile.shape) in (2, 3) and scope.chance(2):
        scope.bind(f"wp.{builtin}({arguments}, axis=0)", tile.dtype, tile.shape[1:])
    else:
        scope.bind(f"wp.{builtin}({arguments})", "wp.int32" if "arg" in builtin else tile.dtype, (1,))


@covers("tile_scan_inclusive", "tile_scan_exclusive", "tile_scan_max_inclusive", "tile_scan_min_inclusive")
def scan(scope, builtin):
    tile = any_tile(scope, ("wp.float32", "wp.int32"), ranks=(1, 2))
    scope.bind(f"wp.{builtin}({tile})", tile.dtype, tile.shape)


@covers("tile_dot", "tile_axpy")
def vector_algebra(scope, builtin):
    left, right = two_alike(scope, FLOATS)
    if builtin == "tile_dot":
        scope.bind(f"wp.tile_dot({left}, {right})", left.dtype, (1,))
    else:
        scope.emit(f"wp.tile_axpy({constant(left.dtype)}, {left}, {right})")


@covers("tile_sort")
def sort(scope, builtin):
    keys = any_tile(scope, ("wp.float32", "wp.int32"), ranks=(1,))
    scope.emit(f"wp.tile_sort({keys}, {operand(scope, scope.dtype(SCALARS), keys.shape)})")


@covers("tile_stack", "tile_stack_push", "tile_stack_pop", "tile_stack_clear", "tile_stack_count")
def stack(scope, builtin):
    name, dtype = scope.program.name("stack"), scope.dtype()
    scope.emit(f"{name} = wp.tile_stack(capacity={scope.pick((8, 3, 65))}, dtype={dtype})")
    if builtin == "tile_stack_push":
        scope.emit(f"wp.tile_stack_push({name}, {constant(dtype)}, True)")
    elif builtin == "tile_stack_pop":
        scope.emit(f"{name}_top, {name}_slot = wp.tile_stack_pop({name})")
    elif builtin != "tile_stack":
        scope.emit(f"wp.{builtin}({name})")


QUERIES = {
    "tile_bvh_query_aabb": "tile_bvh_query_next",
    "tile_bvh_query_ray": "tile_bvh_query_next",
    "tile_mesh_query_aabb": "tile_mesh_query_aabb_next",
    "bvh_query_aabb_tiled": "bvh_query_next_tiled",
    "bvh_query_ray_tiled": "bvh_query_next_tiled",
    "mesh_query_aabb_tiled": "mesh_query_aabb_next_tiled",
}


@covers(*QUERIES, needs_arguments=True)
def spatial_query(scope, builtin):
    geometry, query = "mesh" if "mesh" in builtin else "bvh", scope.program.name("query")
    scope.program.geometry.add(geometry)
    scope.emit(f"{query} = wp.{builtin}({geometry}, wp.vec3(-1.0), wp.vec3(2.0))")
    scope.use(f"wp.tile_query_valid({query})")
    scope.bind(f"wp.{QUERIES[builtin]}({query})", "wp.int32", (scope.program.block_dim,))


def square(scope):
    size = scope.pick((4, 2, 3, 8, 16))
    return operand(scope, scope.dtype(FLOATS), (size, size))


@covers("tile_diag_add")
def add_diagonal(scope, builtin):
    matrix = square(scope)
    diagonal = operand(scope, matrix.dtype, matrix.shape[:1])
    scope.bind(f"wp.tile_diag_add({matrix}, {diagonal})", matrix.dtype, matrix.shape, shared=True, dense=matrix.dense)


@covers("tile_matmul")
def matmul(scope, builtin):
    # On CUDA a parameter is multiplied with its annotated strides, which a CPU run cannot show.
    left = any_tile(scope, FLOATS, ranks=(2,), own=True)
    right = operand(scope, left.dtype, (left.shape[1], scope.pick((4, 1, 8))), own=True)
    shape = (left.shape[0], right.shape[1])
    if scope.chance(2):
        scope.emit(f"wp.tile_matmul({left}, {right}, {operand(scope, left.dtype, shape, own=True)})")
    else:
        scope.bind(f"wp.tile_matmul({left}, {right})", left.dtype, shape, shared=True)


@covers("tile_cholesky", "tile_cholesky_inplace", "tile_lu", "tile_ldlt")
def factor(scope, builtin):
    matrix = square(scope)
    call = f"wp.{builtin}({matrix})"
    if builtin == "tile_cholesky":
        scope.bind(call, matrix.dtype, matrix.shape, shared=True, dense=matrix.dense)
    elif builtin == "tile_cholesky_inplace":
        scope.emit(call)
    else:
        name = scope.program.name("factors")
        scope.emit(f"{name}, {name}_pivots, {name}_info = {call}")
        scope.use(f"-{name}")


@covers(*(f"tile_{kind}_solve{end}" for kind in ("cholesky", "lower", "upper") for end in ("", "_inplace")))
def solve(scope, builtin):
    matrix = square(scope)
    sides = operand(scope, matrix.dtype, (matrix.shape[0], *scope.pick(((), (2,), (5,)))))
    call = f"wp.{builtin}({matrix}, {sides})"
    if builtin.endswith("inplace"):
        scope.emit(call)
    else:
        scope.bind(call, sides.dtype, sides.shape, shared=True, dense=sides.dense)


@covers("tile_fft", "tile_ifft")
def fft(scope, builtin):
    # Warp's own transform takes the same workspace on the CPU as on CUDA. MathDx's is known only on CUDA.
    scope.program.options["enable_mathdx_fft"] = False
    shape = (scope.pick((1, 2)), scope.program.block_dim * scope.pick((2, 4)))
    signal = new_tile(scope, scope.pick(("wp.vec2f", "wp.vec2d")), shape, shared=False)
    scope.emit(f"wp.{builtin}({signal})")
    scope.read_tiles(len(scope.tiles) - 1)  # before anything can promote it, which Warp refuses
