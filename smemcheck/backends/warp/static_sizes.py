"""Which kernels to compile together for exact static bytes.

The compiler drops a `__shared__` variable that no kernel of the module reads, so a kernel's figure can depend on its
other pass, and on siblings that use the same builtins.
"""

import contextlib
from collections.abc import Sequence

from smemcheck.backends.warp import compiler
from smemcheck.backends.warp.ir import aligned
from smemcheck.backends.warp.measure import Measured
from smemcheck.core.errors import CannotCheck
from smemcheck.core.model import Static

_MOST_COMPANIONS = 16  # with more, the compile would take minutes


def has_static(measured: Measured) -> bool:
    """Beyond the allocator's own."""
    return any(usage.static.high != aligned(usage.static.low) for usage in measured.passes.values())


def compiled_static(kernel: Measured, module: Sequence[Measured], direction: str, arch: int, cache: bool) -> Static:
    companions = (
        [each for each in module if each.build is kernel.build and has_static(each)] if has_static(kernel) else []
    )
    few = len(companions) <= _MOST_COMPANIONS
    if few and len(companions) > 1:
        with contextlib.suppress(CannotCheck):  # a sibling that does not compile is reported for itself
            return _compile(kernel, companions, direction, arch, cache, complete=True)
    return _compile(kernel, [kernel], direction, arch, cache, complete=few)


def _compile(
    kernel: Measured, together: list[Measured], direction: str, arch: int, cache: bool, complete: bool
) -> Static:
    build, symbol = kernel.build, kernel.entry.symbols[direction]
    source = kernel.frames.emitted.source_for({name for each in together for name in each.entry.symbols.values()})
    sizes, is_for_arch = compiler.static_bytes(source, arch, build.mathdx_calls, build.compile_options, cache)
    if symbol not in sizes and len(together) == 1:  # its other pass was refused
        source = kernel.frames.emitted.source_for({symbol})
        sizes, is_for_arch = compiler.static_bytes(source, arch, build.mathdx_calls, build.compile_options, cache)
    if symbol not in sizes:
        raise CannotCheck(f"the compiled module has no kernel `{symbol}`")
    return Static(sizes[symbol], sizes[symbol], is_for_arch and complete)
