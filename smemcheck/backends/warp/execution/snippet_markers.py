"""Writes into a native snippet the markers that tell the runtime which of its lines is running."""

import re
from collections.abc import Callable, Iterator

import tree_sitter

from smemcheck.backends.warp.native.cpp import code_only
from smemcheck.backends.warp.native.syntax import parser

_OPENING = b"void snippet() {"
_BLOCKS = ("compound_statement", "case_statement")
_CONDITIONALS = ("preproc_if", "preproc_ifdef", "preproc_else", "preproc_elif")
_LOOPS = ("for_statement", "while_statement", "do_statement")
_STATEMENTS = {"declaration", "expression_statement", "return_statement", "if_statement", "switch_statement"}
_STATEMENTS |= {*_LOOPS, "for_range_loop"}
_UNROLL = re.compile(
    r'^[ \t]*#\s*pragma\s+(?:no)?unroll\b.*|_Pragma\("(?:no)?unroll\b[^"]*"\)|^[ \t]*WP_PRAGMA_(?:NO_)?UNROLL\b',
    re.MULTILINE,
)
_DIRECTIVE = re.compile(r"^[ \t]*#(?:.*\\\n)*.*", re.MULTILINE)
CALL = "const smemcheck::Call<SMEMCHECK_SITE_BITS> smemcheck_call;"

Marker = Callable[[int], str]  # gives the expression for a line of the snippet, counted from 0


def without_unrolling(code: str) -> str:
    """Unrolling only costs compile time here, and a marker must not come between the pragma and its loop."""
    return _UNROLL.sub("", code)


def with_markers(code: str, marker: Marker) -> str:
    """Lines stay where they are. A statement that does not parse, as some macros do not, keeps the marker before it."""
    source = _OPENING + code.encode() + b"\n}"
    root = parser().parse(source).root_node
    parts, position = [], len(_OPENING)
    for offset, text in sorted(_insertions(root, marker, _statement_starts(code)), key=lambda insertion: insertion[0]):
        parts += [source[position:offset], text.encode()]
        position = offset
    return b"".join([*parts, source[position:-2]]).decode()


def _statement_starts(text: str) -> set[int]:
    """Return the byte offsets where a statement can go. A macro can mislead the parser about that, but not this."""
    code = _DIRECTIVE.sub(lambda found: " " * len(found[0]), code_only(text))
    starts, brackets, previous, offset = set(), ["{"], "{", len(_OPENING)
    for character, original in zip(code, text, strict=True):
        if brackets[-1:] == ["{"] and previous in ";{}:":
            starts.add(offset)
        offset += len(original.encode())
        previous = previous if character.isspace() else character
        brackets = [*brackets, character] if character in "({" else brackets[:-1] if character in ")}" else brackets
    return starts


def _insertions(node: tree_sitter.Node, marker: Marker, starts: set[int]) -> Iterator[tuple[int, str]]:
    """Those at one offset come in the order in which they are to stand."""
    closing = ""
    if node.type in _STATEMENTS and _is_intact(node):
        opening = f"{marker(node.start_point.row)}; "
        if node.type == "return_statement" and _is_early(node):
            opening += "SMEMCHECK_EXIT(HelperReturn); "
        if _stands_in_block(node) and node.start_byte in starts:
            yield node.start_byte, opening
        elif _is_body(node) and not node.has_error:
            yield node.start_byte, "{ " + opening
            closing = " }"
    if node.type == "compound_statement" and node.parent and node.parent.type == "lambda_expression":
        yield node.start_byte + 1, CALL
    if (test := _loop_test(node)) is not None:
        yield test.start_byte, f"{marker(test.start_point.row)}, "
    if node.type != "ERROR" and not _is_constexpr(node):
        for child in node.named_children:
            yield from _insertions(child, marker, starts)
    if closing:
        yield node.end_byte, closing


def _is_constexpr(node: tree_sitter.Node) -> bool:
    return any(child.type == "type_qualifier" and child.text == b"constexpr" for child in node.children)


def _is_intact(node: tree_sitter.Node) -> bool:
    """Whether the statement surely starts where the parser says."""
    before = node.prev_sibling
    while before is not None and before.type == "comment":
        before = before.prev_sibling
    if before is None:
        return True
    while before.child_count:
        before = before.children[-1]
    return not before.is_missing and not (before.parent and before.parent.type == "ERROR")


def _stands_in_block(node: tree_sitter.Node) -> bool:
    parent = node.parent
    while parent is not None and parent.type in (*_CONDITIONALS, "labeled_statement"):
        parent = parent.parent
    return parent is not None and parent.type in _BLOCKS


def _is_body(node: tree_sitter.Node) -> bool:
    parent = node.parent
    if parent is None or node.type == "declaration":
        return False
    return parent.type == "else_clause" or node in map(parent.child_by_field_name, ("body", "consequence"))


def _is_early(node: tree_sitter.Node) -> bool:
    parent = node.parent
    while parent is not None and parent.type not in ("lambda_expression", "function_definition"):
        if parent.type in _STATEMENTS:
            return True
        parent = parent.parent
    return False


def _loop_test(node: tree_sitter.Node) -> tree_sitter.Node | None:
    """It runs again after the body, whose last marker would still hold."""
    test = node.child_by_field_name("condition") if node.type in _LOOPS else None
    if test is not None and test.type == "condition_clause":
        test = test.child_by_field_name("value")
    elif test is not None and test.type == "parenthesized_expression":
        test = test.named_children[0]
    return None if test is None or test.has_error or test.type == "declaration" else test
