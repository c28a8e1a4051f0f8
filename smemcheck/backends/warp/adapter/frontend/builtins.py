"""This table describes every builtin that takes or makes a tile, as the CUDA headers of Warp 1.10 to 1.20.1 have it.

A test compares this table with the installed Warp. An operation on tiles that it lacks is reported as unchecked.
"""

import functools

from smemcheck.backends.warp.adapter.frontend.defects import BARRIER_ADDED_IN
from smemcheck.backends.warp.adapter.releases import Release
from smemcheck.backends.warp.reach import builtin_reaches_shared
from smemcheck.ir.builtin import EVERY_TILE, RESULT, Builtin, Distribution, StaticKind, Step

_BARRIER = Step("barrier")
_BETWEEN_WARPS = Step("barrier", least_threads=33)
_SET = Step("set")


def _read(operand: str = EVERY_TILE, distribution: Distribution = "each") -> Step:
    return Step("read", operand, distribution)


def _write(operand: str, distribution: Distribution = "each") -> Step:
    return Step("write", operand, distribution)


def _update(operand: str, distribution: Distribution = "each") -> Step:
    return Step("update", operand, distribution)


_FILL = Builtin("fill", (_SET,))
_MAP = Builtin("map", (_read(), _SET), "if-shared")
_BITWISE = _MAP._replace(adjoint_barrier="never")
_IN_PLACE = Builtin("map", (_read(), Step("barrier", "a"), _write("a"), Step("barrier", "a")))
_COPY = Builtin("map", (Step("barrier", RESULT), _read(), _SET), "if-shared", trait="copies")
_ELEMENT_UPDATE = Builtin("update", (_BARRIER,))
_REDUCTION = Builtin("reduce", (_read(), _BETWEEN_WARPS, _SET), static="reduction")
_SOLVE = Builtin("collective", adjoint_barrier="never", static="solver")
_FACTOR = Builtin("collective", (_BARRIER, _read("A", "diagonal"), _SET), "always", "solver")
_QUERY = Builtin("plain", (_BARRIER,), static="tiled-query")
_QUERY_NEXT = Builtin("collective", (_BARRIER, _SET))


def _solve(matrix: str, side: str) -> Builtin:
    return _SOLVE._replace(steps=(_BARRIER, _read(side), _read(matrix, "diagonal"), _SET), bare=(matrix,))


def _solve_in_place(matrix: str, side: str) -> Builtin:
    steps = (_BARRIER, _read(matrix, "diagonal"), _update(side, "any"), _BARRIER)
    return _SOLVE._replace(steps=steps, bare=(matrix, side))


def _matmul(*before: Step) -> Builtin:
    steps = (*before, _read("a", "any"), _read("b", "any"), _update("out", "any"), _write(RESULT, "any"), _BARRIER)
    return Builtin("collective", steps, "always", bare=("a", "b", "out"))


