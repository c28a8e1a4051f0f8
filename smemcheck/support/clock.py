"""This module keeps compiles out of a job's `--timeout`. Outside a worker process there is no clock to stop."""

import contextlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

pause: Callable[[], AbstractContextManager[None]] = contextlib.nullcontext  # a worker sets it


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """Stop the clock for a compiler's run. It can be nested, and serves as a decorator too."""
    with pause():
        yield
