"""`sanitize`: each launch gets the static analysis of a dry run, is executed, and is then judged on both."""

import contextlib
import sys
import weakref
from collections.abc import Callable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from smemcheck.backends.protocol import ExecutingDevice, Verdict
from smemcheck.backends.warp.adapter.executing import toolchain
from smemcheck.backends.warp.adapter.executing.arguments import Arguments, Parameters
from smemcheck.backends.warp.adapter.executing.device import LoadedKernel, executing_device
from smemcheck.backends.warp.adapter.executing.streams import Work
from smemcheck.backends.warp.adapter.fake_gpu import stand_in
from smemcheck.backends.warp.adapter.inspection import kernels
from smemcheck.backends.warp.adapter.inspection.kernels import WarpKernel
from smemcheck.backends.warp.adapter.interception.launches import Launch, Listener, Seen, forget_cleared
from smemcheck.backends.warp.execution.compiler import Compiler
from smemcheck.backends.warp.execution.passes import Pass, Ran
from smemcheck.backends.warp.execution.programs import Machine
from smemcheck.backends.warp.launch.stored_models import StoredModels
from smemcheck.config.settings import Settings
from smemcheck.model import kernel as kernel_model
from smemcheck.model.execution import Execution
from smemcheck.model.gpus import CPU, Gpu
from smemcheck.model.kernel import Direction, Gap, Kernel
from smemcheck.model.outcome import Outcome
from smemcheck.model.source import calling_site
from smemcheck.support.errors import UsageError


@contextlib.contextmanager
def sanitizing(
    gpu: Gpu, settings: Settings, outcome: Outcome, verdict: Verdict, *, is_prompt: bool
) -> Iterator[ExecutingDevice]:
    """With `is_prompt`, a watched launch has its verdict before its call returns, and fewer compiles overlap."""
    if sys.platform != "linux":
        raise UsageError("`sanitize` runs on Linux only, WSL included; `run` works here")
    toolchain.require_support()
    with contextlib.ExitStack() as stack:
        compiler = stack.enter_context(Compiler(cache=settings.cache))
        sanitizer = _Sanitizer(
            Machine(compiler, settings.block_seconds), settings, outcome, verdict, is_prompt=is_prompt
        )
        # The kernels' results are real, so a made-up property of the device is worth a note and not a warning.
        invented = stand_in.noting(Outcome() if is_prompt else outcome)
        device = executing_device(gpu, sanitizer, sanitizer, invented=invented, cache=settings.cache)
        sanitizer.synchronize = stack.enter_context(device)
        try:
            yield sanitizer
        except (Exception, SystemExit):
            sanitizer.finish()  # a fault that is still in the queue may be the cause
            raise
        sanitizer.finish()


class _Way(NamedTuple):
    block_dim: int | None
    direction: Direction


class _History:
    """What is known of one kernel's launches."""

    def __init__(self) -> None:
        self.unexecuted: dict[_Way, list[Kernel]] = {}  # the static models that wait for their launch
        self.executions: dict[_Way, Execution] = {}  # with no faults


def _overruns_on_cpu(model: Kernel, launch: Launch) -> bool:
    """Nothing watches a launch on the CPU, so one that is known to corrupt memory is left out."""
    return any(
        usage.overruns
        or (usage.needed or 0) > CPU.limit
        or any(each.basis == "witness" for each in usage.threads.out_of_bounds)
        for direction, usage in model.passes()
        if direction == "forward" or launch.use == "adjoint"
    )


