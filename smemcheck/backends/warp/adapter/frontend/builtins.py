"""This table describes every builtin that takes or makes a tile, as the CUDA headers of Warp 1.10 to 1.20.1 have it.

A row is exact before its first barrier and after its last, where it can race with its neighbours. In between, it says
only what is read and written. `tests/oracle/builtins` holds each row against an execution of Warp's own code. That has
no MathDx, so the rows for MathDx rest on the barriers that Warp puts around its calls.

An operation on tiles that the table lacks is reported as unchecked.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from smemcheck.backends.warp.adapter.frontend import defects
from smemcheck.backends.warp.adapter.frontend.defects import BARRIER_ADDED_IN
from smemcheck.backends.warp.adapter.releases import Release
from smemcheck.backends.warp.reach import builtin_reaches_shared
from smemcheck.ir.builtin import (
    BVH_FLAG,
    EVERY_TILE,
    MESH_FLAG,
    RESULT,
    SCRATCH,
    STACK_COUNT,
    STACK_ITEMS,
    WORKSPACE,
    Builtin,
    Distribution,
    Region,
    StaticKind,
    Step,
)
from smemcheck.ir.values import TileType
from smemcheck.model.gpus import WARP_SIZE


class Form(NamedTuple):
    """This is what decides which of a builtin's paths a call takes."""

    release: Release
    constants: Mapping[str, object]  # for each parameter of the overload; None where it is no constant
    tiles: tuple[TileType, ...]  # the operands
    has_mathdx: bool = False
    is_on_mesh: bool = False  # its query is of a mesh, and not of a BVH


Row = Builtin | Callable[[Form], Builtin]

_BARRIER = Step("barrier")
_SET = Step("set")
_SORTS_IN_PARTIAL_WARPS_FROM = (1, 19)
_ONE_THREAD_TAKES_ROOTS_FROM = (1, 20)  # in a Cholesky factorization of float64


def _read(operand: str = EVERY_TILE, distribution: Distribution = "each", region: Region = "whole") -> Step:
    return Step("read", operand, distribution, region)


def _write(operand: str, distribution: Distribution = "each", region: Region = "whole") -> Step:
    return Step("write", operand, distribution, region)


def _update(operand: str, distribution: Distribution = "each", region: Region = "whole") -> Step:
    return Step("update", operand, distribution, region)


def _either(test: Callable[[int], bool], then: Sequence[Step], otherwise: Sequence[Step] = ()) -> tuple[Step, ...]:
    """Choose by block_dim, which the interpreter may vary for one build."""
    return (
        *(step._replace(only_at=test) for step in then),
        *(step._replace(only_at=lambda block_dim: not test(block_dim)) for step in otherwise),
    )


_FILL = Builtin("fill", (_SET,))
_MAP = Builtin("map", (_read(), _SET), "if-shared")
_IN_PLACE = Builtin("map", (_read(), Step("barrier", "a"), _write("a"), Step("barrier", "a")))
_ELEMENT_UPDATE = Builtin("update", (_BARRIER,))
_REDUCTION = Builtin(
    "reduce", (_read(), *_either(lambda block_dim: block_dim > WARP_SIZE, [_BARRIER]), _SET), static="reduction"
)
_INDEXED = (_read("t"), _read("indices", "indices"))


def _store(form: Form) -> Builtin:
    distribution: Distribution = "wide" if form.release >= defects.STORE_FOLLOWS_STRIDES_FROM else "packed"
    return Builtin("store", (_read("t", distribution),), "if-shared")


def _assign(form: Form) -> Builtin:
    if len(form.constants) == 2:  # of a whole variable, which a loop carries
        barrier = Step("barrier", "dest")
        return Builtin("rebind", (barrier, _read("src"), _write("dest"), barrier), "if-shared")
    return Builtin("write", (_BARRIER,), "always" if form.release >= BARRIER_ADDED_IN["assign"] else "never")


def _window(form: Form) -> Builtin:
    staging = (Step("barrier", "src"),) if form.release >= BARRIER_ADDED_IN["tile_assign"] else ()
    return Builtin("window", (_read("src"), *staging, _write("dst"), _BARRIER), "always")


def _merge(form: Form) -> Builtin:
    """Of two shared tiles it passes on a pointer. Otherwise the chosen one goes through registers."""
    waits = (Step("barrier", RESULT),) if all(each.shared for each in form.tiles) else ()
    return Builtin("map", (*waits, _read(), _SET), "if-shared", trait="merges")


def _reduce(form: Form) -> Builtin:
    shape, axis = form.tiles[0].shape, form.constants.get("axis")
    if not isinstance(axis, int) or len(shape) == 1:
        return _REDUCTION
    steps: tuple[Step, ...]
    if shape[axis] in defects.WARP_PER_OUTPUT:
        # Only here do other threads write the static scratch than read it, with no barrier before.
        steps = (_read("a", "warp-per-output"), _write(SCRATCH, "warp-leaders"), _BARRIER, _read(SCRATCH))
    elif shape[axis] <= WARP_SIZE:
        steps = (_read("a", "thread-per-output"), _BARRIER)
    else:
        steps = (_read("a", "block-per-output", "first-output"), _BARRIER, _read("a", "block-per-output"), _BARRIER)
    return Builtin("axis-reduce", (*steps, _SET), static="reduction")


