"""This module holds CUDA's side of the back-end protocol."""

import os

from smemcheck.backends.protocol import Backend, Request, Survey
from smemcheck.config.project import Project
from smemcheck.model.outcome import Outcome
from smemcheck.support.errors import UsageError, suggestion


class CudaBackend(Backend):
    name = "cuda"
    kinds_of_file = ".cu or .ptx file, nor a compile_commands.json"
    hint = "name CUDA sources, as in `smemcheck check src/*.cu`, or set `scan = true` in [tool.smemcheck.cuda]"

    def owns(self, file: str) -> bool:
        return file.endswith((".cu", ".ptx")) or os.path.basename(file) == "compile_commands.json"

    def scanned_suffixes(self, project: Project) -> tuple[str, ...]:
        return (".cu",) if project.config.cuda.scan else ()

    def survey(self, request: Request) -> Survey:
        return _Survey(request)


class _Survey(Survey):
    def __init__(self, request: Request) -> None:
        self._request = request

    def check(self, outcome: Outcome) -> None:
        request = self._request
        if not request.targets:
            return
        from smemcheck.backends.cuda.inputs import check

        found = Outcome()
        files = [target.file for target in request.targets]
        check(files, request.settings, found, request.width, request.project.config.timeout)
        wanted = {target.kernel for target in request.targets}
        known = [name for each in found.kernels for name in (each.name, each.qualified_name)]
        unknown = sorted(name for name in wanted if name and name not in known)
        if unknown and not found.gaps:
            raise UsageError(f"there is no CUDA kernel `{unknown[0]}`.{suggestion(unknown[0], known)}")
        found.kernels = [each for each in found.kernels if wanted & {None, each.name, each.qualified_name}]
        outcome.extend(found)
