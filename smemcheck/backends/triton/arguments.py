"""This module gives a launch's arguments as the compiled function receives them."""

import sys
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from smemcheck.backends.triton.addresses.check import Parameter, Region
from smemcheck.support.errors import CannotCheck

Leaf = tuple[str, str, Any]  # name, Triton's type, value


def leaves(name: str, kind: Any, value: Any) -> Iterator[Leaf]:
    """Tuples are flattened, and constants take no parameter."""
    if isinstance(kind, tuple):
        for index, (inner, each) in enumerate(zip(kind, value, strict=True)):
            yield from leaves(f"{name}[{index}]", inner, each)
    elif kind != "constexpr":
        yield name, kind, value


def tensor_behind(value: Any) -> Any:
    """Return the PyTorch tensor that a value is or wraps, as descriptors and `triton.reinterpret` do, or None."""
    torch = sys.modules.get("torch")
    while torch is not None and value is not None and not isinstance(value, torch.Tensor):
        value = getattr(value, "base", None)
    return value if torch is not None else None


def is_in_host_memory(value: Any) -> bool:
    if (tensor := tensor_behind(value)) is None:
        return False
    from smemcheck.backends.triton.pytorch import memory

    return memory.is_out_of_reach(tensor)


def parameters(arguments: Sequence[Leaf], types: Sequence[str]) -> list[tuple[Parameter, Any]]:
    """Return a parameter for each of the IR's parameter `types`, with the tensor that it points into."""
    found: list[tuple[Parameter, Any]] = []
    for name, kind, value in arguments:
        if not kind.startswith(("*", "tensordesc")):
            found.append((Parameter(name, int(value) if kind[0] in "iu" else None), None))
            continue
        tensor = tensor_behind(value)
        region = None if tensor is None else _region(tensor)
        if kind.startswith("*"):
            found.append((Parameter(name, region), tensor))
            continue
        shape, strides = tuple(map(int, value.shape)), tuple(map(int, value.strides))
        sizes = [Parameter(f"{name}.shape[{axis}]", size) for axis, size in enumerate(shape)]
        sizes += [Parameter(f"{name}.strides[{axis}]", size) for axis, size in enumerate(strides)]
        is_pointer = "desc" not in "".join(types[len(found) : len(found) + 1])
        found.append((Parameter(name, region and region._replace(shape=shape, strides=strides)), tensor))
        if is_pointer:  # before sm_90: a pointer, its sizes and some flags, ahead of the usual sizes
            found += [(size, None) for size in sizes]
            while len(found) < len(types) and types[len(found)] == "i1":
                found.append((Parameter(name, None), None))
        found += [(size, None) for size in sizes]
    if len(found) != len(types):
        raise CannotCheck(f"its {len(types)} compiled parameters do not match the launch's {len(found)}")
    return found


def _region(tensor: Any) -> Region:
    with sys.modules["torch"]._C.DisableTorchFunction():
        dtype = str(tensor.dtype).removeprefix("torch.")
        layout = f"{dtype}, shape {tuple(tensor.shape)}, strides {tensor.stride()}"
        if offset := tensor.storage_offset():
            layout += f", storage offset {offset}"
        return Region(offset * tensor.element_size(), tensor.untyped_storage().nbytes(), layout)


def fingerprint(value: Any) -> Hashable:
    """Return a value that is equal for two arguments that no compiler, heuristic or address can tell apart."""
    if value is None or isinstance(value, int | float | str):
        return type(value).__name__, value
    if isinstance(value, tuple | list):
        return tuple(map(fingerprint, value))
    if (tensor := tensor_behind(value)) is value:
        return _region(tensor)
    if tensor is not None:
        return _region(tensor), *(str(getattr(value, name, "")) for name in ("dtype", "shape", "strides"))
    return getattr(value, "__code__", None) or repr(value)