def _sort(form: Form) -> Builtin:
    size = math.prod(form.tiles[0].shape)

    def lacks_warps(block_dim: int) -> bool:
        return form.release >= _SORTS_IN_PARTIAL_WARPS_FROM and block_dim % WARP_SIZE != 0

    rest = (_BARRIER, _write("keys", "any"), _write("values", "any"))
    usual: tuple[Step, ...]
    if size < WARP_SIZE:  # the first warp sorts it alone
        usual = (_read(), _write("keys"), _write("values"))
    elif form.tiles[0].itemsize == 4 and size > defects.RADIX_SORT_ABOVE:
        usual = (_BARRIER, _read(), *rest)
    else:
        usual = (_read(), *rest)
    steps = (*_either(lacks_warps, (_BARRIER, _read(EVERY_TILE, "any"), *rest), usual), _BARRIER)
    return Builtin("collective", steps, static="sort", bare=("keys", "values"), trait="permutes")


def _matmul(form: Form) -> Builtin:
    waits = (_BARRIER,) if form.release >= BARRIER_ADDED_IN["tile_matmul"] else ()
    skips_zero_beta = form.has_mathdx or form.release >= defects.ZERO_BETA_SKIPPED_FROM
    product = _update("out", "any") if "out" in form.constants else _write(RESULT, "any")
    steps = (*waits, _read("a", "any"), _read("b", "any"), product, _BARRIER)
    row = Builtin("collective", steps, "always", bare=_bare(form, "a", "b", "out"))
    return row._replace(trait="scales") if "beta" in form.constants and skips_zero_beta else row


def _bare(form: Form, *operands: str) -> tuple[str, ...]:
    return operands if form.has_mathdx else ()  # Warp's own code follows the strides


def _triangle(form: Form) -> Region:
    return "upper" if "U" in form.constants or form.constants.get("fill_mode") == "upper" else "lower"


def _factor(region: Region) -> Builtin:
    """It works on a copy of the whole matrix, of which only this region has any effect."""
    return Builtin("collective", (_BARRIER, _read("A", "any", region), _SET), "always", "solver")


def _factor_in_place(form: Form) -> Builtin:
    matrix, triangle = form.tiles[0], _triangle(form)

    def has_one_reader(block_dim: int) -> bool:
        is_large = block_dim > max(WARP_SIZE, matrix.shape[0])
        return is_large and matrix.itemsize == 8 and form.release >= _ONE_THREAD_TAKES_ROOTS_FROM

    first = _either(
        has_one_reader, [_update("A", "first-thread", "first-element")], [_read("A", "all-threads", "first-element")]
    )
    written = "whole" if form.constants.get("zero_opposite", True) else triangle
    steps = (_BARRIER, _read("A", "any", triangle), _BARRIER, _write("A", "any", written), _BARRIER)
    return Builtin("collective", steps if form.has_mathdx else first + steps, static="solver", bare=_bare(form, "A"))


def _solve(form: Form) -> Builtin:
    matrix, side = list(form.constants)[:2]
    steps = (_BARRIER, _read(side), _read(matrix, "any", _triangle(form)), _SET)
    return Builtin("collective", steps, static="solver", bare=_bare(form, matrix))


def _solve_in_place(form: Form) -> Builtin:
    matrix, side = list(form.constants)[:2]
    steps: tuple[Step, ...] = (_BARRIER, _read(matrix, "any", _triangle(form)), _update(side, "any"))
    if not form.has_mathdx:
        readers: Distribution = "first-thread" if len(form.tiles[1].shape) == 1 else "any"
        steps = (_read(matrix, readers, _triangle(form)), _update(side, "columns"))
    return Builtin("collective", (*steps, _BARRIER), static="solver", bare=_bare(form, matrix, side))


def _fft(form: Form) -> Builtin:
    return Builtin("collective", (_BARRIER,) if form.has_mathdx else (_write(WORKSPACE), _BARRIER), "always")


def _start_query(flag: str) -> Builtin:
    return Builtin("plain", (_write(flag, "first-thread"), _BARRIER), static="tiled-query")


def _test_query(form: Form) -> Builtin:
    return Builtin("plain", (_read(MESH_FLAG if form.is_on_mesh else BVH_FLAG, "all-threads"),))


def _with_adjoint_barrier(row: Callable[[Form], Builtin]) -> Row:
    return lambda form: row(form)._replace(adjoint_barrier="always")


