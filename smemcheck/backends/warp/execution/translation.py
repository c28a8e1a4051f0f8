"""From the CUDA that Warp generates to C++ for the host.

A watched kernel gets a marker before each statement, which numbers its *site*. The text holds no line number or file
name, so an edit that only moves a kernel compiles nothing.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from smemcheck.backends.warp.cuda_source import CudaSource
from smemcheck.backends.warp.execution.ptx import rewrite_ptx
from smemcheck.backends.warp.execution.shared_declarations import rewrite_shared
from smemcheck.backends.warp.execution.sites import SNIPPET_FILE, Site, SnippetLine, TileDeclaration
from smemcheck.backends.warp.execution.snippet_markers import CALL, with_markers, without_unrolling
from smemcheck.backends.warp.native.cpp import code_only
from smemcheck.model.source import Span

_GENERATED_COOPERATES = re.compile(
    r"wp::(?:adj_)?(?:(?:un)?tile(?!_shared_storage_t)|(?:bvh|mesh)_query_(?:aabb|next)|bvh_)"
)
_NATIVE_COOPERATES = re.compile(
    r"__shared__|__sync|_sync\b|__activemask|(?:thread|block)Idx|(?:block|grid)Dim|\bWP_TILE_|\b(?:wp::)?tile_\w+\s*[(<]"
    r"|(?:bvh|mesh)_query_(?:aabb|next)|#\s*include|\b(?:cp\.async|bar(?:rier)?\.|activemask)|\.shared\b|%(?:lane|warp|n?tid|n?cta)"
)
_WARPS_PRELUDE = re.compile(
    r"\A.*?#define builtin_block_dim\(\).*?\n(?:.*#define WP_ENABLE_SMEM_SPILLING\(\)\n#endif\n)?", re.DOTALL
)
_TID_MACROS = re.compile(r"^#define builtin_tid.*\n", re.MULTILINE)
_GENERATED_START = "#define float(x)"
_KERNEL = re.compile(r'^extern "C" .*?(\w+_cuda_kernel_(?:forward|backward))\($', re.MULTILINE)
_PLACEHOLDER = re.compile(r"SMEMCHECK_SNIPPET_(\d+)\n")
_LABEL = re.compile(r"\w+:;")
_RETURN = re.compile(r"return\b|continue;|goto label")
_TILE = re.compile(r"wp::tile_alloc_empty<.*wp::tile_shape_t<([\d, ]+)>|wp::tile_stack_alloc<")
_QUERY_START = re.compile(r"(var_\d+) = wp::(?:tile_)?(?:bvh|mesh)_query_(?!next)\w+\(")
_QUERY_STEP = re.compile(r"wp::\w*query\w*_(?:next|valid)\w*\((var_\d+)")
_PUSH = re.compile(r"(var_\d+) = wp::tile_stack_push\((var_\w+), var_\w+, (var_\w+)\);")


class Translation(NamedTuple):
    text: str
    sites: tuple[Site, ...]  # site N is at position N - 1
    site_bits: int


def cooperates(source: CudaSource) -> bool:
    """Whether its threads can reach shared memory, a barrier or a collective, or tell each other apart in C++."""
    native = [_split(source.text)[1], *(snippet.code for snippet in source.snippets)]
    without_comments = (re.sub(r"//[^\n]*", "", code) for code in native)
    return bool(_GENERATED_COOPERATES.search(source.text)) or any(map(_NATIVE_COOPERATES.search, without_comments))


def translate(source: CudaSource, direction: str, *, is_watched: bool) -> Translation:
    macros, preamble, generated = _split(source.text)
    symbol, sites = source.entries[direction].symbol, _Sites()
    generated = _with_only_kernel(generated, symbol)
    if is_watched:
        generated = "\n".join(
            line for function in generated.split("\n}\n") for line in _marked(function, source, sites)
        )
        generated = generated.removesuffix("}\n")
    else:
        generated = re.sub(r"(?m)^\s*(?://|#line |wp::tile_shared_storage_t\b).*\n", "", generated)

    def snippet(placeholder: re.Match[str]) -> str:
        number = int(placeholder[1])
        code = without_unrolling(source.snippets[number].code)
        if is_watched:
            start = f"{CALL} {sites.marker(source.snippets[number].definition)};"
            code = start + with_markers(code, lambda line: sites.marker(SnippetLine(source.snippets[number], line)))
        return f'\n#line 1 "{SNIPPET_FILE}{number}"\n{_for_host(code)}\n#line 1 "generated"\n'

    generated = _PLACEHOLDER.sub(snippet, generated)
    site_bits = len(sites.numbers).bit_length()
    parts = [
        f"#define WP_TILE_BLOCK_DIM {source.block_dim if is_watched else 1}",
        "#define WP_NO_CRT",
        '#include "builtin.h"',
        '#include "kernel/generated_code.h"',
        '#include "kernel/callbacks.h"' if is_watched else "",
        '#include "kernel/assertions.h"' if source.has_assertions else "",
        f"#define SMEMCHECK_SITE_BITS {site_bits}",
        macros,
        _for_host(preamble),
        generated,
        f"SMEMCHECK_ENTRY({symbol}, {str(source.has_loop).lower()})",
    ]
    return Translation("\n".join(parts) + "\n", tuple(sites.numbers), site_bits)


class _Sites:
    def __init__(self) -> None:
        self.numbers: dict[Site, int] = {}
        self._queries: dict[tuple[str, str], int] = {}

    def query(self, function: str, variable: str) -> int:
        return self._queries.setdefault((function, variable), len(self._queries) + 1)

    def number(self, site: Site) -> int:
        return self.numbers.setdefault(site, len(self.numbers) + 1)

    def marker(self, site: Site) -> str:
        return f"SMEMCHECK_AT({self.number(site)})"


def _split(text: str) -> tuple[str, str, str]:
    """Return the macros for `wp.tid`, the program's own preamble, and the generated code."""
    before, start, generated = text.partition(_GENERATED_START)
    return "".join(_TID_MACROS.findall(before)), _WARPS_PRELUDE.sub("", before), start + generated


