"""This module holds plain tables for a terminal."""

import io
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from smemcheck.report.prose import printable


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Numbers get separators and stand to the right. Cells are never wrapped, so that the output can be searched."""
    rows = list(rows)
    grid = Table(box=None, pad_edge=False)
    for at, heading in enumerate(headings):
        grid.add_column(heading, justify="right" if any(isinstance(row[at], int) for row in rows) else "left")
    for row in rows:
        grid.add_row(*(Text(f"{cell:,}" if isinstance(cell, int) else printable(str(cell))) for cell in row))
    output = io.StringIO()
    Console(file=output, width=1000, color_system=None).print(grid)
    return "\n".join(line.rstrip() for line in output.getvalue().splitlines())
