"""Warp's own headers, rewritten so that their cooperative code takes its CUDA branches on the host.

The tile and BVH headers hold no PTX, and compile as they are. The others keep their CPU branches, which compute the
same. A few checks are written in, for what an address alone cannot show.
"""

import re
from pathlib import Path
from typing import NamedTuple

from smemcheck.backends.warp.adapter.executing import toolchain
from smemcheck.backends.warp.execution.shared_declarations import rewrite_shared

_COOPERATIVE = re.compile(r"(?:tile\w*|bvh|mesh)\.h")
_BODY = r"\s*\{"


class _Edit(NamedTuple):
    file: str
    pattern: str
    replacement: str
    is_required: bool = True


def _at_start(file: str, signature: str, code: str) -> _Edit:
    return _Edit(file, signature + _BODY, rf"\g<0> {code}")


EDITS = (
    _at_start("tile.h", r"void\* alloc\(int (\w+)\)", r"return SMEMCHECK_SERVICES->allocate_tile(\1);"),
    _at_start("tile.h", r"static inline CUDA_CALLABLE void init\(\)", "return SMEMCHECK_SERVICES->reset_tiles();"),
    _at_start("tile.h", r"static inline CUDA_CALLABLE void check\(\)", "return;"),
    _at_start(
        "tile.h",
        r"T& operator\(\)\(typename Layout::Coord (\w+)\)(?: const)?",
        r"smemcheck::check_tile_coord<typename Layout::Shape>(ptr, \1);",
    ),
    _at_start(
        "tile.h",
        r"T& operator\(\)\(int linear\)(?: const)?",
        "smemcheck::check_tile_index(ptr, -1, linear, Layout::Size);",
    ),
    _at_start("tile.h", r"int linear_from_coord\(Coord (\w+)\)", r"smemcheck::check_tile_coord<Shape>(nullptr, \1);"),
    _at_start(
        "tile.h",
        r"auto tile_view\(Tile& (\w+), Indices\.\.\. (\w+)\)",
        r"smemcheck::check_view<ReturnTile>(\1, tile_coord(\2...));",
    ),
    # Two things that MathDx does, and that a kernel may rely on, are missing from the fallbacks that stand in for it.
    *(
        _at_start(file, rf"void {name}\(Fwd .*\)", "if (SMEMCHECK_MATHDX_SOLVER) __syncthreads();")
        for file, name in (
            ("tile_solve.h", r"tile_\w+_solve_inplace"),
            ("tile_cholesky.h", "tile_cholesky_inplace_impl"),
        )
    ),
    _Edit(
        "tile_matmul.h",
        r"beta \* T\(c_ptr\[idx\]\)",
        r"(SMEMCHECK_MATHDX_GEMM && beta == T(0) ? T(0) : \g<0>)",
        is_required=False,
    ),
    _Edit(
        "tile.h",
        r"(\(global128\) % sizeof\(float4\) != 0\)\s*)__trap\(\);",
        r"\1smemcheck::fault(smemcheck::FaultKind::Misaligned, global128, 0, 0, sizeof(float4), 0);",
        is_required=False,
    ),
    _Edit("tile.h", r"\bfloat4\b", "smemcheck::Packet"),
    _Edit(
        "array.h",
        r"assert\((\w) >= -(arr|src)\.shape\[(\d)\] && \1 < \2\.shape\[\3\]\);",
        r"smemcheck::check_array_index(smemcheck::data_of(\2, 0), \3, \1, \2.shape[\3]);",
    ),
    _Edit(
        "array.h",
        r"assert\((\w) >= -iarr\.shape\[(\d)\] && \1 < iarr\.shape\[\2\]\);",
        r"smemcheck::check_array_index(iarr.arr.data, \2, \1, iarr.shape[\2]);",
    ),
    _at_start(
        "builtin.h",
        r"CUDA_CALLABLE \w+ atomic_(?:cas|exch)\(\w+\* .*\)",
        "const smemcheck::Atomic atomic(smemcheck::Atomicity::Lock);",
    ),
    _at_start(
        "builtin.h",
        r"CUDA_CALLABLE \w+ atomic_(?!cas|exch)\w+\(\w+\* .*\)",
        "const smemcheck::Atomic atomic(smemcheck::Atomicity::Update);",
    ),
)


def rewritten() -> dict[str, str]:
    """Return the text of each header, by its name."""
    headers = {path.name: path.read_text(encoding="utf-8") for path in Path(toolchain.header_folder()).glob("*.h")}
    for edit in EDITS:
        headers[edit.file], count = re.subn(edit.pattern, edit.replacement, headers.get(edit.file, ""))
        if edit.is_required and not count:
            raise toolchain.changed_header(edit.file)
    for name in filter(_COOPERATIVE.fullmatch, headers):
        text = re.sub(r"\b(?:__CUDA_ARCH__|__CUDACC_RTC__)\b", "SMEMCHECK_ARCH", headers[name])
        headers[name] = rewrite_shared(re.sub(r'_Pragma\("unroll[ \d]*"\)', "", text))
    return headers
