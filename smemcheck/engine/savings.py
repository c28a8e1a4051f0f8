"""This module measures what each rewrite saves, by making it in a copy and analysing that."""

from collections.abc import Callable, Sequence
from pathlib import Path

from smemcheck import fixes
from smemcheck.engine.fix import fault_of, kernel_key
from smemcheck.engine.judge import Judged
from smemcheck.fixes.draft import Draft
from smemcheck.fixes.source import Source, Unfixable
from smemcheck.model import memory_map
from smemcheck.model.kernel import Kernel
from smemcheck.model.memory_map import Rewrite
from smemcheck.model.remedies import Saving, Shrink
from smemcheck.support import overlay


def measured_rewrites(kernels: Sequence[Kernel], judged: Judged, analyse: Callable[[], Judged]) -> list[list[Rewrite]]:
    """Return for each kernel those that shrink its request, and bring no new error."""
    known = set(map(fault_of, judged.diagnostics))
    trials: dict[object, dict[object, Kernel]] = {}

    def saved(kernel: Kernel, rewrite: Rewrite) -> int:
        key = rewrite.kind, rewrite.span
        if key not in trials:
            after = _rewritten(kernel, rewrite, analyse)
            new = [each for each in after.diagnostics if fault_of(each) not in known] if after else []
            broken = {kernel_key(each.kernel) for each in new if each.severity != "warning"}
            trials[key] = (
                {kernel_key(each): each for each in after.measured if kernel_key(each) not in broken} if after else {}
            )
        return kernel.forward.dynamic - trials[key].get(kernel_key(kernel), kernel).forward.dynamic

    def measured(kernel: Kernel) -> list[Rewrite]:
        found = dict.fromkeys(each._replace(saves=saved(kernel, each)) for each in memory_map.rewrites(kernel))
        return sorted((each for each in found if each.saves > 0), key=lambda each: -each.saves)

    return list(map(measured, kernels))


def _rewritten(kernel: Kernel, rewrite: Rewrite, analyse: Callable[[], Judged]) -> Judged | None:
    draft = Draft(_read)
    try:
        fixes.apply(draft, Shrink(1, (Saving(rewrite.kind, rewrite.span, rewrite.saves),)), kernel.forward.variables)
    except Unfixable:
        return None
    with overlay.showing({file: source.encoded() for file, source in draft.sources.items()}):
        return analyse()


def _read(file: str) -> Source:
    """Nothing is written, so an installed package's file will do."""
    if not file.endswith(".py") or not Path(file).is_file():
        raise Unfixable("it is not in a .py file")
    return Source.decoded(file, Path(file).read_bytes())
