"""This module holds a function's instructions, in basic blocks."""

import re
from dataclasses import dataclass, field
from functools import cached_property

from msgspec import Struct

from smemcheck.backends.cuda.ptx.module import Function
from smemcheck.backends.cuda.ptx.opcode import Opcode, opcode
from smemcheck.support.errors import CannotCheck

_STATEMENT = re.compile(
    r"""\s*+(?:
      \.loc\s+(\d[^\n.;{}]*+(?:\.debug_str[^\n;{}]*+)?)
    | ([\w$%]++)\s*:(?!:)
    | (?:@\s*(!?\s*[\w$%]+)\s+)?([a-z.][\w.:]*+)([^;]*+)(;?)
    | (\S)
    )""",
    re.VERBOSE,
)
_OPERAND = re.compile(r"\[[^\]]*\]|\{[^}]*\}|\([^)]*\)|[^,]+")
_REGISTER = re.compile(r"[^{},|()]+")
_ENDS_BLOCK = {"bra", "brx", "ret", "exit", "trap"}


class Instruction(Struct, gc=False):
    op: Opcode
    operands: list[str]  # with no white space
    results: list[str]
    guard: str  # `%p1`, `!%p1` or empty
    number: int  # of the statement, which leads to its line in the PTX
    loc: int  # how many `.loc` directives come before it


@dataclass(eq=False, slots=True)
class Block:
    instructions: list[Instruction] = field(default_factory=list)
    jump: Instruction | None = None  # the branch, return or trap that ends it
    targets: list["Block"] = field(default_factory=list)  # where the jump leads
    next: "Block | None" = None  # where control goes if no jump is taken
    successors: list["Block"] = field(default_factory=list)  # both of those


@dataclass(eq=False)
class Body:
    function: Function
    entry: Block
    exit: Block  # empty; every return leads here
    locs: list[str]
    written: set[str]  # all its registers
    reassigned: set[str]  # registers that more than one instruction writes
    call_parameters: set[str]  # the `.param` variables in which it passes arguments and takes results

    def line_of(self, instruction: Instruction) -> int:
        return self._lines[instruction.number]

    @cached_property
    def _lines(self) -> list[int]:
        return _statement_lines(self.function)


def listed(operand: str) -> list[str]:
    """Return the members of `{a,b}`, `(a,b)` or `a|b`."""
    return _REGISTER.findall(operand)


def read_body(function: Function) -> Body:
    block, leave = Block(), Block()
    blocks = [block]
    written = {parameter.name for parameter in function.parameters}
    body = Body(function, block, leave, locs=[], written=written, reassigned=set(), call_parameters=set())
    # Inline assembly repeats its labels, each time within braces of its own.
    scopes: tuple[dict[str, Block], ...] = ({},)
    jumps: list[tuple[Block, Instruction, tuple[dict[str, Block], ...]]] = []
    tables: dict[Block, list[str]] = {}
    statements = _STATEMENT.findall(function.text.rstrip())
    # A debug build has a label before most instructions, and jumps to few of them.
    jumped_to = set(re.findall(r"\$L__tmp\d+(?=\s*[;,])", function.text))
    for number, (loc, label, guard, name, rest, semicolon, other) in enumerate(statements):
        if semicolon and name[0] != ".":
            op = opcode(name)
            rest = "".join(rest.split())
            operands = _OPERAND.findall(rest) if "{" in rest or "(" in rest else rest.split(",")
            first = operands[0]
            if not op.has_result or first[:1] in "[-0123456789":
                results: list[str] = []
            else:
                results = listed(first) if first[0] == "{" or "|" in first else [first]
                for register in results:
                    (body.reassigned if register in written else written).add(register)
            instruction = Instruction(op, operands, results, guard and "".join(guard.split()), number, len(body.locs))
            if op.name not in _ENDS_BLOCK:
                block.instructions.append(instruction)
                if op.name == "call" and first.startswith("("):
                    body.reassigned.update(set(listed(first)) - body.call_parameters)
                continue
            jumps.append((block, instruction, scopes))
            following = Block()
            block.jump, block.next = instruction, following if guard else None
            blocks.append(block := following)
        elif loc:
            body.locs.append(loc)
        elif label:
            if label in jumped_to or not label.startswith("$L__tmp"):
                block.next = scopes[-1][label] = Block()
                blocks.append(block := block.next)
        elif semicolon:
            if name == ".branchtargets":
                tables[block] = listed("".join(rest.split()))
            elif name == ".param":
                body.call_parameters.update(re.findall(r"[\s,]([A-Za-z_$%][\w$]*)", rest))
        elif other == "{":
            scopes += ({},)
        elif other == "}" and len(scopes) > 1:
            scopes = scopes[:-1]
        elif other != ";":
            line = _statement_lines(function)[number]
            raise CannotCheck(f"the PTX is damaged at line {line}: this is not a whole statement")
    block.next = leave

    def find(label: str, jump: Instruction, visible: tuple[dict[str, Block], ...]) -> Block:
        for scope in reversed(visible):
            if label in scope:
                return scope[label]
        raise CannotCheck(f"the PTX is damaged at line {body.line_of(jump)}: there is no label `{label[:80]}`")

    for block, jump, visible in jumps:
        if jump.op.name == "bra":
            block.targets = [find(jump.operands[0], jump, visible)]
        elif jump.op.name == "brx":
            table = tables.get(find(jump.operands[-1], jump, visible), [])
            block.targets = [find(label, jump, visible) for label in table]
        elif jump.op.name != "trap":
            block.targets = [leave]
    for block in blocks:
        block.successors = [*block.targets, block.next] if block.next else block.targets
    return body


def _statement_lines(function: Function) -> list[int]:
    lines, line, counted = [], function.body_line, 0
    for match in _STATEMENT.finditer(function.text.rstrip()):
        start = match.end() - len(match[0].lstrip())
        line, counted = line + function.text.count("\n", counted, start), start
        lines.append(line)
    return lines
