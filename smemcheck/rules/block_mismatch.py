"""This module defines the `block-mismatch` rule."""

from collections.abc import Iterator

from smemcheck.model.diagnostics import Diagnostic
from smemcheck.model.kernel import Direction, Kernel
from smemcheck.model.remedies import AuthorsChoice, EnlargeStack, Remedy
from smemcheck.model.report import LAUNCHED_HERE
from smemcheck.model.source import Label
from smemcheck.model.threads import BlockNeed, DivergentBarrier, OtherBlock, StackPush, UnevenArgument
from smemcheck.rule_support.rule import Evidence, Example, Rule
from smemcheck.rule_support.wording import on_threads, operation_text

EXPLANATION = """An operation cannot work with this block_dim or launch shape, on the installed Warp.

A tile operation is shared by the threads of one block. With plain `wp.launch`, `wp.tid()` differs within the block, and
the last block may be short, so a cooperative load mixes several windows or leaves elements out. Some builtins also need
a particular block_dim, by their nature or by a defect of some Warp releases, and a tile stack drops what does not fit.
A loop with a constant stride, or a test that gives each element one thread, holds only for the block that it was
written for. On the CPU a block is one thread.

Launch with `wp.launch_tiled` or with whole blocks, and pick a block_dim that the finding names."""

EXAMPLE = Example.edited(
    """
import warp as wp


@wp.kernel(enable_backward=False)
def kernel(src: wp.array2d(dtype=float), dst: wp.array2d(dtype=float)):
    row = wp.tid()
    wp.tile_store(dst[row], wp.tile_load(src[row], shape=64))


def launch(src, dst):
    wp.launch(kernel, dim=[256], inputs=[src, dst], block_dim=128)
""",
    old="wp.launch(",
    new="wp.launch_tiled(",
)


def check(evidence: Evidence) -> Iterator[Diagnostic]:
    for kernel, direction, usage in evidence.passes():
        facts = usage.threads
        for need in facts.block_needs:
            yield _unmet_need(kernel, direction, need)
        for other in facts.other_blocks:
            yield _other_block(kernel, direction, other)
        for uneven in facts.uneven_arguments:
            yield _uneven_argument(kernel, direction, uneven)
        # Where the threads already disagree on the tile, a short block adds nothing.
        for barrier in [] if facts.uneven_arguments else facts.divergent_barriers:
            if barrier.cause == "short-block":
                yield _short_block(kernel, direction, barrier)
        for push in facts.pushes:
            if not push.is_result_used:  # else the kernel sees to what was refused
                yield _full_stack(kernel, direction, push)


def _full_stack(kernel: Kernel, direction: Direction, push: StackPush) -> Diagnostic:
    labels = [
        Label(push.site.span, "what does not fit is dropped, and the result that says so is ignored"),
        Label(push.made_at, f"room for {push.capacity:,}"),
    ]
    ways: list[Remedy] = [AuthorsChoice("how many values the stack must hold")]
    if not kernel.enclosing:  # in a factory, the number would hold only for these arguments
        ways.insert(0, EnlargeStack(push.made_at, push.site.span, push.held))
    return on_threads(
        kernel,
        RULE.name,
        f"{kernel.subject(direction)} pushes {push.held:,} values onto a stack for {push.capacity:,}",
        direction=direction,
        basis=push.basis,
        site=push.site,
        labels=labels,
        help=f"give the stack on line {push.made_at.line} a capacity of {push.held:,}, or handle a result of -1",
        remedies=ways,
    )


def _unmet_need(kernel: Kernel, direction: Direction, need: BlockNeed) -> Diagnostic:
    operation = f"{operation_text(need.site)} {'in' if need.block_dim else 'of'}"
    ways = [f"use a block_dim of {' or '.join(map(str, need.sizes))}"] if need.sizes else [f"give it {need.need}"]
    if need.fixed_in:
        ways.append(f"upgrade to Warp {need.fixed_in}")
    return on_threads(
        kernel,
        RULE.name,
        f"{operation} {kernel.subject(direction)} {need.effect} with a block_dim of {need.block_dim}",
        direction=direction,
        basis=need.basis,
        site=need.site,
        labels=[Label(need.site.span, f"on {kernel.toolchain} this needs {need.need}")],
        help=", or ".join(ways),
        remedies=[AuthorsChoice(f"on another block_dim, which all of `{kernel.name}` and its launches must suit")],
    )


