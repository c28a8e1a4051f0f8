"""These lists say what Warp's builtins do. One that none names may do anything to its arguments and to memory."""

import re


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


VIEWS = _names("tile_view tile_transpose tile_broadcast tile_reshape tile_squeeze")
FILLS = _names("tile_zeros tile_ones tile_full tile_arange")
LOADS = _names("tile_load tile_load_indexed")
STORES = _names("tile_store tile_store_indexed tile_atomic_add tile_atomic_add_indexed")
SOLVES = _names("tile_cholesky tile_cholesky_solve tile_lower_solve tile_upper_solve")
SCATTERS = _names("tile_scatter_masked tile_scatter_add tile_stack_push")
# They compute from whole tiles alone, so no index or array can be out of bounds.
OF_WHOLE_TILES = FILLS | _names(
    """tile_sum tile_dot tile_min tile_max tile_argmin tile_argmax tile_reduce tile_map tile_astype tile_matmul
    tile_scan_inclusive tile_scan_exclusive tile_scan_max_inclusive tile_scan_min_inclusive"""
)
# Their result owns its data, in row-major order, whatever their operands' layout.
DENSE = OF_WHOLE_TILES | LOADS | _names("tile tile_empty tile_randf tile_randi tile_from_thread")
# Their adjoint reads no values, neither of the operands nor of the result.
LINEAR = FILLS | LOADS | STORES | _names("tile_sum tile_astype tile_extract")
GIVE_NO_TILE = _names("tile_extract tile_stack tile_stack_push tile_stack_pop tile_stack_count tile_query_valid")

# The tile operands that a builtin writes, by name and position.
WRITTEN: dict[str, dict[str, int]] = {
    **{name: {} for name in DENSE | VIEWS | STORES | SOLVES},
    **{name: {} for name in _names("untile tile_extract tile_diag_add tile_stack tile_stack_count")},
    **{name: {"s": 0} for name in _names("tile_stack_push tile_stack_pop tile_stack_clear")},
    "tile_scatter_masked": {"a": 0},
    "tile_scatter_add": {"a": 0},
    "tile_assign": {"dst": 0},
    "tile_axpy": {"dest": 2},
    "tile_matmul": {"out": 2},
    "tile_sort": {"keys": 0, "values": 1},
    "tile_cholesky_inplace": {"A": 0},
    "tile_cholesky_solve_inplace": {"y": 1},
    "tile_lower_solve_inplace": {"y": 1},
    "tile_upper_solve_inplace": {"z": 1},
}

# Any thread may call these with any arguments, and they cost next to nothing.
HARMLESS = _names("min max abs clamp where int float bool len block_dim static")
_MATH = _names(
    """tid range sign step nonzero sin cos tan asin acos atan atan2 sinh cosh tanh sqrt cbrt log log2 log10 exp pow erf
    round rint trunc floor ceil frac isfinite isnan isinf lerp smoothstep degrees radians add sub mul neg
    dot ddot outer cross skew length length_sq normalize transpose inverse determinant trace diag get_diag cw_mul cw_div
    identity quat_identity quat_inverse quat_rotate quat_rotate_inv quat_from_axis_angle quat_to_matrix
    transform_identity transform_point transform_vector transform_multiply transform_inverse transform_get_translation
    transform_get_rotation spatial_top spatial_bottom rand_init"""
)
RANDOM = _names("randi randu randf randn")  # they advance their first argument
_CONSTRUCTOR = re.compile(r"(u?int|b?float)\d+|(vec\d|mat\d\d|quat|transform|spatial_vector)u?[bsilhfd]?|vector|matrix")


def is_pure(name: str) -> bool:
    """Say whether it computes a value from its arguments, and does nothing else."""
    return name in HARMLESS or name in _MATH or bool(_CONSTRUCTOR.fullmatch(name))
