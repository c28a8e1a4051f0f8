"""This module holds the figures of a kernel that cannot reach shared memory. They need no build, and no Warp."""

from msgspec.structs import replace

from smemcheck.backends.warp.adapter.releases import allocator_bytes
from smemcheck.model.kernel import Kernel, Pass, Static

NOTHING_MEASURED = Pass(None, None)


def with_no_shared_memory(outline: Kernel, *, has_backward: bool) -> Kernel:
    allocator = allocator_bytes(outline.block_dim or 0)
    nothing = Pass(0, 0, static=Static(0, allocator), cpu_needed=0)
    return replace(outline, forward=nothing, backward=nothing if has_backward else None, idle_static=allocator + 16)
