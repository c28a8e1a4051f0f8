"""This is Warp's side of the back-end protocol."""

import functools
import importlib
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager

from smemcheck.backends.guarding import Referee, Refereed
from smemcheck.backends.protocol import Backend, ExecutingDevice, Guard, LiveKernel, Replay, Request, Survey
from smemcheck.backends.warp.installation import installed_version
from smemcheck.config.project import Project
from smemcheck.config.settings import Settings
from smemcheck.model.gpus import Gpu
from smemcheck.model.kernel import Kernel
from smemcheck.model.outcome import Outcome
from smemcheck.support.imports import after_import

_SUFFIXES = (".py", ".ipynb")


class WarpBackend(Backend):
    name = "warp"
    kinds_of_file = "a .py"
    hint = "kernels that no probe can make need configuration"

    def owns(self, file: str) -> bool:
        return file.endswith(_SUFFIXES)

    def scanned_suffixes(self, project: Project) -> tuple[str, ...]:
        return _SUFFIXES

    def installed_version(self) -> str:
        return installed_version()

    def survey(self, request: Request) -> Survey:
        from smemcheck.backends.warp.discovery.survey import WarpSurvey

        return WarpSurvey(request)

    def dry_run(self, gpu: Gpu, settings: Settings, outcome: Outcome) -> AbstractContextManager[object]:
        def start() -> AbstractContextManager[object]:
            from smemcheck.backends.warp.dry_run.recording import recorder, recording

            if not settings.executes:
                return recording(gpu, settings, outcome)
            from smemcheck.backends.warp.sanitize.session import sanitizing

            return sanitizing(gpu, settings, outcome, recorder(outcome), is_prompt=False)

        return after_import("warp", start)

    def replay(self, replays: Sequence[Replay], settings: Settings, outcome: Outcome) -> None:
        importlib.import_module("warp")  # the dry run joins in when Warp is imported, and before the adapter is
        from smemcheck.backends.warp.discovery.replaying import replay_launches

        replay_launches(replays, settings, outcome)

    def sanitize(self, gpu: Gpu, settings: Settings, referee: Referee) -> AbstractContextManager[ExecutingDevice]:
        from smemcheck.backends.warp.sanitize.session import sanitizing

        return sanitizing(gpu, settings, Refereed(referee, settings), referee, is_prompt=True)

    def analyze(self, live: LiveKernel, settings: Settings, outcome: Outcome) -> bool:
        from smemcheck.backends.warp.launch.live import analyze_live

        return analyze_live(live, settings, outcome)

    def guard(self, settings: Settings, referee: Referee, *, lazily: bool) -> Guard:
        @functools.cache
        def checking() -> Guard:
            from smemcheck.backends.warp.launch.checker import guard

            return guard(settings, referee, _block_dim_in_source)

        if lazily:
            return lambda: after_import("warp", lambda: checking()())
        return checking()


def _block_dim_in_source(kernel: Kernel) -> int | None:
    """Find the block_dim that Warp dropped from a CPU launch which was recorded before the guard began."""
    from smemcheck.backends.warp.discovery.indexing.index import Index, Name
    from smemcheck.backends.warp.discovery.indexing.launches import Launches

    file = kernel.span.file
    sites = Launches(Index([os.getcwd()], cache=False), [file]).of(Name(file, kernel.qualified_name))
    return max(filter(None, (each.block_dim for each in sites)), default=None)
