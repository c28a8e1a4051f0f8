"""This module holds what tracing found out about a kernel's TMA descriptors, placed in the source."""

from collections.abc import Sequence
from typing import Literal

from smemcheck.backends.cuda.locator import SourceLocator
from smemcheck.backends.cuda.ptx.program import Reach
from smemcheck.backends.cuda.trace.kernel import Maps
from smemcheck.backends.cuda.trace.run import MapUse
from smemcheck.model.binary import TENSOR_MAP_ALIGN, MisplacedTensorMap
from smemcheck.model.kernel import Gap
from smemcheck.model.source import Span

_UNTRACED_HELP = (
    "pass the descriptor, or a pointer to it, as a kernel parameter; if you know that it is in global or constant "
    "memory, add `// smemcheck: ignore[unchecked]` to the kernel's line"
)


def may_use_maps(reach: Reach) -> bool:
    """Code that cannot be seen may be handed one."""
    variables = (each for function in reach.functions for each in function.variables)
    has_room = any(each.space == "local" and each.align >= TENSOR_MAP_ALIGN for each in variables)
    return reach.reads_tensor_maps or (has_room and (bool(reach.unseen) or reach.has_indirect_calls))


def untraced_maps(locator: SourceLocator, kernel: Span, found: Maps) -> list[Gap]:
    gaps = []
    for site, reason in found.untraced:
        if found.misplaced and site.instruction.op.name == "call":
            continue  # most likely the copy that is reported, and this comes back once that is gone
        what = (
            "a TMA descriptor"
            if site.instruction.op.name == "call"
            else f"the descriptor of `{site.instruction.op.brief}`"
        )
        message = f"{what} cannot be traced to its address space: {reason}"
        gaps.append(Gap(message, locator.of_site(site, kernel)[0], _UNTRACED_HELP))
    return list(dict.fromkeys(gaps))


def misplaced_maps(locator: SourceLocator, kernel: Span, uses: Sequence[MapUse]) -> tuple[MisplacedTensorMap, ...]:
    """Return one entry for each line that makes a copy, with all the instructions that read that copy."""
    groups: dict[tuple[str, tuple[Span, ...]], list[MapUse]] = {}
    for use in uses:
        copied = tuple(locator.of_site(use.copied_at, kernel)) if use.copied_at else ()
        groups.setdefault((use.space, copied), []).append(use)
    maps = []
    for (space, _), group in groups.items():
        first = group[0]
        cause = _cause(locator, first)
        what = "copied to" if cause in ("copy", "unknown") else "a by-value parameter is copied to"
        copies = locator.labels(first.copied_at, kernel, f"{what} {space} memory here") if first.copied_at else []
        reads = [locator.labels(use.site, kernel, f"`{use.site.instruction.op.brief}` reads it") for use in group]
        labels = tuple(dict.fromkeys(label for each in reads for label in each))
        always = any(use.always for use in group)
        maps.append(
            MisplacedTensorMap("shared" if space == "shared" else "local", cause, tuple(copies), labels, always)
        )
    return tuple(maps)


def _cause(locator: SourceLocator, use: MapUse) -> Literal["copy", "kernel-parameter", "function-parameter", "unknown"]:
    copy = use.copied_at
    in_prologue = locator.in_prologue(copy) if copy else None
    if copy is None or in_prologue is None:
        return "unknown"
    if in_prologue and copy.caller is not None:
        return "function-parameter"
    return "kernel-parameter" if in_prologue and use.from_kernel_parameter else "copy"
