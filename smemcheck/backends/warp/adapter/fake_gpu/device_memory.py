"""This module holds the dry run's device memory and textures, kept on the host."""

import ctypes
from typing import Any, NamedTuple

import numpy

_ALIGNMENT = 256  # as CUDA's allocators have it
TEXTURE_MEMORY = 3  # CUDA's number for the memory of a texture


def address(pointer: Any) -> int:
    if isinstance(pointer, int):
        return pointer
    return ctypes.cast(pointer, ctypes.c_void_p).value or 0


class CopyEndpoint(NamedTuple):
    """This is one side of a copy to or from a texture."""

    memory_type: int
    handle: int  # a texture's, or an address
    pitch: int
    height: int


class DeviceMemory:
    def __init__(self) -> None:
        self._blocks: dict[int, Any] = {}
        self._textures: dict[int, bytes] = {}
        self._untouched = 0  # the latest allocation, for as long as it is known to hold zeros

    def allocate(self, size: int) -> int:
        block = numpy.zeros(size + _ALIGNMENT, numpy.uint8)  # its pages cost nothing until they are written
        self._untouched = -(-block.ctypes.data // _ALIGNMENT) * _ALIGNMENT
        self._blocks[self._untouched] = block
        return self._untouched

    def release(self, pointer: int, *size: int) -> None:
        self._blocks.pop(pointer, None)

    def touch(self) -> None:
        """Say that any of it may have been written."""
        self._untouched = 0

    def fill(self, pointer: Any, value: int, size: int) -> None:
        if value or address(pointer) != self._untouched:
            ctypes.memset(address(pointer), value, size)
        self.touch()

    def copy(self, destination: Any, source: Any, size: int) -> None:
        self.touch()
        ctypes.memmove(address(destination), address(source), size)

    def copy_texels(self, destination: CopyEndpoint, source: CopyEndpoint, size: int) -> None:
        """Warp copies whole textures, from and to dense arrays."""
        self.touch()
        if source.memory_type == TEXTURE_MEMORY:
            texels = self._textures.get(source.handle, bytes(size))
        else:
            texels = ctypes.string_at(address(source.handle), size)
        if destination.memory_type == TEXTURE_MEMORY:
            self._textures[destination.handle] = texels
        else:
            ctypes.memmove(address(destination.handle), texels, min(size, len(texels)))

    def release_texture(self, handle: int) -> None:
        self._textures.pop(handle, None)
