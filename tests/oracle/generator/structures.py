"""Everything around the builtins: aliases, branches, loops, and the ways that one function reaches another."""

from dataclasses import replace

from tests.oracle.generator.operands import any_tile, bind_view, new_tile, operand
from tests.oracle.generator.operations import OPERATIONS
from tests.oracle.generator.program import (
    BRANCH_DEPTH,
    EARLY_EXIT,
    NUMBERS,
    SHARED_ARGUMENTS,
    SHARED_PARAMETERS,
    Tile,
)

MAX_NESTING = 3
# Ways to write a structure, by name; those in the first group also suit a scalar function.
ANYWHERE, WITH_ARGUMENTS = {}, {}


def structure(group):
    def register(write):
        group[write.__name__] = write
        return write

    return register


def write_structure(scope, name):
    (ANYWHERE | WITH_ARGUMENTS)[name](scope)


def statements(scope, at_most=2):
    for _ in range(scope.pick(range(1, at_most + 1))):
        if scope.nesting < MAX_NESTING and scope.chance(2 + scope.nesting):
            write_structure(scope, scope.pick(ANYWHERE if scope.scalar else ANYWHERE | WITH_ARGUMENTS))
        else:
            usable = [name for name, use in OPERATIONS.items() if not (scope.scalar and use.needs_arguments)]
            OPERATIONS[scope.pick(name for name in usable if name in scope.program.builtins)].write(scope)


def promote(scope, tile):
    """Moving a tile to shared storage after it was made is what Warp's own sizing has most often missed."""
    if scope.chance(2):
        shape = (1,) * len(tile.shape)
        bind_view(scope, f"wp.tile_view({tile}, offset={(0,) * len(shape)}, shape={shape})", tile, shape)


@structure(ANYWHERE)
def alias(scope):
    tile = any_tile(scope)
    promote(scope, scope.bind(tile.name, tile.dtype, tile.shape, dense=tile.dense))


@structure(ANYWHERE)
def swap(scope):
    tile = any_tile(scope)
    other = operand(scope, tile.dtype, tile.shape)
    names = scope.program.name("t"), scope.program.name("t")
    scope.emit(f"{names[0]}, {names[1]} = {other}, {tile}")
    scope.tiles += [replace(other, name=names[0]), replace(tile, name=names[1])]


def condition(scope):
    scope.program.tests_mode = True
    return f"(mode & {1 << scope.branch_depth}) != 0"


@structure(WITH_ARGUMENTS)
def branch(scope):
    if scope.branch_depth == BRANCH_DEPTH:
        return statements(scope)
    for header in (f"if {condition(scope)}:", "else:")[: scope.pick((1, 2))]:
        with scope.block(header, branch=True):
            statements(scope)


