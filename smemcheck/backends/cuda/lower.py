"""From a PTX module to the kernels that the rules see."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

from smemcheck.backends.cuda.launches import Launches
from smemcheck.backends.cuda.names import Name, name_of
from smemcheck.backends.cuda.parameters import layout
from smemcheck.backends.cuda.places import Places
from smemcheck.backends.cuda.ptx.module import Module
from smemcheck.backends.cuda.ptx.program import Program, Reach
from smemcheck.backends.cuda.static import has_dynamic_memory, static_bytes
from smemcheck.backends.cuda.trace.kernel import Trace, Tracer
from smemcheck.backends.cuda.trace.run import MapUse
from smemcheck.backends.cuda.trace.values import Site
from smemcheck.core.cuda_facts import TENSOR_MAP_ALIGN, CudaFacts, MisplacedTensorMap
from smemcheck.core.errors import CannotCheck
from smemcheck.core.model import Gap, Kernel, Pass
from smemcheck.core.source import Label, Span

_MOST_SITES = 200  # of one kernel; an unrolled loop repeats its instructions
_UNTRACED_HELP = (
    "pass the descriptor, or a pointer to it, as a kernel parameter; if you know that it is in global or constant "
    "memory, add `// smemcheck: ignore[unchecked]` to the kernel's line"
)


class Unit(NamedTuple):
    """One PTX module, and what it was built for."""

    module: Module
    places: Places
    toolchain: str
    arch: int  # the one that the parameter offsets are given for
    gpus: tuple[str, ...]
    lifts_static_limit: bool


def lower(unit: Unit, launches: Launches, deadline: float | None) -> Iterator[Kernel | Label]:
    program = Program(unit.module)
    tracer = Tracer(program, deadline)
    names = [name_of(function.name) for function in unit.module.kernels]
    namesakes = Counter(name.plain for name in names)
    for function, name in zip(unit.module.kernels, names, strict=True):
        span = unit.places.of_kernel(function, name.plain)
        reach, requested = program.reach(function), launches.dynamic_bytes(name)
        measures = has_dynamic_memory(program, function)
        found, gaps, needed = Trace(None, None, [], []), [], None
        try:
            if measures or reach.reads_tensor_maps or _may_hand_over_a_map(reach):
                found = tracer.trace(function, measures, requested)
            needed = found.furthest.end if found.furthest else 0
        except CannotCheck as error:
            gaps.append(Gap(str(error), span))
        gaps += _untraced(unit.places, span, found)
        furthest = []
        if found.furthest and requested is not None and found.furthest.end > requested:
            furthest = _labels(unit.places, found.furthest.site, span, f"addresses up to byte {needed:,}")
        facts = CudaFacts(
            function.name,
            unit.module.target,
            layout(unit.module, function, name, unit.arch),
            launches.arguments(name),
            _misplaced(unit.places, span, found.misplaced),
            tuple(furthest),
        )
        yield Kernel(
            name.plain,
            span,
            "cuda",
            Pass(
                requested,
                needed,
                needed_exact=False,
                static=static_bytes(program, function),
                lifts_static_cap=unit.lifts_static_limit,
            ),
            toolchain=unit.toolchain,
            qualified_name=name.qualified,
            overload=name.distinct() if namesakes[name.plain] > 1 else "",
            block_dim=function.threads,
            block_dim_origin=".reqntid" if function.threads else "",
            only_gpus=unit.gpus,
            ignores=unit.places.ignores(span),
            gaps=tuple(gaps),
            cuda=facts,
        )
        yield from _notes(unit.places, span, name, reach, found, requested)
        program.forget(function)


def _may_hand_over_a_map(reach: Reach) -> bool:
    variables = (each for function in reach.functions for each in function.variables)
    opaque = bool(reach.unseen) or reach.has_indirect_calls
    return opaque and any(each.space == "local" and each.align >= TENSOR_MAP_ALIGN for each in variables)


def _labels(places: Places, site: Site, kernel: Span, message: str) -> list[Label]:
    first, *outer = places.of_site(site, kernel)
    return [Label(first, message), *(Label(span, "called from here") for span in outer)]


def _untraced(places: Places, kernel: Span, found: Trace) -> list[Gap]:
    gaps = []
    for site, reason in found.untraced[:_MOST_SITES]:
        if found.misplaced and site.instruction.op.name == "call":
            continue  # most likely the copy that is reported, and this comes back once that is gone
        what = (
            "a TMA descriptor"
            if site.instruction.op.name == "call"
            else f"the descriptor of `{site.instruction.op.brief}`"
        )
        message = f"{what} cannot be traced to its address space: {reason}"
        gaps.append(Gap(message, places.of_site(site, kernel)[0], _UNTRACED_HELP))
    return list(dict.fromkeys(gaps))


def _misplaced(places: Places, kernel: Span, uses: list[MapUse]) -> tuple[MisplacedTensorMap, ...]:
    """One entry for each line that makes a copy, with all the instructions that read that copy."""
    groups: dict[tuple[str, tuple[Span, ...]], list[MapUse]] = {}
    for use in uses[:_MOST_SITES]:
        copied = tuple(places.of_site(use.copied_at, kernel)) if use.copied_at else ()
        groups.setdefault((use.space, copied), []).append(use)
    maps = []
    for (space, _), group in groups.items():
        first = group[0]
        cause = _cause(places, first)
        what = "copied to" if cause in ("copy", "unknown") else "a by-value parameter is copied to"
        copies = _labels(places, first.copied_at, kernel, f"{what} {space} memory here") if first.copied_at else []
        reads = [_labels(places, use.site, kernel, f"`{use.site.instruction.op.brief}` reads it") for use in group]
        labels = tuple(dict.fromkeys(label for each in reads for label in each))
        always = any(use.always for use in group)
        maps.append(
            MisplacedTensorMap("shared" if space == "shared" else "local", cause, tuple(copies), labels, always)
        )
    return tuple(maps)


def _cause(places: Places, use: MapUse) -> Literal["copy", "kernel-parameter", "function-parameter", "unknown"]:
    copy = use.copied_at
    in_prologue = places.in_prologue(copy) if copy else None
    if copy is None or in_prologue is None:
        return "unknown"
    if in_prologue and copy.caller is not None:
        return "function-parameter"
    return "kernel-parameter" if in_prologue and use.from_kernel_parameter else "copy"


def _notes(places: Places, span: Span, name: Name, reach: Reach, found: Trace, requested: int | None) -> list[Label]:
    notes = []
    if reach.unseen:
        called = ", ".join(f"`{name_of(symbol).plain}`" for symbol in reach.unseen[:3])
        notes.append(Label(span, f"`{name.plain}` calls code in another file, which was not checked: {called}"))
    doubtful, proven = found.furthest_in_doubt, found.furthest.end if found.furthest else 0
    if doubtful and requested is not None and doubtful.end > requested >= proven:
        message = (
            f"`{name.plain}` addresses {doubtful.end:,} B of dynamic shared memory if a launch gets here, and "
            f"{requested:,} B are given. Run-time values decide that, so it is not counted"
        )
        notes.append(Label(places.of_site(doubtful.site, span)[0], message))
    return notes
