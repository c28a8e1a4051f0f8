"""This module turns Triton's compiles and launches into rows of the report."""

import contextlib
import operator
import sys
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace
from triton.compiler.errors import CompilationError, CompileTimeAssertionFailure
from triton.runtime.errors import OutOfResources

from smemcheck.backends.triton.answers import Answers, program_site
from smemcheck.backends.triton.compiled import CompiledStandIn
from smemcheck.backends.triton.compiler import Compilation, Recipe, fits, most_stages
from smemcheck.backends.triton.describing import TOOLCHAIN, unmeasured_row
from smemcheck.backends.triton.handlers import handler_of
from smemcheck.backends.triton.variant import Variant
from smemcheck.config.settings import Settings
from smemcheck.model.gpus import Gpu
from smemcheck.model.kernel import Gap
from smemcheck.model.outcome import Outcome
from smemcheck.model.source import Span, line_span
from smemcheck.model.specialization import TENSOR_MEMORY_COLUMNS, TritonKernel
from smemcheck.support.errors import CannotCheck, describe
from smemcheck.support.files import digest


@dataclass
class Round:
    """This is the launches that one call of an autotuner makes."""

    function: Any  # the JIT function under the autotuner; its hooks may launch others
    tuned: tuple[str, ...]
    name: str = ""
    variants: dict[Variant, None] = field(default_factory=dict)
    usable: bool = False  # whether the latest config would have run
    is_trying: bool = False  # the autotuner times a config, and has not chosen yet


class Recorder:
    def __init__(self, gpu: Gpu, settings: Settings, outcome: Outcome, answers: Answers) -> None:
        self.outcome, self.answers = outcome, answers
        self._gpu, self._settings = gpu, settings
        self._variants: dict[str, Variant] = {}
        self._caught: list[TritonKernel] = []  # rows that wait to see whether the program tries again
        self._lock = threading.RLock()

    def compile(self, source: Any, target: Any, options: dict[str, Any]) -> CompiledStandIn:
        row = replace(unmeasured_row(source, options, self._gpu), launch=program_site())
        key = repr((row.span, row.arguments, row.overload))
        variant = Variant(row, Recipe(source, target, options), self.answers)
        with self._lock, self.outcome.compiling():
            try:
                compilation = Compilation(source, target, options)
                key += compilation.key
                if key not in self._variants:
                    variant.measured(compilation.measure(self._settings))
            except Exception as error:  # a kernel's compile runs the user's constexpr code, which may raise anything
                variant.rejected = isinstance(error, CompileTimeAssertionFailure)
                variant.row = replace(row, gaps=(self._compile_gap(row, error),))
            return CompiledStandIn(self, self._variants.setdefault(key, variant))

    def launch(self, variant: Variant, grid: Sequence[Any], arguments: Sequence[Any]) -> None:
        sizes = tuple(map(operator.index, grid))
        current: Round | None = getattr(self.answers.thread, "round", None)
        if current is not None and current.function.__name__ != variant.row.name:
            current = None
        with self._lock:
            variant.launched = True
            is_usable = fits(variant.measurement, self._gpu)
            is_chosen = current is None or not current.is_trying
            refusal = self.refusal(variant) if is_chosen else None
            # The autotuner never runs a config that does not fit, and nor does a program that falls back.
            if min(sizes) > 0 and (is_usable or (current is None and refusal is None)):
                variant.check_launch(arguments, sizes)
            elif not is_usable and refusal is None:
                variant.forget(arguments)
            if current is None:
                self._find_stages(variant)
                self._report(variant.row_to_report(program_site()))
            else:
                current.variants[variant], current.usable = None, is_usable
            if refusal is not None:
                raise refusal
            if is_usable:
                self._note_retry(variant)

    def refusal(self, variant: Variant) -> Exception | None:
        """Return the error to raise, but only for a program that catches it: its fallback is what would really run."""
        found = variant.measurement
        if found is None or fits(found, self._gpu):
            return None
        variant.caught = handler_of(OutOfResources)
        if variant.caught is None:
            return None
        error: Exception = OutOfResources(found.shared, self._gpu.limit, "shared memory")
        if found.shared <= self._gpu.limit:
            error = OutOfResources(found.tensor_memory, TENSOR_MEMORY_COLUMNS, "tensor memory")
        return error

    @contextlib.contextmanager
    def tuning(self, current: Round) -> Iterator[None]:
        outer = getattr(self.answers.thread, "round", None)
        self.answers.thread.round = current
        try:
            yield
        finally:
            self.answers.thread.round = outer
            with self._lock:
                self._report_round(current)

    def close(self) -> None:
        for variant in self._variants.values():
            self._report(variant.closing_row())
        for row in self._caught:
            self.outcome.add(row)

    def _note_retry(self, variant: Variant) -> None:
        """A launch that fits takes the place of the same kernel's, or of any whose error is being handled."""
        is_in_handler = isinstance(sys.exception(), OutOfResources)
        for row in [each for each in self._caught if is_in_handler or each.span == variant.row.span]:
            assert row.specialization.caught
            self._caught.remove(row)
            caught = replace(row.specialization.caught, retried=True)
            self.outcome.add(replace(row, specialization=replace(row.specialization, caught=caught)))

    def _find_stages(self, variant: Variant) -> None:
        if variant.measurement and variant.measurement.shared > self._gpu.limit and variant.fitting_stages is None:
            # It is only advice, and a kernel need not compile with fewer stages.
            with self.outcome.compiling(), contextlib.suppress(CannotCheck, CompilationError, RuntimeError):
                variant.fitting_stages = most_stages(variant.recipe, self._gpu, self._settings)

    def _report_round(self, current: Round) -> None:
        variants, site = list(current.variants), program_site()
        current.variants.clear()
        if accepted := [each for each in variants if not each.rejected]:
            if len(accepted) < len(variants):
                self.answers.note(
                    "the autotuner skips the configs that fail a `tl.static_assert`", variants[0].row.span
                )
            variants = accepted
        current.name = current.name or digest(*(repr((each.row.arguments, each.row.overload)) for each in variants))
        if variants and not any(fits(each.measurement, self._gpu) for each in variants):
            self._find_stages(min(variants, key=lambda each: each.row.forward.dynamic))
            caught = next((each.caught for each in variants if each.caught), None)
            for variant in variants:
                variant.caught = caught
        for variant in variants:
            self._report(variant.row_to_report(site, current.name, current.tuned))

    def _report(self, row: TritonKernel | None) -> None:
        if row is not None and row.specialization.caught:
            self._caught.append(row)
        elif row is not None:
            self.outcome.add(row)

    def _compile_gap(self, row: TritonKernel, error: BaseException) -> Gap:
        span: Span = row.span
        if isinstance(error, CompilationError) and (line := getattr(error.node, "lineno", None)):
            span = line_span(span.file, span.line + line - 1)
        while isinstance(error, CompilationError) and not error.error_message and error.__cause__ is not None:
            error = error.__cause__
        if isinstance(error, CompileTimeAssertionFailure):
            reason = f"a `tl.static_assert` fails. {error.error_message or ''}".strip()
        elif isinstance(error, CompilationError) and error.error_message:
            reason = error.error_message
        else:
            reason = str(error) if isinstance(error, CannotCheck) else describe(error)
        return Gap(f"{TOOLCHAIN} did not compile `{row.name}` for {self._gpu.name}: {reason}", span)
