"""This module holds what the program gets in place of Triton's `CompiledKernel`."""

import collections
import functools
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from smemcheck.backends.triton.answers import Answers
from smemcheck.backends.triton.compiler import compile_in_full
from smemcheck.backends.triton.variant import Variant
from smemcheck.model.outcome import Outcome

# What `CompiledKernel.run` takes between the grid and the kernel's own arguments: stream, function, metadata, hooks.
_LAUNCHER_ARGUMENTS = 6
_REGISTERS = 32


class Launcher(Protocol):
    """This is what a stand-in passes its launches to."""

    outcome: Outcome
    answers: Answers

    def launch(self, variant: Variant, grid: Sequence[Any], arguments: Sequence[Any]) -> None: ...

    def refusal(self, variant: Variant) -> Exception | None: ...


class CompiledStandIn:
    module = function = packed_metadata = None
    n_max_threads = 1024

    def __init__(self, launcher: Launcher, variant: Variant) -> None:
        self._launcher, self._variant = launcher, variant
        self.src, self._target, self._options = variant.recipe
        self.name = self.src.name

    @functools.cached_property
    def metadata(self) -> Any:
        fields = {**self._options, "name": self.name, "target": self._target, "shared": 0, "tmem_size": 0}
        if (found := self._variant.measurement) is not None:
            fields |= {"shared": found.shared, "tmem_size": found.tensor_memory, "num_warps": found.warps}
        make: Any = collections.namedtuple
        return make("KernelMetadata", fields)(**fields)

    @property
    def n_regs(self) -> int:
        self._launcher.answers.note(f"the dry run invented this kernel's {_REGISTERS} registers")
        return _REGISTERS

    @property
    def n_spills(self) -> int:
        self._launcher.answers.note("the dry run invented that this kernel spills no registers")
        return 0

    def __getattr__(self, name: str) -> Any:
        if name not in ("asm", "kernel", "hash"):
            raise AttributeError(f"a kernel compiled in a dry run has no `{name}`")
        return getattr(self._in_full, name)

    @functools.cached_property
    def _in_full(self) -> Any:
        with self._launcher.outcome.compiling():
            return compile_in_full(self.src, self._target, self._options)

    def _init_handles(self) -> None:
        """There is no module to load, but this is where Triton finds that it does not fit."""
        if refusal := self._launcher.refusal(self._variant):
            raise refusal

    def launch_metadata(self, *_: object) -> None:
        """No profiler hook is called, so none is needed."""

    def run(self, x: int, y: int, z: int, *arguments: Any) -> None:
        self._launcher.launch(self._variant, (x, y, z), arguments[_LAUNCHER_ARGUMENTS:])

    def __getitem__(self, grid: Sequence[int]) -> Callable[..., None]:
        return lambda *arguments, stream=None: self._launcher.launch(self._variant, (*grid, 1, 1)[:3], arguments)
