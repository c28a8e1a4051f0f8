"""This module keeps one finding for each fault that both the static analysis and an execution report."""

from collections.abc import Iterable

from msgspec.structs import astuple, replace

from smemcheck.model.diagnostics import Diagnostic
from smemcheck.model.kernel import Kernel, Pass
from smemcheck.model.threads import ThreadFacts, UnwrittenRead


def without_refuted(kernel: Kernel) -> Kernel:
    """Drop what a complete execution has settled: facts that need particular data, and code that was not followed."""

    def settled(usage: Pass) -> Pass:
        if usage.execution is None or not usage.execution.is_complete:
            return usage
        kept = [fact for facts in astuple(usage.threads) for fact in facts if fact.basis == "witness"]
        # A snippet may copy what is unwritten and never use it, which only an execution tells.
        kept = [each for each in kept if not (isinstance(each, UnwrittenRead) and each.site.is_native)]
        return replace(usage, threads=ThreadFacts.of(kept))

    executions = [usage.execution for _, usage in kernel.passes() if usage.execution is not None]
    if not executions:
        return kernel
    is_complete = all(each.is_complete for each in executions)
    return replace(
        kernel,
        forward=settled(kernel.forward),
        backward=kernel.backward and settled(kernel.backward),
        gaps=tuple(gap for gap in kernel.gaps if not (is_complete and gap.yields_to_execution)),
    )


def once_each(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """An executed finding has the fuller witness, so it replaces a static one of its line, and takes its fixes."""
    every = list(diagnostics)
    kept = _one_for_each_statement([each for each in every if each.was_executed])
    if not kept:
        return every
    executed = len(kept)
    for static in (each for each in every if not each.was_executed):
        twin = next((at for at in range(executed) if _is_same_fault(static, kept[at])), None)
        if twin is None:
            kept.append(static)
        elif not kept[twin].remedies:
            kept[twin] = _joined(kept[twin], static)
    return kept


def _one_for_each_statement(executed: list[Diagnostic]) -> list[Diagnostic]:
    """A store can race with many lines. The gravest finding stands, and points at the others' lines too."""
    kept: dict[object, Diagnostic] = {}
    for each in sorted(executed, key=lambda each: each.severity != "error"):
        key = (each.home, each.rule, each.direction, each.gpu, _lines(each)[0])
        kept[key] = _with_labels_of(kept[key], each) if key in kept else each
    return list(kept.values())


def _with_labels_of(diagnostic: Diagnostic, other: Diagnostic) -> Diagnostic:
    known = _lines(diagnostic)
    further = (label for label, line in zip(other.labels, _lines(other), strict=True) if line not in known)
    return replace(diagnostic, labels=(*diagnostic.labels, *further))


def _lines(diagnostic: Diagnostic) -> list[tuple[str, int]]:
    return [(label.span.file, label.span.line) for label in diagnostic.labels]


def _is_same_fault(static: Diagnostic, executed: Diagnostic) -> bool:
    # An execution sees the threads that each take one gradient as a race.
    is_repeated_store = static.rule == "wrong-gradient" and set(_lines(static)) <= set(_lines(executed))
    rule = "data-race" if is_repeated_store else static.rule
    is_alike = (static.home, rule, static.direction) == (executed.home, executed.rule, executed.direction)
    return is_alike and bool(static.labels) and _lines(static)[0] in _lines(executed)


def _joined(executed: Diagnostic, static: Diagnostic) -> Diagnostic:
    return replace(
        _with_labels_of(executed, static),
        severity="error" if static.severity == "error" else executed.severity,
        help=static.help,
        remedies=static.remedies,
    )
