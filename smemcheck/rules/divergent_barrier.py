"""This module defines the `divergent-barrier` rule."""

from collections.abc import Iterator

from smemcheck.model import remedies
from smemcheck.model.diagnostics import Diagnostic
from smemcheck.model.execution import Divergence
from smemcheck.model.kernel import Direction, Kernel
from smemcheck.model.source import Label, Span
from smemcheck.model.threads import DivergentBarrier, Site
from smemcheck.rule_support.rule import Evidence, Example, Rule
from smemcheck.rule_support.shrinking import without_backward
from smemcheck.rule_support.witnesses import on_execution, thread_text
from smemcheck.rule_support.wording import has_scatters, on_threads, operation_text

EXPLANATION = """Only some threads of a block reach an operation that all must.

Most tile operations hold a barrier, and so does a write of one element of a tile. Behind a branch on which threads
disagree, or in a loop whose count differs by thread, the block hangs or goes on with wrong numbers. The adjoint of
an element's read has a barrier too, so a kernel can be sound forward and hang backward. Threads that have returned
from the kernel are not waited for, but their share of a load, a store or a reduction is left undone. A shuffle or a
vote needs every lane that its mask names.

Have every thread reach the operation: move it out of the branch, or write with `wp.tile_scatter_masked`."""

EXAMPLE = Example.edited(
    """
import warp as wp


@wp.kernel(enable_backward=False)
def kernel(src: wp.array(dtype=float), dst: wp.array(dtype=float)):
    _, lane = wp.tid()
    roots = wp.tile_zeros(shape=100, dtype=float, storage="shared")
    if lane < 100:
        roots[lane] = wp.sqrt(src[lane])
    wp.tile_store(dst, roots)


def launch(src, dst):
    wp.launch_tiled(kernel, dim=[1], inputs=[src, dst], block_dim=128)
""",
    old="if lane < 100:\n        roots[lane] = wp.sqrt(src[lane])",
    new="at = wp.min(lane, 99)\n    wp.tile_scatter_masked(roots, at, wp.sqrt(src[at]), lane < 100)",
)

_BRANCH_LABELS = {
    "branch": "threads diverge here",
    "loop": "threads run different numbers of iterations",
    "return": "some threads return here",
}
# By kind: the message, what the thread does, and the advice.
_DIVERGENCES = {
    "barrier": (
        "only {arrived} of the {block_dim} threads of {kernel} reach a barrier",
        "waits here for every thread",
        "have every thread reach it: move it out of the branch, or give every thread the same number of iterations",
    ),
    "collective": (
        "only {arrived} of the lanes in its mask reach a warp collective of {kernel}",
        "waits here for the lanes of its mask",
        "have every lane of the mask reach it, or take the mask from `__ballot_sync` before the branch",
    ),
    "own-mask": (
        "a lane of {kernel} joins a warp collective whose mask leaves it out",
        "is not in the mask",
        "put every lane that calls it in its mask",
    ),
    "absent-source": (
        "a shuffle of {kernel} takes its value from a lane that does not take part",
        "reads from thread {other}, and the undefined value changes the results",
        "keep every lane of the warp until after the shuffle, or drop what comes from an absent one",
    ),
    "hang": (
        "a block of {kernel} hangs",
        "keeps running here, while no thread changes memory",
        "give the loop an end that every thread can reach",
    ),
}
_INSTEAD = {
    "barrier": "waits at another barrier here",
    "collective": "waits in another collective here",
    "exit": "has passed it by, and ends after this line",
}
_ELEMENT_WRITES = ("assign", "tile_add_inplace", "tile_sub_inplace", "tile_scatter", "tile_stack_push")


def check(evidence: Evidence) -> Iterator[Diagnostic]:
    for kernel, direction, usage in evidence.passes():
        for barrier in usage.threads.divergent_barriers:
            if barrier.need in ("collective", "own-mask"):
                yield _on_collective(kernel, direction, barrier)
            elif barrier.cause != "short-block":
                yield _diagnostic(kernel, direction, barrier)
    for kernel, direction, divergence in evidence.executed(Divergence):
        yield _on_divergence(kernel, direction, divergence)


def _on_divergence(kernel: Kernel, direction: Direction, divergence: Divergence) -> Diagnostic:
    message, text, advice = _DIVERGENCES[divergence.kind]
    event, other = divergence.event, divergence.other
    events = [(event, f"{thread_text(event)} {text.format(other=other and other.thread)}")]
    if other is not None and other.action in _INSTEAD:
        events.append((other, f"thread {other.thread} {_INSTEAD[other.action]}"))
    counts = {"arrived": divergence.arrived, "block_dim": kernel.block_dim}
    message = message.format(kernel=kernel.subject(direction), **counts)
    return on_execution(kernel, RULE.name, message, direction=direction, events=events, help=advice)


