"""This module lowers a PTX module and its launches to the kernels that the rules see, one for each distinct launch."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from smemcheck.backends.cuda.host.dump import HostLaunch
from smemcheck.backends.cuda.host.probe import words_of
from smemcheck.backends.cuda.launches import Launches
from smemcheck.backends.cuda.locator import SourceLocator
from smemcheck.backends.cuda.names import name_of
from smemcheck.backends.cuda.parameters import layout
from smemcheck.backends.cuda.ptx.module import Function, Module
from smemcheck.backends.cuda.ptx.program import Program
from smemcheck.backends.cuda.static import shared_variables, static_bytes
from smemcheck.backends.cuda.tensor_maps import may_use_maps, misplaced_maps, untraced_maps
from smemcheck.backends.cuda.trace.kernel import Given, Maps, Measured, Tracer
from smemcheck.backends.cuda.usage import Usage
from smemcheck.model.binary import Binary, CudaKernel
from smemcheck.model.kernel import LARGEST_BLOCK, Gap, Pass
from smemcheck.model.source import Label, Span
from smemcheck.support.errors import CannotCheck


class Unit(NamedTuple):
    """This is one PTX module, and what it was built for."""

    module: Module
    locator: SourceLocator
    toolchain: str
    arch: int  # the one that the parameter offsets are given for
    gpus: tuple[str, ...]
    lifts_static_limit: bool
    launches: dict[str, list[HostLaunch]]  # by symbol


def lower(unit: Unit, stated: Launches, deadline: float | None) -> Iterator[CudaKernel | Label]:
    lowering = _Lowering(unit, stated, deadline)
    for function in unit.module.kernels:
        yield from lowering.lower(function)


class _Lowering:
    def __init__(self, unit: Unit, stated: Launches, deadline: float | None) -> None:
        self._unit, self._stated = unit, stated
        self._program = Program(unit.module)
        self._tracer = Tracer(self._program, deadline)
        self._names = {function: name_of(function.name) for function in unit.module.kernels}
        self._namesakes = Counter(name.plain for name in self._names.values())

    def lower(self, function: Function) -> Iterator[CudaKernel | Label]:
        locator, reach = self._unit.locator, self._program.reach(function)
        span = locator.of_kernel(function, self._names[function].plain)
        launches = self._launches(function)
        givens = [_given(function, launch) for launch in launches]
        measured, maps, gaps = [Measured()] * len(launches), Maps(), []
        try:
            if shared_variables(self._program, function):
                measured = [self._tracer.measure(function, given) for given in givens]
            if may_use_maps(reach):
                maps = self._tracer.trace_maps(function)
        except CannotCheck as error:
            gaps.append(Gap(str(error), span))
        kernel = self._kernel(function, span, maps, gaps)
        for launch, given, found in zip(launches, givens, measured, strict=True):
            usage = Usage(kernel, locator, given, found)
            yield self._launched(kernel, launch, usage, is_whole=not gaps and not reach.unseen)
            yield from usage.notes()
        is_dynamic = any(each.is_dynamic for each in shared_variables(self._program, function))
        if is_dynamic and all(launch.dynamic_bytes is None for launch in launches):
            yield Label(span, "no launch of a constant size was found: state its bytes with `--dynamic-bytes KERNEL=N`")
        if reach.unseen:
            called = ", ".join(f"`{name_of(symbol).plain}`" for symbol in reach.unseen[:3])
            yield Label(span, f"`{kernel.name}` calls code in another file, which was not checked: {called}")
        self._program.forget(function)

    def _launches(self, function: Function) -> list[HostLaunch]:
        """Return the distinct ones, with what the user states in place of what the host code says."""
        stated, own_words = self._stated.dynamic_bytes(self._names[function]), set(words_of(function))
        distinct: dict[HostLaunch, HostLaunch] = {}
        for launch in self._unit.launches.get(function.name) or [HostLaunch()]:
            launch = replace(launch, arguments=tuple(each for each in launch.arguments if each[0] in own_words))
            if stated is not None:
                if launch.dynamic_bytes not in (None, stated):  # the opt-in was made for another size
                    launch = replace(launch, facts=replace(launch.facts, opt_in="unknown"))
                launch = replace(launch, dynamic_bytes=stated)
            distinct.setdefault(replace(launch, place=None), launch)
        return list(distinct.values())

    def _kernel(self, function: Function, span: Span, maps: Maps, gaps: list[Gap]) -> CudaKernel:
        """Return what holds for every launch."""
        unit, name = self._unit, self._names[function]
        static = static_bytes(self._program, function)
        facts = Binary(
            symbol=function.name,
            target=unit.module.target,
            parameters=layout(unit.module, function, name, unit.arch),
            packed=self._stated.arguments(name),
            misplaced_maps=misplaced_maps(unit.locator, span, maps.misplaced),
            required_block=function.block_shape,
            most_threads=function.most_threads,
        )
        return CudaKernel(
            name=name.plain,
            span=span,
            backend="cuda",
            forward=Pass(None, None if gaps else 0, static=static, lifts_static_cap=unit.lifts_static_limit),
            toolchain=unit.toolchain,
            qualified_name=name.qualified,
            overload=name.distinct() if self._namesakes[name.plain] > 1 else "",
            block_dim=math.prod(function.block_shape) if function.block_shape else None,
            block_dim_origin=".reqntid" if function.block_shape else "",
            only_gpus=unit.gpus,
            ignores=unit.locator.ignores(span),
            gaps=(*gaps, *untraced_maps(unit.locator, span, maps)),
            binary=facts,
        )

    def _launched(self, kernel: CudaKernel, launch: HostLaunch, usage: Usage, is_whole: bool) -> CudaKernel:
        forward = replace(
            kernel.forward,
            requested=launch.dynamic_bytes,
            needed=None if kernel.forward.needed is None else usage.needed,
            needed_exact=is_whole and usage.is_exact,
            accesses=usage.accesses(),
        )
        facts = replace(kernel.binary, launch=launch.facts, furthest_access=usage.furthest(), overruns=usage.overruns())
        kernel = replace(kernel, forward=forward, binary=facts, gaps=(*kernel.gaps, *usage.gaps()))
        if launch.place:
            kernel = replace(kernel, launch=self._unit.locator.span(*launch.place))
        if launch.facts.block_shape:
            kernel = replace(kernel, block_dim=math.prod(launch.facts.block_shape), block_dim_origin="launch site")
        return kernel


def _given(function: Function, launch: HostLaunch) -> Given:
    arguments: dict[int, dict[int, int]] = {}
    for word, value in launch.arguments:
        arguments.setdefault(word.parameter, {}).update(enumerate(value.to_bytes(word.size, "little"), word.offset))
    block = launch.facts.block_shape or function.block_shape
    is_possible = 0 < math.prod(block) <= LARGEST_BLOCK
    return Given(launch.dynamic_bytes, launch.facts.grid, block if is_possible else (), arguments)
