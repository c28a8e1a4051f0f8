"""From a node of Warp's copy of a function to its place in the user's file."""

import ast
import linecache
from typing import Any

from smemcheck.backends.warp.adapter import internals
from smemcheck.model.source import Span, ignored_by
from smemcheck.support import accounting
from smemcheck.support.paths import absolute


def span_of(adj: Any, node: ast.AST) -> Span:
    relative = min(getattr(node, "lineno", 1), len(adj.source_lines))
    line = internals.first_line(adj) + relative - 1
    dedented = adj.source_lines[relative - 1].rstrip()
    text = linecache.getline(adj.filename, line).rstrip()
    if not text.endswith(dedented):  # generated source, as from wp.map
        text = dedented
    # The nodes that Warp puts in the place of `wp.static` have no position.
    if not isinstance(node, ast.expr | ast.stmt) or isinstance(node, ast.FunctionDef) or not hasattr(node, "lineno"):
        return Span(absolute(adj.filename), line, text)

    def column(utf8_offset: int | None) -> int:
        return len(text) - len(dedented) + len(dedented.encode()[:utf8_offset].decode(errors="ignore"))

    end = node.end_col_offset if node.end_lineno == node.lineno else None
    return Span(absolute(adj.filename), line, text, column(node.col_offset), column(end))


def statement_span(adj: Any, statement: str, relative_line: int | None) -> Span | None:
    """Return the line from which Warp generates a statement of C++, or None for a comment or one with no line."""
    if relative_line is None or not statement.strip() or statement.lstrip().startswith("//"):
        return None
    return span_of(adj, ast.alias("", lineno=relative_line + 1))


def definition_span(adj: Any) -> Span:
    return span_of(adj, adj.tree.body[0])


def note_read(adj: Any) -> None:
    """Tell the result cache that the running job depends on this function's body."""
    accounting.ledger.read_body((absolute(adj.filename), internals.first_line(adj) + adj.tree.body[0].lineno - 1))


def suppressions(adj: Any) -> tuple[str, ...]:
    return ignored_by(adj.tree.body[0], adj.source_lines, first_line=1)
