"""This module defines what makes a kernel cooperate. The source index, the screen and the tracer all go by it."""

import re

# These walk their tree with no stack, or with one in local memory.
_STACKLESS_QUERIES = ("hash_grid_", "mesh_query_point", "mesh_query_furthest", "mesh_query_ray", "mesh_query_inside")
_TAKES_MEMORY = re.compile(
    r"__shared__|tile_alloc_|tile_stack_alloc|tile_shared_storage_t|wp_block_shared|dynamic_smem_base"
)
_SYNCHRONIZES = re.compile(
    r"__sync(?:threads|warp)|WP_TILE_SYNC|\b__\w+_sync\s*\(|\bbar(?:rier)?\.(?:sync|arrive|red|cta)"
)
# Its static memory is in Warp's headers, or in a header that nobody has read.
LIBRARY_CALL = re.compile(
    r"\b(?:tile_(?:sort|scan|reduce|sum|min|max|arg|dot|chol|lu\b|ldlt|lower|upper|from_thread|extract)\w*"
    rf"|(?!{'|'.join(_STACKLESS_QUERIES)})(?:tile_)?(?:bvh|mesh)_query\w*"
    r"|\w*(?:radix|bitonic)_sort\w*|print\s*\()|#\s*include"
)
# A tile in any form, or a call of one of the module's helpers, whose C++ names end in a number.
_LEADS_ELSEWHERE = re.compile(r"tile|smem|\w_\d+\s*\(")


def builtin_reaches_shared(name: str) -> bool:
    """It goes by the name alone, so that it holds for the builtins of a later Warp too."""
    if name == "launch_tiled":
        return False
    return "tile" in name or ("query" in name and not name.startswith(_STACKLESS_QUERIES))


def text_reaches_shared(text: str) -> bool:
    """This is for any string of a program, which may or may not end up as C++."""
    return bool(_TAKES_MEMORY.search(text))


def text_cooperates(text: str) -> bool:
    """Tell whether it can reach shared memory, a barrier or a warp collective."""
    return text_reaches_shared(text) or bool(_SYNCHRONIZES.search(text))


def snippet_may_reach_shared(code: str) -> bool:
    """This is for a native snippet. What it calls and cannot be followed counts as reaching it."""
    return text_cooperates(code) or bool(LIBRARY_CALL.search(code) or _LEADS_ELSEWHERE.search(code))
