"""Turns Triton's compiles and launches into rows of the report."""

import contextlib
import operator
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace
from triton.compiler.errors import CompilationError, CompileTimeAssertionFailure

from smemcheck.backends.triton.answers import Answers, program_site
from smemcheck.backends.triton.compiled import CompiledStandIn
from smemcheck.backends.triton.compiler import Compilation
from smemcheck.backends.triton.describing import TOOLCHAIN, unmeasured_row
from smemcheck.backends.triton.variant import Variant
from smemcheck.core.errors import CannotCheck, describe
from smemcheck.core.files import digest
from smemcheck.core.gpus import Gpu
from smemcheck.core.model import Gap, Kernel
from smemcheck.core.outcome import Outcome
from smemcheck.core.settings import Settings
from smemcheck.core.source import Span, line_span


@dataclass
class Round:
    """The launches that one call of an autotuner makes."""

    function: Any  # the JIT function under the autotuner; its hooks may launch others
    tuned: tuple[str, ...]
    name: str = ""
    variants: dict[Variant, None] = field(default_factory=dict)
    usable: bool = False  # whether the latest config would have run


class Recorder:
    def __init__(self, gpu: Gpu, settings: Settings, outcome: Outcome, answers: Answers) -> None:
        self.outcome, self.answers = outcome, answers
        self._gpu, self._settings = gpu, settings
        self._variants: dict[str, Variant] = {}
        self._lock = threading.RLock()

    def compile(self, source: Any, target: Any, options: dict[str, Any]) -> CompiledStandIn:
        row = replace(unmeasured_row(source, options, self._gpu), launch=program_site())
        key = repr((row.span, row.arguments, row.overload))
        variant = Variant(row, source.signature, self.answers)
        with self._lock, self.outcome.compiling():
            try:
                compilation = Compilation(source, target, options)
                key += compilation.key
                if key not in self._variants:
                    variant.measured(compilation.measure(self._settings))
            except Exception as error:  # a kernel's compile runs the user's constexpr code, which may raise anything
                variant.rejected = isinstance(error, CompileTimeAssertionFailure)
                variant.row = replace(row, gaps=(self._compile_gap(row, error),))
            return CompiledStandIn(self, self._variants.setdefault(key, variant), source, target, options)

    def launch(self, variant: Variant, grid: Sequence[Any], arguments: Sequence[Any]) -> None:
        sizes = tuple(map(operator.index, grid))
        current: Round | None = getattr(self.answers.thread, "round", None)
        if current is not None and current.function.__name__ != variant.row.name:
            current = None
        with self._lock:
            variant.launched = True
            fits = variant.fits(self._gpu)
            # The autotuner never runs a config that does not fit.
            if min(sizes) > 0 and (fits or current is None):
                variant.check_addresses(arguments, sizes)
            elif not fits:
                variant.forget(arguments)
            if current is None:
                self._report(variant.row_to_report(program_site()))
            else:
                current.variants[variant], current.usable = None, fits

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
        for variant in variants:
            self._report(variant.row_to_report(site, current.name, current.tuned))

    def _report(self, row: Kernel | None) -> None:
        if row is not None:
            self.outcome.add(row)

    def _compile_gap(self, row: Kernel, error: BaseException) -> Gap:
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
