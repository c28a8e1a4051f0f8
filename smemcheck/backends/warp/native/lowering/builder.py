"""The builder emits IR with C++'s arithmetic, and works out what is constant."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from smemcheck.backends.warp.native.lowering import cpp_types as types
from smemcheck.backends.warp.native.lowering.cpp_types import LONG, UNSIGNED, Type, constant
from smemcheck.backends.warp.native.syntax import BINARY
from smemcheck.ir import native
from smemcheck.ir import program as ir
from smemcheck.ir.values import BOOL, INT, ScalarType, Value
from smemcheck.model.source import Span

_OPCODES: dict[str, ir.Opcode] = {"+": "add", "-": "sub", "*": "mul", "/": "div", "%": "mod", "<<": "lshift"}
_OPCODES |= {">>": "rshift", "&": "bit_and", "|": "bit_or", "^": "bit_xor"}
_MOST_STATEMENTS = 200_000  # lambdas that each call the next twice would pass any number


class TooLarge(Exception):
    """The whole snippet is not followed."""


class Builder:
    def __init__(self, span: Span) -> None:
        self.span = span  # of the statement at hand
        self.block: list[ir.Statement] = []
        self.variables: set[Value] = set()  # those that an `Assign` may change
        self._small: set[Value] = set()  # those that lie from 0 to 2**31, where a sign makes no difference
        self._count = 0

    def emit(self, statement: ir.Statement) -> None:
        self._count += 1
        if self._count > _MOST_STATEMENTS:
            raise TooLarge
        self.block.append(statement)

    @contextlib.contextmanager
    def nested(self) -> Iterator[list[ir.Statement]]:
        outer, span, self.block = self.block, self.span, []
        try:
            yield self.block
        finally:
            self.block, self.span = outer, span

    def branch(self, condition: Value, then: Sequence[ir.Statement], otherwise: Sequence[ir.Statement] = ()) -> None:
        self.emit(ir.If(condition, self.span, tuple(then), tuple(otherwise)))

    def compute(self, opcode: ir.Opcode, kind: Type, *operands: Value, **details: Any) -> Value:
        result = types.new_value(kind)
        self.emit(ir.Compute(opcode, operands, (result,), span=self.span, **details))
        if opcode in ("lane", "block_dim", "block_index"):
            self._small.add(result)
        return result

    def operate(
        self,
        operation: type[ir.Operation],
        name: str,
        operands: Sequence[Value],
        gives: Type | None = None,
        **details: Any,
    ) -> Value:
        result = types.new_value(gives or types.VOID)
        results = (result,) if gives is not None else ()
        self.emit(operation(name=name, span=self.span, operands=tuple(operands), results=results, **details))
        return result

    def unfollowed(self, reason: str, operands: Sequence[Value] = (), extent: str = "operands") -> None:
        self.operate(native.Unfollowed, "native code", operands, reason=reason, extent=extent)

    def unread(self, kind: Type) -> Value:
        return self.compute("unread", kind)

    def variable(self, kind: Type, name: str = "") -> Value:
        self.variables.add(value := types.new_value(kind, name))
        return value

    def assign(self, variable: Value, value: Value) -> None:
        self.emit(ir.Assign(variable, (value,)))

    def snapshot(self, value: Value) -> Value:
        """Return what a variable holds now, under a name that no later assignment changes."""
        if value not in self.variables:
            return value
        copy = Value(scalar=value.scalar, array_rank=value.array_rank, vector_length=value.vector_length)
        self.emit(ir.Compute("copy", (value,), (copy,)))
        return copy

    def _is_small(self, value: Value) -> bool:
        return value in self._small if value.constant is None else 0 <= value.constant < 1 << 31

    def convert(self, value: Value, source: Type, target: Type) -> Value:
        if not isinstance(target, ScalarType) or (isinstance(source, ScalarType) and source == target):
            return value
        if target.kind == "bool":
            return self.truth(value)
        if target.kind == "float" or not value.is_integral:
            if value.constant is not None and abs(value.constant) < 1 << 31:
                return constant(float(value.constant) if target.kind == "float" else int(value.constant), target)
            return self.compute("cast", target, value)
        is_narrow = isinstance(source, ScalarType) and source.bits < target.bits
        if target.bits == 64 or (is_narrow and (target.is_signed or not source.is_signed)):  # type: ignore[union-attr]
            return value
        return self.wrap(value, target)

    def wrap(self, value: Value, kind: ScalarType) -> Value:
        if kind.bits == 64 or (kind.bits == 32 and self._is_small(value)):
            return value
        if isinstance(value.constant, int):
            low = -(1 << kind.bits - 1) if kind.is_signed else 0
            return constant((value.constant - low) % (1 << kind.bits) + low, kind)
        return self.compute("wrap", kind, value)

    def truth(self, value: Value) -> Value:
        if value.scalar == BOOL:
            return value
        return self.compare("!=", value, constant(0))

    def negation(self, truth: Value) -> Value:
        return self.compute("not", BOOL, truth) if truth.constant is None else constant(int(not truth.constant), BOOL)

    def compare(self, sign: str, left: Value, right: Value) -> Value:
        if left.constant is not None and right.constant is not None:
            return constant(int(BINARY[sign](left.constant, right.constant)), BOOL)  # type: ignore[arg-type]
        return self.compute("compare", BOOL, left, right, labels=(sign,))

    def arithmetic(self, sign: str, left: Value, right: Value, kind: ScalarType = LONG) -> Value:
        """The operands have been converted, where that makes a difference."""
        if kind.kind == "float":
            return self.compute(_OPCODES[sign], kind, left, right)
        if isinstance(left.constant, int) and isinstance(right.constant, int):
            with contextlib.suppress(ArithmeticError, ValueError):
                return self.wrap(constant(BINARY[sign](left.constant, right.constant), kind), kind)
        if right.constant == {"+": 0, "-": 0, "*": 1, "/": 1}.get(sign, ""):
            return self.snapshot(left)
        if (sign, left.constant) == ("+", 0):
            return self.snapshot(right)
        result = self.compute(_OPCODES[sign], LONG if kind == UNSIGNED else kind, left, right)
        is_small = self._is_small(left), self._is_small(right)
        if (
            any(is_small)
            if sign == "&"
            else is_small[0] and (sign in ("/", "%", ">>") or (sign == "+" and is_small[1]))
        ):
            self._small.add(result)
        return self.wrap(result, kind) if kind == UNSIGNED and sign in ("+", "-", "*", "<<") else result

    def size_of(self, kind: Type) -> Value | None:
        if isinstance(kind, types.Array):
            size = self.size_of(kind.element)
            return size and kind.length and self.arithmetic("*", kind.length, size)
        if isinstance(kind, types.Record):
            return self.offset_of(kind, None)
        if isinstance(kind, ScalarType | types.Pointer):
            return constant(types.smallest_scalar(kind), INT)
        return None

    def offset_of(self, record: types.Record, name: str | None) -> Value | None:
        """With no name, return the size."""
        end = constant(0)
        for each, kind in record.fields.items():
            start = constant(0) if record.is_union else self._rounded_up(end, types.alignment_of(kind))
            if each == name:
                return start
            if (size := self.size_of(kind)) is None:
                return None
            own = self.arithmetic("+", start, size)
            end = self.extreme("max", end, own, LONG) if record.is_union else own
        return self._rounded_up(end, types.alignment_of(record)) if name is None else None

    def extreme(self, opcode: ir.Opcode, one: Value, other: Value, kind: ScalarType) -> Value:
        if one.constant is not None and other.constant is not None:
            return constant((min if opcode == "min" else max)(one.constant, other.constant), kind)
        return self.compute(opcode, kind, one, other)

    def _rounded_up(self, size: Value, alignment: int) -> Value:
        return self.arithmetic("&", self.arithmetic("+", size, constant(alignment - 1)), constant(-alignment))