def two_with_equal_strides(scope):
    """Expressions for two tiles that can be merged, and a description of either."""
    if scope.chance(2):
        parent = any_tile(scope)
        shape = tuple((extent + 1) // 2 for extent in parent.shape)
        offsets = [(0,) * len(shape), tuple(extent // 2 for extent in parent.shape)]
        views = [f"wp.tile_view({parent}, offset={offset}, shape={shape})" for offset in offsets]
        return views, (parent.dtype, shape), {"dense": False, "parameter": parent.parameter}
    dtype, shape = scope.dtype(), scope.program.shape()
    made = 'wp.tile_zeros(shape={}, dtype={}, storage="{}")'
    return [made.format(shape, dtype, scope.pick(("shared", "register"))) for _ in range(2)], (dtype, shape), {}


@structure(WITH_ARGUMENTS)
def merge(scope):
    (first, second), kind, known = two_with_equal_strides(scope)
    test = condition(scope) if scope.branch_depth < BRANCH_DEPTH else "mode >= 0"
    way = scope.pick((f"wp.where({test}, {first}, {second})", f"{first} if {test} else {second}", first))
    merged = scope.bind(way, *kind, **known)
    if way == first:
        with scope.block(f"if {test}:"):
            scope.emit(f"{merged} = {second}")
    promote(scope, merged)


@structure(ANYWHERE)
def unrolled_loop(scope):
    with scope.block(f"for {scope.program.name('i')} in range(2):"):
        statements(scope)


@structure(WITH_ARGUMENTS)
def dynamic_loop(scope):
    counter = scope.program.name("i")
    counted = scope.chance(3)
    if counted:
        scope.emit(f"{counter} = int(0)")
    with scope.block(f"while {counter} < 2:" if counted else f"for {counter} in range(mode, mode + 2):"):
        if counted:
            scope.emit(f"{counter} += 1")
        statements(scope)


@structure(WITH_ARGUMENTS)
def carried_through_loop(scope):
    (first, second), kind, known = two_with_equal_strides(scope)
    carried = scope.bind(first, *kind, **known)
    with scope.block(f"for {scope.program.name('i')} in range(mode, mode + 2):"):
        doubled = carried.dtype in NUMBERS and scope.chance(2)
        scope.emit(f"{carried} = {f'{carried} + {carried}' if doubled else second}")


@structure(WITH_ARGUMENTS)
def early_exit(scope):
    if scope.nesting == 0:
        scope.program.tests_mode = True
        with scope.block(f"if mode == {EARLY_EXIT}:"):
            scope.emit("return")


def define_helper(scope, body, parameters="", returned=()):
    name = scope.program.name("helper")
    body.read_tiles()
    if returned:
        body.emit(f"return {', '.join(map(str, returned))}")
    scope.program.define("@wp.func", f"{name}({parameters}{SHARED_PARAMETERS})", body)
    return name


def bind_results(scope, call, returned):
    # What a helper returns keeps the strides that the helper believed in.
    results = [replace(tile, name=scope.program.name("t"), parameter=False) for tile in returned]
    scope.emit(f"{', '.join(map(str, results))} = {call}" if results else call)
    scope.tiles += results
    for tile in results:
        promote(scope, tile)


def producer(scope, results):
    body = scope.callee()
    statements(body)
    returned = [any_tile(body) for _ in range(results)]
    return define_helper(scope, body, returned=returned), returned


@structure(WITH_ARGUMENTS)
def helper(scope):
    name, returned = producer(scope, scope.pick((1, 0, 1, 2)))
    for _ in range(scope.pick((1, 1, 2))):
        bind_results(scope, f"{name}({SHARED_ARGUMENTS})", returned)


@structure(WITH_ARGUMENTS)
def function_value(scope):
    name, returned = producer(scope, 1)
    if scope.chance(2):
        other = scope.program.name("function")
        scope.emit(f"{other} = {scope.pick((name, f'wp.static({name})'))}")
        return bind_results(scope, f"{other}({SHARED_ARGUMENTS})", returned)
    runner = define_helper(scope, scope.callee(), "function: wp.Function, ", [f"function({SHARED_ARGUMENTS})"])
    bind_results(scope, f"{runner}({name}, {SHARED_ARGUMENTS})", returned)


def consumer(scope, argument, annotation, dense):
    body = scope.callee()
    body.tiles.append(Tile("given", argument.dtype, argument.shape, dense=dense, parameter=True))
    OPERATIONS[scope.pick(("tile_view", "tile_broadcast", "tile_reshape", "tile_assign", "len"))].write(body)
    statements(body)
    returned = [scope.pick(body.tiles)] if scope.chance(2) else []
    name = define_helper(scope, body, f"given: {annotation}, ", returned)
    bind_results(scope, f"{name}({argument}, {SHARED_ARGUMENTS})", returned)
    if argument.shared and scope.chance(2):
        other = operand(scope, argument.dtype, argument.shape, shared=True)
        bind_results(scope, f"{name}({other}, {SHARED_ARGUMENTS})", returned)


@structure(WITH_ARGUMENTS)
def annotated_parameter(scope):
    tile = any_tile(scope, shared=True)
    storage = scope.pick(("", ', storage="shared"'))
    consumer(scope, tile, f"wp.tile(dtype={tile.dtype}, shape={tile.shape}{storage})", dense=True)


@structure(WITH_ARGUMENTS)
def generic_parameter(scope):
    tile = any_tile(scope)
    consumer(scope, tile, "Any", tile.dense)


def define_scalar(scope, decorator="@wp.func", parameters="x: float", last="return x", tiles=True):
    name, body = scope.program.name("scalar"), scope.callee(scalar=True)
    if tiles:
        new_tile(body, "wp.float32", scope.program.shape())
        statements(body)
        body.read_tiles()
    body.emit(last)
    scope.program.define(decorator, f"{name}({parameters})", body)
    return name


def customised(scope, gradient, replay):
    name = define_scalar(scope, tiles=not scope.chance(3))
    if replay:
        define_scalar(scope, f"@wp.func_replay({name})", tiles=not scope.chance(3))
    if gradient:
        define_scalar(scope, f"@wp.func_grad({name})", "x: float, adj: float", "wp.adjoint[x] += adj")
    return name


def any_scalar(scope):
    return customised(scope, scope.chance(4), scope.chance(4))


@structure(ANYWHERE)
def custom_gradient(scope):
    scope.use(f"{customised(scope, gradient=True, replay=scope.chance(3))}(1.0)")


@structure(ANYWHERE)
def custom_replay(scope):
    scope.use(f"{customised(scope, gradient=scope.chance(3), replay=True)}(1.0)")


@structure(ANYWHERE)
def grad_call(scope):
    scope.use(f"wp.grad({any_scalar(scope)})(1.0)")


@structure(ANYWHERE)
def call_in_while_test(scope):
    counter = scope.program.name("i")
    scope.emit(f"{counter} = float(0.0)")
    with scope.block(f"while {counter} < {any_scalar(scope)}(1.0):"):
        scope.emit(f"{counter} += 1.0")


@structure(ANYWHERE)
def map_callback(scope):
    # One element for each thread, so that the whole block reaches the callback's barriers together.
    tile = operand(scope, "wp.float32", (scope.program.block_dim,))
    scope.bind(f"wp.tile_map({any_scalar(scope)}, {tile})", tile.dtype, tile.shape)


@structure(WITH_ARGUMENTS)
def reduce_callback(scope):
    tile = operand(scope, "wp.float32", (scope.program.block_dim,))
    callback = define_scalar(scope, parameters="x: float, y: float", last="return x + y")
    scope.bind(f"wp.tile_reduce({callback}, {tile})", tile.dtype, (1,))


@structure(ANYWHERE)
def native_snippet(scope):
    def allocation():
        shape = f"wp::tile_shape_t<{scope.pick((8, 33, 500))}>, wp::tile_stride_t<1>"
        return f"auto scratch = wp::tile_alloc_empty<float, {shape}, false>(); scratch = x;"

    name = scope.program.name("native")
    snippets = f'"{allocation()} return x;", adj_snippet="{allocation() if scope.chance(2) else ""}"'
    scope.program.definitions.append(f"@wp.func_native({snippets})\ndef {name}(x: float) -> float: ...")
    scope.use(f"{name}(1.0)")
