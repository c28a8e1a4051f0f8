"""This module holds how a text report is to be shown."""

from collections.abc import Callable
from typing import NamedTuple


class View(NamedTuple):
    color: bool = False
    verbose: bool = False
    unreached: bool = True  # whether to show kernels that nothing made
    suggestion: bool = False  # whether to show the configuration that repeats a dry run
    command_with: Callable[[str], str] | None = None  # this `check` with further options; None for other ways in


PLAIN = View()
