"""This module defines the `data-race` rule."""

from collections.abc import Iterator

from smemcheck.model import remedies, threads
from smemcheck.model.diagnostics import Diagnostic
from smemcheck.model.execution import Race
from smemcheck.model.kernel import Direction, Kernel
from smemcheck.model.source import Label
from smemcheck.rule_support.array_races import on_array_race
from smemcheck.rule_support.gradients import on_gradient_race
from smemcheck.rule_support.rule import Evidence, Example, Rule
from smemcheck.rule_support.witnesses import VERBS, element_text, made_here, memory_text, on_execution, thread_text
from smemcheck.rule_support.wording import named, on_threads, operation_text

EXPLANATION = """Two threads touch the same byte with no barrier between, one writes, and the order matters.

A write of an element, a scatter and `wp.tile_assign` from registers have a barrier after them and none before, while a
read of an element and `wp.tile_store` have none at all. So a fast warp can overwrite what a slow one has yet to read.
The result is often right in tests, and wrong under load. Between threads of one warp, which mostly run in step, it is a
warning.

Read into a variable, synchronise, and then write; or write into a second tile.

The same goes for `__shared__` and global arrays. Nothing at all orders two blocks: give each its own elements, or use
an atomic. Where loaded data picks the elements, `smemcheck sanitize` tells for sure."""

EXAMPLE = Example.edited(
    """
import warp as wp


@wp.kernel(enable_backward=False)
def kernel(src: wp.array(dtype=float), dst: wp.array(dtype=float)):
    _, lane = wp.tid()
    row = wp.tile_load(src, shape=128, storage="shared")
    row[lane] = row[(lane + 1) % 128]
    wp.tile_store(dst, row)


def launch(src, dst):
    wp.launch_tiled(kernel, dim=[1], inputs=[src, dst], block_dim=128)
""",
    old="row[lane] = row[(lane + 1) % 128]\n    wp.tile_store(dst, row)",
    new="wp.tile_store(dst, wp.tile(row[(lane + 1) % 128]))",
)

_ONE_QUERY_AT_A_TIME = (
    "finish one query before the next starts; keep the first one's results in an array if they are nested"
)


def check(evidence: Evidence) -> Iterator[Diagnostic]:
    for kernel, direction, usage in evidence.passes():
        for found in usage.threads.races:
            yield (_on_open_queries if found.is_query else _diagnostic)(kernel, direction, found)
        yield from (on_gradient_race(kernel, RULE.name, each) for each in usage.threads.wrong_gradients if each.is_race)
        for on_array in usage.threads.array_races:
            yield on_array_race(kernel, RULE.name, direction, on_array)
    for kernel, direction, race in evidence.executed(Race):
        yield (_on_query if race.scope == "query" else _on_race)(kernel, direction, race)


def _on_race(kernel: Kernel, direction: Direction, race: Race) -> Diagnostic:
    written, other = sorted((race.event, race.other), key=lambda event: event.action != "write")
    if written.action == "read":
        written, other = other, written
    memory = memory_text(race.memory)
    message = f"{'blocks' if race.scope == 'grid' else 'threads'} of {kernel.subject(direction)} race on {memory}"
    second = f"thread {other.thread} {VERBS[other.action]} it, with no barrier between"
    advice = "put a barrier between the two, or give each thread its own element"
    if race.scope == "grid":
        second = f"{thread_text(other)} " + (
            "stores another value" if other.action == "write" else "updates it atomically"
        )
        advice = "give each block its own elements, or combine their values with an atomic"
    elif race.scope == "warp":
        message += ", within a warp"
        advice = "put `__syncwarp()` or a barrier between the two, or give each thread its own element"
    if "async-write" in (written.action, other.action):
        advice = (
            "wait for the copy and then synchronise before it is read, and synchronise before its buffer is refilled"
        )
    elif direction == "backward" and race.event.site == race.other.site:
        advice = (
            "let one thread make this store: its adjoint takes the gradient and clears it in every thread that does"
        )
    # The lanes of a warp mostly run in step, which saves a read but never one of two stores.
    may_work = race.scope == "warp" and other.action == "read"
    return on_execution(
        kernel,
        RULE.name,
        message,
        direction=direction,
        events=[
            (written, f"{thread_text(written)} {VERBS[written.action]} {element_text(race.memory)}"),
            (other, second),
        ],
        labels=made_here(race.memory),
        help=advice,
        severity="warning" if may_work else "error",
    )


def _on_query(kernel: Kernel, direction: Direction, race: Race) -> Diagnostic:
    return on_execution(
        kernel,
        RULE.name,
        f"two open queries of {kernel.subject(direction)} share one static stack",
        direction=direction,
        events=[
            (race.event, f"{thread_text(race.event)} starts a query, which overwrites the stack"),
            (race.other, "it then goes on with an earlier query"),
        ],
        help=_ONE_QUERY_AT_A_TIME,
    )


