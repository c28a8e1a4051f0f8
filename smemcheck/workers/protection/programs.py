"""This module starts other programs among the copies: in a folder, or with files, that exist only there."""

import contextlib
import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from smemcheck.support import accounting
from smemcheck.support.errors import SHADOW_VARIABLE
from smemcheck.workers.protection import view
from smemcheck.workers.protection.routing import route
from smemcheck.workers.protection.view import Function

COMPILERS = ("c++", "cc", "clang", "clang++", "g++", "gcc", "nvcc", "ptxas")

_STARTUP = os.path.join(os.path.dirname(__file__), "startup")
_WORD = re.compile(r"[^\s'\"=<>|;&(),]+")
_SAFE_IN_A_SHELL = re.compile(r"[\w@%+./-]+")


_variables: dict[str, str] = {}


def install() -> None:
    route("subprocess", "Popen._execute_child", _start)
    route("multiprocessing.process", "BaseProcess.start", _start_python)
    route("os", "system", lambda real, command: real(_with_copies(command)))


def announce(shadow: str) -> None:
    """Have each Python that starts from now on join this shadow, which is described as `session.join` reads it."""
    _variables[SHADOW_VARIABLE] = shadow
    os.environ.update(_joining(os.environ))


def will_join(environment: Mapping[Any, Any] | None) -> bool:
    """Tell whether a Python that starts in this environment diverts its writes."""
    environment = os.environ if environment is None else environment
    return all(environment.get(name) == value for name, value in _joining(environment).items())


def is_this_python(program: Any) -> bool:
    found = shutil.which(os.fsdecode(program))
    return found is not None and os.path.realpath(found) == os.path.realpath(sys.executable)


def name_of(program: Any) -> str:
    return os.path.basename(os.fsdecode(program)).removesuffix(".exe")


def _joining(environment: Mapping[Any, Any]) -> dict[str, str]:
    folders = os.fsdecode(environment.get("PYTHONPATH", "")).split(os.pathsep)
    return {**_variables, "PYTHONPATH": os.pathsep.join(dict.fromkeys(filter(None, [_STARTUP, *folders])))}


def _start_python(real: Function, process: object) -> None:
    with accounting.own_work():
        os.environ.update(_joining(os.environ))  # the program may have set PYTHONPATH since
    real(process)


def _start(real: Function, process: object, command: Any, program: Any, *rest: Any) -> None:
    before_exec, close_fds, pass_fds, folder, environment, *others = rest
    if not accounting.this_thread.is_own_work:
        with accounting.own_work():
            if isinstance(command, str | bytes | os.PathLike):
                command = _with_copies(command, folder)
            elif (command := list(command)) and not is_this_python(program or command[0]):
                command = list(_arguments(command, folder))
            program = program and (_copy_of(os.fsdecode(program), folder) or program)
            folder = folder and view.for_reading(folder)
            if not will_join(environment):
                given = os.environ if environment is None else environment
                environment = {**given, **_joining(given)}
    real(process, command, program, before_exec, close_fds, pass_fds, folder, environment, *others)


def _arguments(command: list[Any], folder: Any) -> Iterator[Any]:
    for before, argument in zip(["", *command], command, strict=False):
        located = _copy_of(os.fsdecode(argument), folder) or _with_copies(argument, folder)
        # A linker makes its output executable only if it finds the file where it was told to write it.
        if before == "-o" and name_of(command[0]) in COMPILERS:
            with contextlib.suppress(OSError):
                located = view.created_or_changed(_from(folder, argument), keep=False)
        yield located


def _with_copies(text: Any, folder: Any = None) -> Any:
    """Return a shell command, or an argument such as `--input=a.txt`, with each word that names a copy replaced."""

    def replaced(word: re.Match[str]) -> str:
        copy = _copy_of(word[0], folder)
        return copy if copy and _SAFE_IN_A_SHELL.fullmatch(copy) else word[0]

    with accounting.own_work():
        return _WORD.sub(replaced, os.fsdecode(text)) if view.shadow.has_claims() else text


def _copy_of(word: str, folder: Any) -> str | None:
    """A plain word is not taken for a path, since `make build` does not mean the folder."""
    with contextlib.suppress(OSError):
        if (os.sep in word or "." in word) and view.is_diverted(path := _from(folder, word)):
            return str(view.for_reading(path))
    return None


def _from(folder: Any, path: Any) -> str:
    return os.path.join(os.fsdecode(folder or ""), os.fsdecode(path))
