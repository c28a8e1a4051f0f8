"""The Clang and the JIT linker that Warp bundles for its CPU kernels."""

import os

from smemcheck.backends.warp.adapter import internals
from smemcheck.backends.warp.adapter.internals import context
from smemcheck.support.errors import CannotCheck, UsageError

OLDEST_RELEASE = (1, 18)
TAKES_LLVM_OPTIONS = internals.RELEASE >= (1, 19)


def require_support() -> None:
    if internals.RELEASE < OLDEST_RELEASE:
        raise UsageError(f"`sanitize` needs Warp 1.18 or later, and this is {internals.TOOLCHAIN}; `run` works on it")
    context.init()
    if context.runtime.llvm is None:
        raise UsageError(
            f"`sanitize` needs the compiler for CPU kernels, which this build of {internals.TOOLCHAIN} lacks"
        )


def identity() -> str:
    """Return a text that changes with Warp's build and with the processor."""
    return f"{internals.build_identity()} {context.runtime.llvm.wp_get_host_cpu_features()!r}"


def library_path() -> str:
    return str(context.runtime.llvm._name)


def header_folder() -> str:
    return os.path.join(internals.build.warp_home, "native")


def link(path: str, name: str, symbols: list[str]) -> list[int]:
    """Load an object file for good, and return the addresses of its symbols."""
    llvm = context.runtime.llvm
    is_loaded = llvm.wp_load_obj(os.fsencode(path), name.encode(), False) == 0
    addresses = [llvm.wp_lookup(name.encode(), symbol.encode()) if is_loaded else 0 for symbol in symbols]
    if not all(addresses):
        raise CannotCheck("its code calls a function that the CPU does not have")
    return addresses


def changed_header(name: str) -> CannotCheck:
    return internals.moved(f"its header {name} has changed")
