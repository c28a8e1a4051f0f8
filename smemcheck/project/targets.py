"""From what the user names to files, and from a file to the module that it is."""

import fnmatch
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from smemcheck.core.errors import UsageError
from smemcheck.core.source import shown_path
from smemcheck.project.config import Project

OWN_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_SKIPPED_FOLDERS = {"__pycache__", "node_modules", "site-packages"}
_NAMESPACE_DEPTH = 3  # folders without __init__.py that may lie between a file and its package


class Target(NamedTuple):
    file: str
    kernel: str | None = None  # from `file.py:kernel`


def is_cuda(file: str) -> bool:
    return file.endswith((".cu", ".ptx")) or os.path.basename(file) == "compile_commands.json"


def search_path(project: Project) -> list[str]:
    """Where a project's modules are looked for before the environment's."""
    folders = [each for base in (os.getcwd(), project.root) for each in (base, os.path.join(base, "src"))]
    return [folder for folder in dict.fromkeys(folders) if os.path.isdir(folder) and not _is_package(folder)]


def resolve(names: Sequence[str], base: str, project: Project) -> list[Target]:
    found: dict[tuple[str, str | None], Target] = {}
    for name in names:
        location, kernel = name, None
        before, colon, after = name.rpartition(":")
        if colon and len(before) > 1 and not os.path.exists(os.path.join(base, name)):
            location, kernel = before, after
        for path in _locate(location, base, project):
            for file in _walk(path, project) if os.path.isdir(path) else [path]:
                found.setdefault((os.path.realpath(file), kernel), Target(file, kernel))
    return list(found.values())


def module_file(location: str, base: str, project: Project) -> str:
    path = _locate(location, base, project)[0]
    file = os.path.join(path, "__init__.py") if os.path.isdir(path) else path
    if not os.path.isfile(file):
        raise UsageError(f"`{location}` is a folder, not a module")
    return file


def _locate(location: str, base: str, project: Project) -> list[str]:
    path = os.path.normpath(os.path.join(base, location))
    if os.path.isdir(path) or (os.path.isfile(path) and (path.endswith(".py") or is_cuda(path))):
        return [path]
    if os.path.exists(path):
        raise UsageError(f"{shown_path(path)} is not a .py, .cu or .ptx file, nor a compile_commands.json")
    if all(part.isidentifier() for part in location.split(".")) and (
        paths := find_module(location, search_path(project))
    ):
        return paths
    raise UsageError(f"there is no file, folder or module `{location}`")


def find_module(name: str, first: Sequence[str]) -> list[str]:
    """A module's file or a package's folders, found without running any of its code."""
    top, *rest = name.split(".")
    spec = importlib.machinery.PathFinder.find_spec(top, list(first))
    if spec is None or not spec.origin:
        try:
            installed = importlib.util.find_spec(top)
        except (ImportError, ValueError):
            installed = None
        spec = installed if installed is not None and (installed.origin or spec is None) else spec
    paths = [*(spec.submodule_search_locations or [spec.origin or ""])] if spec else []
    for part in rest:
        paths = [os.path.join(path, part) + suffix for path in paths for suffix in ("", ".py")]
        paths = [path for path in paths if os.path.exists(path)]
    return [os.path.abspath(path) for path in paths if os.path.isdir(path) or path.endswith(".py")]


def _walk(folder: str, project: Project) -> Iterator[str]:
    suffixes = (".py", ".cu") if project.config.cuda.scan else (".py",)
    seen = set()

    def refuse(error: OSError) -> None:
        raise UsageError(f"cannot list {shown_path(error.filename)}: {error.strerror}")

    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        real = os.path.realpath(parent)
        links_upward = parent != folder and os.path.join(os.path.realpath(folder), "").startswith(
            os.path.join(real, "")
        )
        if real in seen or links_upward:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if _is_source_folder(os.path.join(parent, name), project))
        paths = (os.path.join(parent, name) for name in sorted(files) if name.endswith(suffixes))
        yield from (path for path in paths if os.path.isfile(path) and not is_excluded(path, project))


def _is_source_folder(path: str, project: Project) -> bool:
    name = os.path.basename(path)
    is_environment = any(os.path.exists(os.path.join(path, mark)) for mark in ("pyvenv.cfg", "conda-meta"))
    is_build_output = name == "build" and os.path.isdir(os.path.join(path, "lib")) and not _is_package(path)
    skipped = name.startswith(".") or name in _SKIPPED_FOLDERS or is_environment or is_build_output
    return not skipped and not is_excluded(path, project)


def is_excluded(path: str, project: Project) -> bool:
    if not project.config.exclude:
        return False
    spellings = (os.path.relpath(path, project.root).replace(os.sep, "/"), os.path.basename(path))
    return any(
        fnmatch.fnmatchcase(each, pattern.rstrip("/")) for pattern in project.config.exclude for each in spellings
    )


def _is_package(folder: str) -> bool:
    return os.path.isfile(os.path.join(folder, "__init__.py"))


def module_of(file: str, relative_levels: int = 0) -> tuple[str, str]:
    """The folder to put on the import path, and the file's dotted name from there."""
    folder, parts = os.path.dirname(file), [os.path.basename(file).removesuffix(".py")]

    def inside_package(candidate: str) -> bool:
        for _ in range(_NAMESPACE_DEPTH):
            if not os.path.basename(candidate).isidentifier() or os.path.basename(candidate) == "src":
                return _is_package(candidate) and os.path.basename(candidate) == "src"
            if _is_package(candidate):
                return True
            candidate = os.path.dirname(candidate)
        return False

    while os.path.basename(folder) and (len(parts) <= relative_levels or inside_package(folder)):
        folder, name = os.path.split(folder)
        parts.insert(0, name)
    return folder, ".".join(part.replace(".", "_") for part in parts).removesuffix(".__init__")


def is_installed(file: str) -> bool:
    parts = file.split(os.sep)
    return (
        "site-packages" in parts or "dist-packages" in parts or file.startswith(os.path.dirname(os.__file__) + os.sep)
    )


def environment_path() -> list[str]:
    return [os.path.abspath(entry) for entry in sys.path]