def _other_block(kernel: Kernel, direction: Direction, other: OtherBlock) -> Diagnostic:
    figure, threads = f"{other.expected:,}", f"{other.block_dim:,} thread{'s' * (other.block_dim != 1)}"
    tiled = f"launch `{kernel.name}` with `wp.launch_tiled`, which makes each row a block"
    outcome = "some elements are left out" if other.expected > other.block_dim else "some elements are done twice"
    runs = f"{other.run} * " if other.run > 1 else ""
    message, text, advice = {
        "stride": (
            f"strides by {runs}{figure}, and its block has {threads}",
            outcome,
            f"stride by `{runs}wp.block_dim()`, or launch it with a block_dim of {figure}",
        ),
        "rows": (
            f"gives each of {figure} elements a thread, and its block has {threads}",
            f"no thread does elements {other.block_dim:,} to {other.expected - 1:,}",
            f"loop over `range(lane, {other.expected}, wp.block_dim())`, or use a block_dim of at least {figure}",
        ),
        "rank": (
            "is written for one block a row, and is launched with one thread a row",
            f"this mixes up to {other.block_dim:,} rows",
            tiled,
        ),
        "row-length": (
            f"is written for one block a row, and is launched with rows of {figure} in blocks of {threads}",
            "this takes a part of a row" if other.expected > other.block_dim else "this mixes several rows",
            tiled,
        ),
    }[other.kind]
    labels = [Label(other.site.span, text)]
    if other.indices_at is not None and other.kind == "rank":
        labels.append(Label(other.indices_at, f"the launch has {figure} of these indices, so the last is always 0"))
    if other.launched_at is not None and kernel.launch is None:
        labels.append(Label(other.launched_at, LAUNCHED_HERE))
    return on_threads(
        kernel,
        RULE.name,
        f"{kernel.subject(direction)} {message}",
        direction=direction,
        basis=other.basis,
        site=other.site,
        labels=labels,
        help=advice,
        remedies=[AuthorsChoice(f"whether `{kernel.name}` or its launch has the block that is meant")],
    )


def _uneven_argument(kernel: Kernel, direction: Direction, uneven: UnevenArgument) -> Diagnostic:
    labels = [Label(uneven.site.span, "each thread does its own elements, of its own window")]
    if uneven.origin is not None:
        labels.append(Label(uneven.origin, "this differs between the threads of a block"))
    advice = "work out the array and the offset from what is the same in the whole block"
    if uneven.is_plain_launch:
        advice = f"launch `{kernel.name}` with `wp.launch_tiled`, or divide the index by `wp.block_dim()`"
    return on_threads(
        kernel,
        RULE.name,
        f"the threads of a block of {kernel.subject(direction)} give {operation_text(uneven.site)} different places",
        direction=direction,
        basis=uneven.basis,
        site=uneven.site,
        labels=labels,
        help=advice,
        remedies=[AuthorsChoice("whether one thread or one block is meant to work on each place")],
    )


def _short_block(kernel: Kernel, direction: Direction, barrier: DivergentBarrier) -> Diagnostic:
    size = f"{barrier.arrived} of its {barrier.block_dim} threads" if barrier.arrived else "too few threads"
    return on_threads(
        kernel,
        RULE.name,
        f"the last block of {kernel.subject(direction)} has {size}",
        direction=direction,
        basis=barrier.basis,
        site=barrier.site,
        labels=[Label(barrier.site.span, "the missing threads' share of this is never done")],
        help=f"round `dim` up to a multiple of {barrier.block_dim}, and let the spare threads skip only their own work",
        remedies=[AuthorsChoice("which of the kernel's work the spare threads must skip")],
    )


RULE = Rule("block-mismatch", "error", EXPLANATION, EXAMPLE, check)
