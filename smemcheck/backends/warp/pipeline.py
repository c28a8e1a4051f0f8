"""The pipeline lists the passes over one build of a module, in order. None of them calls back into an earlier one.

What is left for `analyzer.py` turns on the targets and the launch: a compile for static bytes, and the
interpreter's runs.
"""

import os
from collections.abc import Sequence
from typing import NamedTuple

from smemcheck.analysis.launches import ThreadAnalysis
from smemcheck.analysis.sizes.frames import Frames
from smemcheck.analysis.sizes.measure import Measurer, Sizes
from smemcheck.analysis.sizes.pointers import PointerAnalysis
from smemcheck.analysis.slicing.slicer import Slicer
from smemcheck.backends.warp.adapter.frontend.building import run_front_end
from smemcheck.backends.warp.adapter.inspection.kernels import WarpKernel
from smemcheck.backends.warp.adapter.releases import allocator_bytes
from smemcheck.backends.warp.native.cross_check import cross_check
from smemcheck.backends.warp.native.emitted import Emitted
from smemcheck.backends.warp.native.memory import OwnCode
from smemcheck.ir import printer, verifier
from smemcheck.ir.program import Build, Entry
from smemcheck.support import dumps
from smemcheck.support.errors import is_debugging


class Target(NamedTuple):
    block_dim: int
    arch: int | None  # None for the CPU


class BuiltKernel(NamedTuple):
    build: Build
    entry: Entry
    emitted: Emitted
    sizes: Sizes
    threads: ThreadAnalysis
    has_workspace: bool  # some kernel of its build has, and so its sizes may turn on the architecture


def run_passes(
    kernels: Sequence[WarpKernel], target: Target, *, pristine: bool, cache: bool, backward: bool
) -> list[BuiltKernel]:
    # 1. Trace Warp's front end, lower the trace to the IR, and verify that.
    build = run_front_end(kernels, target.block_dim, target.arch, pristine=pristine, cache=cache)
    _inspect(build)
    # 2. Read the C++: the CUDA that Warp emits, and the program's own.
    emitted = Emitted(build.source, build.type_sizes, build.block_dim)
    own_code = OwnCode(build, emitted)
    # 3. Follow each view to its allocation.
    pointers = PointerAnalysis()
    faults = [pointers.follow(entry.function).faults for entry in build.entries]
    # 4. Give each function its frames, and compare them with the CUDA.
    frames = Frames(build, own_code.snippets(), pointers)
    own_code.add_external_builtins(frames.nodes.values())
    cross_check(frames, emitted)
    symbols = [symbol for entry in build.entries for symbol in entry.symbols.values()]
    with_allocator = {name for name in symbols if any(each.has_allocator for each in emitted.functions(name))}
    measurer = Measurer(frames, allocator_bytes(build.block_dim), with_allocator)
    slicer, built = Slicer(build), []
    for entry, roots, own_faults in zip(build.entries, frames.roots, faults, strict=True):
        # 5. Find the peak of each pass.
        sizes = measurer.measure(entry, roots, own_faults)
        # 6. Set up the interpreter and its checks, which run once a launch is given.
        threads = ThreadAnalysis(entry.function, build.block_dim, slicer, has_backward=backward and "backward" in roots)
        built.append(BuiltKernel(build, entry, emitted, sizes, threads, bool(frames.workspaces)))
    return built


def _inspect(build: Build) -> None:
    if dumps.is_wanted("ir"):
        dumps.show("\n\n".join(map(printer.text_of, build.functions)))
    # The verifier guards smemcheck's own work, so a user's run does not pay for it.
    if is_debugging() or os.environ.get("SMEMCHECK_VERIFY_IR"):
        violation = next(verifier.violations(build), None)
        assert violation is None, f"the IR is malformed: {violation}"
