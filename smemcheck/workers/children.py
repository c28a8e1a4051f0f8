"""This module follows the processes that the checked code starts.

A fork goes on with the dry run, and a process that multiprocessing spawns begins its own. Any other gets a note.
"""

import contextlib
import functools
import importlib
import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from smemcheck.backends.stopping import stopped_early
from smemcheck.model.outcome import Outcome
from smemcheck.model.source import Label, line_span
from smemcheck.support import accounting, processes
from smemcheck.support.callers import is_projects_call, module_name, users_line
from smemcheck.support.imports import after_import
from smemcheck.support.patching import Patches
from smemcheck.workers import git_queries
from smemcheck.workers.protection import known_programs, restrictions
from smemcheck.workers.spool import Spool

DryRun = Callable[[Outcome], AbstractContextManager[object]]

_NEW_PROGRAM = {"subprocess.Popen", "os.system", "os.posix_spawn", "os.spawn", "os.exec"}
_FORK = {"os.fork", "os.forkpty"}
_UNSEEN = "this starts another program, and any launches that it makes were not seen"

_for_good = contextlib.ExitStack()
_entered = contextlib.ExitStack()  # holds the dry run
_dry_run: DryRun | None = None


def enter_with_children(dry_run: DryRun, outcome: Outcome) -> AbstractContextManager[object]:
    """Enter it here, and in each process that multiprocessing starts from now on. It must be picklable."""
    global _dry_run
    _dry_run = dry_run
    _entered.enter_context(dry_run(outcome))
    return _entered


class Children:
    def __init__(self, outcome: Outcome, spool: Callable[[], Spool]) -> None:
        self._outcome, self._spool = outcome, spool
        self._noted: set[tuple[str, int]] = set()
        self._has_started_any = False

    def watch(self) -> None:
        """Watch for the rest of the process."""
        sys.addaudithook(self._audit)
        restrictions.listeners.append(self._refused)
        _for_good.enter_context(after_import("multiprocessing.spawn", self._watch_spawning))
        _for_good.enter_context(after_import("multiprocessing.process", self._watch_endings))
        if os.name == "posix":
            _for_good.enter_context(after_import("multiprocessing.forkserver", _postpone_preloads))
            _for_good.enter_context(after_import("_posixsubprocess", self._watch_bare_starts))

    def finish(self) -> None:
        """Wait for those that Python waits for when a program ends, and stop the others."""
        if not self._has_started_any:
            return
        if executors := sys.modules.get("concurrent.futures.process"):
            executors._python_exit()
        if multiprocessing := sys.modules.get("multiprocessing.util"):
            multiprocessing._exit_function()
        with accounting.own_work():
            processes.kill_descendants(os.getpid())

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "subprocess.Popen" and self._is_git_query(*arguments[1:]):
            return
        if event == "os.posix_spawn" and module_name(sys._getframe(1)) == "subprocess":  # which has had its own event
            return
        if event in _NEW_PROGRAM or event in _FORK:
            self._started(is_followed=event in _FORK)

    def _is_git_query(self, command: Any, folder: Any, variables: Any) -> bool:
        """If the project asks git a question, the answer becomes one of the job's inputs."""
        if not is_projects_call():
            return False
        words = list(command) if isinstance(command, list | tuple) else ["sh", "-c", os.fsdecode(command)]
        if (query := git_queries.query_for(known_programs.without_shell(words), folder, variables)) is not None:
            accounting.ledger.asked_git(query)
        return query is not None

    def _watch_spawning(self) -> Patches:
        def inviting(prepare: Any) -> Any:
            def preparing(name: str) -> Any:
                self._started(is_followed=_dry_run is not None)
                data = prepare(name)
                if _dry_run is not None:
                    is_served = module_name(sys._getframe(1)) == "multiprocessing.popen_forkserver"
                    preloads = (
                        sys.modules["multiprocessing.forkserver"]._forkserver._preload_modules if is_served else []
                    )
                    data["smemcheck"] = _Invitation(_dry_run, self._spool(), preloads, data["sys_path"])
                return data

            return preparing

        patches = Patches()
        patches.wrap(sys.modules["multiprocessing.spawn"], "get_preparation_data", inviting)
        return patches

    def _watch_endings(self) -> Patches:
        def watching(bootstrap: Any) -> Any:
            def bootstrapping(process: Any, *rest: Any, **options: Any) -> Any:
                process.run = functools.partial(self._run_in_child, process.run)
                return bootstrap(process, *rest, **options)

            return bootstrapping

        patches = Patches()
        patches.wrap(sys.modules["multiprocessing.process"].BaseProcess, "_bootstrap", watching)
        return patches

    def _run_in_child(self, run: Callable[[], None]) -> None:
        with _entered:  # a back end may have checks left to finish
            try:
                run()
            except BaseException as error:
                if _dry_run is not None and (gap := stopped_early("a child process", error)):
                    self._outcome.add(gap)
                raise

    def _watch_bare_starts(self) -> Patches:
        """Watch starts such as joblib's, for which Python raises no audit event."""

        def watching(start: Any) -> Any:
            def starting(*arguments: Any) -> Any:
                if module_name(sys._getframe(1)) not in ("multiprocessing.util", "subprocess"):
                    self._started(is_followed=False)
                return start(*arguments)

            return starting

        patches = Patches()
        patches.wrap(sys.modules["_posixsubprocess"], "fork_exec", watching)
        return patches

    def _started(self, *, is_followed: bool) -> None:
        if not is_projects_call():
            return
        self._has_started_any = True
        accounting.unaccounted("it started another process")
        if not is_followed:
            self._note(_UNSEEN)

    def _refused(self, reason: str) -> None:
        if is_projects_call():
            accounting.unaccounted("a program of its own was not started")
            self._note(f"{reason}; `--allow-writes` lets it start")

    def _note(self, message: str) -> None:
        if (place := users_line()) not in self._noted:
            self._noted.add(place)
            self._outcome.add(Label(line_span(*place), message))


def _postpone_preloads() -> Patches:
    """The fork server is not in the dry run, so what it imported would see no GPU. Its children import that."""
    module, patches = sys.modules["multiprocessing.forkserver"], Patches()
    server, start = module._forkserver, module.ensure_running

    def start_empty() -> None:
        with Patches() as meanwhile:
            if _dry_run is not None:
                meanwhile.set(server, "_preload_modules", [])
            start()

    for owner in (server, module):
        patches.set(owner, "ensure_running", start_empty)
    return patches


class _Invitation:
    """A spawned process unpickles it before it imports any of the program."""

    def __init__(self, dry_run: DryRun, spool: Spool, preloads: list[str], path: list[str]) -> None:
        self._arguments = dry_run, spool, preloads, path

    def __reduce__(self) -> tuple[Any, ...]:
        return _join, self._arguments


def _join(dry_run: DryRun, spool: Spool, preloads: list[str], path: list[str]) -> None:
    Children(spool, lambda: spool).watch()
    enter_with_children(dry_run, spool)
    sys.path[:] = path
    for module in preloads:
        with contextlib.suppress(ImportError):  # as the fork server does
            importlib.import_module(module)
