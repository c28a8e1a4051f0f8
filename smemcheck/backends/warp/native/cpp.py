"""This module knows just enough C++ to size things: comments, constant expressions, and the sizes of Warp's types."""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from smemcheck.backends.warp.native.syntax import evaluate

_COMMENT = r"//(?:\\\n|[^\n])*|/\*.*?\*/"
_LITERAL = r"""R"(\w*)\(.*?\)\1"|"(?:\\.|[^"\\\n])*"|'(?:\\.\w*|[^'\\\n])'"""
_NOT_CODE = re.compile(f"{_COMMENT}|{_LITERAL}", re.DOTALL)
_SCALARS = {
    1: "bool char int8 uint8 int8_t uint8_t unsignedchar signedchar",
    2: "short unsignedshort int16 uint16 int16_t uint16_t float16 bfloat16 half",
    4: "int unsigned unsignedint float float32 int32 uint32 int32_t uint32_t",
    8: "double float64 int64 uint64 int64_t uint64_t size_t longlong unsignedlonglong",
}
_SCALAR_SIZES = {name: size for size, names in _SCALARS.items() for name in names.split()}
_SUFFIX_SIZES = {"": 4, "f": 4, "i": 4, "ui": 4, "h": 2, "s": 2, "us": 2, "d": 8, "l": 8, "ul": 8, "b": 1, "ub": 1}
_FIXED_LENGTHS = {"quat": 4, "transform": 7, "spatial_vector": 6, "spatial_matrix": 36}
_INTEGER = r"(?:unsigned int|unsigned|int|size_t)"
_NAMED_TYPE = re.compile(r"(vec(?=\d\D*$)|mat(?=\d\d)|quat|transform|spatial_vector|spatial_matrix)(\d{0,2})(u?[a-z]?)")
_POINTER_SIZE = 8
_DEEPEST = 20  # definitions that go deeper are taken to be circular


class _Layout(NamedTuple):
    size: int
    alignment: int