_BY_NAMES = {
    "tile_empty": Builtin("empty"),
    "tile_zeros tile_ones tile_full tile_randi tile_randf tile_arange": _FILL,
    "tile_from_thread": Builtin("fill", (_BARRIER, _SET), static="broadcast"),
    "tile": Builtin("lanes", (_SET,)),
    "untile": Builtin("untile", (_read(),), "if-shared"),
    "tile_load": Builtin("load", (_SET,)),
    "tile_store": Builtin("store", (_read("t", "wide"),), "if-shared"),
    "tile_atomic_add": Builtin("store", (_read("t"), _SET), "if-shared"),
    "tile_load_indexed": Builtin("map", (_read("indices", "indices"), _SET)),
    "tile_store_indexed": Builtin("store", (_read("t"), _read("indices", "indices")), "if-shared"),
    "tile_atomic_add_indexed": Builtin("store", (_read("t"), _read("indices", "indices"), _SET), "if-shared"),
    "tile_slice_indexed": Builtin("map", (_SET,), "always"),
    "tile_view": Builtin("view"),
    "tile_transpose": Builtin("transpose", adjoint_barrier="always"),
    "tile_reshape": Builtin("reshape"),
    "tile_broadcast": Builtin("broadcast"),
    "tile_squeeze": Builtin("squeeze"),
    "tile_extract": Builtin("read", adjoint_barrier="if-shared", static="extract"),
    "assign tile_scatter_masked": Builtin("write", (_BARRIER,), "always"),
    "tile_scatter_add": _ELEMENT_UPDATE._replace(adjoint_barrier="always"),
    "tile_add_inplace tile_sub_inplace tile_bit_xor_inplace": _ELEMENT_UPDATE,
    "tile_bit_and_inplace tile_bit_or_inplace": _ELEMENT_UPDATE._replace(trait="idempotent"),
    "tile_assign": Builtin("window", (_read("src"), Step("barrier", "src"), _write("dst"), _BARRIER), "always"),
    "add": _MAP._replace(trait="adds"),
    "sub mul div neg tile_map tile_astype": _MAP,
    "bit_and bit_or bit_xor": _BITWISE,
    "add_inplace": _IN_PLACE._replace(adjoint_barrier="if-shared", trait="adds"),
    "sub_inplace": _IN_PLACE._replace(adjoint_barrier="if-shared"),
    "bit_and_inplace bit_or_inplace bit_xor_inplace": _IN_PLACE,
    "copy": _COPY,
    "where select": Builtin("map", (_SET,), "if-shared", trait="merges"),  # which side it reads is not followed
    "tile_axpy": Builtin("map", (_read("src"), _update("dest"), _BARRIER), "always", "reduction-in-adjoint"),
    "tile_diag_add": Builtin("collective", (_BARRIER, _read(), _SET)),
    "tile_sum tile_dot": _REDUCTION._replace(adjoint_barrier="always"),
    "tile_min tile_max tile_reduce": _REDUCTION,
    "tile_argmin tile_argmax": _REDUCTION._replace(steps=(_read(), _BARRIER, _SET)),
    "tile_scan_inclusive tile_scan_exclusive tile_scan_max_inclusive tile_scan_min_inclusive": Builtin(
        "map", (_BARRIER, _read(), _BARRIER, _SET), static="scan"
    ),
    "tile_sort": Builtin(
        "collective",
        (_read(), _BARRIER, _write("keys", "any"), _write("values", "any"), _BARRIER),
        static="sort",
        bare=("keys", "values"),
        trait="permutes",
    ),
    "tile_matmul": _matmul(_BARRIER),
    "tile_cholesky tile_lu tile_ldlt": _FACTOR,
    "tile_cholesky_inplace": _SOLVE._replace(
        steps=(_BARRIER, _read("A", "diagonal"), _BARRIER, _write("A", "any"), _BARRIER), bare=("A",)
    ),
    "tile_cholesky_solve": _solve("L", "y"),
    "tile_lower_solve": _solve("L", "y")._replace(adjoint_barrier="always"),
    "tile_upper_solve": _solve("U", "z"),
    "tile_cholesky_solve_inplace tile_lower_solve_inplace": _solve_in_place("L", "y"),
    "tile_upper_solve_inplace": _solve_in_place("U", "z"),
    "tile_fft tile_ifft": Builtin("collective", (_BARRIER,), "always"),
    "tile_bvh_query_aabb tile_bvh_query_ray tile_mesh_query_aabb": _QUERY,
    "bvh_query_aabb_tiled bvh_query_ray_tiled mesh_query_aabb_tiled": _QUERY,
    "tile_bvh_query_next tile_mesh_query_aabb_next bvh_query_next_tiled mesh_query_aabb_next_tiled": _QUERY_NEXT,
    "tile_stack": Builtin("stack", (_BARRIER,)),
    "tile_stack_push": Builtin("push", (_BARRIER,)),
    "tile_stack_pop": Builtin("pop", (_BARRIER,)),
    "tile_stack_clear": Builtin("clear", (_BARRIER,)),
    "tile_stack_count tile_query_valid": Builtin("plain"),
    "len": Builtin("plain", trait="measures"),
    "print": Builtin("plain", static="print"),
}
# Forms that share a name with another.
_REBIND = Builtin(
    "rebind", (Step("barrier", "dest"), _read("src"), _write("dest"), Step("barrier", "dest")), "if-shared"
)
_AXIS_REDUCTION = Builtin("axis-reduce", (_read("a", "any"), _BARRIER, _SET), static="reduction")


@functools.cache
def table_of(release: Release) -> dict[str, Builtin]:
    table = {name: builtin for names, builtin in _BY_NAMES.items() for name in names.split()}
    if release < BARRIER_ADDED_IN["tile_matmul"]:
        table["tile_matmul"] = _matmul()
    if release < BARRIER_ADDED_IN["assign"]:
        table["assign"] = table["assign"]._replace(adjoint_barrier="never")
    if release < BARRIER_ADDED_IN["tile_assign"]:
        table["tile_assign"] = table["tile_assign"]._replace(steps=(_read("src"), _write("dst"), _BARRIER))
    return table


def static_outside_table(name: str) -> StaticKind:
    if not builtin_reaches_shared(name):
        return "none"
    return "unknown" if "tile" in name else "none" if "next" in name else "query"


def describe(name: str, parameters: tuple[str, ...], release: Release, *, is_mathdx: bool) -> Builtin | None:
    """Describe the overload with these `parameters`. `is_mathdx` is whether MathDx carries out this call."""
    builtin = table_of(release).get(name)
    if name == "assign" and len(parameters) == 2:
        return _REBIND
    if builtin is None:
        return None
    if builtin.role == "reduce" and "axis" in parameters:
        return _AXIS_REDUCTION._replace(adjoint_barrier=builtin.adjoint_barrier)
    if name != "tile_sort" and not is_mathdx:
        return builtin._replace(bare=())  # Warp's own code follows the strides
    return builtin