class _Sanitizer(Listener):
    withholds = True

    def __init__(
        self, machine: Machine, settings: Settings, outcome: Outcome, verdict: Verdict, *, is_prompt: bool
    ) -> None:
        super().__init__()
        self.machine, self.is_prompt, self.abandoned = machine, is_prompt, 0
        self.allocate, self.release = machine.runtime.allocate, machine.runtime.release
        self.waiting: dict[int, Kernel] = {}  # by id, the models whose launches have not run yet
        # For each entry, the signatures of launches whose verdict stopped nothing.
        self.accepted: weakref.WeakKeyDictionary[_Entry, set[frozenset[object]]] = weakref.WeakKeyDictionary()
        self.synchronize: Callable[[], None] = lambda: None
        self._settings, self._outcome, self._verdict = settings, outcome, verdict
        self._models = StoredModels(settings, outcome)
        self._histories: weakref.WeakKeyDictionary[WarpKernel, _History] = weakref.WeakKeyDictionary()

    def see(self, launch: Launch) -> Seen:
        model = self._models.model_of(launch)
        if launch.device.is_cuda and launch.occasion == "launch":
            way = _Way(launch.block_dim, "backward" if launch.use == "adjoint" else "forward")
            self._histories.setdefault(launch.kernel, _History()).unexecuted.setdefault(way, []).append(model)
            self.waiting[id(model)] = model
        elif launch.occasion != "maybe in graph":
            self._verdict(model, self._settings)
        return Seen(model.depends_on, may_execute=launch.device.is_cuda or not _overruns_on_cpu(model, launch))

    def miss(self, what: str) -> None:
        self._outcome.add(Gap(what, calling_site("warp")))

    def entry(self, kernel: WarpKernel, loaded: LoadedKernel, direction: Direction, parameters: Parameters) -> "_Entry":
        outline = kernels.outline(kernel, loaded.block_dim)
        executor = Pass(self.machine, loaded, direction, outline.name, outline.span)
        history = self._histories.setdefault(kernel, _History())
        return _Entry(self, executor, parameters, history, _Way(loaded.block_dim, direction), outline)

    def judge(self, model: Kernel) -> None:
        try:
            self._verdict(model, self._settings)
        except Exception:
            forget_cleared(self)  # so that the same launch is refused again
            raise

    def forget(self) -> None:
        forget_cleared(self)
        self.accepted.clear()

    def finish(self) -> None:
        self.synchronize()
        while self.waiting:  # recorded, and never launched
            self.judge(self.waiting.pop(next(iter(self.waiting))))


class _Entry:
    """One pass of a kernel, as the driver launches it."""

    def __init__(
        self,
        sanitizer: _Sanitizer,
        executor: Pass,
        parameters: Parameters,
        history: _History,
        way: _Way,
        outline: Kernel,
    ) -> None:
        self.sanitizer, self.executor, self.parameters = sanitizer, executor, parameters
        self._history, self._way, self._latest = history, way, outline

    def work(self, arguments: Arguments, *, threads: int, max_blocks: int, requested: int) -> Work:
        models = self._history.unexecuted.pop(self._way, [])
        return _Launching(
            self, models, arguments, {"threads": threads, "max_blocks": max_blocks, "requested": requested}
        )

    def conclude(self, ran: Ran, models: list[Kernel]) -> None:
        """`models` are those that the static analysis made for this launch; a repeated launch has none."""
        self.sanitizer.abandoned += not ran.is_complete
        if not models and (not ran.signature or ran.signature in self.sanitizer.accepted.get(self, ())):
            return
        execution, gaps = ran.execution()
        if execution is not None:
            self._history.executions[self._way] = Execution(is_complete=execution.is_complete)
        for model in models:
            self.sanitizer.waiting.pop(id(model), None)
            self._latest = model
        for model in models or [self._latest]:
            passes = {
                direction: replace(
                    usage, execution=self._history.executions.get(self._way._replace(direction=direction))
                )
                for direction, usage in model.passes()
            }
            # With backward passes left out of the static analysis, a launched one has no figures.
            own = passes.get(self._way.direction, kernel_model.Pass(None, None))
            passes[self._way.direction] = replace(own, execution=execution)
            model = replace(model, forward=passes["forward"], backward=passes.get("backward"))
            self.sanitizer.judge(replace(model, gaps=(*model.gaps, *gaps)))
        self.sanitizer.accepted.setdefault(self, set()).add(ran.signature)


class _Launching(Work):
    def __init__(self, entry: _Entry, models: list[Kernel], arguments: Arguments, grid: dict[str, int]) -> None:
        self._entry, self._models, self._arguments, self._grid = entry, models, arguments, grid
        self._program = entry.executor.program_for(arguments)

    def is_ready(self) -> bool:
        return self._program is None or self._program.is_ready()

    @property
    def is_awaited(self) -> bool:
        return self._entry.sanitizer.is_prompt and (self._program is None or self._program.is_watched)

    def postpone(self) -> None:
        self._arguments.keep()

    def run(self) -> None:
        models, self._models = self._models, []  # a graph runs it again
        self._entry.conclude(self._entry.executor.run(self._program, self._arguments, **self._grid), models)