def _on_collective(kernel: Kernel, direction: Direction, barrier: DivergentBarrier) -> Diagnostic:
    message, text, advice = _DIVERGENCES[barrier.need]
    who = "a lane" if barrier.need == "collective" else f"thread {barrier.witness.thread}"
    labels = [Label(barrier.site.span, f"{who} {text}")]
    if barrier.branch is not None:
        labels.append(Label(barrier.branch, _BRANCH_LABELS[barrier.cause]))
    message = message.format(kernel=kernel.subject(direction), arrived=barrier.arrived or "some")
    message = f"for some data, {message}" if barrier.basis == "data" else message
    basis, site = barrier.basis, barrier.site
    return on_threads(
        kernel, RULE.name, message, direction=direction, basis=basis, site=site, labels=labels, help=advice
    )


def _diagnostic(kernel: Kernel, direction: Direction, barrier: DivergentBarrier) -> Diagnostic:
    site = barrier.site
    who = "for some data, only some threads"
    if barrier.arrived is not None:
        who = f"only {barrier.arrived} of the {barrier.block_dim} threads"
    elif barrier.basis == "witness":
        who = "only some threads"
    what = "a barrier" if barrier.need == "barrier" else "an operation that they all share"
    text = f"{operation_text(site)} " + (
        "waits for every thread" if barrier.need == "barrier" else "needs every thread"
    )
    if direction == "backward":
        text = f"the adjoint of {operation_text(site)} waits for every thread"
    labels = [Label(site.span, text)]
    if barrier.branch is not None:
        labels.append(Label(barrier.branch, _BRANCH_LABELS[barrier.cause]))
    if barrier.origin is not None and barrier.origin != barrier.branch:
        labels.append(Label(barrier.origin, "this differs between threads"))
    for other in barrier.others:
        labels += [Label(other.span, "so does this"), *other.calls]
    return on_threads(
        kernel,
        RULE.name,
        f"{who} of {kernel.subject(direction)} reach {what}",
        direction=direction,
        basis=barrier.basis,
        site=site,
        labels=labels,
        help=_advice(kernel, direction, barrier),
        remedies=() if site.is_native else _remedies(kernel, direction, barrier),
    )


def _is_write(barrier: DivergentBarrier) -> bool:
    return barrier.site.operation.startswith(_ELEMENT_WRITES)


def _behind(branch: Span, site: Site) -> Span:
    """Return the operation, or the call that leads to it, in the function that has the branch."""
    spans = [site.span, *(call.span for call in site.calls)]
    following = [each for each in spans if each.file == branch.file and each.line >= branch.line]
    return min(following, key=lambda each: each.line, default=site.span)


def _advice(kernel: Kernel, direction: Direction, barrier: DivergentBarrier) -> str:
    operation = operation_text(barrier.site)
    where = f" on line {barrier.branch.line}" if barrier.branch else ""
    if direction == "backward":
        return f"have every thread do it, before the branch{where}; or with no gradients, set `enable_backward=False`"
    if barrier.cause == "return":
        return f"move the `return` below {operation} and the other tile operations, or mask the spare threads' work"
    if _is_write(barrier):
        builtin = "tile_scatter_masked" if barrier.site.operation == "assign" else barrier.site.operation
        builtin = "tile_scatter_add" if builtin.endswith("_inplace") else builtin
        advice = f"have every thread call `wp.{builtin}`, with the condition{where} as its mask"
        return advice if has_scatters(kernel) else f"upgrade Warp, and {advice}"
    if barrier.cause == "loop":
        return f"give every thread the same number of iterations of the loop{where}, and mask what the spare ones do"
    return f"move {operation} out of the branch{where}, or branch on a value that is the same in the whole block"


def _remedies(kernel: Kernel, direction: Direction, barrier: DivergentBarrier) -> Iterator[remedies.Remedy]:
    if barrier.branch is not None:
        yield from _rewrites(kernel, barrier, barrier.branch)
    if direction == "backward":
        yield from without_backward(kernel)
    yield remedies.AuthorsChoice("what the threads that do not get there should do")


def _rewrites(kernel: Kernel, barrier: DivergentBarrier, branch: Span) -> list[remedies.Remedy]:
    span = _behind(branch, barrier.site)
    hoist, unguard = remedies.Hoist(span, branch), remedies.Unguard(span, branch)
    if span == barrier.site.span and _is_write(barrier):
        return [remedies.MaskedWrite(span, branch)] if has_scatters(kernel) else []
    if span == barrier.site.span and barrier.site.operation == "tile_extract":
        return [hoist, remedies.ReadEverywhere(span, branch)]
    if barrier.arrived is None:  # the data decides whether it is done at all
        return [hoist]
    return [unguard, hoist] if barrier.cause == "return" and barrier.others else [hoist, unguard]


RULE = Rule("divergent-barrier", "error", EXPLANATION, EXAMPLE, check)
