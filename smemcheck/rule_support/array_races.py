"""This module words a race on a global array that the static analysis has found."""

from smemcheck.model.diagnostics import Diagnostic
from smemcheck.model.kernel import Direction, Kernel
from smemcheck.model.remedies import AuthorsChoice
from smemcheck.model.source import Label
from smemcheck.model.threads import ArrayAccess, ArrayRace
from smemcheck.rule_support.witnesses import VERBS
from smemcheck.rule_support.wording import on_threads


def on_array_race(kernel: Kernel, rule: str, direction: Direction, race: ArrayRace) -> Diagnostic:
    is_second = race.second.site.span == race.site.span and race.second.kind != "read"
    written, other = (race.second, race.first) if is_second else (race.first, race.second)
    is_of_blocks = written.block is not None
    array = f"the array `{race.subject}`"
    verb = "race" if race.basis == "witness" else "can race"
    message = f"{'blocks' if is_of_blocks else 'threads'} of {kernel.subject(direction)} {verb} on {array}"
    text = f"{_who(written, 'one thread')} {VERBS[written.kind]} an element"
    also = f"{_who(other, 'another')} " + (
        "stores another value" if other.kind == written.kind else f"{VERBS[other.kind]} it"
    )
    also += "" if is_of_blocks else ", with no barrier between"
    labels = [Label(written.site.span, f"{text}, and {also}")]
    if other.site.span != written.site.span:
        labels = [Label(written.site.span, text), Label(other.site.span, also)]
    return on_threads(
        kernel,
        rule,
        message + ", within a warp" * race.is_within_warps,
        direction=direction,
        basis=race.basis,
        site=race.site,
        labels=[*labels, *(call for call in other.site.calls if call not in written.site.calls)],
        help=_advice(race),
        remedies=[AuthorsChoice(f"which value each element of {array} should end up with")],
        at_most="warning" if race.is_within_warps else "error",
    )


def _who(access: ArrayAccess, otherwise: str) -> str:
    if access.block is not None:
        return f"block {access.block:,}"
    return otherwise if access.thread is None else f"thread {access.thread}"


def _advice(race: ArrayRace) -> str:
    first, second = race.first, race.second
    if first.block is not None and first.kind == second.kind:
        return "give each block its own elements, or combine their values with an atomic"
    if first.block is not None:
        return "nothing orders two blocks: write into another array, or do one of the two in a launch of its own"
    if first.site == second.site and first.kind == second.kind:
        return "give each thread its own element, let one thread write, or combine their values with an atomic"
    lines = first.site.span.line, second.site.span.line
    if lines[0] == lines[1]:
        return "put a barrier between the read and the write, or use an atomic"
    where = f"between line {lines[0]} and line {lines[1]}" + (" of the next iteration" if lines[1] < lines[0] else "")
    return f"put a barrier {where}"
