"""This module defines what an expression can stand for, and lowers the reads and writes of each kind of place."""

from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import TYPE_CHECKING

from smemcheck.backends.warp.native.lowering import cpp_types as types
from smemcheck.backends.warp.native.lowering.builder import Builder
from smemcheck.backends.warp.native.lowering.cpp_types import LONG, UNKNOWN, Pointer, Type, constant
from smemcheck.backends.warp.native.syntax import Unsupported
from smemcheck.ir import native
from smemcheck.ir import program as ir
from smemcheck.ir.builtin import Builtin
from smemcheck.ir.values import INT, SCALAR_TYPES, ScalarType, Value

if TYPE_CHECKING:
    from tree_sitter import Node

_READ, _WRITE = Builtin("read"), Builtin("write")


@dataclass(frozen=True)
class Rvalue:
    type: Type
    value: Value


@dataclass(frozen=True)
class Local:
    """This is a thread's own variable, or the part of it to which a path of fields and indices leads."""

    type: Type
    variable: Value
    path: tuple[tuple[str | Value, Type], ...] = ()


@dataclass(frozen=True)
class Memory:
    """This lies at an address, which the interpreter follows to shared memory or to nothing."""

    type: Type
    address: Value


@dataclass(frozen=True)
class Element:
    """This lies in one of Warp's arrays: it is an element, or starts `offset` bytes past one."""

    type: Type
    array: Value
    name: str
    indices: tuple[Value, ...]
    offset: Value | None = None
    whole: Type = UNKNOWN  # the type of the element


@dataclass(frozen=True)
class TileElement:
    type: Type
    tile: Value
    indices: tuple[Value, ...]


@dataclass(frozen=True)
class Address:
    """This is a pointer whose target is known while lowering, so that an array's accesses keep their indices."""

    type: Pointer
    place: Local | Element


@dataclass(frozen=True)
class Closure:
    """This is a lambda, or a member function with the fields of its object among its names."""

    node: "Node"
    names: "Names"
    type: Type = UNKNOWN


@dataclass(frozen=True)
class Braces:
    """This is an initializer list, which has no type until it meets one."""

    items: "tuple[Operand, ...]"
    type: Type = UNKNOWN


@dataclass(frozen=True)
class Alias:
    """This is what the name of a type stands for."""

    type: Type


Place = Local | Memory | Element | TileElement
Operand = Rvalue | Place | Address | Closure | Braces | Alias
Names = dict[str, Operand]
NOTHING = Rvalue(types.VOID, Value())


