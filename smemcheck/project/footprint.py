"""What a job's result can depend on: files that it imported, opened or sought in vain, and environment variables."""

import os
import sys
import tempfile
import time
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from smemcheck.core.patching import Patches
from smemcheck.core.settings import cache_folder
from smemcheck.project.cache import fingerprint
from smemcheck.project.targets import OWN_FOLDER, is_installed

_CLOCK_SLACK_NS = 20_000_000  # file times come from a coarser clock than ours


class Footprint:
    def __init__(self) -> None:
        self._started = time.time_ns()
        self._before = set(sys.modules)
        self._opened: set[str] = set()
        self._sought: set[str] = set()
        self._unseen = ("/proc/", "/sys/", "/dev/", cache_folder() + os.sep, tempfile.gettempdir() + os.sep)
        self.variables: set[str] = set()
        Patches().wrap(type(os.environ), "__getitem__", self._noting_variables)  # for the rest of the process
        sys.addaudithook(self._audit)
        sys.meta_path.insert(0, self)

    def _noting_variables(self, look_up: Any) -> Any:
        def noting(environment: Any, name: str | bytes) -> Any:
            self.variables.add(os.fsdecode(name))
            return look_up(environment, name)

        return noting

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if (
            event == "open"
            and isinstance(arguments[0], str | os.PathLike)
            and not arguments[2] & (os.O_WRONLY | os.O_RDWR)
        ):
            self._opened.add(os.path.abspath(os.fsdecode(arguments[0])))

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> None:
        """Finds nothing. It notes where a new file would take this import's place, or let a failed one succeed."""
        for folder in sys.path if path is None else path:
            if isinstance(folder, str) and (path is None or not is_installed(folder + os.sep)):
                base = os.path.abspath(os.path.join(folder, name.rpartition(".")[2]))
                self._sought.update((base, base + ".py"))

    def _imported(self) -> list[str]:
        modules = [module for name, module in list(sys.modules.items()) if name not in self._before]
        files = [vars(module).get("__file__") for module in modules if isinstance(module, ModuleType)]
        return [os.path.abspath(file) for file in files if isinstance(file, str)]

    def sources(self) -> tuple[str, ...]:
        files = {*self._imported(), *self._opened}
        kept = (file for file in files if file.endswith(".py") and not file.startswith((OWN_FOLDER, *self._unseen)))
        return tuple(sorted(file for file in kept if not is_installed(file) and os.path.isfile(file)))

    def files(self) -> dict[str, str] | None:
        """Fingerprints, or None if a file changed while the job ran, so that nobody knows which version it saw."""
        standard = os.path.dirname(os.__file__) + os.sep
        found = {}
        for path in {*self._imported(), *self._opened, *self._sought}:
            is_standard = path.startswith(standard) and "site-packages" not in path
            if is_standard or path.endswith(".pyc") or path.startswith(self._unseen):
                continue
            found[path] = fingerprint(path, by_content=not is_installed(path))
            if found[path] not in ("absent", "folder") and os.stat(path).st_ctime_ns > self._started - _CLOCK_SLACK_NS:
                return None
        return found
