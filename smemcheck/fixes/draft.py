"""A draft holds files as remedies change them, with the tools to edit one place."""

import ast
import io
import itertools
import tokenize
from collections.abc import Callable, Sequence

from smemcheck.fixes.names import decorators_module
from smemcheck.fixes.scope import FunctionScope
from smemcheck.fixes.source import Located, Replacement, Source, Unfixable
from smemcheck.fixes.syntax import names_in, unused_name
from smemcheck.model.diagnostics import Fix
from smemcheck.model.source import Span
from smemcheck.model.variables import Variables

_NEEDS_NO_BRACKETS = (ast.Name, ast.Attribute, ast.Call, ast.Subscript, ast.Constant)


class Draft:
    """Spans keep their meaning from one remedy to the next, so several can be applied in turn."""

    def __init__(self, read: Callable[[str], Source]) -> None:
        self.read = read
        self.sources: dict[str, Source] = {}  # the changed ones
        self.variables: tuple[Variables, ...] = ()  # what the analysis knows, for the remedy in hand
        self.doubts: tuple[str, ...] = ()
        self.helpers: frozenset[tuple[str, str]] = frozenset()  # the changed ones, by file and name

    @property
    def safe(self) -> bool:
        return not self.doubts

    def doubt(self, reason: str) -> None:
        """Make the fix unsafe. `reason` says how it may change the program's meaning."""
        self.doubts += (reason,)

    def copy(self) -> "Draft":
        twin = Draft(self.read)
        twin.variables = self.variables
        twin.adopt(self)
        return twin

    def adopt(self, other: "Draft") -> None:
        self.sources, self.doubts, self.helpers = dict(other.sources), other.doubts, other.helpers

    def source(self, file: str) -> Source:
        return self.sources.get(file) or self.read(file)

    def at(self, span: Span) -> "EditSite":
        site = EditSite(self, self.source(span.file), span)
        if site.unfold():
            site.commit()
            return self.at(span)
        return site

    def fix(self) -> Fix:
        return Fix(self.safe, tuple(edit for source in self.sources.values() for edit in source.edits()))


