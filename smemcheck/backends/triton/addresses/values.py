"""This module holds the integer and pointer operations that addresses are made of, on NumPy arrays.

None stands for a value that is not known: most loads, and all floating point, which a GPU rounds its own way.
An array may be smaller than the tensor that it stands for, and is then broadcast to it.
"""

import functools
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from smemcheck.backends.triton.addresses.ir import Operation


class Pointer(NamedTuple):
    parameter: int  # which of the kernel's parameters it comes from
    offset: Any  # int64 bytes from the start of that parameter's storage


class Descriptor(NamedTuple):
    base: Pointer
    shape: tuple[int, ...]
    strides: tuple[int, ...]


Evaluate = Callable[..., Any]

_INTEGERS: dict[str, Any] = {"i1": np.bool_, "i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64}
_TYPE = re.compile(r"(?:tensor<((?:\d+x)*))?(!tt\.ptr<)?((?:i|bf|f)\d+)")


def integer(value: int, type_name: str, wide: bool = False) -> Any:
    """Return `value` wrapped to an IR type, or None if that is no integer type."""
    dtype = _dtype(type_name, wide)
    return None if dtype is None else np.uint64(value % 2**64).astype(dtype)


def element_bytes(operation: Operation) -> int:
    """Return the size of what the operation's pointer or descriptor points to."""
    return pointee_bytes(operation.text.rpartition(" : ")[2])


def pointee_bytes(types: str) -> int:
    found = re.search(r"(?:ptr<|tensordesc<(?:tensor<)?(?:\d+x)*|^<)[a-z]+(\d+)", types)
    return max(1, int(found[1]) // 8) if found else 1


def loaded(operation: Operation, storage: bytes, operands: list[Any], wide: bool) -> Any:
    """Return what a load gives from a storage whose contents are known. A masked lane that has no `other` gets 0."""
    pointer, *given = operands
    mask = given[0] if given else np.True_
    other = given[1] if len(given) > 1 else np.False_
    type_name = _TYPE.findall(operation.text.rpartition(" : ")[2])[-1][2]
    if type_name not in _INTEGERS or mask is None or other is None:
        return None
    size = element_bytes(operation)
    elements = np.frombuffer(storage, _INTEGERS[type_name], len(storage) // size)
    index = np.where(mask, pointer.offset // size, 0)
    if index.min() < 0 or index.max() >= elements.size:
        return None
    return np.where(mask, elements[index], other).astype(_dtype(type_name, wide))[()]


def _dtype(type_name: str, wide: bool) -> Any:
    return np.int64 if wide and type_name == "i32" else _INTEGERS.get(type_name)


def _unsigned(value: Any) -> Any:
    return value if value.dtype == np.bool_ else value.astype(f"u{value.dtype.itemsize}")


def _signed(value: Any) -> Any:
    return -value.astype(np.int8) if value.dtype == np.bool_ else value


def _on_unsigned(function: Evaluate) -> Evaluate:
    def evaluate(left: Any, right: Any) -> Any:
        result = function(_unsigned(left), _unsigned(right))
        return None if result is None else result.astype(left.dtype)

    return evaluate


def _divide(left: Any, right: Any) -> Any:
    """Round towards zero."""
    return (left - np.fmod(left, right)) // right if right.all() else None


def _remainder(left: Any, right: Any) -> Any:
    return np.fmod(left, right) if right.all() else None


def _shift(function: Evaluate) -> Evaluate:
    return lambda left, right: function(left, right) if (_unsigned(right) < 8 * left.dtype.itemsize).all() else None


_BINARY: dict[str, Evaluate] = {
    "arith.addi": np.add,
    "arith.subi": np.subtract,
    "arith.muli": np.multiply,
    "arith.andi": np.bitwise_and,
    "arith.ori": np.bitwise_or,
    "arith.xori": np.bitwise_xor,
    "arith.minsi": np.minimum,
    "arith.maxsi": np.maximum,
    "arith.minui": _on_unsigned(np.minimum),
    "arith.maxui": _on_unsigned(np.maximum),
    "arith.divsi": _divide,
    "arith.divui": _on_unsigned(_divide),
    "arith.remsi": _remainder,
    "arith.remui": _on_unsigned(_remainder),
    "arith.shli": _shift(np.left_shift),
    "arith.shrsi": _shift(np.right_shift),
    "arith.shrui": _on_unsigned(_shift(np.right_shift)),
}
_COMPARISONS: dict[str, Evaluate] = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}


def predicate(comparison: Operation) -> str:
    return comparison.text.partition(",")[0].strip()


def _select(condition: Any, chosen: Any, other: Any) -> Any:
    if condition is None:
        return None
    if condition.all() or not condition.any():
        return chosen if condition.all() else other
    if isinstance(chosen, Pointer) and isinstance(other, Pointer) and chosen.parameter == other.parameter:
        return Pointer(chosen.parameter, np.where(condition, chosen.offset, other.offset))
    return np.where(condition, chosen, other) if _is_array(chosen) and _is_array(other) else None


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic)


def _rearranged(function: Evaluate) -> Evaluate:
    """Apply a change of shape to integers and pointers alike."""

    def evaluate(value: Any) -> Any:
        if isinstance(value, Pointer):
            return Pointer(value.parameter, evaluate(value.offset))
        return function(value) if value.ndim else value

    return evaluate


def _constant(operation: Operation, type_name: str, wide: bool) -> Any:
    found = re.match(r" (?:dense<)?(-?\d+|true|false)>?(?: |$)", operation.text)
    if found is None:
        return None
    if found[1] in ("true", "false"):
        return np.bool_(found[1] == "true")
    return integer(int(found[1]), type_name, wide)


def _fold(operation: Operation, shape: tuple[int, ...]) -> Evaluate | None:
    """Return a reduction or scan of one tensor with one of the plain operators."""
    body = operation.regions[0][0].operations
    combine = _BINARY.get(body[0].name) if len(body) == 2 and len(operation.operands) == 1 else None
    if not isinstance(combine, np.ufunc) or combine is np.subtract or "reverse = true" in operation.text:
        return None
    fold = combine.reduce if operation.name == "tt.reduce" else combine.accumulate
    axis = operation.attribute("axis")
    return lambda value: fold(np.broadcast_to(value, shape), axis=axis, dtype=value.dtype)


def _strict_evaluator(operation: Operation, wide: bool) -> Evaluate | None:
    """Return an evaluator for operations whose result is unknown as soon as one operand is."""
    name = operation.name
    types = _TYPE.findall(operation.text.rpartition(" : ")[2]) or [("", "", "")]
    shapes = [tuple(map(int, re.findall(r"\d+", dimensions))) for dimensions, _, _ in types]
    dtype = _dtype(types[-1][2], wide)
    match name:
        case "arith.constant":
            constant = _constant(operation, types[-1][2], wide)
            return lambda: constant
        case "tt.make_range":
            steps = np.arange(operation.attribute("start"), operation.attribute("end"), dtype=dtype)
            return lambda: steps
        case "arith.addi" | "arith.subi" if dtype is np.bool_:
            return np.bitwise_xor
        case "arith.cmpi":
            which = predicate(operation)
            compare, read = _COMPARISONS[which[-2:]], _unsigned if which[0] == "u" else _signed
            return lambda left, right: compare(read(left), read(right))
        case "arith.extsi":
            return lambda value: _signed(value).astype(dtype)
        case "arith.extui":
            return lambda value: _unsigned(value).astype(dtype)
        case "arith.trunci":
            return lambda value: (value & 1 if dtype is np.bool_ else value).astype(dtype)
        case "math.absi":
            return np.abs
        case "tt.addptr":
            size = element_bytes(operation)
            return lambda base, steps: Pointer(base.parameter, base.offset + _signed(steps).astype(np.int64) * size)
        case "tt.splat" | "tt.broadcast" | "ttg.convert_layout":
            return lambda value: value
        case "tt.bitcast" | "arith.bitcast" if types[-1][1] or dtype is not None:
            return lambda value: value
        case "tt.unsplat":
            return _rearranged(lambda value: value.reshape(()))
        case "tt.expand_dims":
            return _rearranged(functools.partial(np.expand_dims, axis=operation.attribute("axis")))
        case "tt.reshape":
            return _rearranged(lambda value: np.broadcast_to(value, shapes[0]).reshape(shapes[-1]))
        case "tt.trans":
            order = [int(axis) for axis in operation.text.partition("i32: ")[2].partition(">")[0].split(",")]
            return _rearranged(lambda value: value.transpose(order))
        case "tt.join" if not types[-1][1]:
            return lambda *halves: np.stack([np.broadcast_to(half, shapes[0]) for half in halves], axis=-1)
        case "tt.split" if not types[0][1]:
            return lambda value: list(np.moveaxis(np.broadcast_to(value, shapes[0]), -1, 0))
        case "tt.reduce" | "tt.scan":
            return _fold(operation, shapes[0])
        case "tt.make_tensor_descriptor":
            rank = len(operation.operands) // 2
            return lambda base, *sizes: Descriptor(base, tuple(map(int, sizes[:rank])), tuple(map(int, sizes[rank:])))
    return _BINARY.get(name)


def evaluator(operation: Operation, wide: bool) -> Evaluate:
    """Return a function from an operation's operands to its result, or a list of several. `wide` turns i32 into i64."""
    if operation.name == "arith.select":
        return _select
    strict = _strict_evaluator(operation, wide)

    def evaluate(*operands: Any) -> Any:
        return None if strict is None or any(each is None for each in operands) else strict(*operands)

    return evaluate
