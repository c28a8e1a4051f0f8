"""This module lowers expressions other than calls."""

import math
import re
from typing import TYPE_CHECKING

from smemcheck.backends.warp.native.lowering import cpp_types as types
from smemcheck.backends.warp.native.lowering.cpp_types import LONG, SIZE, UNKNOWN, UNSIGNED, Pointer, Type, constant
from smemcheck.backends.warp.native.lowering.declarations import Declarations, Declarator
from smemcheck.backends.warp.native.lowering.places import NOTHING, Alias, Braces, Closure, Operand, Rvalue, TileElement
from smemcheck.backends.warp.native.syntax import BINARY, Unsupported, field, integer_literal, text_of
from smemcheck.ir import program as ir
from smemcheck.ir.values import BOOL, FLOAT, INT, SCALAR_TYPES, ScalarType, Value
from smemcheck.model.gpus import WARP_SIZE

if TYPE_CHECKING:
    from tree_sitter import Node

_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
_WORDS = {"and": "&&", "or": "||", "not": "!"}
_BUILT_IN: dict[str, tuple[ir.Opcode, ScalarType]] = {
    "threadIdx.x": ("lane", UNSIGNED),
    "WP_TILE_THREAD_IDX": ("lane", UNSIGNED),
    "blockDim.x": ("block_dim", UNSIGNED),
    "WP_TILE_BLOCK_DIM": ("block_dim", INT),
    "blockIdx.x": ("block_index", UNSIGNED),
}
_CONSTANTS = {"warpSize": WARP_SIZE, "WP_TILE_WARP_SIZE": WARP_SIZE, "INT_MAX": 2**31 - 1, "INT_MIN": -(2**31)}
_CONSTANTS |= {f"{name}.{axis}": int("Dim" in name) for name in ("threadIdx", "blockDim") for axis in "yz"}
_CONSTANTS |= {"true": 1, "false": 0, "nullptr": 0, "NULL": 0}
_OF_THE_GRID = re.compile(r"(?:blockIdx|gridDim)\.[xyz]")
_LIMIT = re.compile(r"(?:wp::)?(?:FLT|DBL|CUDART|M|UINT|INT\d+|LLONG)_\w+|INFINITY|NAN|HUGE_VALF?")


