"""A trace records a function as Warp's front end builds it: calls in order, inside branches and loops."""

import ast
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from smemcheck.ir.program import Opcode


@dataclass(eq=False)
class TracedCall:
    function: Any  # None for a return
    node: ast.AST
    is_grad: bool = False
    given: tuple[Any, ...] = ()  # the arguments as they were written
    keywords: dict[str, Any] = field(default_factory=dict)
    operands: list[Any] | None = None  # as the C++ call has them
    results: list[Any] = field(default_factory=list)
    matters: bool = False  # to shared memory; any other call only computes
    unrolled: bool = False
    loops: tuple[int, ...] = ()
    lines: list[str] = field(default_factory=list)  # of C++
    mathdx: Literal["", "dense", "strided"] = ""
    reserved: int = 0
    literal: Any = None  # of a cast to 64 bits, whose variable Warp takes over for the result


class Inline(NamedTuple):
    """Warp writes this out with no call: a comparison, `and`, `or`, a field or an assertion."""

    opcode: Opcode
    operands: list[Any]
    result: Any
    labels: tuple[str, ...] = ()
    node: ast.AST | None = None


class Assignment(NamedTuple):
    """This changes a part of a variable, as `ir.Assign` does."""

    target: Any
    operands: list[Any]
    is_whole: bool
    field: str


class PartStore(NamedTuple):
    """This stores into a component or a field of an array's element. Warp writes it out with no call."""

    operands: list[Any]  # the array, its indices and the value
    part: str  # as C++ has it
    atomic: str | None  # the operation
    node: ast.AST


@dataclass(eq=False)
class Branch:
    condition: Any
    node: ast.AST
    then: "list[Node]" = field(default_factory=list)
    otherwise: "list[Node]" = field(default_factory=list)


@dataclass(eq=False)
class TracedLoop:
    node: ast.AST
    counter: Any = None
    iterator: Any = None  # a variable, or a constant range
    test: "list[Node]" = field(default_factory=list)
    condition: Any = None
    body: "list[Node]" = field(default_factory=list)


@dataclass(eq=False)
class TracedJump:
    node: ast.Break | ast.Continue


Node = TracedCall | Inline | Assignment | PartStore | Branch | TracedLoop | TracedJump


@dataclass(eq=False)
class Trace:
    adj: Any
    body: list[Node] = field(default_factory=list)
    names: dict[Any, str] = field(default_factory=dict)
    # Constants, by the unrolled loops that they vary with.
    varies_with: dict[Any, tuple[ast.AST, ...]] = field(default_factory=dict)
    # In an unrolled loop Warp turns `continue` into a flag. These are the tests that clear each, by its name.
    continues: dict[str, ast.AST] = field(default_factory=dict)
    nodes: list[ast.AST] = field(default_factory=list)  # those being evaluated, outermost first
    results: dict[ast.AST, Any] = field(default_factory=dict)  # the latest of each
    open_calls: list[TracedCall] = field(default_factory=list)
    open_blocks: list[list[Node]] = field(default_factory=list)
    finished: int = 0
    has_adjoint: bool = False

    @property
    def block(self) -> list[Node]:
        return self.open_blocks[-1] if self.open_blocks else self.body

    @property
    def node(self) -> ast.AST:
        node = next(node for node in reversed(self.nodes) if hasattr(node, "lineno"))
        return node.value if isinstance(node, ast.Expr) else node
