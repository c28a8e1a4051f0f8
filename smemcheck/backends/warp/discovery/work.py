"""This module holds what a worker is to import or call, and what the source says of the launches."""

from typing import Any

from msgspec import UNSET, Struct

from smemcheck.backends.warp.sites import SourceLaunch

Sites = tuple[SourceLaunch, ...]
MOST_VARIANTS = 4


class Module(Struct, frozen=True, kw_only=True):
    file: str
    root: str  # the folder to put on the import path
    name: str
    is_script: bool = False


class Named(Struct, frozen=True, kw_only=True):
    """This is an object that a module binds."""

    module: Module | None  # None for Warp and for Python's builtins
    path: str
    called: bool = False  # it is what this returns
    is_device_code: bool = False  # so its module is worth importing


class Argument(Struct, frozen=True):
    """This is what a call passes. With neither a constant nor a name, it is a run-time value."""

    constant: Any = UNSET
    named: Named | None = None
    certain: bool = True  # else it is one of the values that the call may pass


class FactoryCall(Struct, frozen=True):
    positional: tuple[Argument, ...] = ()
    keywords: dict[str, Argument] = {}
    complete: bool = True  # what it leaves out has its default


class Probe(Struct, frozen=True, kw_only=True):
    """This is a factory to call with guessed arguments."""

    factory: str
    lines: tuple[int, ...]  # of its kernels
    calls: tuple[FactoryCall, ...]
    length: int  # in lines
    callers: tuple[str, ...] = ()  # the files that call it


def most_variants(length: int) -> int:
    """Return how many guesses a factory of so many lines gets, since a long one is dear to build."""
    return 1 if length >= 400 else 2 if length >= 100 else MOST_VARIANTS


class FileWork(Struct, frozen=True, kw_only=True):
    module: Module
    by_line: dict[int, Sites] = {}  # by the line of the kernel's `def`


class ProbeWork(FileWork, frozen=True, kw_only=True):
    probes: tuple[Probe, ...] = ()


class ImportWork(ProbeWork, frozen=True, kw_only=True):
    only: tuple[str, ...]
    unproven: tuple[str, ...] = ()  # those of them that only the import can show to be kernels
    by_name: dict[str, Sites]
    in_file: tuple[int, ...]  # the block_dims of all the file's launches, commonest first
    probe_generic: bool = False


class FactoryWork(FileWork, frozen=True, kw_only=True):
    call: str
    points: tuple[dict[str, Any], ...]
    block_dims: tuple[int, ...]


Work = ImportWork | ProbeWork | FactoryWork
