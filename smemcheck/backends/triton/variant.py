"""This module holds one specialisation of a kernel under one config: its row, and what its launches add to it."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace
from triton.runtime import _allocation

from smemcheck.backends.triton.addresses.machine import Index
from smemcheck.backends.triton.answers import Answers
from smemcheck.backends.triton.arguments import Leaf, is_in_host_memory, leaves
from smemcheck.backends.triton.bounds import Bounds, forget
from smemcheck.backends.triton.compiler import Measurement, Recipe
from smemcheck.model.gpus import WARP_SIZE
from smemcheck.model.kernel import Gap, Pass, Static
from smemcheck.model.launch_limits import GRID_LIMITS, bad_axis
from smemcheck.model.source import Span
from smemcheck.model.specialization import Caught, Escape, Specialization, TritonKernel
from smemcheck.support.errors import CannotCheck, describe


class Variant:
    def __init__(self, row: TritonKernel, recipe: Recipe, answers: Answers) -> None:
        self.row, self.recipe = row, recipe
        self.measurement: Measurement | None = None  # None if it does not compile
        self.rejected = False  # by a `tl.static_assert`, which is how a kernel turns a config down
        self.launched = False
        self.fitting_stages: int | None = None
        self.caught: Caught | None = None  # of its latest launch
        self._answers = answers
        self._bounds: Bounds | None = None
        self._bounds_failed = False
        self._refusals = Specialization()  # what the launcher would say of its latest launch
        self._escapes: list[Escape] = []
        self._gaps: list[Gap] = []
        self._reported: set[object] = set()
        self._last_report: tuple[Span | None, str, tuple[str, ...]] = None, "", ()

    def measured(self, measurement: Measurement) -> None:
        self.measurement = measurement
        usage = Pass(measurement.shared, measurement.shared, static=Static(0, 0, True))
        self.row = replace(self.row, forward=usage, block_dim=measurement.warps * WARP_SIZE)

    def check_launch(self, values: Sequence[Any], grid: Index) -> None:
        """`values` has one item for each of the kernel's parameters, constant or not."""
        arguments = self._leaves(values)
        needs_scratch = self.measurement is not None and self.measurement.needs_scratch
        self._refusals = Specialization(
            refused_grid=grid if bad_axis(grid, GRID_LIMITS) and not self._answers.invented_size else (),
            host_tensors=tuple(name for name, _, value in arguments if is_in_host_memory(value)),
            lacks_allocator=needs_scratch and isinstance(_allocation._allocator.get(), _allocation.NullAllocator),
        )
        if self.measurement is not None and not self._bounds_failed:
            try:
                self._bounds = self._bounds or Bounds(self.measurement.ir, self.row.span, self._answers)
                self._add(self._bounds.new_escapes(self._bounds.bind(arguments, grid)))
                self._gaps += self._bounds.new_gaps()
                return
            except Exception as error:  # the IR is private, so any new Triton may print something unforeseen
                self._give_up(error)
        self.forget(values)

    def forget(self, values: Sequence[Any]) -> None:
        """Without the IR to say which tensors the kernel writes, it may write any."""
        forget([value for _, _, value in self._leaves(values)])

    def _leaves(self, values: Sequence[Any]) -> list[Leaf]:
        pairs = zip(self.recipe.source.signature.items(), values, strict=False)
        return [leaf for (name, kind), value in pairs for leaf in leaves(name, kind, value)]

    def row_to_report(self, site: Span | None, tuning: str = "", tuned: tuple[str, ...] = ()) -> TritonKernel | None:
        """Return None if the report has it all already."""
        self._last_report = site, tuning, tuned
        accesses = tuple(self._bounds.accesses) if self._bounds else ()
        facts = replace(
            self._refusals,
            tuning=tuning,
            tuned=tuned,
            launched=self.launched,
            tensor_memory=self.measurement.tensor_memory if self.measurement else 0,
            misaligned=tuple(self._bounds.misaligned.values()) if self._bounds else (),
            fitting_stages=self.fitting_stages,
            caught=self.caught,
        )
        news = (facts, len(accesses))
        if news in self._reported and not self._escapes and not self._gaps:
            return None
        self._reported.add(news)
        row = replace(
            self.row,
            forward=replace(self.row.forward, accesses=accesses),
            launch=site,
            specialization=replace(facts, escapes=tuple(self._escapes)),
            gaps=(*self.row.gaps, *self._gaps),
        )
        self._escapes, self._gaps = [], []
        return row

    def closing_row(self) -> TritonKernel | None:
        """Return what is left when the program ends: a kernel that was only compiled, or what its last launch added."""
        if not self._reported:
            return None if self.rejected and self.launched else self.row_to_report(self.row.launch)
        return self.row_to_report(*self._last_report)

    def _add(self, escapes: list[Escape]) -> None:
        if (invented := self._answers.invented_size) is None:
            self._escapes += escapes
            return
        for escape in escapes:
            message = (
                f"this {escape.kind} is {abs(escape.distance):,} B out of bounds for `{escape.argument}`, but the"
                f" launch may rest on the value that the dry run invented at {invented}"
            )
            self._gaps.append(
                Gap(message, escape.span, "compute that value on the host, or from small constant tensors")
            )

    def _give_up(self, error: Exception) -> None:
        self._bounds_failed = True
        reason = str(error) if isinstance(error, CannotCheck) else describe(error)
        self._gaps.append(Gap(f"the addresses of `{self.row.name}` could not be evaluated: {reason}", self.row.span))