def _for_host(code: str) -> str:
    return rewrite_ptx(rewrite_shared(code))


def _with_only_kernel(generated: str, symbol: str) -> str:
    """The kernels come last. The one that is kept becomes a local function, so that it can be inlined."""
    kernels = list(_KERNEL.finditer(generated))
    ends = [*(each.start() for each in kernels[1:]), len(generated)]
    kept, end = next((each, end) for each, end in zip(kernels, ends, strict=True) if each[1] == symbol)
    return f"{generated[: kernels[0].start()]}SMEMCHECK_KERNEL {symbol}({generated[kept.end() : end]}"


def _marked(function: str, source: CudaSource, sites: _Sites) -> Iterator[str]:
    """`function` lacks its closing brace, and may start with other code."""
    is_kernel, outermost = "SMEMCHECK_KERNEL" in function, 0
    line: Span | None = None
    marked: Site | None = None  # the site that is sure to be set
    for text in function.split("\n"):
        statement = text.strip()
        indentation = len(text) - len(text.lstrip())
        if statement.startswith("#line "):
            line = source.lines[int(statement[6:])]
        elif statement == "// primal vars":
            outermost = indentation
            yield "" if is_kernel else CALL
        elif not statement.startswith("//"):
            if statement.startswith("}") or _LABEL.match(statement):
                marked = None
            elif line is not None and ("(" in statement or "+=" in statement or _RETURN.match(statement)):
                site = _site_of(statement, line, sites)
                if site != marked:
                    yield f"{sites.marker(site)};"
                    marked = site
                if _RETURN.match(statement) and indentation > outermost:
                    yield f"SMEMCHECK_EXIT({'KernelReturn' if is_kernel else 'HelperReturn'});"
            yield _with_checks(text, function, sites) if line is not None else text
            line = None
    yield "}\n"


def _site_of(statement: str, line: Span, sites: _Sites) -> Site:
    if tile := _TILE.search(statement):
        shape = tuple(map(int, tile[1].split(","))) if tile[1] else ()
        return TileDeclaration(line, shape, len(sites.numbers))
    return line


def _with_checks(statement: str, function: str, sites: _Sites) -> str:
    """Add the checks that need to know how the generated function uses a variable."""
    if found := _QUERY_START.search(statement):
        return f"{statement} smemcheck::query_started({found[1]}, {sites.query(function, found[1])});"
    if (found := _QUERY_STEP.search(statement)) and found[1] in _QUERY_START.findall(function):
        return f"smemcheck::query_used({found[1]}, {sites.query(function, found[1])}); {statement}"
    if found := _PUSH.search(statement):
        slot, stack, has_value = found.groups()
        if len(re.findall(rf"\b{slot}\b", code_only(function))) <= 2:  # its declaration, and this statement
            return f"{statement} smemcheck::check_push({stack}, {has_value}, {slot});"
    return statement