class Expressions(Declarations):
    def expression(self, node: "Node") -> Operand:
        method = getattr(self, f"_{node.type}", None)
        if method is None:
            raise Unsupported(f"a {node.type.replace('_', ' ')}")
        found: Operand = method(node)
        return found

    def condition(self, node: "Node") -> Value:
        return self.value(self.expression(node), BOOL)

    def _identifier(self, node: "Node") -> Operand:
        return self.named("".join(text_of(node).split()))

    _qualified_identifier = _true = _false = _null = _identifier

    def named(self, name: str) -> Operand:
        if name in self.names:
            return self.names[name]
        if name in _BUILT_IN:
            opcode, kind = _BUILT_IN[name]
            return Rvalue(kind, self.compute(opcode, kind))
        if name in _CONSTANTS:
            kind = BOOL if name in ("true", "false") else INT
            return Rvalue(kind, constant(_CONSTANTS[name], kind))
        outer, _, member = name.rpartition("::")
        if member in ("Size", "N") and isinstance(tile := self.named_type(outer), types.Tile):
            return Rvalue(INT, constant(len(tile.tile.shape) if member == "N" else math.prod(tile.tile.shape)))
        if _OF_THE_GRID.fullmatch(name) or _LIMIT.fullmatch(name):
            kind = UNSIGNED if "." in name or "INT" in name else FLOAT
            return Rvalue(kind, self.compute("other", kind, name=name))
        if (named := self.named_type(name)) is not None:
            return Alias(named)
        return Rvalue(UNKNOWN, self.unread(UNKNOWN))

    def _number_literal(self, node: "Node") -> Operand:
        text = text_of(node).lower()
        if (literal := integer_literal(text)) is None:
            kind = FLOAT if text.endswith("f") else SCALAR_TYPES["float64"]
            try:
                return Rvalue(kind, constant(float(text.rstrip("fl").replace("'", "")), kind))
            except ValueError:
                return Rvalue(kind, self.compute("other", kind, name=text))
        value, suffix = literal
        is_unsigned = "u" in suffix or (text.startswith("0") and value >> 31 == 1)
        is_long = "l" in suffix or abs(value) >> (32 if is_unsigned else 31) > 0
        kind = (SIZE if is_unsigned else LONG) if is_long else UNSIGNED if is_unsigned else INT
        return Rvalue(kind, self.wrap(constant(value, kind), kind))

    def _string_literal(self, node: "Node") -> Operand:
        return Rvalue(UNKNOWN, self.compute("other", UNKNOWN, name=text_of(node)))

    _char_literal = _concatenated_string = _raw_string_literal = _string_literal

    def _parenthesized_expression(self, node: "Node") -> Operand:
        return self.expression(node.named_children[0])

    def _comma_expression(self, node: "Node") -> Operand:
        self.expression(field(node, "left"))
        return self.expression(field(node, "right"))

    def _initializer_list(self, node: "Node") -> Operand:
        return Braces(tuple(map(self.expression, node.named_children)))

    def _lambda_expression(self, node: "Node") -> Operand:
        return Closure(node, dict(self.names))

    def _compound_literal_expression(self, node: "Node") -> Operand:
        items = tuple(map(self.expression, field(node, "value").named_children))
        return self.construct(self.named_type(text_of(field(node, "type"))) or UNKNOWN, items)

    def _sizeof_expression(self, node: "Node") -> Operand:
        subject = node.named_children[0]
        with self.nested():  # its operand is not evaluated
            kind = self.described(subject).type if subject.type == "type_descriptor" else self.expression(subject).type
        if subject.type == "type_descriptor" and kind is UNKNOWN and text_of(subject) in self.names:
            kind = self.names[text_of(subject)].type
        size = self.size_of(kind)
        if size is not None and node.type == "alignof_expression":
            size = constant(types.alignment_of(kind))
        return Rvalue(SIZE, size or self.unread(SIZE))

    _alignof_expression = _sizeof_expression

    def _cast_expression(self, node: "Node") -> Operand:
        descriptor, value = field(node, "type"), field(node, "value")
        outer = self.names.get(text_of(descriptor))
        if (
            outer is not None
            and not isinstance(outer, Alias)
            and value.type in ("unary_expression", "pointer_expression")
        ):
            raise Unsupported("a product or a sum that reads as a cast")
        return self.cast(self.expression(value), self.described(descriptor))

    def cast(self, operand: Operand, target: Declarator) -> Operand:
        kind = target.type
        if target.is_reference:
            return self.target_of(self.cast_pointer(self.address_of(operand), Pointer(kind)))
        if isinstance(kind, Pointer):
            return self.cast_pointer(operand, kind)
        return NOTHING if kind is types.VOID else self.construct(kind, (operand,))

    def _pointer_expression(self, node: "Node") -> Operand:
        operand = self.expression(field(node, "argument"))
        return self.address_of(operand) if node.children[0].type == "&" else self.target_of(operand)

    def _subscript_expression(self, node: "Node") -> Operand:
        whole, indices = self.expression(field(node, "argument")), field(node, "indices").named_children
        if len(indices) != 1:
            raise Unsupported("a subscript with several indices")
        return self.subscript(whole, self.index(self.expression(indices[0])))

    def _field_expression(self, node: "Node") -> Operand:
        owner, name = field(node, "argument"), text_of(field(node, "field"))
        if text_of(owner) in ("threadIdx", "blockDim", "blockIdx", "gridDim"):
            return self.named(f"{text_of(owner)}.{name}")
        whole = self.expression(owner)
        if isinstance(whole.type, types.Tile):
            return self._of_tile(self.load(whole), whole.type, name)
        return self.member(self.target_of(whole) if node.children[1].type == "->" else whole, name)

    def _of_tile(self, tile: Rvalue, kind: types.Tile, name: str) -> Operand:
        """`tile.data` stands for the tile itself. Whether that is shared depends on the caller."""
        if name == "data":
            return tile
        if name == "ptr":
            return self.address_of(TileElement(kind.element, tile.value, (constant(0),) * len(kind.tile.shape)))
        raise Unsupported(f"a tile's `{name}`")

    def _unary_expression(self, node: "Node") -> Operand:
        sign, operand = field(node, "operator").type, self.expression(field(node, "argument"))
        if _WORDS.get(sign, sign) == "!":
            return Rvalue(BOOL, self.negation(self.value(operand, BOOL)))
        if sign == "+":
            return self.load(operand)
        if types.is_integer(operand.type):
            return self.binary("-", Rvalue(INT, constant(-1 if sign == "~" else 0)), operand)
        loaded = self.load(operand)
        return Rvalue(loaded.type, self.compute("neg" if sign == "-" else "invert", loaded.type, loaded.value))

    def _binary_expression(self, node: "Node") -> Operand:
        # A long sum nests to the left, and is not to nest the calls here as deep.
        chain = []
        while node.type == "binary_expression":
            chain.append(node)
            node = field(node, "left")
        left = self.expression(node)
        for each in reversed(chain):
            sign, right = field(each, "operator").type, field(each, "right")
            if (sign := _WORDS.get(sign, sign)) in ("&&", "||"):
                left = Rvalue(BOOL, self._logical(sign, self.value(left, BOOL), right))
            else:
                left = self.binary(sign, left, self.expression(right))
        return left

    def _logical(self, sign: str, left: Value, node: "Node") -> Value:
        if left.constant is not None:
            return self.condition(node) if bool(left.constant) == (sign == "&&") else left
        with self.nested() as block:
            right = self.condition(node)
        if is_pure(block):
            self.block += block
        else:
            left = self.snapshot(left)
            self.branch(left, *((block, ()) if sign == "&&" else ((), block)))
        return self.compute("and" if sign == "&&" else "or", BOOL, left, right)

    def binary(self, sign: str, left: Operand, right: Operand) -> Operand:
        if sign not in BINARY:
            raise Unsupported(f"the operator `{sign}`")
        left, right = self.decayed(left), self.decayed(right)
        if sign == "+" and isinstance(right.type, Pointer):
            left, right = right, left
        if isinstance(left.type, Pointer) and not isinstance(right.type, Pointer) and sign in ("+", "-"):
            count = self.index(right)
            return self.advanced(left, count if sign == "+" else self.arithmetic("-", constant(0), count))
        one, other = self.load(left), self.load(right)
        if isinstance(one.type, Pointer) and sign == "-":
            size = self.size_of(one.type.target) or self.unread(LONG)
            return Rvalue(LONG, self.arithmetic("/", self.arithmetic("-", one.value, other.value), size))
        if not isinstance(one.type, ScalarType) or not isinstance(other.type, ScalarType):
            if sign in _COMPARISONS:
                return Rvalue(BOOL, self.compare(sign, one.value, other.value))
            result = _result_of(sign, one.type, other.type)
            return Rvalue(result, self.compute("other", result, one.value, other.value, name=sign))
        kind = types.promoted(one.type) if sign in ("<<", ">>") else types.common(one.type, other.type)
        values = [one.value, other.value]
        if kind.kind == "float" or sign not in ("+", "-", "*", "<<", ">>"):  # those give the same bits either way
            values = [self.convert(each.value, each.type, kind) for each in (one, other)]
        if sign in _COMPARISONS:
            return Rvalue(BOOL, self.compare(sign, *values))
        return Rvalue(kind, self.arithmetic(sign, values[0], values[1], kind))

    def _conditional_expression(self, node: "Node") -> Operand:
        condition, sides = self.condition(field(node, "condition")), ("consequence", "alternative")
        if condition.constant is not None:
            return self.expression(field(node, sides[not condition.constant]))
        blocks, results = [], []
        for side in sides:
            with self.nested() as block:
                results.append(self.load(self.expression(field(node, side))))
            blocks.append(block)
        one, other = (each.type for each in results)
        kind = other if isinstance(other, Pointer) or isinstance(one, types.Opaque) else one
        if isinstance(one, ScalarType) and isinstance(other, ScalarType) and one != other:
            kind = types.common(one, other)
        if is_pure(blocks[0]) and is_pure(blocks[1]):
            self.block += blocks[0] + blocks[1]
            return Rvalue(kind, self.compute("where", kind, condition, *(self.value(each, kind) for each in results)))
        chosen = self.variable(kind)
        for block, result in zip(blocks, results, strict=True):
            with self.nested() as ending:
                self.assign(chosen, self.value(result, kind))
            block += ending
        self.branch(condition, *blocks)
        return Rvalue(kind, chosen)

    def _assignment_expression(self, node: "Node") -> Operand:
        sign, right = field(node, "operator").type.removesuffix("="), self.expression(field(node, "right"))
        if not isinstance(right, Braces):
            right = self.load(right)
        place = self.expression(field(node, "left"))
        return self._stored(place, self.binary(sign, place, right) if sign else right)

    def _stored(self, place: Operand, new: Operand) -> Rvalue:
        value = self.value(new, place.type)
        self.store(place, value)
        return Rvalue(place.type, value)

    def _update_expression(self, node: "Node") -> Operand:
        place, sign = self.expression(field(node, "argument")), field(node, "operator").type
        old = self.load(place)
        is_prefix = node.children[0].type == sign
        kept = old if is_prefix else Rvalue(old.type, self.snapshot(old.value))
        new = self._stored(place, self.binary(sign[0], old, Rvalue(INT, constant(1))))
        return new if is_prefix else kept


def is_pure(block: list[ir.Statement]) -> bool:
    """Say whether running it in threads that would not have does no harm."""
    return all(type(each) is ir.Compute and each.effect == "none" for each in block)


def _result_of(sign: str, one: Type, other: Type) -> Type:
    """A sum of vectors, or a vector that is scaled, is a vector again."""
    if isinstance(one, types.Record) and (sign != "*" or isinstance(other, ScalarType)):
        return one
    return other if isinstance(one, ScalarType) and isinstance(other, types.Record) else UNKNOWN
