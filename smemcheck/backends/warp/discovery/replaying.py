"""Inside a worker, this module analyses a dry run's launches again after their kernels' bodies were edited."""

import importlib
import types
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from smemcheck.backends.protocol import Replay
from smemcheck.backends.warp.adapter.inspection import kernels
from smemcheck.backends.warp.adapter.inspection.contents import values_read_by
from smemcheck.backends.warp.adapter.inspection.kernels import WarpKernel
from smemcheck.backends.warp.adapter.interception.launches import Launch
from smemcheck.backends.warp.discovery.importing.factories import Factory
from smemcheck.backends.warp.discovery.work import FactoryWork, Module
from smemcheck.backends.warp.dry_run.recording import recorder
from smemcheck.backends.warp.launch.models import LaunchModels
from smemcheck.backends.warp.launch.recipes import Recipe, Recipes, is_built
from smemcheck.config.settings import Settings
from smemcheck.model.kernel import Kernel
from smemcheck.model.outcome import Outcome
from smemcheck.model.source import Span
from smemcheck.support.errors import CannotCheck

_A_GPU = types.SimpleNamespace(is_cuda=True, is_cpu=False)


def replay_launches(replays: Sequence[Replay], settings: Settings, outcome: Outcome) -> None:
    """Raise `CannotCheck` unless each kernel is sure to be the one that the dry run would make, and launch alike."""
    models, recipes, record = LaunchModels(outcome), Recipes(), recorder(outcome)
    made: dict[object, WarpKernel] = {}
    for replay in replays:
        recipe = msgspec.msgpack.decode(replay.recipe, type=Recipe)
        key = (replay.definition, repr(recipe.arguments), recipe.reads)
        if key not in made:
            made[key] = _made(recipe, replay.definition)
        launch = Launch(made[key], recipe.block_dim, _A_GPU, recipe.use, recipe.values, recipe.occasion, is_dry=True)

        def analyze(launch: Launch = launch, recipe: Recipe = recipe, site: Span | None = replay.launch) -> Kernel:
            return replace(models.model_of(launch, settings), launch=site, arguments=recipe.arguments or {})

        model = recipes.noting(launch, analyze)
        if (recipe.reads is None and is_built(model)) or not set(model.depends_on) <= set(recipe.depends_on):
            raise CannotCheck("the kernel now depends on values of its launches that were not kept")
        if launch.occasion != "maybe in graph":
            record(model, settings)


def _made(recipe: Recipe, definition: Span) -> WarpKernel:
    module = importlib.import_module(recipe.module)
    if recipe.arguments is None:
        found = [vars(module)[recipe.name]]
    else:
        home = Module(file=definition.file, root="", name=recipe.module)
        work = FactoryWork(module=home, call=f":{recipe.name}", points=(recipe.arguments,), block_dims=())
        found = [kernel for kernel, _ in Factory(work, module).call(recipe.arguments)]
    for kernel in found:
        if kernels.definition_of(kernel) != definition or kernels.is_generic(kernel):
            continue
        # The program may have changed a constant before it launched, which a bare import does not.
        if recipe.reads is None or ((reads := values_read_by(kernel)) is not None and reads <= recipe.reads):
            return WarpKernel(kernel)
    raise CannotCheck("the kernel cannot be made as the dry run made it")
