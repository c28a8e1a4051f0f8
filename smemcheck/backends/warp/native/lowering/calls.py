"""This module lowers calls: of CUDA's intrinsics, of Warp's functions, of lambdas, and of what is not known."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

from smemcheck.backends.warp.native.lowering import cpp_types as types
from smemcheck.backends.warp.native.lowering.assembly import Assembly
from smemcheck.backends.warp.native.lowering.cpp_types import LONG, SIZE, UNKNOWN, UNSIGNED, Pointer, Type, constant
from smemcheck.backends.warp.native.lowering.declarations import SYNCHRONIZES, Declarator
from smemcheck.backends.warp.native.lowering.places import (
    NOTHING,
    Alias,
    Closure,
    Element,
    Local,
    Memory,
    Operand,
    Rvalue,
    TileElement,
)
from smemcheck.backends.warp.native.syntax import Unsupported, field, text_of
from smemcheck.backends.warp.reach import LIBRARY_CALL, builtin_reaches_shared, text_reaches_shared
from smemcheck.ir import native
from smemcheck.ir import program as ir
from smemcheck.ir.values import BOOL, FLOAT, INT, ScalarType, Value
from smemcheck.model.gpus import WARP_SIZE

if TYPE_CHECKING:
    from tree_sitter import Node

_CASTS = ("static_cast", "reinterpret_cast", "const_cast")
_VOTES = {"__syncthreads_count": "count", "__syncthreads_and": "all", "__syncthreads_or": "any"}
_SHUFFLES = {"__shfl_sync": "index", "__shfl_up_sync": "up", "__shfl_down_sync": "down", "__shfl_xor_sync": "xor"}
_COLLECTIVE = re.compile(r"__(ballot|all|any|reduce|match)(?:_\w+)?_sync")
_ATOMIC = re.compile(r"atomic_?([A-Za-z]+?)(?:_block|_system)?")
_BITS: dict[str, ir.Opcode] = {"__popc": "popcount", "__ffs": "first_set", "__clz": "leading_zeros"}
_IGNORED = re.compile(r"__threadfence\w*|__nanosleep|__builtin_(?:assume|unreachable|prefetch)|printf|assert|__trap")
_FLOAT_MATH = re.compile(
    r"(?:__)?(?:f?abs|fm(?:in|ax|a|od)|r?sqrt|r?cbrt|a?(?:sin|cos|tan)(?:h|pi|2)?|exp(?:2|10|m1)?|log(?:2|10|1p)?|pow"
    r"|floor|ceil|trunc|round|rint|nearbyint|copysign|r?hypot|erfc?|nextafter|ldexp|fdivide|saturate|remainder)f?"
    r"|__[fd](?:add|sub|mul|div|ma|maf|rcp|r?sqrt)_r[nzud]|__\w+(?:_as_|2)(?:float|double)\w*"
)
_INTEGER_MATH = re.compile(
    r"is(?:finite|nan|inf)|signbit|l?lr(?:int|ound)f?|__\w+(?:_as_|2)(?:u?int|u?ll|longlong)\w*"
    r"|__(?:popcll|ffsll|clzll|brev\w*|u?mul\w+|byte_perm|funnelshift\w+|fns|u?sad|float2half\w*)"
)
_CHANGES_ARGUMENTS = re.compile(r"query|rand|sample|next")


class Calls(Assembly):
    def invoke(self, closure: Closure, arguments: Sequence[Operand] | None) -> Operand:
        raise NotImplementedError

    def _call_expression(self, node: "Node") -> Operand:
        function, nodes = field(node, "function"), field(node, "arguments").named_children
        while function.type == "parenthesized_expression":  # a cast to a type that the grammar does not know
            function = function.named_children[0]
        if function.type == "field_expression":
            return self._method(function, nodes)
        arguments = list(map(self.expression, nodes))
        text = " ".join(text_of(function).split())
        callee = self.expression(function) if function.type == "lambda_expression" else self.names.get(text)
        if isinstance(callee, Closure):
            return self.invoke(callee, arguments)
        if text.startswith(_CASTS) and len(arguments) == 1:
            return self.cast(arguments[0], self.described(field(function, "arguments").named_children[0]))
        if (kind := self.named_type(text.removeprefix("make_"))) is not None:
            if len(arguments) == 1:
                return self.cast(arguments[0], Declarator("", kind))
            return self.construct(kind, tuple(arguments))
        outer, _, name = re.sub(r"\s*<.*>$", "", text).rpartition("::")
        if name == "dim" and isinstance(tile := self.named_type(outer), types.Tile) and arguments:
            axis = self.index(arguments[0]).constant
            if isinstance(axis, int) and 0 <= axis < len(tile.tile.shape):
                return Rvalue(INT, constant(tile.tile.shape[axis]))
        found = None
        if callee is None and outer in ("", "wp", "std", "::wp"):
            is_used = node.parent is not None and node.parent.type != "expression_statement"
            found = self._collective(name, arguments) or self._on_memory(name, arguments) or self._math(name, arguments)
            found = found or (self._of_warp(name, arguments, is_used=is_used) if outer.endswith("wp") else None)
        return found or self._unknown(name, arguments)

    def _method(self, function: "Node", nodes: list["Node"]) -> Operand:
        owner, name = self.expression(field(function, "argument")), text_of(field(function, "field"))
        if isinstance(owner.type, types.Tile) and name == "data" and len(nodes) == 1:
            (index,) = nodes
            if index.type == "call_expression" and text_of(field(index, "function")).endswith("tile_coord"):
                nodes = field(index, "arguments").named_children
            indices = list(map(self.expression, nodes))
            if all(types.is_integer(each.type) for each in indices):
                return TileElement(owner.type.element, self.load(owner).value, tuple(map(self.index, indices)))
            return self._unknown(name, [owner, *indices], extent="operands")
        whole = self.target_of(owner) if function.children[1].type == "->" else owner
        if isinstance(record := whole.type, types.Record) and name in record.methods:
            arguments = list(map(self.expression, nodes))
            whole = self.temporary(whole) if isinstance(whole, Rvalue) else whole
            names = self.names | {each: self.member(whole, each) for each in record.fields}
            names |= {each: Closure(cast("Node", method), names) for each, method in record.methods.items()}
            return self.invoke(cast(Closure, names[name]), arguments)
        # Any other that has a barrier was reported with its struct.
        return self._unknown(name, [owner, *map(self.expression, nodes)], extent="operands")

    def _collective(self, name: str, arguments: list[Operand]) -> Operand | None:
        def given(at: int, kind: Type, default: int) -> Value:
            return self.value(arguments[at], kind) if at < len(arguments) else constant(default, UNSIGNED)

        def collective(kind: str, gives: Type | None, *operands: Value) -> Rvalue:
            mask = given(0, UNSIGNED, (1 << WARP_SIZE) - 1)
            return Rvalue(
                gives or types.VOID, self.operate(native.WarpCollective, name, (mask, *operands), gives, kind=kind)
            )

        if name in ("__syncthreads", "WP_TILE_SYNC"):
            return Rvalue(types.VOID, self.operate(native.BlockBarrier, "__syncthreads", []))
        if name in _VOTES:
            return Rvalue(INT, self.operate(native.BlockBarrier, name, [given(0, BOOL, 0)], INT, vote=_VOTES[name]))
        if name in ("__syncwarp", "__activemask"):
            return collective("sync", None) if name == "__syncwarp" else collective("active", UNSIGNED)
        if name in _SHUFFLES and len(arguments) > 2:
            value = self.load(arguments[1])
            return collective(_SHUFFLES[name], value.type, value.value, given(2, INT, 0), given(3, INT, WARP_SIZE))
        if (found := _COLLECTIVE.fullmatch(name)) and len(arguments) > 1:
            for each in arguments[2:]:
                self.give_away(each)
            if found[1] in ("reduce", "match"):
                value = self.load(arguments[1])
                return collective(found[1], value.type if found[1] == "reduce" else UNSIGNED, value.value)
            return collective(found[1], UNSIGNED if found[1] == "ballot" else INT, given(1, BOOL, 0))
        return None

    def _on_memory(self, name: str, arguments: list[Operand]) -> Operand | None:
        if name == "__pipeline_commit":
            return Rvalue(types.VOID, self.operate(native.AsyncControl, name, [], kind="commit"))
        if name == "__pipeline_wait_prior" and arguments:
            self.wait_async(self.index(arguments[0]))
            return NOTHING
        first, *rest = arguments or [NOTHING]
        if isinstance(first.type, types.WarpArray):
            return self._on_array(name, first, first.type, rest)
        if name == "index" and isinstance(first.type, types.Record):
            for each in rest:
                first = self.subscript(first, self.index(each))
            return first
        if name.startswith("__cvta_"):
            return Rvalue(SIZE if name.startswith("__cvta_generic") else Pointer(types.VOID), self.value(first, LONG))
        if not isinstance(first.type, Pointer | types.Array):
            return None
        if name in ("memcpy", "memset") and len(rest) == 2 and (size := self.index(rest[1]).constant):
            self.copy(first, rest[0] if name == "memcpy" else None, int(size))
            return NOTHING
        if name == "__pipeline_memcpy_async" and len(rest) > 1:
            self.copy_async(self.value(first, LONG), self.index(rest[1]))
            return NOTHING
        if re.fullmatch(r"__ld(?:g|c[agsv]|lu)|load", name):
            return self.load(self.target_of(first))
        if re.fullmatch(r"__st(?:c[gs]|w[bt])|store", name) and rest:
            place = self.target_of(first)
            self.store(place, self.value(rest[0], place.type))
            return NOTHING
        if (atomic := _ATOMIC.fullmatch(name)) and rest:
            return self._atomic(atomic[1], self.target_of(first), rest)
        return None

    def _on_array(self, name: str, array: Operand, kind: types.WarpArray, rest: list[Operand]) -> Operand | None:
        atomic = _ATOMIC.fullmatch(name)
        if name == "view" and len(rest) < kind.rank:
            row = kind._replace(rank=kind.rank - len(rest))
            return Rvalue(row, self.compute("subarray", row, self.load(array).value, *map(self.index, rest)))
        if name == "len":
            return Rvalue(INT, self.compute("len", INT, self.load(array).value))
        has_value = atomic is not None or name == "array_store"
        if not (has_value or name in ("index", "address")) or len(rest) < kind.rank + has_value:
            return None
        place = self.element(array, list(map(self.index, rest[: kind.rank])))
        if atomic:
            return self._atomic(atomic[1], place, rest[kind.rank :])
        if name == "array_store":
            self.store(place, self.value(rest[-1], place.type))
            return NOTHING
        return place if name == "index" else self.address_of(place)

    def _atomic(self, operation: str, place: Operand, arguments: list[Operand]) -> Operand | None:
        value = [self.value(each, place.type) for each in arguments][-1]
        if isinstance(place, Element):
            return Rvalue(place.type, self.access_element(place, "atomic", value, name=f"atomic_{operation.lower()}"))
        if isinstance(place, TileElement):
            place = self.target_of(self.address_of(place))
        if not isinstance(place, Memory):
            return None
        return Rvalue(place.type, self.access(place, "atomic", may_be_discarded=operation.lower() == "exch"))

    def _math(self, name: str, arguments: list[Operand]) -> Operand | None:
        kinds = [each.type for each in arguments if isinstance(each.type, ScalarType)]
        name = name.removeprefix("u") if name in ("umin", "umax") else name
        if len(kinds) == len(arguments) == {"min": 2, "max": 2, "clamp": 3, "abs": 1}.get(name):
            kind = types.common(kinds[0], kinds[-1])
            values = [self.value(each, kind) for each in arguments]
            opcode: ir.Opcode = name  # type: ignore[assignment]
            is_pair = len(values) == 2
            return Rvalue(kind, self.extreme(opcode, *values, kind) if is_pair else self.compute(opcode, kind, *values))  # type: ignore[call-arg, arg-type]
        if name in _BITS and arguments:
            return Rvalue(INT, self.compute(_BITS[name], INT, self.value(arguments[0], UNSIGNED)))
        if name == "__builtin_expect" and arguments:
            return self.load(arguments[0])
        is_float = _FLOAT_MATH.fullmatch(name) or name in ("min", "max")
        if is_float or _INTEGER_MATH.fullmatch(name) or _IGNORED.fullmatch(name):
            result: Type = (FLOAT if is_float else INT) if len(kinds) == len(arguments) else UNKNOWN
            return Rvalue(
                result, self.compute("other", result, *(self.load(each).value for each in arguments), name=name)
            )
        return None

    def _of_warp(self, name: str, arguments: list[Operand], *, is_used: bool) -> Operand | None:
        """Warp's other functions give the same to threads that pass them the same."""
        takes_memory = any(
            isinstance(each, Closure | Alias)
            or isinstance(each.type, Pointer | types.Array | types.Tile | types.WarpArray)
            for each in arguments
        )
        if takes_memory or not is_used or (name != "tile_coord" and _takes_shared(name)):
            return None
        if SYNCHRONIZES.search(name) or re.search(r"warp_|block_|lane", name):
            return None
        values = [self.load(each).value for each in arguments]
        effect = "query" if _CHANGES_ARGUMENTS.search(name) else "none"
        result = self.compute("other", UNKNOWN, *values, name=name, effect=effect)
        for each in arguments if effect == "query" else ():
            if isinstance(each, Local) and each.variable in self.variables:
                self.store(each, self.compute("other", each.type, result, name="changed"))
        return Rvalue(UNKNOWN, result)

    def _unknown(self, name: str, arguments: list[Operand], extent: str = "call") -> Operand:
        if SYNCHRONIZES.search(name):
            raise Unsupported(f"a call of `{name}`")
        for closure in (each for each in arguments if isinstance(each, Closure)):
            with self.nested() as block:
                self.invoke(closure, None)
            self.branch(self.unread(BOOL), block)
        reached = [value for each in arguments for value in self.give_away(each)]
        if _takes_shared(name) or text_reaches_shared(name):
            extent = "memory"
        self.unfollowed(f"native code calls `{name}`, which is not followed", reached, extent)
        return Rvalue(UNKNOWN, self.unread(UNKNOWN))


def _takes_shared(name: str) -> bool:
    return builtin_reaches_shared(name) or bool(LIBRARY_CALL.match(f"{name}("))
