"""This module is what the back end may ask of Warp's kernel objects, which are otherwise opaque to it."""

from collections.abc import Hashable, Sequence
from typing import Any, NewType, TypeGuard

from smemcheck.backends.warp.adapter import internals, releases, spans
from smemcheck.backends.warp.adapter.inspection import origins
from smemcheck.model.kernel import Kernel, Pass
from smemcheck.model.source import Span

WarpKernel = NewType("WarpKernel", object)


def _opened(kernel: WarpKernel) -> Any:
    return kernel


def start_quietly() -> None:
    internals.quiet_start()


def toolchain() -> str:
    return internals.TOOLCHAIN


def is_kernel(value: object) -> TypeGuard[WarpKernel]:
    return isinstance(value, internals.Kernel)


def is_generic(kernel: WarpKernel) -> bool:
    return bool(_opened(kernel).is_generic)


def overloads_of(kernel: WarpKernel) -> list[WarpKernel]:
    return internals.overloads_of(kernel)


def overload_for(kernel: WarpKernel, arguments: Sequence[Any]) -> WarpKernel:
    """Return the overload that a launch with these arguments would run. The kernel's module does not notice."""
    return WarpKernel(internals.overload_for(internals.snapshot_kernel(kernel), arguments))


def parameter_names(kernel: Any) -> list[str]:
    return [each.label for each in kernel.adj.args]


def has_backward(kernel: WarpKernel) -> bool:
    return internals.has_backward(kernel)


def file_disables_backward(kernel: WarpKernel) -> bool:
    return internals.file_disables_backward(kernel)


def names_of(kernel: WarpKernel) -> set[str]:
    return {_opened(kernel).adj.fun_name, _opened(kernel).key}


def definition_of(kernel: WarpKernel) -> Span:
    return spans.definition_span(_opened(kernel).adj)


def file_of(kernel: WarpKernel) -> str:
    return str(_opened(kernel).adj.filename)


def function_of(kernel: WarpKernel) -> Hashable:
    """Return its Python function, which is the same for all the overloads of one kernel."""
    function: Hashable = _opened(kernel).func
    return function


def module_of(kernel: WarpKernel) -> Hashable:
    return id(_opened(kernel).module)


def siblings_of(kernel: WarpKernel) -> list[WarpKernel]:
    """Return the concrete kernels of its module, in the order of their source."""
    return internals.live_kernels(_opened(kernel).module)


def stamp_of(kernel: WarpKernel) -> object:
    """Return an object that is replaced whenever the kernels, functions or options of its module change."""
    return internals.module_stamp(_opened(kernel).module)


def cpu_block_dim(block_dim: int) -> int:
    return internals.cpu_block_dim(block_dim)


def build_order_varies() -> bool:
    return internals.ORDER_VARIES


def outline(kernel: WarpKernel, block_dim: int | None) -> Kernel:
    """Return who a kernel is, with nothing measured."""
    opened, origin = _opened(kernel), origins.origin_of(kernel)
    spans.note_read(opened.adj)
    qualified_name = opened.func.__qualname__.replace(".<locals>", "")
    return Kernel(
        name=opened.adj.fun_name,
        span=definition_of(kernel),
        backend="warp",
        forward=Pass(None, None),
        toolchain=internals.TOOLCHAIN,
        qualified_name=qualified_name,
        enclosing=qualified_name.rpartition(".")[0],
        overload=internals.overload_name(kernel),
        block_dim=block_dim,
        arguments=origin.arguments,
        factory=origin.factory,
        ignores=spans.suppressions(opened.adj),
        idle_static=releases.allocator_bytes(block_dim or 0) + 16,
        upgrades=releases.upgrades_from(internals.RELEASE),
    )
