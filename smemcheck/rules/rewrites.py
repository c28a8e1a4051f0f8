"""The code that findings suggest. Tests paste it into faulty kernels."""

import re


def dtype_source(dtype: str) -> str:
    if dtype.startswith(("vector(", "matrix(")):
        return "wp.types." + re.sub(r"\w+\)$", r"wp.\g<0>", dtype)
    is_warps = re.fullmatch(r"bool|b?float\d+|u?int\d+|(vec\d|mat\d\d|quat|transform|spatial_\w+)u?[a-z]?", dtype)
    return f"wp.{dtype}" if is_warps else dtype


def dense_copy(name: str, shape: tuple[int, ...], dtype: str, source: str) -> str:
    zeros = f'wp.tile_zeros(shape={shape}, dtype={dtype_source(dtype)}, storage="shared")'
    return f"    {name} = {zeros}\n    wp.tile_assign({name}, {source}, offset={(0,) * len(shape)})"


def reserving_helper(size: int) -> str:
    return f'    @wp.func\n    def reserve():\n        wp.tile_zeros(shape={size}, dtype=wp.uint8, storage="shared")'
