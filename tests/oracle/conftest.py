import contextlib
import sys

import pytest


@pytest.fixture(scope="session")
def oracle():
    if sys.platform != "linux":
        pytest.skip("the oracle maps its memory with Linux's flags")
    from tests.oracle.cpu import Oracle
    from tests.oracle.instrument import CannotInstrument

    with contextlib.ExitStack() as stack:
        try:
            running = stack.enter_context(Oracle(jobs=2))
        except CannotInstrument as error:
            pytest.skip(f"this Warp cannot be instrumented: {error}")
        yield running
