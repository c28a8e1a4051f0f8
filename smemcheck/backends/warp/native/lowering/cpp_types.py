"""This module defines the C++ types that the lowering tells apart, with those that CUDA and Warp name."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from smemcheck.ir.values import BOOL, INT, SCALAR_TYPES, ScalarType, TileType, Value

UNSIGNED, LONG, SIZE = SCALAR_TYPES["uint32"], SCALAR_TYPES["int64"], SCALAR_TYPES["uint64"]


class Pointer(NamedTuple):
    target: "Type"


class Array(NamedTuple):
    element: "Type"
    length: Value | None  # it may turn on block_dim


class Record(NamedTuple):
    """This is a struct, a union, or one of Warp's vectors or matrices."""

    fields: Mapping[str, "Type"]
    alignment: int = 1  # at least
    is_union: bool = False
    is_plain: bool = True  # no constructor decides what its fields get
    element: "Type | None" = None  # of a vector or a matrix: what a subscript gives
    methods: Mapping[str, object] = {}  # the syntax trees of its member functions


class WarpArray(NamedTuple):
    element: "Type"
    rank: int


class Tile(NamedTuple):
    tile: TileType
    element: "Type"


class Opaque(NamedTuple):
    name: str


Type = ScalarType | Pointer | Array | Record | WarpArray | Tile | Opaque
AUTO, VOID, UNKNOWN = Opaque("auto"), Opaque("void"), Opaque("")

_SCALARS = {
    BOOL: "bool",
    INT: "int signed",
    UNSIGNED: "unsigned uint",
    LONG: "long longlong ptrdiff_t intptr_t",
    SIZE: "unsignedlong unsignedlonglong ulong ulonglong size_t uintptr_t",
    SCALAR_TYPES["int8"]: "char signedchar",
    SCALAR_TYPES["uint8"]: "unsignedchar uchar",
    SCALAR_TYPES["int16"]: "short",
    SCALAR_TYPES["uint16"]: "unsignedshort ushort",
    SCALAR_TYPES["float16"]: "half __half bfloat16 __nv_bfloat16",
    SCALAR_TYPES["float64"]: "double",
}
_BY_NAME = {name: kind for kind, names in _SCALARS.items() for name in names.split()}
_BY_NAME |= {name + suffix: kind for name, kind in SCALAR_TYPES.items() for suffix in ("", "_t")}
_SUFFIXES = {"": "float", "f": "float", "h": "half", "d": "double", "i": "int", "s": "short", "l": "long", "b": "char"}
_OF_CUDA = re.compile(r"(u?(?:char|short|int|long|longlong)|float|double)([1-4])")
_OF_WARP = re.compile(r"(vec|mat|quat|transform|spatial_vector|spatial_matrix)(\d{0,2})(u?)([fhdislb]?)")
_FIXED = {"quat": (), "transform": (), "spatial_vector": (6,), "spatial_matrix": (6, 6)}
_WIDEST_ALIGNMENT = 16


def constant(value: int | float, kind: ScalarType = INT) -> Value:
    return Value(scalar=kind, constant=value)


def built_in(name: str) -> Type | None:
    """Return the type of a name with no qualifier and no namespace."""
    name = re.sub(r"(?<=\w) int$|^signed (?!char)", "", name).replace(" ", "")
    if name in _BY_NAME:
        return _BY_NAME[name]
    if found := _OF_CUDA.fullmatch(name):
        element, count = _BY_NAME[found[1]], int(found[2])
        alignment = 1 if count == 3 else min(count * size_of_scalar(element), _WIDEST_ALIGNMENT)
        return Record(dict.fromkeys("xyzw"[:count], element), alignment)
    if found := _OF_WARP.fullmatch(name):
        family, digits, unsigned, suffix = found.groups()
        if len(digits) == {"vec": 1, "mat": 2}.get(family, 0) and (
            scalar := _BY_NAME.get(unsigned + _SUFFIXES[suffix])
        ):
            return of_warp(family, [constant(int(each)) for each in digits], scalar)
    return {"auto": AUTO, "void": VOID}.get(name)


def of_warp(family: str, lengths: list[Value], element: Type) -> Type:
    """Make a vector, a matrix, a quaternion or a transform."""
    if family == "quat":
        return Record(dict.fromkeys("xyzw", element), element=element)
    if family == "transform":
        parts = {"p": of_warp("vec", [constant(3)], element), "q": of_warp("quat", [], element)}
        return Record(parts, is_plain=False, element=element)
    lengths = lengths or [constant(each) for each in _FIXED.get(family, ())]
    if len(lengths) == 1:
        return Record({"c": Array(element, lengths[0])}, element=element)
    if len(lengths) == 2:
        row = Array(element, lengths[1])
        return Record({"data": Array(row, lengths[0])}, is_plain=False, element=row)
    return UNKNOWN


def size_of_scalar(kind: ScalarType) -> int:
    return -(-kind.bits // 8)


def _scalar_sizes(kind: Type) -> list[int]:
    if isinstance(kind, Array):
        return _scalar_sizes(kind.element)
    if isinstance(kind, Record):
        return [size for each in kind.fields.values() for size in _scalar_sizes(each)] or [1]
    return [size_of_scalar(kind) if isinstance(kind, ScalarType) else 1 if isinstance(kind, Opaque) else 8]


def smallest_scalar(kind: Type) -> int:
    return min(_scalar_sizes(kind))


def alignment_of(kind: Type) -> int:
    if isinstance(kind, Array):
        return alignment_of(kind.element)
    if isinstance(kind, Record):
        return max([kind.alignment, *map(alignment_of, kind.fields.values())])
    return smallest_scalar(kind)


def is_integer(kind: Type) -> bool:
    return isinstance(kind, ScalarType) and kind.kind != "float"


def promoted(kind: ScalarType) -> ScalarType:
    return INT if kind.kind != "float" and kind.bits < 32 else kind


def common(one: ScalarType, other: ScalarType) -> ScalarType:
    """Apply the usual arithmetic conversions."""
    return max(promoted(one), promoted(other), key=lambda each: (each.kind == "float", each.bits, not each.is_signed))


def new_value(kind: Type, name: str = "") -> Value:
    """An address and an integer of 64 bits are taken not to overflow, so both are signed in the IR."""
    if isinstance(kind, Pointer) or kind == SIZE:
        return Value(name, LONG)
    if isinstance(kind, ScalarType):
        return Value(name, kind)
    return Value(name, array_rank=kind.rank if isinstance(kind, WarpArray) else 0)