class Places(Builder):
    escaped: set[Value]  # the variables that a pointer which is not followed may change

    def load(self, operand: Operand) -> Rvalue:
        kind = operand.type
        match operand:
            case Rvalue():
                return operand
            case Address():
                return Rvalue(kind, self._address_value(operand.place))
            case Memory() | Element() | Local() if isinstance(kind, types.Array):
                return self.load(self.decayed(operand))
            case Local():
                return Rvalue(kind, self.local_value(operand))
            case Memory():
                return Rvalue(kind, self.access(operand, "read"))
            case Element():
                return Rvalue(kind, self.access_element(operand, "read"))
            case TileElement():
                operands = (operand.tile, *operand.indices)
                return Rvalue(
                    kind, self.operate(ir.TileOperation, "read", operands, kind, builtin=_READ, indices=operands[1:])
                )
            case Braces():
                return self.construct(UNKNOWN, operand.items)
        raise Unsupported("a lambda or a type that is used as a value")

    def value(self, operand: Operand, kind: Type) -> Value:
        """Load it, and convert it."""
        if isinstance(operand, Braces):
            return self.construct(kind, operand.items).value
        loaded = self.load(operand)
        return self.convert(loaded.value, loaded.type, kind)

    def index(self, operand: Operand) -> Value:
        return self.snapshot(self.value(operand, LONG))

    def construct(self, kind: Type, items: "tuple[Operand, ...]") -> Rvalue:
        is_copy = len(items) == 1 and not isinstance(kind, types.Array) and type(items[0].type) is type(kind)
        if isinstance(kind, ScalarType | Pointer) or is_copy:
            return Rvalue(kind, self.value(items[0], kind) if items else self.convert(constant(0), INT, kind))
        parts = self._parts_of(kind, len(items))
        if not items or len(parts) != len(items):
            values = [self.load(each).value for each in items]
            return Rvalue(kind, self.compute("assemble", kind, *values, name="construct"))
        values = [self.value(item, part) for item, part in zip(items, parts.values(), strict=True)]
        return Rvalue(kind, self.compute("struct", kind, *values, labels=tuple(parts)))

    def _parts_of(self, kind: Type, count: int) -> dict[str, Type]:
        if isinstance(kind, types.Record) and kind.is_plain and not kind.is_union:
            return self._parts_of(kind.fields["c"], count) if _is_vector(kind) else dict(kind.fields)
        if isinstance(kind, types.Array) and (kind.length is None or kind.length.constant == count):
            return dict.fromkeys(map(str, range(count)), kind.element)
        return {}

    def local_value(self, local: Local) -> Value:
        if local.variable in self.escaped:
            return self.compute("unknown", local.type)
        value = local.variable
        for key, kind in local.path:
            if isinstance(key, str):
                value = self.compute("field", kind, value, labels=(key,))
            else:
                value = self.compute("extract", kind, value, key)
        return value

    def store(self, place: Operand, value: Value) -> None:
        match place:
            case Local(path=()):
                self.assign(place.variable, value)
            case Local():
                first, _ = place.path[0]
                part = first if isinstance(first, str) else "" if first.constant is None else str(first.constant)
                is_whole = bool(part) and len(place.path) == 1
                indices = [key for key, _ in place.path if isinstance(key, Value) and not is_whole]
                self.emit(ir.Assign(place.variable, (value, *indices), is_whole, part))
            case Memory():
                self.access(place, "write", value)
            case Element():
                self.access_element(place, "write", value)
            case TileElement():
                details = {"builtin": _WRITE, "indices": place.indices, "arguments": MappingProxyType({"value": value})}
                self.operate(ir.TileOperation, "write", (place.tile, *place.indices, value), None, **details)
            case _:
                raise Unsupported("an assignment to something that is not followed")

    def access(self, place: Memory, kind: str, *stored: Value, size: int | None = None, **details: object) -> Value:
        """A `size` is that of a copy, which must be aligned to it."""
        alignment, gives = size or types.alignment_of(place.type), place.type if kind in ("read", "atomic") else None
        if (size := size or self._fixed_size(place.type)) is None:
            self.unfollowed("native code accesses a type whose size is not known", [place.address])
            return self.compute("unknown", place.type)
        details |= {"kind": kind, "size": size, "alignment": alignment}
        return self.operate(native.PointerAccess, kind, (place.address, *stored), gives, **details)

    def _fixed_size(self, kind: Type) -> int | None:
        size = self.size_of(kind)
        return int(size.constant) if size and size.constant else None

    def access_element(self, place: Element, effect: ir.Effect, *stored: Value, name: str = "array_store") -> Value:
        operands, labels = [place.array, *place.indices], [ir.FLAT] * (len(place.indices) < place.array.array_rank)
        if place.offset is not None:
            operands += [place.offset, constant(self._fixed_size(place.type) or 1)]
            labels.append(native.BYTES)
            self._note_alignment(place, place.offset)
        result = types.new_value(place.type)
        opcode, name = ("load", "address") if effect == "read" else ("other", name)
        results = () if effect == "write" else (result,)
        self.emit(
            ir.Compute(opcode, (*operands, *stored), results, name, tuple(labels), effect, place.name, span=self.span)  # type: ignore[arg-type]
        )
        return result

    def _note_alignment(self, place: Element, offset: Value) -> None:
        alignment, size = types.alignment_of(place.type), self.size_of(place.whole)
        if size is not None and len(place.indices) == 1 and alignment > types.alignment_of(place.whole):
            byte = self.arithmetic("+", self.arithmetic("*", place.indices[0], size), offset)
            self.operate(native.ArrayAlignment, "aligned", (place.array, byte), alignment=alignment)

    def copy(self, target: Operand, source: Operand | None, size: int) -> None:
        """Lower `memcpy`, or with no source `memset`."""
        block = types.Array(SCALAR_TYPES["uint8"], constant(size))
        kind = Pointer(types.Record({"bytes": block}))
        found = self.load(self.target_of(self.cast_pointer(source, kind))).value if source else constant(0)
        self.store(self.target_of(self.cast_pointer(target, kind)), found)

    def address_of(self, place: Operand) -> Operand:
        match place:
            case Local() | Element():
                return Address(Pointer(place.type), place)
            case Memory():
                return Rvalue(Pointer(place.type), place.address)
            case TileElement():
                pointer = Pointer(place.type)
                return Rvalue(
                    pointer, self.operate(native.TileAddress, "address", (place.tile, *place.indices), pointer)
                )
            case Rvalue():  # a constant that was bound to its value
                return Address(Pointer(place.type), self.temporary(place))
        raise Unsupported("the address of something that is not followed")

    def temporary(self, rvalue: Rvalue, name: str = "") -> Local:
        self.assign(variable := self.variable(rvalue.type, name), rvalue.value)
        return Local(rvalue.type, variable)

    def _address_value(self, place: Local | Element) -> Value:
        if isinstance(place, Local):
            self.escaped.add(place.variable)
            return self.compute("other", LONG, name="local address")
        labels = (ir.FLAT,) * (len(place.indices) < place.array.array_rank)
        start = self.compute("element_address", LONG, place.array, *place.indices, labels=labels)
        return self.arithmetic("+", start, place.offset or constant(0))

    def decayed(self, operand: Operand) -> Operand:
        """Turn an array into the pointer to its first element."""
        if isinstance(operand.type, types.Array):
            return self.address_of(self.subscript(operand, constant(0)))
        return operand

    def target_of(self, pointer: Operand) -> Operand:
        pointer = self.decayed(pointer)
        if isinstance(pointer, Address):
            return pointer.place
        if not isinstance(pointer.type, Pointer):
            raise Unsupported("a pointer whose type is not known")
        return Memory(pointer.type.target, self.snapshot(self.load(pointer).value))

    def cast_pointer(self, pointer: Operand, kind: Pointer) -> Operand:
        pointer = self.decayed(pointer)
        if not isinstance(pointer, Address):
            return Rvalue(kind, self.value(pointer, LONG))
        place = pointer.place
        if _is_same(place.type, kind.target):
            return pointer
        if isinstance(place, Element):
            return Address(kind, replace(place, type=kind.target, offset=place.offset or constant(0)))
        some_part = self.compute("other", INT, name="reinterpreted")
        return Address(kind, Local(kind.target, place.variable, (*place.path, (some_part, kind.target))))

    def advanced(self, pointer: Operand, count: Value) -> Operand:
        pointer = self.decayed(pointer)
        assert isinstance(pointer.type, Pointer)
        place = pointer.place if isinstance(pointer, Address) else None
        if isinstance(place, Element) and place.offset is None:
            last = self.arithmetic("+", place.indices[-1], count)
            return Address(pointer.type, replace(place, indices=(*place.indices[:-1], last)))
        if isinstance(place, Local):
            key = place.path[-1][0] if place.path else None
            if isinstance(key, Value):
                path = (*place.path[:-1], (self.arithmetic("+", key, count), place.type))
                return Address(pointer.type, replace(place, path=path))
            if count.constant == 0:
                return pointer
        if isinstance(place, Element):
            return Address(pointer.type, self._moved(place, place.type, self._bytes(place.type, count)))
        start = self.load(pointer).value
        return Rvalue(pointer.type, self.arithmetic("+", start, self._bytes(pointer.type.target, count)))

    def _bytes(self, kind: Type, count: Value) -> Value:
        if count.constant == 0:
            return count
        return self.arithmetic("*", count, self.size_of(kind) or self.unread(LONG))

    def _moved(self, place: Element, kind: Type, offset: Value) -> Element:
        return replace(place, type=kind, offset=self.arithmetic("+", place.offset or constant(0), offset))

    def subscript(self, whole: Operand, index: Value) -> Operand:
        kind = whole.type
        if isinstance(kind, Pointer):
            return self.target_of(self.advanced(whole, index))
        if isinstance(kind, types.WarpArray):
            return self.element(whole, [index])
        if isinstance(kind, types.Tile):  # only one in registers takes a subscript
            return self.temporary(Rvalue(kind.element, self.compute("unknown", kind.element)))
        element = (kind.element if isinstance(kind, types.Array | types.Record) else None) or UNKNOWN
        return self._part(whole, index, element, self._bytes(element, index) if _is_in_memory(whole) else None)

    def member(self, whole: Operand, name: str) -> Operand:
        kind = whole.type
        if isinstance(kind, types.WarpArray):
            if name == "data":
                return self.address_of(self.element(whole, [constant(0)]))
            if name in ("shape", "strides"):
                return self._part(whole, name, types.Array(INT, None), None)
            return self._part(whole, name, Pointer(kind.element) if name == "grad" else INT, None)
        if isinstance(kind, types.Array) and name == "dims":  # of a shape
            return whole
        if not isinstance(kind, types.Record) or name not in kind.fields:
            return self._part(whole, name, UNKNOWN, self.unread(LONG) if _is_in_memory(whole) else None)
        if kind.element is not None and len(kind.fields) == 1 and isinstance(whole, Local | Memory | Element):
            return replace(whole, type=kind.fields[name])  # `v.c[i]` is `v[i]`
        offset = (self.offset_of(kind, name) or self.unread(LONG)) if _is_in_memory(whole) else None
        key = self.compute("other", INT, name="union") if kind.is_union else name
        return self._part(whole, key, kind.fields[name], offset)

    def _part(self, whole: Operand, key: str | Value, kind: Type, offset: Value | None) -> Operand:
        if isinstance(whole, Element) and offset is not None:
            return self._moved(whole, kind, offset)
        if offset is not None:
            return Memory(kind, self.arithmetic("+", self.load(self.address_of(whole)).value, offset))
        if not isinstance(whole, Local):
            whole = Local(whole.type, self.load(whole).value)
        return Local(kind, whole.variable, (*whole.path, (key, kind)))

    def element(self, array: Operand, indices: list[Value]) -> Element:
        assert isinstance(array.type, types.WarpArray)
        name = ""
        if isinstance(array, Local):
            name = next((key for key, _ in reversed(array.path) if isinstance(key, str)), array.variable.name)
        return Element(
            array.type.element, self.snapshot(self.load(array).value), name, tuple(indices), None, array.type.element
        )

    def give_away(self, operand: Operand) -> list[Value]:
        """Let code that is not followed change it, and return the values through which it may reach shared memory."""
        operand = self.decayed(operand)
        place = operand.place if isinstance(operand, Address) else operand
        if isinstance(place, Local):
            value = self.snapshot(self.local_value(place))
            # An array or a pointer is likely to be passed by value, and is of no use to the analysis once it is lost.
            is_handle = place is operand and isinstance(place.type, types.WarpArray | Pointer)
            if place.variable in self.variables and not is_handle:
                self.store(place, self.unread(place.type))
            return [value]
        if isinstance(operand, Braces):
            return [value for each in operand.items for value in self.give_away(each)]
        if isinstance(operand, Closure | Alias):
            return []
        return [self.load(self.address_of(operand) if _is_in_memory(operand) else operand).value]


def _is_in_memory(operand: Operand) -> bool:
    return isinstance(operand, Memory | Element | TileElement)


def _is_vector(record: types.Record) -> bool:
    return record.element is not None and "c" in record.fields


def _is_same(one: Type, other: Type) -> bool:
    if isinstance(one, types.Record) and isinstance(other, types.Record):
        pairs = zip(one.fields.values(), other.fields.values(), strict=False)
        return one.fields.keys() == other.fields.keys() and all(_is_same(*pair) for pair in pairs)
    if isinstance(one, types.Array) and isinstance(other, types.Array) and one.length and other.length:
        return one.length.constant == other.length.constant and _is_same(one.element, other.element)
    return type(one) is type(other) and one == other