_BY_NAMES: dict[str, Row] = {
    "tile_empty": Builtin("empty"),
    "tile_zeros tile_ones tile_full": _FILL,
    "tile_randi tile_randf": _FILL._replace(trait="random"),
    "tile_arange": _FILL._replace(trait="counts"),
    "tile_from_thread": Builtin("fill", (_BARRIER, _SET), static="broadcast"),
    "tile": Builtin("lanes", (_SET,)),
    "untile": Builtin("untile", (_read(),), "if-shared"),
    "tile_load": Builtin("load", (_SET,)),
    "tile_store": _store,
    "tile_atomic_add": Builtin("store", (_read("t"), _SET), "if-shared"),
    "tile_load_indexed": Builtin("map", (_read("indices", "indices"), _SET)),
    "tile_store_indexed": Builtin("store", _INDEXED, "if-shared"),
    "tile_atomic_add_indexed": Builtin("store", (*_INDEXED, _SET), "if-shared"),
    "tile_slice_indexed": Builtin("map", (_read("indices", "indices"), _read("t", "gathered"), _SET), "always"),
    "tile_view": Builtin("view"),
    "tile_transpose": Builtin("transpose", adjoint_barrier="always"),
    "tile_reshape": Builtin("reshape"),
    "tile_broadcast": Builtin("broadcast"),
    "tile_squeeze": Builtin("squeeze"),
    "tile_extract": Builtin("read", adjoint_barrier="if-shared", static="extract"),
    "assign": _assign,
    "tile_scatter_masked": Builtin("write", (_BARRIER,), "always"),
    "tile_scatter_add": _ELEMENT_UPDATE._replace(adjoint_barrier="always"),
    "tile_add_inplace tile_sub_inplace tile_bit_xor_inplace": _ELEMENT_UPDATE,
    "tile_bit_and_inplace tile_bit_or_inplace": _ELEMENT_UPDATE._replace(trait="idempotent"),
    "tile_assign": _window,
    "add": _MAP._replace(trait="adds"),
    "sub mul div neg tile_map tile_astype": _MAP,
    "bit_and bit_or bit_xor": _MAP._replace(adjoint_barrier="never"),
    "add_inplace": _IN_PLACE._replace(adjoint_barrier="if-shared", trait="adds"),
    "sub_inplace": _IN_PLACE._replace(adjoint_barrier="if-shared"),
    "bit_and_inplace bit_or_inplace bit_xor_inplace": _IN_PLACE,
    "copy": Builtin("map", (Step("barrier", RESULT), _read(), _SET), "if-shared", trait="copies"),
    "where select": _merge,
    "tile_axpy": Builtin("map", (_read("src"), _update("dest"), _BARRIER), "always", "reduction-in-adjoint"),
    "tile_diag_add": Builtin("map", (_BARRIER, _read(), _SET)),
    "tile_sum tile_dot": _with_adjoint_barrier(_reduce),
    "tile_min tile_max tile_reduce": _reduce,
    "tile_argmin tile_argmax": _REDUCTION._replace(steps=(_read(), _BARRIER, _SET)),
    "tile_scan_inclusive tile_scan_exclusive tile_scan_max_inclusive tile_scan_min_inclusive": Builtin(
        "map", (_BARRIER, _read(), _BARRIER, _SET), static="scan"
    ),
    "tile_sort": _sort,
    "tile_matmul": _matmul,
    "tile_lu": _factor("whole"),
    "tile_cholesky tile_ldlt": lambda form: _factor(_triangle(form)),
    "tile_cholesky_inplace": _factor_in_place,
    "tile_cholesky_solve tile_upper_solve": _solve,
    "tile_lower_solve": _with_adjoint_barrier(_solve),
    "tile_cholesky_solve_inplace tile_lower_solve_inplace tile_upper_solve_inplace": _solve_in_place,
    "tile_fft tile_ifft": _fft,
    "tile_bvh_query_aabb tile_bvh_query_ray bvh_query_aabb_tiled bvh_query_ray_tiled": _start_query(BVH_FLAG),
    "tile_mesh_query_aabb mesh_query_aabb_tiled": _start_query(MESH_FLAG),
    "tile_bvh_query_next tile_mesh_query_aabb_next bvh_query_next_tiled mesh_query_aabb_next_tiled": Builtin(
        "collective", (_BARRIER, _SET)
    ),
    "tile_query_valid": _test_query,
    "tile_stack": Builtin("stack", (_write(STACK_COUNT, "first-thread"), _write(STACK_ITEMS), _BARRIER)),
    "tile_stack_push": Builtin("push", (_BARRIER,)),
    "tile_stack_pop": Builtin("pop", (_BARRIER,)),
    "tile_stack_clear": Builtin("clear", (_BARRIER,)),
    "tile_stack_count": Builtin("plain", (_read(STACK_COUNT, "all-threads"),)),
    "len": Builtin("plain", trait="measures"),
    "print": Builtin(
        "plain", (_read("value", "first-thread"), Step("barrier", "value", in_registers=True)), static="print"
    ),
}
TABLE = {name: row for names, row in _BY_NAMES.items() for name in names.split()}


def static_outside_table(name: str) -> StaticKind:
    if not builtin_reaches_shared(name):
        return "none"
    return "unknown" if "tile" in name else "none" if "next" in name else "query"


def describe(name: str, form: Form) -> Builtin:
    row = TABLE[name]
    return row if isinstance(row, Builtin) else row(form)
