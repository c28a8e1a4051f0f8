"""This module lowers a native snippet to the IR: its branches, loops and barriers, and the tile elements it touches.

Only plain statements over integers are understood. Any other makes what it mentions unknown, and counts as not proved.
A block barrier behind control flow that is not understood leaves the kernel unchecked.
"""

import ast
import re
import warnings
from collections.abc import Mapping
from types import MappingProxyType

from msgspec.structs import replace

from smemcheck.backends.warp.native.cpp import arguments_at, code_only
from smemcheck.backends.warp.native.lost_indices import THREAD, LostIndices
from smemcheck.backends.warp.native.macros import TooLong, expanded
from smemcheck.backends.warp.native.preprocessor import device_code
from smemcheck.backends.warp.native.statements import (
    ELSE,
    JUMPS,
    KEYWORD,
    NotUnderstood,
    end_of_statement,
    lambda_as_block,
    split,
    switch_as_loop,
)
from smemcheck.backends.warp.reach import LIBRARY_CALL, text_reaches_shared
from smemcheck.ir import program as ir
from smemcheck.ir.builtin import Builtin, Step
from smemcheck.ir.values import BOOL, FLOAT, INT, ScalarType, Value

_BLOCK_BARRIER = re.compile(r"\b(?:__syncthreads\w*|WP_TILE_SYNC)\s*\(")
_WARP_BARRIER = re.compile(r"\b(?:__syncwarp|__\w+_sync)\b")
_OTHER_BARRIER = re.compile(r"\b(?:(?:__)?asm(?:__)?\b|sync\s*\()")
_ASSEMBLY_BARRIER = re.compile(r"\bm?bar(?:rier)?\.")
_ASSEMBLY_BLOCK_BARRIER = re.compile(
    r'\b(?:__)?asm\w*\s*(?:\w*volatile\w*\s*)?\(\s*"\s*bar(?:rier)?\.sync\s+0\s*;?\s*"[^()]*\)'
)
_CONTROL = re.compile(r"\b(?:if|for|while|switch|goto|struct|class|union|__undecided)\b|\?|&&|\|\|")
_LAMBDA = re.compile(r"[\w\s]*\bauto\s+(\w+)\s*=\s*\[")
_DECLARATION = re.compile(
    r"(?:(?:const|constexpr|static)\s+)*(?:wp::)?"
    r"(int|bool|float|double|auto|unsigned(?:\s+int)?|u?int(?:32|64)(?:_t)?|size_t|long)\s+(?=\w+\s*=)"
)
_CAST = re.compile(r"static_cast<\s*int\s*>|\(\s*int\s*\)|\bwp::")
_OPERATORS: dict[type, ir.Opcode] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "div",
    ast.Mod: "mod",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "bit_and",
    ast.BitOr: "bit_or",
    ast.BitXor: "bit_xor",
    ast.And: "and",
    ast.Or: "or",
    ast.USub: "neg",
    ast.Invert: "not",
}
_COMPARISONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
_CALLS: dict[str, ir.Opcode] = {"min": "min", "max": "max"}
_BUILT_IN: dict[str, ir.Opcode] = {"WP_TILE_THREAD_IDX": "lane", "threadIdx.x": "lane"}
_BUILT_IN |= {"WP_TILE_BLOCK_DIM": "block_dim", "blockDim.x": "block_dim"}
_READ, _WRITE, _OPAQUE = Builtin("read"), Builtin("write"), Builtin("opaque")
_BARRIER, _ORDER, _ORDER_WARP = (Builtin("plain", (Step(each),)) for each in ("barrier", "order", "order-warp"))
_UNFOLLOWED = Builtin("unfollowed")


def _code_of(snippet: str) -> str:
    try:
        return expanded(_ASSEMBLY_BLOCK_BARRIER.sub("__syncthreads()", snippet))
    except (TooLong, RecursionError):
        return f"__undecided({code_only(snippet)});"


