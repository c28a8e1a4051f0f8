"""Upper bounds on the static shared memory of Warp's builtins. They only decide whether a compile is needed."""

import math

from smemcheck.backends.warp.ir import VIEW_OPERATIONS, Operation

_WITHOUT_STATIC = VIEW_OPERATIONS | {
    f"tile_{name}"
    for name in "zeros ones empty full randi randf arange load load_indexed store store_indexed atomic_add "  # noqa: SIM905
    "atomic_add_indexed slice_indexed astype assign scatter_add scatter_masked add_inplace sub_inplace "
    "bit_and_inplace bit_or_inplace bit_xor_inplace axpy map query_valid stack stack_push stack_pop stack_clear "
    "stack_count diag_add matmul fft ifft".split()
}
_REDUCTIONS = {f"tile_{name}" for name in ("sum", "min", "max", "argmin", "argmax", "reduce", "dot")}
_SOLVERS = ("tile_cholesky", "tile_lower_solve", "tile_upper_solve", "tile_lu", "tile_ldlt")
_STACKLESS_QUERIES = ("hash_grid_", "mesh_query_point", "mesh_query_furthest", "mesh_query_ray", "tile_query")
_QUERY_STACK = 32 * 4  # bytes a thread
_PADDING = 32


def of(operation: Operation, block_dim: int, adjoint: bool) -> dict[object, int | None]:
    """Keyed as C++ instantiates: operations with one key share their static variables. None is no bound."""
    name = operation.name
    tiles = [value.tile for value in (*operation.operands, *operation.results) if value.tile]
    if operation.callee or name in _WITHOUT_STATIC or name in ("tile", "untile", "return"):
        return {}
    if "query" in name:
        if name.startswith(_STACKLESS_QUERIES) or ("next" in name and "tile" not in name):
            return {}
        return {name: 64 * _QUERY_STACK + 20 * block_dim + 256 if "tile" in name else _QUERY_STACK * block_dim + 16}
    if "tile" not in name and name != "print":
        return {}
    key = (name, *((tile.dtype, tile.shape, tile.strides, tile.shared, tile.owner) for tile in tiles))
    largest = max((tile.dense_bytes for tile in tiles), default=0)
    item = max((tile.itemsize for tile in tiles), default=0)
    warps = -(-block_dim // 32)
    if name in _REDUCTIONS:
        result = sum(value.tile.dense_bytes for value in operation.results if value.tile)
        # Each combining function instantiates the reduction anew, so these never share a key.
        return {operation: (warps + 2) * (item + 4) * (2 if adjoint else 1) + result + _PADDING}
    if name.startswith(_SOLVERS):
        return {key: 4 * item + _PADDING + (2 * largest + 8 * math.isqrt(largest) if adjoint else 0)}
    if name.startswith("tile_scan"):
        return {key: largest + 33 * item + _PADDING}
    if name == "tile_sort":
        return {key: 3 * sum(tile.dense_bytes for tile in tiles) + 64 * (warps + 3) + _PADDING}
    if name == "print":
        return {key: largest + _PADDING} if tiles else {}
    if name in ("tile_extract", "tile_from_thread"):
        on_shared = name == "tile_extract" and all(tile.shared for tile in tiles)
        return {} if on_shared else {key: item + _PADDING}
    return {key: None}
