"""This module notes how to make a launched kernel again, so that an edit to its body needs no new dry run."""

import sys
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct

from smemcheck.backends.protocol import Replay
from smemcheck.backends.warp.adapter.inspection import kernels, origins
from smemcheck.backends.warp.adapter.inspection.contents import values_read_by
from smemcheck.backends.warp.adapter.interception.dispatcher import Occasion, Use
from smemcheck.backends.warp.adapter.interception.launches import Launch
from smemcheck.backends.warp.launch.models import PerKernel
from smemcheck.model.kernel import Kernel
from smemcheck.support import accounting
from smemcheck.support.accounting import Body


class Recipe(Struct, frozen=True):
    module: str
    name: str  # of the kernel, or of its factory
    arguments: dict[str, Any] | None  # the factory's
    block_dim: int
    use: Use
    occasion: Occasion
    values: dict[str, int]  # the launch's. Only its form, for a kernel that was not built
    depends_on: tuple[str, ...]  # launches that agree with this one on these values were not seen
    reads: frozenset[str] | None  # what its code found outside itself; None for a kernel that was not built


class Recipes:
    def __init__(self) -> None:
        self._reads = PerKernel()

    def noting(self, launch: Launch, analyze: Callable[[], Kernel]) -> Kernel:
        """Return the launch's model. The device functions behind it are tied to the launch, and not to the job."""
        if not accounting.ledger.wants_replays:
            return analyze()
        with accounting.ledger.bodies_apart() as bodies:
            model = analyze()
            recipe = self._recipe(launch, model)
        known = self._reads.get(launch.kernel, "bodies", set[Body])  # a later launch reuses the build, and reads none
        known |= bodies
        packed = msgspec.msgpack.encode(recipe) if recipe else b""
        accounting.ledger.replayable(Replay(model.span, model.launch, tuple(known), packed))
        return model

    def _recipe(self, launch: Launch, model: Kernel) -> Recipe | None:
        kernel, origin = launch.kernel, origins.origin_of(launch.kernel)
        module, _, factory = origin.factory.partition(":")
        if not factory:
            module = str(getattr(kernels.function_of(kernel), "__module__", ""))
        is_global = getattr(sys.modules.get(module), "__dict__", {}).get(model.name) is kernel
        is_plain = launch.device.is_cuda and not (model.overload or model.blockers or model.gaps)
        if not (factory or is_global) or module == "__main__" or not is_plain or launch.block_dim is None:
            return None
        reads, values = None, {"dim.tiled": launch.values.get("dim.tiled", 0)}
        if is_built(model):
            reads, values = self._reads.get(kernel, "reads", lambda: values_read_by(kernel)), dict(launch.values)
            if reads is None or any(abs(each) >= 1 << 63 for each in values.values()):
                return None
        return Recipe(
            module=module,
            name=factory or model.name,
            arguments=origin.arguments if factory else None,
            block_dim=launch.block_dim,
            use=launch.use,
            occasion=launch.occasion,
            values=values,
            depends_on=model.depends_on,
            reads=reads,
        )


def is_built(model: Kernel) -> bool:
    return bool(model.forward.frames) or model.takes_memory