def lower_native(function: ir.Function, snippets: Mapping[ir.Variant, str]) -> ir.Function:
    has_barrier = bool(_BLOCK_BARRIER.search(_code_of(snippets["adjoint"])))
    has_access = _touches_shared(function, snippets["replay"]) or _touches_shared(function, snippets["adjoint"])
    native = ir.NativeCode(MappingProxyType(snippets), has_barrier, has_access)
    return replace(
        function,
        body=_lowered(function, snippets["forward"]),
        native=native,
        forward=(),
        adjoint=None if function.adjoint is None else (),
    )


def _touches_shared(function: ir.Function, snippet: str) -> bool:
    words = {word.removeprefix("adj_") for word in re.findall(r"\w+", _code_of(snippet))}
    return _has_own_memory(snippet) or any(each.tile and each.name in words for each in function.parameters)


def _has_own_memory(snippet: str) -> bool:
    """Say whether it declares or allocates shared memory, or calls code that may."""
    code = device_code(snippet).code
    return text_reaches_shared(code) or bool(LIBRARY_CALL.search(code))


def _lowered(function: ir.Function, snippet: str) -> ir.Block:
    code, has_memory = _code_of(snippet), _has_own_memory(snippet)
    patterns = (_BLOCK_BARRIER, _WARP_BARRIER, _OTHER_BARRIER, THREAD)
    if not (
        has_memory or any(each.tile for each in function.parameters) or any(each.search(code) for each in patterns)
    ):
        return ()
    if not _ASSEMBLY_BARRIER.search(snippet):  # strings are blanked, so it cannot be told which statement has it
        code = re.sub(r"\b(?:__)?asm(?:__)?\b", "__assembly", code)
    whole = _Snippet(function)
    if has_memory:
        whole.unknown_access()
    try:
        return (*whole.statements, *_Snippet(function).block(code))
    except (NotUnderstood, RecursionError):
        whole.unknown(code)
        return tuple(whole.statements)