def _round_up(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment


def _blanked(found: re.Match[str]) -> str:
    return "\n".join(" " * len(line) for line in found[0].split("\n"))


def code_only(text: str) -> str:
    """Return the text with comments and strings blanked, each character keeping its place."""
    return _NOT_CODE.sub(_blanked, text)


def bare_code(text: str) -> str:
    """Return the text without comments and strings. That is quicker than keeping each character's place."""
    return _NOT_CODE.sub(" ", text)


def without_comments(text: str) -> str:
    return _NOT_CODE.sub(lambda found: _blanked(found) if found[0][0] == "/" else found[0], text)


def arguments_at(code: str, opening: int) -> tuple[list[str], int]:
    """Return the comma-separated parts inside the bracket at `opening`, and the position after its match."""
    angled = code[opening] == "<"
    parts, start, stack = [], opening + 1, [code[opening]]
    for position in range(opening + 1, len(code)):
        character = code[position]
        counts_angles = angled and stack[-1] == "<"
        if character in "([{" or (character == "<" and counts_angles):
            stack.append(character)
        elif character in ")]}" or (character == ">" and counts_angles):
            stack.pop()
        if not stack or (character == "," and len(stack) == 1):
            parts.append(code[start:position].strip())
            start = position + 1
        if not stack:
            return parts, position + 1
    return [], len(code)


class Declarations:
    """These are the constants and types that a piece of code can name. Whatever it cannot work out is None."""

    def __init__(self, known_sizes: Mapping[str, int], block_dim: int) -> None:
        self.known_sizes = known_sizes
        self.constants: dict[str, str | None] = {"WP_TILE_BLOCK_DIM": str(block_dim)}
        self.aliases: dict[str, str | None] = {}
        self.structs: dict[str, list[str]] = {}  # the types of each one's fields

    def with_definitions(self, code: str) -> "Declarations":
        inner = Declarations(self.known_sizes, 0)
        inner.constants, inner.aliases, inner.structs = dict(self.constants), dict(self.aliases), self.structs
        constants = re.findall(r"#\s*define\s+(\w+)[ \t]+([^\n]+)", code)
        constants += re.findall(r"\b(?:constexpr|const)\s+[\w: ]+?\s(\w+)\s*=\s*([^;]+);", code)
        aliases = re.findall(r"\busing\s+(\w+)\s*=\s*([^;]+);", code)
        aliases += [(name, kind) for kind, name in re.findall(r"\btypedef\s+([^;]+?)\s+(\w+)\s*;", code)]
        for table, definitions in ((inner.constants, constants), (inner.aliases, aliases)):
            for name, text in definitions:
                table[name] = text if table.get(name, text) == text else None  # two meanings are none
        return inner

    def expand(self, kind: str) -> str:
        return self.aliases.get(kind.strip()) or kind

    def size(self, kind: str) -> int | None:
        layout = self._layout(kind)
        return layout.size if layout else self.known_sizes.get(re.sub(r"\s", "", self.expand(kind)))

    def _layout(self, kind: str, depth: int = 0) -> _Layout | None:
        kind = re.sub(r"\b(?:wp::|const\b|volatile\b|typename\b)", "", self.expand(kind)).strip()
        name = re.sub(r"\s", "", kind)
        if name.endswith("*"):
            return _Layout(_POINTER_SIZE, _POINTER_SIZE)
        if name in _SCALAR_SIZES:
            return _Layout(_SCALAR_SIZES[name], _SCALAR_SIZES[name])
        if depth > _DEEPEST:
            return None
        if name in self.structs:
            return self._struct_layout(self.structs[name], depth)
        return _named_layout(name) or self._template_layout(kind, depth)

    def _struct_layout(self, members: list[str], depth: int) -> _Layout | None:
        size, alignment = 0, 1
        for member in members:
            layout = self._layout(member, depth + 1)
            if layout is None:
                return None
            size = _round_up(size, layout.alignment) + layout.size
            alignment = max(alignment, layout.alignment)
        return _Layout(max(1, _round_up(size, alignment)), alignment)

    def _template_layout(self, kind: str, depth: int) -> _Layout | None:
        """Lay out a type such as `mat_t<2, 3, float>`."""
        template = re.match(r"(vec|mat|quat|transform)_t\s*<", kind)
        if template is None:
            return None
        arguments, _ = arguments_at(kind, template.end() - 1)
        if not arguments:
            return None
        count, element = self.product(arguments[:-1]), self._layout(arguments[-1], depth + 1)
        if count is None or element is None:
            return None
        return _Layout(_FIXED_LENGTHS.get(template[1], count) * element.size, element.alignment)

    def product(self, expressions: list[str]) -> int | None:
        values = list(map(self.value, expressions))
        return None if None in values else math.prod(each or 0 for each in values)

    def value(self, expression: str, depth: int = 0) -> int | None:
        if depth > _DEEPEST:
            return None
        while found := re.search(r"\bsizeof\s*\(", expression):
            parts, end = arguments_at(expression, found.end() - 1)
            expression = f"{expression[: found.start()]}{self.size(','.join(parts))}{expression[end:]}"
        expression = re.sub(rf"static_cast<{_INTEGER}>|\({_INTEGER}\)|\b{_INTEGER}(?=\s*\()", "", expression)
        # Warp's own code has only literals, which take no parser.
        if re.fullmatch(r"-?(?:0|[1-9]\d*)|true|false", expression := expression.strip()):
            return int({"true": "1", "false": "0"}.get(expression, expression))
        return evaluate(
            expression, lambda name: self.value(text, depth + 1) if (text := self.constants.get(name)) else None
        )


def _named_layout(name: str) -> _Layout | None:
    """Lay out a type such as `mat33d`."""
    named = _NAMED_TYPE.fullmatch(name)
    if named is None:
        return None
    family, lengths, suffix = named.groups()
    if suffix not in _SUFFIX_SIZES:
        return None
    count = _FIXED_LENGTHS.get(family) or math.prod(map(int, lengths))
    return _Layout(count * _SUFFIX_SIZES[suffix], _SUFFIX_SIZES[suffix])