class EditSite:
    """This is a place in a Warp function. Edits refer to the text as it is now, and take effect at `commit`."""

    def __init__(self, draft: Draft, source: Source, span: Span) -> None:
        self.draft, self.source = draft, source
        self.node = source.node_at(span)
        self.statement = self.statement_of(self.node)
        function = next((each for each in source.ancestors(self.node) if isinstance(each, ast.FunctionDef)), None)
        if function is None:
            raise Unfixable("it is not inside a function")
        self.function, self.scope = function, FunctionScope(source, function, draft.variables)
        self._changes: list[Replacement] = []
        self._warp = _name_of_warp(source, function)

    def commit(self) -> None:
        self.draft.sources[self.source.file] = self.source.changed(self._changes)
        if not self.scope.is_kernel:
            self.draft.helpers |= {(self.source.file, self.function.name)}

    def statement_of(self, node: ast.AST) -> ast.stmt:
        return next(each for each in self.source.ancestors(node) if isinstance(each, ast.stmt))

    def block_of(self, statement: ast.stmt) -> list[ast.stmt]:
        parent = self.source.parents[statement]
        body: list[ast.stmt] = getattr(parent, "body", [])
        return body if statement in body else getattr(parent, "orelse", [])

    def loops_around(self, node: ast.AST) -> list[ast.For | ast.While]:
        inside = itertools.takewhile(lambda each: each is not self.function, self.source.ancestors(node))
        return [each for each in inside if isinstance(each, ast.For | ast.While) and each is not node]

    def run_after(self, statement: ast.stmt) -> list[ast.stmt]:
        """Return the statements that follow it, in its own block and in those around it."""
        later: list[ast.stmt] = []
        for each in itertools.takewhile(lambda each: each is not self.function, self.source.ancestors(statement)):
            if isinstance(each, ast.stmt):
                block = self.block_of(each)
                later += block[block.index(each) + 1 :]
        return later

    def may_run_after(self, statement: ast.stmt) -> list[ast.stmt]:
        """This includes what a later iteration runs."""
        return [*self.run_after(statement), *self.loops_around(statement)[-1:]]

    def dominates(self, statement: ast.stmt, node: ast.AST) -> bool:
        """Say whether every path to a node has passed the statement, on the same iteration of any loop around both."""
        block = self.block_of(statement)
        return not set(block[block.index(statement) + 1 :]).isdisjoint(self.source.ancestors(node))

    def beside(self, expression: ast.expr) -> list[ast.AST]:
        """Return what else its statement evaluates: not the operations around it, the final store or a nested block."""
        statement = self.statement_of(expression)
        path = [*itertools.takewhile(lambda each: each is not statement, self.source.ancestors(expression)), statement]
        parts = [child for node in path[1:] for child in ast.iter_child_nodes(node) if child not in path]
        found: list[ast.AST] = []
        for part in parts:
            if not isinstance(getattr(part, "ctx", None), ast.Store):
                found += [] if isinstance(part, ast.stmt) else [part]
            else:
                found += [each.slice for each in ast.walk(part) if isinstance(each, ast.Subscript)]
        return found

    def require_builtin(self, name: str) -> None:
        if self.scope.outer.in_warp(ast.Name(name)) != name:
            raise Unfixable(f"`{name}` stands for something else here")

    def is_elif(self, statement: ast.stmt) -> bool:
        return isinstance(statement, ast.If) and self.source.text_of(statement).startswith("elif")

    def top_level(self) -> ast.stmt:
        return next(each for each in self.source.tree.body if each in self.source.ancestors(self.function))

    @property
    def indent_unit(self) -> str:
        outer = self.source.indentation(self.function)
        return self.source.indentation(self.function.body[0]).removeprefix(outer) or "    "

    @property
    def warp(self) -> str:
        """Return the file's name for Warp. A file that only imports names from it is given one."""
        if not self._warp:
            self._warp = unused_name("wp", words_of(self.source))
            imports = (each for each in self.source.tree.body if _imports_from_warp(each))
            self.insert_above(next(imports, self.top_level()), [f"import warp as {self._warp}"])
        return self._warp

    def text(self, node: ast.expr) -> str:
        """Return its source, fit to be an argument or the right side of an assignment."""
        text = self.source.text_of(node)
        is_split = node.lineno != node.end_lineno and not isinstance(node, ast.Call)
        return f"({text})" if is_split else text

    def term(self, node: ast.expr) -> str:
        """Return its source, fit to be an operand of any operator."""
        return self.text(node) if isinstance(node, _NEEDS_NO_BRACKETS) else f"({self.source.text_of(node)})"

    def operand(self, node: ast.expr) -> str:
        """Return its source, fit to be one side of a comparison."""
        is_arithmetic = isinstance(node, ast.BinOp) and not isinstance(node.op, ast.BitAnd | ast.BitOr | ast.BitXor)
        return self.text(node) if is_arithmetic else self.term(node)

    def splice(self, start: int, end: int, text: str) -> None:
        self._changes.append(Replacement(start, end, text))

    def replace(self, node: Located, text: str) -> None:
        self.splice(self.source.start(node), self.source.end(node), text)

    def replace_statement(self, statement: ast.stmt, lines: Sequence[str]) -> None:
        """Comments inside it that the new lines lack are kept above them."""
        source = self.source
        first, last = statement.lineno - 1, statement.end_lineno or statement.lineno
        lost = [each for each in _comments(source.text_of(statement)) if not any(each in line for line in lines)]
        self.insert_before(statement, lost)
        if lines:
            self.replace(statement, (source.newline(statement) + source.indentation(statement)).join(lines))
        elif self.trailing_comment(statement):
            comment_start = source.text.index("#", source.end(statement))
            self.splice(source.start(statement), comment_start, "")
        else:
            self.splice(source.line_starts[first], source.line_starts[last], "")

    def move_before(self, statement: ast.stmt, anchor: ast.stmt) -> None:
        self.insert_before(anchor, [self.source.text_of(statement) + self.trailing_comment(statement)])
        starts = self.source.line_starts
        self.splice(starts[statement.lineno - 1], starts[statement.end_lineno or statement.lineno], "")

    def trailing_comment(self, statement: ast.stmt) -> str:
        """It comes with the space before it."""
        line_end = self.source.line_starts[statement.end_lineno or statement.lineno]
        rest = self.source.text[self.source.end(statement) : line_end].rstrip().removeprefix(";")
        return rest if "#" in rest else ""

    def insert_before(self, statement: ast.stmt, lines: Sequence[str]) -> None:
        if self.is_elif(statement) and lines:
            raise Unfixable("nothing can be put before an `elif`")
        self.insert_at(statement.lineno - 1, statement, lines)

    def insert_above(self, statement: ast.stmt, lines: Sequence[str]) -> None:
        """Insert before its decorators, and the comments that lead up to it."""
        index = min(each.lineno for each in [statement, *getattr(statement, "decorator_list", [])]) - 1
        # A file's first two lines may name its interpreter and its encoding.
        while index > 2 and self.source.lines[index - 1].lstrip().startswith("#"):
            index -= 1
        self.insert_at(index, statement, lines)

    def insert_after(self, statement: ast.stmt, lines: Sequence[str]) -> None:
        source, last = self.source, statement.end_lineno or statement.lineno
        line_end = source.line_starts[last - 1] + len(source.lines[last - 1].rstrip("\r\n"))
        separator = source.newline(statement) + source.indentation(statement)
        self.splice(line_end, line_end, "".join(separator + line for line in lines))

    def insert_at(self, index: int, like: ast.stmt, lines: Sequence[str]) -> None:
        """Insert before the line with this index from 0, indented `like` a statement."""
        indentation, newline = self.source.indentation(like), self.source.newline(like)
        text = "".join((indentation + line if line else "") + newline for line in lines)
        self.splice(self.source.line_starts[index], self.source.line_starts[index], text)

    def indent(self, lines: range) -> None:
        for number in lines:
            if self.source.lines[number - 1].strip():
                start = self.source.line_starts[number - 1]
                self.splice(start, start, self.indent_unit)

    def dedent(self, lines: range, old: str, new: str) -> None:
        for number in lines:
            if self.source.lines[number - 1].startswith(old):
                start = self.source.line_starts[number - 1]
                self.splice(start, start + len(old), new)

    def drop_header(self, branch: ast.If, lines: range) -> None:
        """Its comments stay."""
        start, end = self.source.line_starts[lines.start - 1], self.source.line_starts[lines.stop - 1]
        self.insert_before(branch, _comments(self.source.text[start:end]))
        self.splice(start, end, "")

    def unfold(self) -> bool:
        """Give each statement on this line a line of its own. Says whether any lacked one."""
        source = self.source
        if self.statement is self.function:
            block, line = self.function.body, self.function.body[0].lineno
        else:
            block, line = self.block_of(self.statement), self.statement.lineno
        indentation = source.indentation(block[0])
        if not source.starts_line(block[0]):
            indentation += self.indent_unit
        for statement in block:
            if statement.lineno == line and not source.starts_line(statement):
                start = source.start(statement)
                self.splice(len(source.text[:start].rstrip(" \t;")), start, source.newline(statement) + indentation)
        return bool(self._changes)

    def require_unconditional(self, expression: ast.expr) -> None:
        """Only what its statement evaluates exactly once can be computed before that statement."""
        statement = self.statement_of(expression)
        around = itertools.takewhile(lambda each: each is not statement, self.source.ancestors(expression))
        is_optional = any(_may_skip_operands(each) and each is not expression for each in around)
        if is_optional or isinstance(statement, ast.While | ast.Assert):
            raise Unfixable("it is part of a condition")

    def call(self, *names: str) -> ast.Call:
        """Return the call at this place, which must be of one of `names` if any are given."""
        node = self.node if isinstance(self.node, ast.expr) else getattr(self.node, "value", None)
        if not isinstance(node, ast.Call) or (names and self.scope.builtin(node) not in names):
            raise Unfixable("it is not written as a plain call")
        return node

    def rename_callee(self, call: ast.Call, name: str) -> None:
        self.replace(call.func, f"{self.warp}.{name}")


def _may_skip_operands(node: ast.AST) -> bool:
    return isinstance(node, ast.IfExp | ast.BoolOp) or (isinstance(node, ast.Compare) and len(node.ops) > 1)


def words_of(source: Source) -> set[str]:
    """Return every identifier of a file."""
    fields = ("id", "name", "asname", "arg")
    found = (getattr(node, field, None) for node in source.parents for field in fields)
    return {each for each in found if isinstance(each, str)}


def _comments(statement: str) -> list[str]:
    tokens = tokenize.generate_tokens(io.StringIO(f"({statement})", newline=None).readline)
    return [token.string for token in tokens if token.type == tokenize.COMMENT]


def _imports_from_warp(node: ast.AST) -> bool:
    return isinstance(node, ast.ImportFrom) and (node.module or "").partition(".")[0] == "warp"


def _name_of_warp(source: Source, function: ast.FunctionDef) -> str:
    """Where the file does not import Warp itself, the function's decorator may show how it came."""
    aliases = [each for each in source.parents if isinstance(each, ast.alias) and each.name == "warp"]
    imported = [alias.asname or alias.name for alias in aliases]
    if imported:
        return max(imported, key=lambda name: name in names_in(function))
    module = decorators_module(function)
    return source.text_of(module) if module else ""
