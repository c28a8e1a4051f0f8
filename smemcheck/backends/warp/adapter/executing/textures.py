"""Device textures, as the host textures that Warp's CPU code samples."""

import ctypes
from dataclasses import dataclass, field
from typing import Any

from smemcheck.backends.warp.adapter.fake_gpu.device_memory import TEXTURE_MEMORY, CopyEndpoint, address


@dataclass
class _Texels:
    """What CUDA calls an array."""

    shape: tuple[int, ...]
    channels: int
    dtype: int
    levels: list[int] = field(default_factory=list)  # the address of each mip level


class Textures:
    """An array's handle is its id. Warp makes a texture of it at once, which is when its memory comes to be."""

    def __init__(self, library: Any) -> None:
        self._library = library
        self._arrays: dict[int, _Texels] = {}

    def create_array(self, shape: Any, channels: int, dtype: int) -> int:
        texels = _Texels(tuple(shape), channels, dtype)
        self._arrays[id(texels)] = texels
        return id(texels)

    def destroy_array(self, handle: int) -> None:
        self._arrays.pop(handle, None)

    def create(self, array: int, rank: int, sampling: tuple[Any, ...], level_count: int) -> int:
        texels, levels = self._arrays[array], (ctypes.c_void_p * level_count)()
        extents = [
            (ctypes.c_int * level_count)(*(max(1, extent >> level) for level in range(level_count)))
            for extent in texels.shape
        ]
        create = self._library.wp_texture_create_host
        texture: int = create(rank, level_count, *extents, texels.channels, texels.dtype, *sampling, levels)
        texels.levels = list(levels)
        return texture

    def level(self, array: int, number: int) -> int:
        return self._arrays[array].levels[number]

    def address_of(self, place: CopyEndpoint) -> int:
        is_array = place.memory_type == TEXTURE_MEMORY and place.handle in self._arrays
        return self.level(place.handle, 0) if is_array else address(place.handle)
