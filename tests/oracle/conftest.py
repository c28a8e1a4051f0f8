import contextlib
import sys

import pytest

from tests.oracle.cpu import Oracle
from tests.oracle.instrument import CannotInstrument


@contextlib.contextmanager
def started(workers):
    if sys.platform != "linux":
        pytest.skip("the oracles fork and map memory as Linux does")
    with contextlib.ExitStack() as stack:
        try:
            running = stack.enter_context(workers)
        except CannotInstrument as error:
            pytest.skip(f"this Warp cannot be instrumented: {error}")
        yield running


@pytest.fixture(scope="session")
def oracle():
    with started(Oracle(jobs=2)) as running:
        yield running
