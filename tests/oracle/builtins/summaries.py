"""What one line of a program does to shared memory, in the terms in which the two engines are compared."""

from collections import defaultdict
from typing import NamedTuple

from smemcheck.analysis.events import SOME_THREAD
from smemcheck.model.gpus import WARP_SIZE


class Touch(NamedTuple):
    phase: int  # the barriers of its line that came before it
    writes: bool
    cell: object  # the address of an element in dynamic memory, or a tuple for static memory
    thread: int


class Line:
    def __init__(self):
        self.touches = {}  # in order, without repeats
        self.barriers = 0

    def add(self, cells, thread, *, writes):
        self.touches |= dict.fromkeys(Touch(self.barriers, writes, cell, thread) for cell in cells)

    def leading(self):
        return [each for each in self.touches if each.phase == 0]

    def trailing(self):
        return [each for each in self.touches if each.phase == self.barriers]

    def has_race(self):
        """Say whether two threads touch one element between two barriers, and one of them writes."""
        groups = defaultdict(list)
        for each in filter(lambda each: _is_dynamic(each.cell), self.touches):
            groups[each.phase, each.cell].append(each)
        return any(
            any(each.writes for each in group) and len({each.thread for each in group}) > 1 for group in groups.values()
        )

    def first_touches(self):
        """Give the reads of what was there before the line, and the first writes."""
        phases, written = {}, set()
        for each in self.touches:
            if each.writes:
                written.add(each.cell)
            is_new = each.writes or each.cell not in written or (False, each.cell) in phases
            if is_new and phases.setdefault((each.writes, each.cell), each.phase) == each.phase:
                yield each


def _threads_by_access(touches, wanted):
    found = defaultdict(set)
    for each in touches:
        if wanted(each.cell):
            found["write" if each.writes else "read", each.cell].add(each.thread)
    return found


def _is_dynamic(cell):
    return not isinstance(cell, tuple)


def differences(static, executed, is_in_tile):
    """Before the first barrier and after the last, all memory counts. In between, only the program's own tiles do."""
    if bool(static.barriers) != bool(executed.barriers):
        yield f"the table has {static.barriers} barriers, and Warp {executed.barriers}"
    for part, wanted in (("leading", _is_dynamic), ("trailing", _is_dynamic), ("first_touches", is_in_tile)):
        said, seen = (_threads_by_access(getattr(line, part)(), wanted) for line in (static, executed))
        for key in sorted(said.keys() | seen.keys(), key=str):
            if said[key] != seen[key] and not (SOME_THREAD in said[key] and seen[key]):
                yield f"{part} {key}: the table has the threads {sorted(said[key])}, and Warp {sorted(seen[key])}"
                break


def static_hazards(lines):
    """Give the lines and threads that would race on static memory, if the second line came right after the first."""
    found = set()
    ends = [
        {number: [each for each in part(line) if not _is_dynamic(each.cell)] for number, line in lines.items()}
        for part in (Line.trailing, Line.leading)
    ]
    for first, trailing in ends[0].items():
        by_cell = defaultdict(list)
        for each in trailing:
            by_cell[each.cell].append(each)
        for second, leading in ends[1].items():
            pairs = ((one, other) for other in leading for one in by_cell[other.cell] if one.writes or other.writes)
            threads = {(one.thread, other.thread, one.writes) for one, other in pairs}
            found |= {(first, second, *each) for each in threads if each[0] // WARP_SIZE != each[1] // WARP_SIZE}
    return found
