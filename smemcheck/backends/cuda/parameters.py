"""This module holds a kernel's parameter layout, and the types that a user says are packed for it."""

import re
from collections.abc import Sequence

from smemcheck.backends.cuda.names import Name
from smemcheck.backends.cuda.ptx.declarations import Variable, aligned
from smemcheck.backends.cuda.ptx.module import Function, Module
from smemcheck.model.binary import PackedArgument, Parameter, ValueKind
from smemcheck.support.errors import UsageError, suggestion

_SPELLINGS: tuple[tuple[ValueKind, int, str], ...] = (
    ("pointer", 8, "ptr pointer"),
    ("integer", 1, "i8 u8 s8 int8 uint8 char bool i1"),
    ("integer", 2, "i16 u16 s16 int16 uint16 short"),
    ("integer", 4, "i32 u32 s32 int32 uint32 int unsigned"),
    ("integer", 8, "i64 u64 s64 int64 uint64 long size"),
    ("float", 2, "f16 fp16 float16 half bf16 bfloat16"),
    ("float", 4, "f32 fp32 float32 float"),
    ("float", 8, "f64 fp64 float64 double"),
    ("bits", 1, "b8"),
    ("bits", 2, "b16"),
    ("bits", 4, "b32"),
    ("bits", 8, "b64"),
    ("bytes", 128, "tensormap cutensormap"),
)
_TYPES = {name: (size, kind) for kind, size, names in _SPELLINGS for name in names.split()}
_BUILTIN_INTEGER = re.compile(r"((un)?signed )?(bool|char|short|int|long|long long)")


def packed_arguments(names: Sequence[str]) -> tuple[PackedArgument, ...]:
    written = [name.strip() for name in names]
    return () if written == [""] else tuple(map(_packed_argument, written))


def _packed_argument(name: str) -> PackedArgument:
    plain = name.lower().removesuffix("_t")
    if plain in _TYPES:
        return PackedArgument(name, *_TYPES[plain])
    if plain.startswith("*") or plain.endswith("*"):
        return PackedArgument(name, 8, "pointer")
    if struct := re.fullmatch(r"(?:bytes|struct):?([1-9]\d{0,5})", plain):
        return PackedArgument(name, int(struct[1]), "bytes")
    raise UsageError(
        f"unknown argument type `{name}`.{suggestion(plain, list(_TYPES))} The types are ptr, i8 to i64, u8 to u64, "
        "bool, f16, bf16, f32, f64, tensormap, and bytesN for a struct of N bytes."
    )


def layout(module: Module, kernel: Function, name: Name, arch: int) -> tuple[Parameter, ...]:
    # ptxas aligns a parameter within the constant bank, where the first one's place depends on the architecture.
    # It shows only for an alignment above 16, such as a tensor map's.
    base = 0x160 if arch < 90 else 0x210 if arch < 100 else 0x380
    count = len(kernel.parameters)
    types = name.parameter_types if len(name.parameter_types) == count else [""] * count
    implicit = _scratch_pointers(kernel) if module.from_triton else 0
    marks_pointers = module.from_triton and any(each.is_pointer for each in kernel.parameters)
    parameters, end = [], base
    for index, (variable, source_type) in enumerate(zip(kernel.parameters, types, strict=True)):
        start = aligned(end, variable.align)
        end = start + variable.size
        kind = _kind(variable, source_type)
        known = marks_pointers or _BUILTIN_INTEGER.fullmatch(source_type)
        parameter = Parameter(
            start - base,
            variable.size,
            variable.align,
            kind,
            f".{variable.type}" + (f"[{variable.size}]" if variable.is_array else ""),
            source_type,
            maybe_pointer=variable.size == 8 and kind in ("integer", "bits") and not known,
            implicit=index >= count - implicit,
        )
        parameters.append(parameter)
    return tuple(parameters)


def _kind(variable: Variable, source_type: str) -> ValueKind:
    if variable.is_array:
        return "bytes"
    if variable.is_pointer or (variable.size == 8 and source_type.endswith(("*", "&", "* restrict"))):
        return "pointer"
    if variable.type.startswith(("f", "bf")) or source_type in ("float", "double"):
        return "float"
    return "integer" if variable.type[0] in "su" or _BUILTIN_INTEGER.fullmatch(source_type) else "bits"


def _scratch_pointers(kernel: Function) -> int:
    """Triton's launcher passes two pointers of its own after the kernel's arguments."""
    return 2 if len(last := kernel.parameters[-2:]) == 2 and all(each.is_pointer for each in last) else 0