def _on_open_queries(kernel: Kernel, direction: Direction, race: threads.Race) -> Diagnostic:
    return on_threads(
        kernel,
        RULE.name,
        f"two open queries of {kernel.subject(direction)} share one static stack",
        direction=direction,
        basis=race.basis,
        site=race.first.site,
        labels=[
            Label(race.first.site.span, "this starts a query, which overwrites the stack"),
            Label(race.second.site.span, "an earlier query then goes on"),
        ],
        help=_ONE_QUERY_AT_A_TIME,
        remedies=[remedies.AuthorsChoice("where the results of the first query should be kept")],
    )


def _diagnostic(kernel: Kernel, direction: Direction, race: threads.Race) -> Diagnostic:
    first, second = race.first, race.second
    written, other = (second, first) if second.writes else (first, second)
    subject = race.subject if race.is_scratch else named(race.subject)
    verb = "race" if race.basis == "witness" else "can race"
    message = f"threads of {kernel.subject(direction)} {verb} on {subject}"
    if race.is_within_warps:
        message += ", within a warp"
    where = "it" if race.byte is None or race.is_scratch else f"byte {race.byte:,}"
    text = f"{_who(written, 'one thread')} writes {where}"
    also = f"{_who(other, 'another')} {'writes' if other.writes else 'reads'} it"
    labels = [Label(written.site.span, f"{text}, and {also} with no barrier between")]
    if other.site.span != written.site.span:
        labels = [Label(written.site.span, text), Label(other.site.span, f"{also}, with no barrier between")]
    labels += [call for call in other.site.calls if call not in written.site.calls]
    if race.skipped_barrier is not None:
        labels.append(Label(race.skipped_barrier, "the barrier between them is behind this condition"))
    return on_threads(
        kernel,
        RULE.name,
        message,
        direction=direction,
        basis=race.basis,
        site=written.site,
        labels=labels,
        help=_advice(race),
        remedies=_remedies(race),
        at_most="warning" if race.is_within_warps else "error",
    )


def _who(access: threads.RacingAccess, otherwise: str) -> str:
    return otherwise if access.thread is None else f"thread {access.thread}"


def _advice(race: threads.Race) -> str:
    first, second, tile = race.first, race.second, named(race.subject, "the tile")
    if race.is_variable:
        barrier = "`__syncwarp()`" if race.is_within_warps else "a barrier"
        if race.is_one_operation:
            return f"give each thread its own element of {tile}, let one thread write, or use an atomic"
        return f"put {barrier} between the two, or give each thread its own element of {tile}"
    if race.is_one_operation and first.writes:
        return f"give each thread its own element of {tile}, let one thread write, or add with `wp.tile_scatter_add`"
    if race.is_one_operation:
        return f"{operation_text(first.site)} writes {tile} while it reads it: give it a copy to read"
    if race.is_one_element:
        return f"the threads all update one element of {tile}: let one do it, or use `+=` if each has a part to add"
    if race.is_scratch:
        return f"Warp reuses that memory with no barrier: put one before {operation_text(second.site)}"
    between = f"between line {first.site.span.line} and line {second.site.span.line}"
    if first.site.span.line == second.site.span.line:
        between = "between the read and the write"
    if race.is_reused:
        return f"{tile} is freed with no barrier, and the next tile takes its bytes: put a barrier {between}"
    return f"put a barrier {between}, or write into another tile than {tile}"


def _remedies(race: threads.Race) -> Iterator[remedies.Remedy]:
    first, second = race.first, race.second
    if first.site.is_native or second.site.is_native or race.is_variable:
        # No fix rewrites C++, but a barrier can go between two statements of Python.
        one, other = (each.site.calls[0].span if each.site.is_native else each.site.span for each in (first, second))
        if (one.file, one.line) != (other.file, other.line):
            yield from (remedies.Barrier(one, "after"), remedies.Barrier(other, "before"))
    elif race.is_one_operation:
        if first.operand and not first.writes:
            yield remedies.DenseCopy(first.site.span, first.operand, first.position)
    elif first.writes:
        yield remedies.Barrier(first.site.span, "after")
        yield remedies.Barrier(second.site.span, "before")
    else:
        if race.is_one_element:
            yield remedies.SingleUpdate(second.site.span)
        write = second.site.span
        # A helper that reads the tile may be called in the very statement that writes it.
        calls = [call.span for call in first.site.calls if str(call.span) == str(write)]
        yield remedies.ReadBeforeWrite(calls[0] if calls else first.site.span, write, race.is_one_element)
    yield remedies.AuthorsChoice(f"which thread's value {named(race.subject, 'the tile')} should end up with")


RULE = Rule("data-race", "error", EXPLANATION, EXAMPLE, check)
