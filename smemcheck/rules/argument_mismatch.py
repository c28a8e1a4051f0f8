"""This module defines the `argument-mismatch` rule."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from smemcheck.model.binary import TENSOR_MAP_ALIGN, CudaKernel, PackedArgument, Parameter
from smemcheck.model.diagnostics import Diagnostic, on_kernel
from smemcheck.rule_support.rule import Evidence, Example, Rule

EXPLANATION = """\
Packed launch arguments do not match the kernel's parameter layout.

Code that launches PTX packs the arguments by hand, and nothing compares them with what the kernel takes. An `int`
where the kernel takes a `long` leaves half of that value undefined and can shift every later one, so the kernel
reads its pointers from the wrong bytes.

Give the types as they are packed with `--arguments KERNEL=ptr,ptr,i32`. The first one whose size, or kind (integer or
floating point), differs from the PTX is reported. Pack the types that `smemcheck explain` prints for the kernel.
"""

EXAMPLE = Example.edited(
    """
extern "C" __global__ void fill(float* out, long count) {
    if (threadIdx.x < count) out[threadIdx.x] = 1.0f;
}
""",
    old="long count",
    new="int count",
    file="example.cu",
    command="smemcheck check example.cu --arguments fill=ptr,i32",
)


class _Mismatch(NamedTuple):
    message: str
    advice: str


def check(evidence: Evidence) -> Iterator[Diagnostic]:
    for kernel in evidence.kernels_of(CudaKernel):
        if kernel.binary.packed is None:
            continue
        parameters = kernel.binary.parameters
        if found := _first_mismatch(parameters, kernel.binary.packed):
            takes = ",".join(parameter.packed_as for parameter in parameters) or "no arguments"
            advice = f"{found.advice}; the kernel takes {takes}"
            yield on_kernel(kernel, "argument-mismatch", f"{kernel.title}: {found.message}", help=advice)


def _first_mismatch(parameters: Sequence[Parameter], packed: Sequence[PackedArgument]) -> _Mismatch | None:
    index = end = 0
    swapped = _swapped(parameters, packed)
    for parameter in parameters:
        if index == len(packed):
            return _missing(index, parameter, parameters)
        argument = packed[index]
        fields = _fields(parameter, packed[index:], end) if parameter.kind == "bytes" else []
        if not fields and (index == swapped or not _agrees(parameter, argument)):
            message = (
                f"argument {index + 1} is packed as `{argument.name}` ({argument.size} B), but the kernel takes "
                f"`{parameter.packed_as}` ({parameter.size} B) at offset {parameter.offset}"
            )
            return _Mismatch(message, f"pack argument {index + 1} as `{parameter.packed_as}`")
        index += len(fields) or 1
        end = fields[-1] if fields else parameter.offset + parameter.size
    if index < len(packed):
        message = f"argument {index + 1} (`{packed[index].name}`) is one more than the kernel takes"
        return _Mismatch(message, "drop it, and any that the compiler folded into the kernel as a constant")
    return None


def _agrees(parameter: Parameter, argument: PackedArgument) -> bool:
    """An address may be packed as a 64-bit integer, as CUdeviceptr is. Signs do not change the layout."""
    kinds = {parameter.kind, argument.kind}
    return parameter.size == argument.size and ("float" not in kinds or not kinds & {"integer", "pointer"})


def _swapped(parameters: Sequence[Parameter], packed: Sequence[PackedArgument]) -> int | None:
    """Return the first of a pointer and a 64-bit integer that have changed places."""
    pairs = [
        (parameter.kind, argument.kind) if not parameter.maybe_pointer else None
        for parameter, argument in zip(parameters, packed, strict=False)
    ]
    crossed = [pairs.index(pair) for pair in (("pointer", "integer"), ("integer", "pointer")) if pair in pairs]
    return min(crossed) if len(crossed) == 2 and len(parameters) == len(packed) else None


def _fields(parameter: Parameter, packed: Sequence[PackedArgument], end: int) -> list[int]:
    """Return where each argument ends, if a run of them fills a struct field by field. Else nothing."""
    ends: list[int] = []
    limit = parameter.offset + parameter.size
    for argument in packed:
        start = -(-end // argument.size) * argument.size
        if argument.kind == "bytes" or start + argument.size > limit or (not ends and start != parameter.offset):
            break
        end = start + argument.size
        ends.append(end)
    # What is left must be padding, and a tensor map is never packed in parts.
    return ends if ends and limit - ends[-1] < parameter.align < TENSOR_MAP_ALIGN else []


def _missing(index: int, parameter: Parameter, parameters: Sequence[Parameter]) -> _Mismatch:
    message = (
        f"argument {index + 1} is missing: {index} are packed, and the kernel also takes `{parameter.packed_as}` "
        f"at offset {parameter.offset}"
    )
    if parameter.implicit:
        count = sum(each.implicit for each in parameters)
        return _Mismatch(
            message, f"pack the {count} scratch pointers that Triton adds after the kernel's own arguments"
        )
    return _Mismatch(message, "pack every parameter")


RULE = Rule("argument-mismatch", "error", EXPLANATION, EXAMPLE, check)
