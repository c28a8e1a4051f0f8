"""This module holds the listeners that analyse each distinct launch: a dry run's, and a guard's."""

import functools

from msgspec.structs import replace

from smemcheck.backends.guarding import CannotRepair, Referee
from smemcheck.backends.protocol import Guard, Verdict
from smemcheck.backends.warp.adapter.interception import loaded, repair
from smemcheck.backends.warp.adapter.interception.launches import Launch, Listener, Seen, listening
from smemcheck.backends.warp.launch.models import BlockDimGuess, LaunchModels
from smemcheck.backends.warp.launch.on_device import DeviceModels, OnDevice
from smemcheck.backends.warp.launch.recipes import Recipes
from smemcheck.backends.warp.launch.stored_models import StoredModels
from smemcheck.config.settings import Settings
from smemcheck.model.gpus import CPU
from smemcheck.model.kernel import Direction, Gap, Kernel
from smemcheck.model.outcome import Outcome
from smemcheck.model.source import calling_site

_CAPTURE_INSIDE = "begin the guard before the graph is captured"


class LaunchChecker(Listener):
    """It hands each new launch's model to `verdict`. With `executes_cpu`, sound launches on the CPU then run."""

    def __init__(self, settings: Settings, outcome: Outcome, verdict: Verdict, *, executes_cpu: bool = False) -> None:
        super().__init__()
        self._settings, self._outcome, self._verdict, self._executes_cpu = settings, outcome, verdict, executes_cpu
        self._models, self._recipes = StoredModels(settings, outcome), Recipes()

    def see(self, launch: Launch) -> Seen:
        model = self._recipes.noting(launch, lambda: self._models.model_of(launch))
        if launch.occasion != "maybe in graph":
            self._verdict(model, self._settings)
        return Seen(model.depends_on, may_execute=self._executes_cpu and _is_safe_on_cpu(model, launch))

    def miss(self, what: str) -> None:
        self._outcome.add(Gap(what, calling_site("warp")))


def _is_safe_on_cpu(model: Kernel, launch: Launch) -> bool:
    """Tell whether nothing is known that could crash the process.

    What is short or too large on a GPU does no harm here.
    """
    usage = model.backward if launch.use == "adjoint" else model.forward
    if usage is None or model.gaps:
        return False
    # An adjoint replays the forward pass, whose faults are listed only there.
    for threads in (model.forward.threads, usage.threads):
        if threads.out_of_bounds or threads.divergent_barriers:
            return False
    return not usage.overruns and not usage.dangling and (usage.needed or 0) <= CPU.limit


def guard(settings: Settings, referee: Referee, guess_block_dim: BlockDimGuess) -> Guard:
    listener = _GuardListener(settings, referee, guess_block_dim)
    return lambda: listening(listener)


class _GuardListener(Listener):
    def __init__(self, settings: Settings, referee: Referee, guess_block_dim: BlockDimGuess) -> None:
        super().__init__()
        self.repairs = referee.repairs
        self._settings, self._referee = settings, referee
        self._models = LaunchModels(Outcome(), guess_block_dim)
        self._on_device = DeviceModels(self._models)

    def see(self, launch: Launch) -> Seen:
        settings = self._settings
        is_on_gpu = launch.device.is_cuda and not launch.is_dry
        if is_on_gpu and not settings.gpus:
            settings = replace(settings, gpus=(loaded.gpu_of(launch.device),))
        if is_on_gpu and launch.occasion not in ("empty launch", "empty blocks"):
            found = self._on_device.analyze(launch, settings)
        else:
            model = self._models.model_of(launch, settings)
            found = OnDevice(_as_repaired(model) if launch.is_repaired else model)
        if launch.occasion == "maybe in graph":
            self._suspect(found.model, settings)
        else:
            self._referee(found.model, settings, functools.partial(self._resize, launch, found))
        if found.error is not None:
            raise found.error  # as it would have been raised without the guard
        return Seen(found.model.depends_on)

    def miss(self, what: str) -> None:
        self._referee.cannot_check(Gap(what, calling_site("warp"), _CAPTURE_INSIDE), self._settings)

    def _suspect(self, model: Kernel, settings: Settings) -> None:
        if rules := self._referee.errors(model, settings):
            what = f"this graph was captured before the guard began, and may launch {model.title} ({model.span})"
            gap = Gap(f"{what}, which would be stopped for {', '.join(rules)}", model.launch, _CAPTURE_INSIDE)
            self._referee.cannot_check(gap, settings)

    def _resize(self, launch: Launch, found: OnDevice, direction: Direction) -> str:
        model = found.model
        needed = dict(model.passes())[direction].needed or 0
        if model.gaps:
            raise CannotRepair("how much it needs is not known exactly")
        if launch.occasion == "in graph":
            raise CannotRepair(f"a graph keeps the bytes that it was captured with, so {_CAPTURE_INSIDE}")
        if launch.device.is_cpu or launch.is_dry or launch.occasion == "empty launch":
            return f"sound here, and on a GPU it would be repaired to {needed:,} B"
        if found.module is None:
            raise CannotRepair("its module does not load")
        block_dim = self._models.block_dim_of(launch).threads
        given = repair.resize(launch, block_dim, found.module, direction=direction, needed=needed)
        return f"repaired to {given:,} B"


def _as_repaired(model: Kernel) -> Kernel:
    """Return the kernel as it would be on a GPU."""
    passes = {direction: replace(usage, requested=usage.dynamic) for direction, usage in model.passes()}
    return model if model.gaps else replace(model, forward=passes["forward"], backward=passes.get("backward"))
