"""This module holds what the dry run knows about the storage behind a meta tensor.

Small tensors keep their true contents in host memory until a kernel would have written them. Programs size their
launches from such tensors: sequence lengths, offsets, counts.
"""

import contextlib
import mmap
from dataclasses import dataclass
from typing import Any

import torch

KEPT_BYTES = 256 * 1024
_NO_RESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000)
_UNMAPPED_ADDRESS = 1 << 46


@dataclass(eq=False)
class Memory:
    place: str = "cuda"  # where the program believes it is: "cuda", "cpu" or "meta"
    contents: Any = None  # a host storage, or None if they are not known
    guess: bool = False  # unknown booleans read as this; all else reads as zero
    is_blank: bool = False  # from `torch.empty`, and not written since: its zeros say nothing of an index
    pages: Any = None
    is_pinned: bool = False  # host memory that a kernel may use


def is_stand_in(value: Any) -> bool:
    """Like all here that does not switch it off itself, it is called with the function mode off."""
    return isinstance(value, torch.Tensor) and value.is_meta and value.layout == torch.strided


def memory_of(tensor: Any) -> Memory:
    attributes = vars(tensor.untyped_storage())  # PyTorch keeps this object for as long as the storage lives
    if "_smemcheck" not in attributes:
        attributes["_smemcheck"] = Memory()
    memory: Memory = attributes["_smemcheck"]
    return memory


def forget(tensor: Any) -> None:
    with torch._C.DisableTorchFunction():
        if is_stand_in(tensor):
            memory = memory_of(tensor)
            memory.contents, memory.guess = None, False


def is_out_of_reach(tensor: Any) -> bool:
    """Tell whether a kernel cannot reach it. An empty tensor is a null pointer, which any launch takes."""
    with torch._C.DisableTorchFunction():
        place = memory_of(tensor).place if is_stand_in(tensor) else tensor.device.type
        return bool(place == "cpu" and tensor.numel() and not memory_of(tensor).is_pinned)


def known_integers(tensor: Any) -> bytes | None:
    """Return the contents of the tensor's whole storage."""
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        if not is_stand_in(tensor) or tensor.is_floating_point() or not is_known(tensor) or memory_of(tensor).is_blank:
            return None
        return bytes(torch.empty(0, dtype=torch.uint8, device="cpu").set_(memory_of(tensor).contents).numpy().data)


def pinned(tensor: Any) -> Any:
    with torch._C.DisableTorchFunction():
        if tensor.layout == torch.strided:
            memory_of(tensor).is_pinned = True
    return tensor


def is_known(tensor: Any) -> bool:
    contents = memory_of(tensor).contents
    return contents is not None and contents.nbytes() == tensor.untyped_storage().nbytes()  # else it was resized


def _laid_over(storage: Any, tensor: Any) -> Any:
    empty = torch.empty(0, dtype=tensor.dtype, device="cpu")
    return empty.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())


def on_host(tensor: Any) -> Any:
    """Return a view of the known contents, or else of invented ones."""
    memory = memory_of(tensor)
    if is_known(tensor):
        return _laid_over(memory.contents, tensor)
    if tensor.dtype == torch.bool and memory.guess:
        return torch.ones((), dtype=torch.bool, device="cpu").expand(tensor.shape)
    return _laid_over(_zero_pages(tensor.untyped_storage().nbytes()).untyped_storage(), tensor)


def keep(tensor: Any, contents: Any) -> None:
    """Record the host tensor `contents` as those of a new stand-in."""
    storage = torch.zeros(tensor.untyped_storage().nbytes(), dtype=torch.uint8, device="cpu").untyped_storage()
    _laid_over(storage, tensor).copy_(contents)
    memory_of(tensor).contents = storage


def _zero_pages(size: int) -> Any:
    """Return address space that takes memory only where it is written."""
    pages = mmap.mmap(-1, max(size, 1), flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _NO_RESERVE)
    return torch.frombuffer(pages, dtype=torch.uint8)


def address_of(tensor: Any) -> int:
    """Return an address that is aligned as on a GPU, distinct for each storage, and harmless to read through."""
    memory, size = memory_of(tensor), tensor.untyped_storage().nbytes()
    if memory.pages is None or memory.pages.numel() < size:
        with contextlib.suppress(OSError), torch._C._DisableTorchDispatch():  # address space may be capped
            memory.pages = _zero_pages(size)
    base = _UNMAPPED_ADDRESS if memory.pages is None else memory.pages.data_ptr()
    return int(base + tensor.storage_offset() * tensor.element_size())
