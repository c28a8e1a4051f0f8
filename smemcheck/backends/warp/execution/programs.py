"""One pass of one kernel, compiled for the host."""

import concurrent.futures
import ctypes
import os
import sys
import time
from concurrent.futures import Future
from typing import NamedTuple

from smemcheck.backends.warp.adapter.executing.arguments import Arguments
from smemcheck.backends.warp.cuda_source import CudaSource
from smemcheck.backends.warp.execution import compiler, runtime, tracing
from smemcheck.backends.warp.execution.faults import Decoder
from smemcheck.backends.warp.execution.sites import SNIPPET_FILE, Locations, SnippetLine, span_of
from smemcheck.backends.warp.execution.translation import translate
from smemcheck.model.execution import Fault
from smemcheck.model.kernel import Gap
from smemcheck.model.source import Span
from smemcheck.support import clock
from smemcheck.support.errors import CannotCheck

_STUCK_S = 5.0  # a block in which no thread changes memory, starts or ends for this long hangs
_PROGRESS_EVERY_S = 5.0
_linked: dict[str, list[int]] = {}  # code is never unloaded


class Grid(NamedTuple):
    threads: int
    blocks: int
    block_dim: int
    requested: int  # dynamic shared bytes


class Result(NamedTuple):
    is_complete: bool
    faults: list[runtime.Fault]
    next_block: int


class Machine:
    """The compiler and the runtime. A block may take `block_seconds` of processor time."""

    def __init__(self, builder: compiler.Compiler, block_seconds: float) -> None:
        self.compiler = builder
        self._last_progress = time.monotonic() - _PROGRESS_EVERY_S
        self.slow_ticks = max(2, round(block_seconds / runtime.TICK_S))
        self.stuck_ticks = min(round(_STUCK_S / runtime.TICK_S), self.slow_ticks - 1)
        self.runtime = runtime.the_runtime(builder, lambda build: self.wait(build, "the runtime"))

    def wait(self, build: Future[bytes], what: str) -> bytes:
        """Wait for a compile, and say so every few seconds."""
        if not build.done():
            with clock.compiling():
                while concurrent.futures.wait([build], timeout=0.2).not_done:
                    if time.monotonic() > self._last_progress + _PROGRESS_EVERY_S:
                        self._last_progress = time.monotonic()
                        counts = f"{self.compiler.finished} of {self.compiler.started} done"
                        print(f"smemcheck: compiling {what} for the CPU ({counts})", file=sys.stderr, flush=True)
        return build.result()


class Program:
    """Compiling starts as soon as it is made."""

    def __init__(
        self, machine: Machine, source: CudaSource, direction: str, *, is_watched: bool, name: str, home: Span
    ) -> None:
        self._machine, self._source, self.is_watched, self._name = machine, source, is_watched, name
        translation = translate(source, direction, is_watched=is_watched)
        self._site_bits = translation.site_bits
        self._locations = Locations(translation.sites, translation.site_bits, home)
        self._job = compiler.kernel_job(translation.text, source, is_watched=is_watched)
        if is_watched and tracing.recordings:  # an optimiser would drop the reads whose values go unused
            self._job = self._job._replace(level=0)
        self._key, self._process_id = self._job.key(), os.getpid()
        self._build = None if self._key in _linked else machine.compiler.start(self._job, self._key)

    def is_ready(self) -> bool:
        return self._build is None or self._build.done()

    def load(self) -> Gap | None:
        """Return why it cannot be executed, if so."""
        try:
            if self._build is not None:
                if self._process_id != os.getpid():  # the compile belongs to the process that this one was forked from
                    self._process_id, self._build = os.getpid(), self._machine.compiler.start(self._job, self._key)
                code = self._machine.wait(self._build, f"`{self._name}`")
                if self._key not in _linked:
                    _linked[self._key] = self._machine.compiler.link(
                        code, self._key, ["smemcheck_entry", "smemcheck_port"]
                    )
                self._build = None
        except compiler.CompileError as error:
            return Gap(f"its CUDA does not compile for the CPU: {error}", self._line_of(error))
        except CannotCheck as error:
            return Gap.of(error)
        return None

    def run(self, grid: Grid, arguments: Arguments, blocks: range) -> Result:
        entry, port = _linked[self._key]
        launch = runtime.Launch(
            entry=entry,
            port=port,
            arguments=ctypes.addressof(arguments.pointers),
            thread_count=grid.threads,
            next_block=blocks.start,
            end_block=blocks.stop,
            grid_size=grid.blocks,
            block_size=grid.block_dim,
            requested_bytes=grid.requested,
            site_bits=self._site_bits,
            is_watched=self.is_watched,
            stuck_ticks=self._machine.stuck_ticks,
            slow_ticks=self._machine.slow_ticks,
            is_traced=self.is_watched and bool(tracing.recordings),
        )
        result = Result(*self._machine.runtime.run(launch), launch.next_block)
        if launch.is_traced:
            tracing.record(launch, self._locations, is_complete=result.is_complete)
        return result

    def decode(self, faults: list[runtime.Fault], arguments: Arguments) -> list[Fault | Gap]:
        decoder = Decoder(self._locations, list(arguments.arrays()))
        return [decoder.decode(each) for each in faults]

    def _line_of(self, error: compiler.CompileError) -> Span | None:
        if not error.file.startswith(SNIPPET_FILE):
            return None
        snippet = self._source.snippets[int(error.file.removeprefix(SNIPPET_FILE))]
        return span_of(SnippetLine(snippet, error.line - 1))
