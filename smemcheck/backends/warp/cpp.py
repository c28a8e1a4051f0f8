"""Just enough C++ to size things: comments, constant expressions, and the sizes of Warp's types."""

import ast
import operator
import re
from collections.abc import Callable, Mapping

_NOT_CODE = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)
_SCALARS = {
    1: "bool char int8 uint8 int8_t uint8_t unsignedchar signedchar",
    2: "short unsignedshort int16 uint16 int16_t uint16_t float16 bfloat16 half",
    4: "int unsigned unsignedint float float32 int32 uint32 int32_t uint32_t",
    8: "double float64 int64 uint64 int64_t uint64_t size_t longlong unsignedlonglong",
}
_SCALAR_SIZES = {name: size for size, names in _SCALARS.items() for name in names.split()}
_SUFFIX_SIZES = {"": 4, "f": 4, "i": 4, "ui": 4, "h": 2, "s": 2, "us": 2, "d": 8, "l": 8, "ul": 8, "b": 1, "ub": 1}
_FIXED_LENGTHS = {"quat": 4, "transform": 7, "spatial_vector": 6, "spatial_matrix": 36}
_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: lambda left, right: int(left / right),
    ast.Mod: lambda left, right: left - int(left / right) * right,
    ast.LShift: lambda left, right: left << min(right, 64),
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
}
_INTEGER = r"(?:unsigned int|unsigned|int|size_t)"


def code_only(text: str) -> str:
    """The text with comments and strings blanked, each character keeping its place."""
    return _NOT_CODE.sub(
        lambda found: re.sub(r"[^\n]", " ", found[0]) if "\n" in found[0] else " " * len(found[0]), text
    )


def arguments_at(code: str, opening: int) -> tuple[list[str], int]:
    """The comma-separated parts inside the bracket at `opening`, and the position after its match."""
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


class Scope:
    """The constants and types that a piece of code can name. Whatever it cannot work out is None."""

    def __init__(self, known_sizes: Mapping[str, int], block_dim: int) -> None:
        self.known_sizes = known_sizes
        self.constants: dict[str, str | None] = {"WP_TILE_BLOCK_DIM": str(block_dim)}
        self.aliases: dict[str, str | None] = {}
        self.structs: dict[str, list[str]] = {}  # the types of each one's fields

    def with_definitions(self, code: str) -> "Scope":
        scope = Scope(self.known_sizes, 0)
        scope.constants, scope.aliases, scope.structs = dict(self.constants), dict(self.aliases), self.structs
        constants = re.findall(r"#\s*define\s+(\w+)[ \t]+([^\n]+)", code)
        constants += re.findall(r"\b(?:constexpr|const)\s+[\w: ]+?\s(\w+)\s*=\s*([^;]+);", code)
        aliases = re.findall(r"\busing\s+(\w+)\s*=\s*([^;]+);", code)
        aliases += [(name, kind) for kind, name in re.findall(r"\btypedef\s+([^;]+?)\s+(\w+)\s*;", code)]
        for table, definitions in ((scope.constants, constants), (scope.aliases, aliases)):
            for name, text in definitions:
                table[name] = text if table.get(name, text) == text else None  # two meanings are none
        return scope

    def expand(self, kind: str) -> str:
        return self.aliases.get(kind.strip()) or kind

    def size(self, kind: str) -> int | None:
        layout = self._layout(kind)
        return layout[0] if layout else self.known_sizes.get(re.sub(r"\s", "", self.expand(kind)))

    def _layout(self, kind: str, depth: int = 0) -> tuple[int, int] | None:
        """Size and alignment."""
        kind = re.sub(r"\b(?:wp::|const\b|volatile\b|typename\b)", "", self.expand(kind)).strip()
        name = re.sub(r"\s", "", kind)
        if size := 8 if name.endswith("*") else _SCALAR_SIZES.get(name):
            return size, size
        if depth > 20:
            return None
        if name in self.structs:
            size, alignment = 0, 1
            for member in self.structs[name]:
                if (layout := self._layout(member, depth + 1)) is None:
                    return None
                size, alignment = -(-size // layout[1]) * layout[1] + layout[0], max(alignment, layout[1])
            return max(1, -(-size // alignment) * alignment), alignment
        if named := re.fullmatch(
            r"(?:vec(\d)|mat(\d)(\d)|(quat|transform|spatial_vector|spatial_matrix))(u?[a-z]?)", name
        ):
            length = _FIXED_LENGTHS[named[4]] if named[4] else int(named[1] or int(named[2]) * int(named[3]))
            return (length * _SUFFIX_SIZES[named[5]], _SUFFIX_SIZES[named[5]]) if named[5] in _SUFFIX_SIZES else None
        if template := re.match(r"(vec|mat|quat|transform)_t\s*<", kind):
            *lengths, scalar = arguments_at(kind, template.end() - 1)[0] or [""]
            count, element = self.product(lengths), self._layout(scalar, depth + 1)
            if count is not None and element is not None:
                return _FIXED_LENGTHS.get(template[1], count) * element[0], element[1]
        return None

    def product(self, expressions: list[str]) -> int | None:
        return self.value("*".join(f"({each})" for each in expressions) or "1")

    def value(self, expression: str, depth: int = 0) -> int | None:
        if depth > 20:
            return None
        while found := re.search(r"\bsizeof\s*\(", expression):
            parts, end = arguments_at(expression, found.end() - 1)
            expression = f"{expression[: found.start()]}{self.size(','.join(parts))}{expression[end:]}"
        expression = re.sub(rf"static_cast<{_INTEGER}>|\({_INTEGER}\)|\b{_INTEGER}(?=\s*\()", "", expression)
        expression = re.sub(r"\b(0[xX][\da-fA-F]+|\d+)[uUlL]+\b", r"\1", expression)
        expression = re.sub(r"\btrue\b", "1", re.sub(r"\bfalse\b", "0", " ".join(expression.split())))
        try:
            return self._evaluate(ast.parse(expression, mode="eval").body, depth)
        except (SyntaxError, ValueError, ArithmeticError):
            return None

    def _evaluate(self, node: ast.expr, depth: int) -> int:
        if isinstance(node, ast.Constant) and type(node.value) is int:
            return node.value
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            return -self._evaluate(node.operand, depth)
        if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
            return _OPERATORS[type(node.op)](self._evaluate(node.left, depth), self._evaluate(node.right, depth))
        definition = self.constants.get(node.id) if isinstance(node, ast.Name) else None
        if definition is not None and (value := self.value(definition, depth + 1)) is not None:
            return value
        raise ValueError("not a constant")
