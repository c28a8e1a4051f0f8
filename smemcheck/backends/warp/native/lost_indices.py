"""This module notes the names that a snippet works out from the thread's index, by text that is not understood."""

import re

THREAD = re.compile(r"threadIdx\.x|WP_TILE_THREAD_IDX")
_ASSIGNED = re.compile(r"(\w+)\s*(?:[-+*/%&|^]|<<|>>)?=(?!=)")
# What a load or a warp collective gives is data, which is unknown in any code.
_DATA = re.compile(r"\[|\.data\b|_sync\b")


class LostIndices:
    def __init__(self) -> None:
        self._of_thread: set[str] = set()
        self._lost: set[str] = set()

    def note(self, statement: str, *, is_understood: bool) -> None:
        if self._follows_thread(statement):
            assigned = _ASSIGNED.findall(statement)
            self._lost.update(assigned if self.holds_one(statement, is_understood=is_understood) else ())
            self._of_thread.update(assigned)

    def holds_one(self, text: str, *, is_understood: bool) -> bool:
        return self._follows_thread(text) and not (is_understood and self._lost.isdisjoint(re.findall(r"\w+", text)))

    def _follows_thread(self, text: str) -> bool:
        is_named = THREAD.search(text) or not self._of_thread.isdisjoint(re.findall(r"\w+", text))
        return bool(is_named) and not _DATA.search(text)
