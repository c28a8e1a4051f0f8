"""This module keeps track of the answers that a dry run invents for the program."""

import os
import sys
import threading
from types import FrameType

from smemcheck.model.outcome import Outcome
from smemcheck.model.source import Label, Span, calling_site

_TEST_RUNNERS = ("_pytest.python", "unittest.case")


def program_site() -> Span | None:
    return calling_site("triton", "torch", "numpy", "copy", "functools")


class Answers:
    def __init__(self, outcome: Outcome) -> None:
        self._outcome = outcome
        self._noted: set[Label] = set()
        self.invented_size: Span | None = None  # where the program was first given a made-up integer or shape
        self.thread = threading.local()

    @property
    def launching(self) -> bool:
        """Tell whether it is Triton, and not the program, that asks."""
        return getattr(self.thread, "launching", False)

    def note(self, message: str, span: Span | None = None) -> None:
        """Note it once for each line of the program."""
        span = span or program_site()
        if span is not None and (label := Label(span, message)) not in self._noted:
            self._noted.add(label)
            self._outcome.add(label)

    def invent(self, what: str, sizes_launches: bool = False) -> None:
        """Own up to an answer about tensor contents. A test that would be judged by it fails instead."""
        if _asked_by_test():
            raise AssertionError("smemcheck: a dry run executes no kernel, so this test has no results to look at")
        self.note(f"no kernel ran, so the dry run invented {what}")
        if sizes_launches and self.invented_size is None:
            self.invented_size = program_site()


def _asked_by_test() -> bool:
    """Tell whether the caller is in the file of the running test, or in an `assert...` helper that the test calls."""
    if os.environ.get("SMEMCHECK_DRY_RUN"):  # under `smemcheck run`, tests that pass are reported as skipped
        return False
    frames: list[FrameType] = []
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_globals.get("__name__") not in _TEST_RUNNERS:
        frames.append(frame)
        frame = frame.f_back
    if frame is None or (site := program_site()) is None:
        return False
    tests = {each.f_code.co_filename for each in frames if each.f_code.co_name.startswith("test")}
    helper_callers = (each.f_back for each in frames if each.f_code.co_name.startswith("assert"))
    return site.file in tests or any(caller and caller.f_code.co_filename in tests for caller in helper_callers)
