"""This module routes Python's file functions through the view, for the rest of the process."""

import _io
import builtins
import functools
import gc
import importlib
import os
import sys
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from smemcheck.support.accounting import this_thread
from smemcheck.workers.protection import view
from smemcheck.workers.protection.view import Function

_HANDLERS: dict[Function, str] = {
    view.open_file: "open",
    view.read: "stat lstat access readlink chdir listxattr getxattr statvfs",
    view.current_folder: "getcwd getcwdb",
    view.list_names: "listdir",
    view.list_entries: "scandir",
    view.create: "mkdir mkfifo mknod",
    view.link_symbolically: "symlink",
    view.link: "link",
    view.alter: "truncate chmod fchmod lchmod chown fchown lchown utime setxattr removexattr chflags",
    view.remove_file: "remove unlink",
    view.remove_folder: "rmdir",
    view.rename: "rename replace",
}
_CAPABILITIES = (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks, os.supports_effective_ids)


class Routed:
    """Like the builtin that it replaces, and unlike a function, it does not become a method when a class holds it."""

    def __init__(self, real: Function, handler: Function) -> None:
        functools.update_wrapper(self, real)
        self._real, self._handler = real, handler

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        if this_thread.is_own_work:
            return self._real(*arguments, **options)
        try:
            this_thread.is_own_work = True
            return self._handler(self._real, *arguments, **options)
        except OSError as error:
            if arguments and isinstance(arguments[0], str | bytes | os.PathLike):
                error.filename = os.fspath(arguments[0])  # not its copy
            raise
        finally:
            this_thread.is_own_work = False

    def __reduce__(self) -> str:
        return self._real.__name__


class _Open(Routed):
    """With an opener, the file keeps the name that it was asked for by."""

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        if len(arguments) < 8 and options.get("opener") is None:
            options["opener"] = _opener
        return self._real(*arguments, **options)


def _opener(path: str, flags: int) -> int:
    return os.open(path, flags, 0o666)


class _AnyFileIO(type):
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, _RealFileIO) if cls is FileIO else super().__instancecheck__(value)


_RealFileIO = _io.FileIO


class FileIO(_RealFileIO, metaclass=_AnyFileIO):  # type: ignore[metaclass]
    def __init__(self, file: Any, mode: str = "r", closefd: bool = True, opener: Any = None) -> None:
        super().__init__(file, mode, closefd, opener or _opener)


def _marking_reads(real: Function) -> Function:
    @functools.wraps(real)
    def opening(path: Any, flags: int, *rest: Any, **options: Any) -> Any:
        return real(path, flags if flags & view.CHANGING else flags | view.ALREADY_LOCATED, *rest, **options)

    return opening


def install() -> None:
    """Call this before other imports, since a module can keep a function where no search finds it."""
    if isinstance(builtins.open, Routed):
        return
    replacements: dict[object, object] = {builtins.open: _Open(builtins.open, _opener), _RealFileIO: FileIO}
    for handler, names in _HANDLERS.items():
        for real in filter(None, (getattr(os, name, None) for name in names.split())):
            replacements[real] = Routed(_marking_reads(real) if real is os.open else real, handler)
            for capable in _CAPABILITIES:
                if real in capable:
                    capable.add(replacements[real])  # type: ignore[arg-type]
    system = sys.modules[os.name]
    # Imports go through these. What they depend on is noted by the name that they seek.
    for_imports = {
        "stat": Routed(system.stat, view.read_unnoted),
        "listdir": Routed(system.listdir, view.list_names_unnoted),
    }
    _replace_everywhere(replacements)
    vars(system).update(for_imports)
    if os.name == "nt":
        _avoid_windows_shortcuts()


def _replace_everywhere(replacements: dict[object, object]) -> None:
    """Look in classes and default arguments too: pathlib keeps them there, and an editable install imports it early."""

    def replaced(value: object) -> object:
        function = value.__func__ if type(value) is staticmethod else value
        is_candidate = type(function) is BuiltinFunctionType or function is _RealFileIO
        return replacements.get(function, value) if is_candidate else value

    for holder in gc.get_objects():
        if type(holder) is FunctionType and holder.__defaults__:
            holder.__defaults__ = tuple(map(replaced, holder.__defaults__))
        elif issubclass(type(holder), ModuleType | type) and holder is not sys.modules[__name__]:
            for name, value in list(vars(holder).items()):
                if (replacement := replaced(value)) is not value:
                    setattr(holder, name, replacement)


def _avoid_windows_shortcuts() -> None:
    """From Python 3.12 on, these ask Windows directly. Their portable versions go through `os`."""
    import genericpath

    for name in ("exists", "lexists", "isfile", "isdir", "islink"):
        if hasattr(genericpath, name):
            setattr(os.path, name, getattr(genericpath, name))
    vars(importlib.import_module("_winapi")).pop("CopyFile2", None)  # shutil.copy2 uses it if it is there