class _Snippet:
    def __init__(self, function: ir.Function) -> None:
        self.statements: list[ir.Statement] = []
        self._span = function.span
        self._names = {parameter.name: parameter for parameter in function.parameters}
        self._lost = LostIndices()
        self._misses = 0  # counts the pieces of text that were not understood
        self._on_continue: list[str] = []  # the step of each `for` that is open
        self._lambdas: dict[str, str] = {}  # the text of each, with that of those which it calls
        self._inlined: dict[str, tuple[list[str], str]] = {}  # those with a block barrier: parameters and body

    def block(self, code: str) -> ir.Block:
        outer, names = self.statements, dict(self._names)
        self.statements = []
        for statement in split(code):
            self._statement(statement)
        inner, self.statements, self._names = self.statements, outer, names
        return tuple(inner)

    def _statement(self, text: str) -> None:
        keyword = KEYWORD.match(text)
        if text.startswith(JUMPS):
            self._skip(text)
        elif defined := _LAMBDA.match(text):
            self._lambdas[defined[1]] = self._with_lambdas(text)
            if _BLOCK_BARRIER.search(self._lambdas[defined[1]]) and (block := lambda_as_block(text)):
                self._inlined[defined[1]] = block
        elif keyword is None:
            self._simple(text.removesuffix(";").strip())
        elif keyword[2]:
            self.statements += self.block(text[keyword.end() : -1])
        elif keyword[3]:
            middle = end_of_statement(text, keyword.end())
            test = text[middle:].strip().removeprefix("while").removesuffix(";")
            self._loop("int __again = 1", "__again", f"__again = {test}", text[keyword.end() : middle])
        else:
            body = arguments_at(text, keyword.end() - 1)[1]
            self._compound(keyword[1], text[keyword.end() : body - 1], text[body:])

    def _compound(self, keyword: str, header: str, body: str) -> None:
        if keyword == "if":
            self._branch(header, body)
        elif keyword == "while":
            self._loop("", header, "", body)
        elif keyword == "for" and header.count(";") == 2:
            first, test, step = header.split(";")
            self._loop(first, test, step, body)
        elif keyword == "for":  # over a range
            self.unknown(header)
            self._loop(header.partition(":")[0], "__undecided", "", body)
        elif loop := switch_as_loop(header, body):
            self.statements += self.block(loop)
        else:
            self._skip(f"{keyword} ({header}) {body}")

    def _skip(self, text: str) -> None:
        """Pass over control flow that is not followed. Any thread may or may not leave by a `return` in it."""
        self.unknown(text)
        if re.search(r"\breturn\b", text):
            self._branch("__undecided", "return __undecided;")

    def _branch(self, test: str, sides: str) -> None:
        middle = end_of_statement(sides, 0)
        otherwise = ELSE.sub("", sides[middle:], count=1)
        condition = self._condition(test, sides)
        self.statements.append(ir.If(condition, self._span, self.block(sides[:middle]), self.block(otherwise)))

    def _loop(self, first: str, test: str, step: str, body: str) -> None:
        outer, names = self.statements, dict(self._names)
        self._simple(first.strip())
        self.statements = []
        condition = self._condition(test.strip() or "1", body)
        self._on_continue.append(step)
        iteration = self.block(f"{{{body}}} {step};")
        self._on_continue.pop()
        testing, self.statements, self._names = self.statements, outer, names
        self.statements.append(ir.Loop(self._span, tuple(testing), iteration, condition=condition))

    def _condition(self, test: str, guarded: str) -> Value:
        misses, value = self._misses, self._value(test)
        is_lost = self._lost.holds_one(test, is_understood=self._misses == misses)
        if is_lost and _BLOCK_BARRIER.search(self._with_lambdas(guarded)):
            self._operate("__syncthreads", _UNFOLLOWED, [])
        return value

    def _simple(self, text: str) -> None:
        if text in ("break", "continue") and self._on_continue:
            if text == "continue":
                self.statements += self.block(f"{self._on_continue[-1]};")
            self.statements.append(ir.Jump("break" if text == "break" else "continue", self._span))
        elif re.match(r"goto\b", text):  # into another block
            raise NotUnderstood
        elif returned := re.fullmatch(r"return\b(.*)", text, re.DOTALL):
            operands = [self._value(returned[1])] if returned[1].strip() else []
            self.statements.append(ir.Return(name="return", span=self._span, operands=tuple(operands)))
        elif text:
            misses = self._misses
            self._assignment(text)
            self._lost.note(text, is_understood=self._misses == misses)

    def _assignment(self, text: str) -> None:
        declared = _DECLARATION.match(text)
        parts = arguments_at(f"({text[declared.end() :]})", 0)[0] if declared else []
        if declared and len(parts) > 1 and all(re.match(r"\w+\s*=(?!=)", each) for each in parts):
            for part in parts:
                self._assignment(declared[0] + part)
            return
        plain = re.sub(
            r"^(?:(\+|-)\1\s*(\w+)|(\w+)\s*(\+|-)\4)$", r"\2\3 \1\4= 1", text[declared.end() if declared else 0 :]
        )
        node = _parse(plain)
        if isinstance(node, ast.AugAssign):
            node = ast.Assign([node.target], ast.BinOp(node.target, node.op, node.value))
        if not isinstance(node, ast.Assign) or len(node.targets) != 1:
            self.unknown(text)
            return
        target = node.targets[0]
        if isinstance(target, ast.Name) and (declared or target.id in self._names):
            new = self._expression(node.value)
            if declared:
                kind = FLOAT if declared[1] in ("float", "double") else new.scalar
                self._names[target.id] = self._compute("copy", [new], kind)
            else:
                self.statements.append(ir.Assign(self._names[target.id], (new,)))
        elif element := self._element(target):
            self._operate("write", _WRITE, [*element, self._expression(node.value)])
        else:
            self.unknown(text)

    def _with_lambdas(self, text: str) -> str:
        called = [self._lambdas[name] for name in dict.fromkeys(re.findall(r"\w+", text)) if name in self._lambdas]
        return "\n".join(dict.fromkeys("\n".join([*called, text]).split("\n"))) if called else text

    def _inline(self, text: str) -> str:
        """Lower the lambdas with barriers that the text is sure to call, and give the rest of it."""
        called = [name for name in re.findall(r"\b(\w+)\s*\(", text) if name in self._inlined]
        if not called or _CONTROL.search(text):
            return text
        for name in called:
            parameters, body = self._inlined[name]
            outer = self._names
            self._names = outer | {each: self._compute("unknown", [], None) for each in parameters}
            self.statements += self.block(body)
            self._names = outer
        return re.sub(rf"\b(?:{'|'.join(called)})\b", "__called", text)

    def unknown_access(self) -> None:
        self._operate("native code", _OPAQUE, [])

    def unknown(self, text: str) -> None:
        """Lower code that may read and write each tile and local that it names."""
        self._misses += 1
        own = self._inline(text)
        text = self._with_lambdas(own)
        mentioned = [self._names[name] for name in dict.fromkeys(re.findall(r"\w+", text)) if name in self._names]
        for value in mentioned:
            if value.tile:
                self._operate("native code", _OPAQUE, [value])
            elif _may_change(_name_of(value, self._names), text):
                self.statements.append(ir.Assign(value, (Value(),)))
        # A declaration that was not understood still hides an outer name.
        for name in re.findall(r"\w[\s*&>]+(\w+)\s*(?:=(?!=)|\[|$)", own):
            if name in self._names and not self._names[name].tile:
                self._names[name] = self._compute("unknown", [], None)
        if _BLOCK_BARRIER.search(text) and _is_conditional(text):
            self._operate("__syncthreads", _UNFOLLOWED, [])
        elif _BLOCK_BARRIER.search(text):
            self._operate("__syncthreads", _BARRIER, [])
        elif _OTHER_BARRIER.search(text):
            self._operate("a barrier", _ORDER, [])
            self.unknown_access()
        elif _WARP_BARRIER.search(text):
            self._operate("__syncwarp", _ORDER_WARP, [])

    def _value(self, text: str) -> Value:
        node = _parse(text)
        if isinstance(node, ast.Expr):
            return self._expression(node.value)
        self.unknown(text)
        return Value()

    def _expression(self, node: ast.expr) -> Value:
        if isinstance(node, ast.Constant) and isinstance(node.value, int | float):
            return Value(scalar=INT if isinstance(node.value, int) else FLOAT, constant=node.value)
        if isinstance(node, ast.Name | ast.Attribute) and (name := ast.unparse(node)) in _BUILT_IN:
            return self._compute(_BUILT_IN[name], [], INT)
        if isinstance(node, ast.Name) and node.id in self._names and not self._names[node.id].tile:
            return self._names[node.id]
        if element := self._element(node):
            result = Value()
            self._operate("read", _READ, element, result)
            return result
        if isinstance(node, ast.BinOp | ast.UnaryOp | ast.BoolOp) and type(node.op) in _OPERATORS:
            return self._arithmetic(node)
        if isinstance(node, ast.Compare) and len(node.ops) == 1 and type(node.ops[0]) in _COMPARISONS:
            operands = [self._expression(node.left), self._expression(node.comparators[0])]
            return self._compute("compare", operands, BOOL, _COMPARISONS[type(node.ops[0])])
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and self._is_plain(node.func.id):
            operands = [self._expression(each) for each in node.args]
            is_known = node.func.id in _CALLS and all(each.scalar == INT for each in operands)
            self._misses += not is_known
            return self._compute(_CALLS[node.func.id], operands, INT) if is_known else Value()
        self.unknown(ast.unparse(node))
        return Value()

    def _is_plain(self, function: str) -> bool:
        return not function.startswith("__") and function not in ("sync", *self._lambdas)

    def _arithmetic(self, node: ast.BinOp | ast.UnaryOp | ast.BoolOp) -> Value:
        parts = [each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr)]
        name = _OPERATORS[type(node.op)]
        if isinstance(node, ast.BoolOp) and any(isinstance(each, ast.Call) for each in ast.walk(node)):
            self.unknown(ast.unparse(node))  # its later operands may never be evaluated
            return Value()
        operands = [self._expression(each) for each in parts]
        if name in ("and", "or", "not"):
            return self._compute(name, operands, BOOL)
        return self._compute(name, operands, INT if all(each.scalar == INT for each in operands) else None)

    def _element(self, node: ast.expr) -> list[Value]:
        """Return the tile and the indices of `tile.data(i)` or `tile.data(tile_coord(i, j))`, else nothing."""
        match node:
            case ast.Call(ast.Attribute(ast.Name(name), "data"), [index]) if name in self._names:
                is_coordinate = isinstance(index, ast.Call) and ast.unparse(index.func) == "tile_coord"
                indices = index.args if is_coordinate else [index]  # type: ignore[attr-defined]
                if self._names[name].tile:
                    return [self._names[name], *map(self._expression, indices)]
        return []

    def _compute(self, opcode: ir.Opcode, operands: list[Value], kind: ScalarType | None, *labels: str) -> Value:
        result = Value(scalar=kind)
        self.statements.append(ir.Compute(opcode, tuple(operands), (result,), labels=labels, span=self._span))
        return result

    def _operate(self, name: str, builtin: Builtin, operands: list[Value], *results: Value) -> None:
        """The operands are a tile, its indices and, for a write, the value."""
        operation = ir.TileOperation(
            name=name, span=self._span, operands=tuple(operands), results=results, builtin=builtin
        )
        if builtin is _WRITE:
            operation = replace(operation, arguments=MappingProxyType({"value": operands.pop()}))
        self.statements.append(replace(operation, indices=tuple(operands[1:])))


