"""This module holds the remedies for a kernel that takes too much shared memory."""

from collections import Counter
from typing import get_args

from smemcheck.model import memory_map
from smemcheck.model.kernel import Direction, Kernel
from smemcheck.model.remedies import AllOf, AuthorsChoice, DisableBackward, Remedy, Saving, SavingKind, Shrink
from smemcheck.model.source import Span


def without_backward(kernel: Kernel) -> list[Remedy]:
    """Offer to drop the backward pass, but never one that is launched or recorded on a tape."""
    if kernel.backward is None:
        return []
    if kernel.backward_use == "launched":
        return [AuthorsChoice("whether to give up the gradients that the program takes")]
    return [DisableBackward(kernel.span)]


def ways_to_shrink(
    kernel: Kernel, direction: Direction, *, excess: int, forward_excess: int | None = None
) -> list[Remedy]:
    """Rewrites come first. With a `forward_excess`, the backward pass may be dropped where they do not suffice."""
    if not kernel.forward.frames:
        return []
    has_gradients = kernel.backward is not None
    copies = 2 if direction == "backward" else 1  # each tile has a gradient there
    ways: list[Remedy] = [Shrink(excess, _savings(kernel, keep_gradients=has_gradients, copies=copies))]
    if forward_excess is not None and forward_excess <= 0:
        ways += without_backward(kernel)
    elif forward_excess is not None:
        rest = Shrink(forward_excess, _savings(kernel, keep_gradients=False))
        ways += [AllOf((drop, rest)) for drop in without_backward(kernel)]
    return [*ways, AuthorsChoice("which tiles to make smaller")]


def _savings(kernel: Kernel, *, keep_gradients: bool, copies: int = 1) -> tuple[Saving, ...]:
    kinds: tuple[SavingKind, ...] = get_args(SavingKind)
    savings = []
    for frame in kernel.forward.peak_frames():
        rewrites = list(memory_map.rewrites_in(frame, keep_gradients))
        for kind in kinds:
            if kind == "in-place" and keep_gradients:
                continue
            sizes: Counter[Span] = Counter()
            for rewrite in (each for each in rewrites if each.kind == kind):
                # A loop's figure is for all its iterations already.
                sizes[rewrite.span] = rewrite.saves + (0 if kind == "loop" else sizes[rewrite.span])
            savings += [Saving(kind, span, size * copies) for span, size in sizes.items()]
    return tuple(sorted(savings, key=lambda each: (kinds.index(each.kind), -each.size)))
