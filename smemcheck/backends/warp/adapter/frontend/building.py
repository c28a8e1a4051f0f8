"""This module runs Warp's front end for its types and shapes, and leaves everything as it was."""

import contextlib
import inspect
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from smemcheck.backends.warp.adapter import internals
from smemcheck.backends.warp.adapter.compiling import compiler
from smemcheck.backends.warp.adapter.frontend.journal import Journal
from smemcheck.backends.warp.adapter.frontend.lowering import Lowering
from smemcheck.backends.warp.adapter.frontend.refusal import refusal_for
from smemcheck.backends.warp.adapter.frontend.tracer import Tracer, divert
from smemcheck.backends.warp.native.macros import Target
from smemcheck.ir import program as ir
from smemcheck.support.errors import CannotCheck, InternalError, is_own_bug, show_if_debugging
from smemcheck.support.patching import Patches


@contextlib.contextmanager
def undone_front_end(kernels: Sequence[Any], *, pristine: bool) -> Iterator[tuple[Patches, Tracer]]:
    """Trace and silence Warp's front end, and afterwards put back all that it changed."""
    journal = Journal(pristine)
    tracer = Tracer(journal)
    with internals.front_end_lock, Patches() as patches:
        patches.callback(journal.undo)
        # Tracing adds frames to each level of Warp's recursion, which must not be what runs out.
        patches.callback(sys.setrecursionlimit, sys.getrecursionlimit())
        sys.setrecursionlimit(4 * sys.getrecursionlimit())
        patches.set(internals.codegen, "options", getattr(internals.codegen, "options", {}))
        internals.silence(patches)
        tracer.install(patches)
        for kernel in kernels:
            journal.keep_kernel(kernel)
        yield patches, tracer


def run_front_end(kernels: Sequence[Any], block_dim: int, arch: int | None, *, pristine: bool, cache: bool) -> ir.Build:
    """Build these kernels of one module together. Nothing is compiled, but for an FFT's workspace size."""
    module = kernels[0].module
    mathdx_calls: list[tuple[str, dict[str, Any]]] = []

    def skip_mathdx(build_lto: Any, *arguments: Any, **keywords: Any) -> tuple[Any, ...]:
        bound = inspect.signature(build_lto).bind(*arguments, **keywords).arguments
        call = (build_lto.__name__, {name: value for name, value in bound.items() if name != "builder"})
        if call not in mathdx_calls:
            mathdx_calls.append(call)
        symbol = compiler.placeholder(mathdx_calls.index(call))
        tracer.call.mathdx = tracer.call.mathdx or ("strided" if "lda" in bound else "dense")
        if build_lto.__name__ == "build_lto_fft":
            return symbol, b"", compiler.fft_workspace(call[1], cache)
        return symbol, b""

    with undone_front_end(kernels, pristine=pristine) as (patches, tracer):
        for name in ("build_lto_dot", "build_lto_solver", "build_lto_fft"):
            divert(patches, internals.build, name, skip_mathdx)
        try:
            builder = internals.new_builder(module, kernels, block_dim, arch)
            source, meta = builder.codegen("cuda"), builder.build_meta()
        except CannotCheck:
            raise
        except Exception as error:
            if is_own_bug(error, through_libraries=True):
                raise InternalError(error) from None
            show_if_debugging(error)
            raise refusal_for(error) from None
        try:
            preamble = builder.options.get("extra_cuda_preamble", "")
            lowering = Lowering(tracer, Target(arch, block_dim, preamble))
            entries = tuple(lowering.entries(builder, kernels, meta))
            options = internals.compile_options(builder.options)
        except CannotCheck:
            raise
        except Exception as error:
            raise InternalError(error) from None
    return ir.Build(
        block_dim=block_dim,
        arch=arch,
        entries=entries,
        functions=tuple(lowering.functions.values()),
        source=source,
        type_sizes=lowering.type_sizes,
        mathdx_calls=tuple(mathdx_calls),
        compile_options=options,
        preamble=preamble,
        external_builtins=_external_builtins(),
    )


def _external_builtins() -> dict[str, str]:
    """Return the builtins from `warp.experimental.build.add_builtin`, by their name in C++."""
    found: dict[str, str] = {}
    for function in list(internals.context.builtin_functions.values()):
        if getattr(function, "_has_external_builtin_contract", False):
            added = [each for each in function.overloads if each._external_builtin_contract is not None]
            found |= {each.namespace + each.native_func: each.key for each in added}
    return found
