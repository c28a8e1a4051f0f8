"""This module holds a line on the terminal that says what a run is doing."""

import contextlib
import sys
from collections.abc import Callable, Iterator

from smemcheck.report.prose import clipped, printable
from smemcheck.support.errors import is_debugging


@contextlib.contextmanager
def status_line() -> Iterator[Callable[[str], None]]:
    """It leaves nothing behind, and writes nothing to a log."""
    if sys.stderr is None or not sys.stderr.isatty() or is_debugging():
        yield lambda text: None
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = SpinnerColumn("line"), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as line:
        task = line.add_task("", total=None)
        yield lambda text: line.update(task, description=clipped(printable(text), console.width - 12), refresh=True)
