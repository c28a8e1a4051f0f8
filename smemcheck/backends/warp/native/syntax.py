"""This module parses C++ with tree-sitter, which is imported on first use."""

import functools
import operator
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

_OPENING = "void snippet() {"
# With no table of names the grammar reads `float (*rows)[8]` as a call, unless a qualifier starts it.
_POINTER_TO_ARRAY = re.compile(r"([;{}]\s*)(?=(?!return\b|else\b)[\w:]+(?: \w+)?\s*\(\s*\*[\w\s]+\)\s*\[[^=;]*=)")
_NO_TEMPLATE = re.compile(rb"&&|\|\||\?")
_INTEGER = re.compile(r"([-+]?)\s*(0x[\da-f]+|0b[01]+|\d+)([ul]*)")


class Unsupported(ValueError):
    """The statement is not followed. The message says what it has."""


def _divide(left: int, right: int) -> int:
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


BINARY: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
    "%": lambda left, right: left - _divide(left, right) * right,
    "<<": lambda left, right: left << min(right, 64),
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "&&": lambda left, right: bool(left and right),
    "||": lambda left, right: bool(left or right),
}
_UNARY: dict[str, Callable[[int], int]] = {"-": operator.neg, "+": operator.pos, "~": operator.inv, "!": operator.not_}


@functools.cache
def parser() -> "Parser":
    import tree_sitter
    import tree_sitter_cuda

    return tree_sitter.Parser(tree_sitter.Language(tree_sitter_cuda.language()))


def descendants(node: "Node", *kinds: str) -> Iterator["Node"]:
    """Yield the nodes of these kinds, in the order of the source."""
    cursor = node.walk()
    while True:
        if (current := cursor.node) is not None and current.type in kinds:
            yield current
        if not cursor.goto_first_child():
            while not cursor.goto_next_sibling():
                if not cursor.goto_parent():
                    return


def parse_body(code: str) -> "Node | None":
    """Parse the statements of a function. Rows are those of `code`. Give None if its braces do not match."""
    source = _POINTER_TO_ARRAY.sub(r"\1volatile ", f"{_OPENING}{code}\n}}").encode()
    root = parser().parse(source).root_node
    # It also reads `a < b && c > (d)` as a template. No template's name ends in `+0`.
    lists = descendants(root, "template_argument_list") if re.search(rb"<[^;]*(?:&&|\|\||\?)[^;]*>", source) else ()
    if starts := [each.start_byte for each in lists if _NO_TEMPLATE.search(each.text or b"")]:
        pieces = zip([0, *starts], [*starts, len(source)], strict=True)
        root = parser().parse(b"+0".join(source[start:end] for start, end in pieces)).root_node
    is_whole = root.named_child_count == 1 and root.children[0].type == "function_definition"
    return root.children[0].child_by_field_name("body") if is_whole else None


def parse_expression(code: str) -> "Node | None":
    body = parse_body(f"return {code};")
    if body is None or body.has_error or body.named_child_count != 1:
        return None
    return next(iter(body.named_children[0].named_children), None)


def text_of(node: "Node") -> str:
    return (node.text or b"").decode()


def field(node: "Node", name: str) -> "Node":
    """Return a child that plain C++ always has."""
    if (child := node.child_by_field_name(name)) is None:
        raise Unsupported(f"a {node.type.replace('_', ' ')} with no {name}")
    return child


def integer_literal(text: str) -> tuple[int, str] | None:
    """Return its value and its suffix."""
    found = _INTEGER.fullmatch(text.lower().replace("'", ""))
    if found is None:
        return None
    sign, digits, suffix = found.groups()
    return int(sign + digits, 8 if re.fullmatch("0[0-7]+", digits) else 0), suffix


def evaluate(expression: str, value_of: Callable[[str], int | None]) -> int | None:
    """Work out a constant integer expression, given the values of its names."""
    node = parse_expression(expression)
    try:
        return None if node is None else int(_evaluate(node, value_of))
    except (ValueError, ArithmeticError, RecursionError):
        return None


def _evaluate(node: "Node", value_of: Callable[[str], int | None]) -> int:
    def part(name: str) -> int:
        return _evaluate(field(node, name), value_of)

    match node.type:
        case "number_literal" if literal := integer_literal(text_of(node)):
            return literal[0]
        case "true" | "false":
            return node.type == "true"
        case "identifier" if (value := value_of(text_of(node))) is not None:
            return value
        case "parenthesized_expression":
            return _evaluate(node.named_children[0], value_of)
        case "unary_expression" if (sign := field(node, "operator").type) in _UNARY:
            return _UNARY[sign](part("argument"))
        case "binary_expression" if (sign := field(node, "operator").type) in BINARY:
            left = part("left")
            is_settled = (sign, bool(left)) in (("&&", False), ("||", True))
            return bool(left) if is_settled else BINARY[sign](left, part("right"))
        case "conditional_expression":
            return part("consequence" if part("condition") else "alternative")
    raise ValueError("not a constant")
