"""This module generates a kernel's CUDA with a number for each statement's line, which its PTX then carries."""

import re
from typing import Any, NamedTuple

from smemcheck.backends.warp.adapter import internals, spans
from smemcheck.backends.warp.adapter.frontend.building import run_front_end
from smemcheck.backends.warp.adapter.frontend.tracer import divert
from smemcheck.ir.program import Build
from smemcheck.model.source import Span
from smemcheck.support.patching import Patches

NUMBERED_FILE = "smemcheck_statements"
SPACING = 10_000  # a directive numbers the lines after it too, such as those of a native snippet
_ADJOINT_CALL = re.compile(r"\s*(?:wp::)?adj_\w+\s*[(<]")


class Statement(NamedTuple):
    span: Span
    function: Span
    is_adjoint: bool


class NumberedBuild(NamedTuple):
    build: Build
    statements: list[Statement]

    def statement_at(self, line: int) -> Statement:
        return self.statements[line // SPACING - 1]


def numbered_build(kernel: Any, block_dim: int, arch: int, *, cache: bool) -> NumberedBuild:
    """The text holds no real line, so an edit that only moves the kernel compiles nothing."""
    numbers: dict[Statement, int] = {}

    def line_directive(original: Any, adj: Any, statement: str, relative_lineno: int | None = None) -> str | None:
        if (span := spans.statement_span(adj, statement, relative_lineno)) is None:
            return None
        numbered = Statement(span, spans.definition_span(adj), is_adjoint=bool(_ADJOINT_CALL.match(statement)))
        number = numbers.setdefault(numbered, len(numbers) + 1)
        return f'#line {number * SPACING} "{NUMBERED_FILE}"'

    with internals.front_end_lock, Patches() as patches:
        divert(patches, internals.Adjoint, "get_line_directive", line_directive)
        return NumberedBuild(run_front_end([kernel], block_dim, arch, pristine=True, cache=cache), list(numbers))
