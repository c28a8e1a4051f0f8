"""The CUDA that Warp generates for one kernel, with the Python line of each statement."""

import inspect
import re
from typing import Any

import msgspec

from smemcheck.backends.warp.adapter import internals, spans
from smemcheck.backends.warp.adapter.frontend.building import undone_front_end
from smemcheck.backends.warp.adapter.frontend.tracer import divert
from smemcheck.backends.warp.adapter.inspection.contents import content_of
from smemcheck.backends.warp.cuda_source import CudaSource, EntryPoint, Snippet
from smemcheck.model.source import Span
from smemcheck.support.errors import CannotCheck
from smemcheck.support.files import digest
from smemcheck.support.fingerprints import own_version
from smemcheck.support.store import cache_read, cache_write

_MATHDX_OPTIONS = {f"enable_mathdx_{library}": library for library in ("gemm", "solver", "fft")}


def cuda_source(kernel: Any, block_dim: int, arch: int, *, cache: bool) -> CudaSource:
    """Generate the kernel as if it were alone in its module. An error in the kernel is raised as Warp raises it."""
    content = content_of(kernel) if cache else None
    if content is None:
        return _generate(kernel, block_dim, arch)
    key = digest(own_version(), internals.build_identity(), repr((content, kernel.key, block_dim, arch)))
    if stored := cache_read("builds", key):
        return msgspec.msgpack.decode(stored, type=CudaSource)
    source = _generate(kernel, block_dim, arch)
    cache_write("builds", key, msgspec.msgpack.encode(source))
    return source


def _generate(kernel: Any, block_dim: int, arch: int) -> CudaSource:
    lines: dict[Span, int] = {}
    snippets: list[Snippet] = []

    def line_directive(original: Any, adj: Any, statement: str, relative_lineno: int | None = None) -> str | None:
        if (span := spans.statement_span(adj, statement, relative_lineno)) is None:
            return None
        return f"#line {lines.setdefault(span, len(lines))}"

    def snippet_function(original: Any, adj: Any, *arguments: Any, **keywords: Any) -> Any:
        call = inspect.signature(original).bind(adj, *arguments, **keywords)
        for name in ("snippet", "adj_snippet", "replay_snippet"):
            if code := call.arguments[name]:
                call.arguments[name] = Snippet.placeholder(len(snippets))
                snippets.append(Snippet(code, spans.definition_span(adj)))
        return original(*call.args, **call.kwargs)

    options = internals.module_options(kernel.module, block_dim)
    # Threads run in one order here, so atomics need none of the machinery of Warp's deterministic mode.
    overrides = {"deterministic": internals.wp.config.DeterministicMode.NOT_GUARANTEED}
    with undone_front_end([kernel], pristine=True) as (patches, _):
        divert(patches, internals.Adjoint, "get_line_directive", line_directive)
        divert(patches, internals.codegen, "codegen_snippet", snippet_function)
        try:
            builder = internals.new_builder(
                kernel.module, [kernel], block_dim, arch, overrides | dict.fromkeys(_MATHDX_OPTIONS, False)
            )
            text, sizes = builder.codegen("cuda"), builder.build_meta()
        except Exception as error:
            if "mathdx" in str(error).lower() and all(options[name] for name in _MATHDX_OPTIONS):
                reason = str(error).strip().splitlines()[-1].lstrip("; ")
                raise CannotCheck(f"only MathDx can execute it ({re.split(r'[.] ', reason)[0]})") from None
            raise
        symbols = {direction: internals.entry_point(kernel, direction) for direction in ("forward", "backward")}
    entries = {
        direction: EntryPoint(symbol, sizes[f"{symbol}_smem_bytes"])
        for direction, symbol in symbols.items()
        if f"{symbol}_smem_bytes" in sizes
    }
    return CudaSource(
        text=text,
        entries=entries,
        lines=tuple(lines),
        snippets=tuple(snippets),
        block_dim=block_dim,
        arch=arch,
        has_loop=bool(kernel.grid_stride),
        has_assertions=options["mode"] == "debug",
        mathdx=tuple(library for name, library in _MATHDX_OPTIONS.items() if options[name]),
        include_folders=tuple(options.get("extra_cuda_include_dirs", ())),
    )
