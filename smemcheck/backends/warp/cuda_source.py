"""This module holds the CUDA that Warp generates for one kernel, as plain data."""

from collections.abc import Mapping
from typing import NamedTuple

from smemcheck.model.source import Span


class Snippet(NamedTuple):
    """A snippet is the C++ of a native function, or of its adjoint or replay."""

    code: str
    definition: Span

    @staticmethod
    def placeholder(number: int) -> str:
        return f"SMEMCHECK_SNIPPET_{number}\n"


class EntryPoint(NamedTuple):
    symbol: str
    requested: int  # dynamic shared bytes


class CudaSource(NamedTuple):
    """In `text`, `#line N` stands before each statement of `lines[N]`, and a placeholder for each snippet."""

    text: str
    entries: Mapping[str, EntryPoint]  # by direction
    lines: tuple[Span, ...]
    snippets: tuple[Snippet, ...]
    block_dim: int
    arch: int
    has_loop: bool  # over the grid, in each thread
    has_assertions: bool
    mathdx: tuple[str, ...]  # the libraries that it would use on a GPU; `text` calls Warp's fallbacks
    include_folders: tuple[str, ...]