def _name_of(value: Value, names: dict[str, Value]) -> str:
    return next(name for name, each in names.items() if each is value)


def _may_change(name: str, text: str) -> bool:
    """It may be changed by an assignment or a step, as an argument, or through a pointer or a reference."""
    after, before = r"\s*(?:[-+*/%&|^<>]*=(?!=)|\+\+|--|[,)])", r"(?:\+\+|--|[=(,]\s*&|&\s*\w+\s*=)\s*"
    return bool(re.search(rf"\b{name}{after}|{before}{name}\b", text))


def _is_conditional(text: str) -> bool:
    """Say whether something in the text may keep a thread from its last block barrier, or repeat that."""
    last = max(each.start() for each in _BLOCK_BARRIER.finditer(text))
    return bool(_CONTROL.search(text, 0, last) or re.search(r"\b(?:do|goto)\b", text))


def _parse(text: str) -> ast.stmt | None:
    """Parse C++ that reads as Python with the same meaning. `~` stands for `!`, which binds as tightly."""
    if re.search(r"~|\*\*|\+\+|--|//|(?<![&])&(?!&).*[<>=]=?|[<>=].*(?<![&|])[&|^](?![&|])", text):
        return None
    text = re.sub(r"!(?!=)", "~", " ".join(_CAST.sub("", text).split()))
    text = re.sub(r"\b(\d+\.\d*)f\b", r"\1", text.replace("&&", " and ").replace("||", " or "))
    text = re.sub(r"\b(0[xX][\da-fA-F]+|\d+)[uUlL]+\b", r"\1", text)
    # Python cannot assign to a call, so the two sides are read apart.
    sides = re.fullmatch(r"(\w+\.data\(.*?\))\s*([-+*/]?=)(?!=)(.*)", text)
    try:
        with warnings.catch_warnings(action="ignore"):
            (statement,) = ast.parse(f"_ {sides[2]} {sides[3]}" if sides else text).body
            if sides and isinstance(statement, ast.Assign | ast.AugAssign):
                element = ast.parse(sides[1], mode="eval").body
                vars(statement).update(targets=[element], target=element)
    except (SyntaxError, ValueError):
        return None
    return statement
