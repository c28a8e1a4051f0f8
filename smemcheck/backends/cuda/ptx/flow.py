"""This module holds the loops of a function, and an order in which to visit its blocks."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from smemcheck.backends.cuda.ptx.body import Block, Body


@dataclass(eq=False, slots=True)
class Loop:
    """A loop spans positions `first` to `last` in the order.

    The first is its header; the last stands for the back edge.
    """

    first: int
    last: int
    outer: "Loop | None"

    def holds(self, position: int) -> bool:
        return self.first <= position <= self.last


class Flow:
    """Blocks are ordered so that each comes after those that lead to it, and each loop's are together."""

    def __init__(self, body: Body) -> None:
        self.body = body
        self.order: list[Block | Loop] = []
        self.position: dict[Block, int] = {}
        self.loop_of: dict[Block, Loop | None] = {}  # the innermost
        blocks = _reverse_postorder(body.entry, lambda block: block.successors)
        members, headers = _nest(blocks)
        open_loops: list[Loop] = []
        stack = [iter(members[None])]
        while stack:
            block = next(stack[-1], None)
            if block is None:
                stack.pop()
                if open_loops:
                    open_loops[-1].last = len(self.order)
                    self.order.append(open_loops.pop())
                continue
            if block in headers:
                open_loops.append(Loop(len(self.order), 0, open_loops[-1] if open_loops else None))
                stack.append(iter(members[block]))
            self.position[block] = len(self.order)
            self.loop_of[block] = open_loops[-1] if open_loops else None
            self.order.append(block)

    def loop_at(self, block: Block) -> Loop | None:
        """Return the loop that this block is the header of."""
        loop = self.loop_of[block]
        return loop if loop and loop.first == self.position[block] else None

    def loop_after(self, block: Block) -> Loop | None:
        """Return the loop that this block leads into with no further branch."""
        while (loop := self.loop_at(block)) is None and len(block.successors) == 1:
            if self.position[block.successors[0]] <= self.position[block]:
                return None
            block = block.successors[0]
        return loop

    @cached_property
    def meeting_points(self) -> dict[Block, Block]:
        """Return, for each block, the first one that all its paths to a return go through.

        networkx finds the same, but importing and calling it takes a quarter of the time allowed for a large file.
        """
        before: dict[Block, list[Block]] = defaultdict(list)
        for block in self.position:
            for after in block.successors:
                before[after].append(block)
        blocks = _reverse_postorder(self.body.exit, before.__getitem__)
        rank = {block: index for index, block in enumerate(blocks)}
        meets = {self.body.exit: self.body.exit}
        changed = True
        while changed:
            changed = False
            for block in blocks[1:]:
                common, *others = [after for after in block.successors if after in meets]
                for other in others:
                    while other is not common:
                        common, other = (common, meets[other]) if rank[other] > rank[common] else (meets[common], other)
                changed |= meets.get(block) is not common
                meets[block] = common
        return meets


def _reverse_postorder(entry: Block, onward: Callable[[Block], list[Block]]) -> list[Block]:
    done, seen, stack = [], {entry}, [(entry, iter(onward(entry)))]
    while stack:
        for after in stack[-1][1]:
            if after not in seen:
                seen.add(after)
                stack.append((after, iter(onward(after))))
                break
        else:
            done.append(stack.pop()[0])
    return done[::-1]


def _nest(blocks: list[Block]) -> tuple[dict[Block | None, list[Block]], set[Block]]:
    """Return the blocks directly inside each loop, by its header, and the set of headers."""
    rank = {block: index for index, block in enumerate(blocks)}
    before: dict[Block, list[Block]] = defaultdict(list)
    latches: dict[Block, list[Block]] = defaultdict(list)
    for block in blocks:
        for after in block.successors:
            (latches if rank[after] <= rank[block] else before)[after].append(block)
    parent: dict[Block, Block] = {}
    for header in sorted(latches, key=rank.__getitem__, reverse=True):  # inner loops first
        seen, todo = set(), list(latches[header])
        while todo:
            block = todo.pop()
            if block not in seen and rank[block] > rank[header]:
                seen.add(block)
                todo += before[block]
                todo.append(parent.setdefault(block, header))
    members: dict[Block | None, list[Block]] = defaultdict(list)
    for block in blocks:
        members[parent.get(block)].append(block)
    return members, set(latches)
