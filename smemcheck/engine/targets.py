"""This module resolves what the user names to files."""

import fnmatch
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from smemcheck.backends import registry
from smemcheck.backends.protocol import Target
from smemcheck.config.project import Project, load_project, owners_of
from smemcheck.support.errors import CannotCheck, UsageError
from smemcheck.support.modules import find_module, is_package
from smemcheck.support.paths import shown_path

_SKIPPED_FOLDERS = {"__pycache__", "node_modules", "site-packages"}
_GIT_TIMEOUT_S = 30


def search_path(project: Project) -> list[str]:
    """Return where a project's modules are looked for before the environment's."""
    folders = [each for base in (os.getcwd(), project.root) for each in (base, os.path.join(base, "src"))]
    return [folder for folder in dict.fromkeys(folders) if os.path.isdir(folder) and not is_package(folder)]


@dataclass
class ScanLog:
    """This is what resolving targets came across, besides their files."""

    folders: list[str] = field(default_factory=list)  # the targets that were scanned
    empty: list[str] = field(default_factory=list)  # the names of those that hold no file to check
    excluding: set[str] = field(default_factory=set)  # the patterns of `exclude` that matched


def resolve(names: Sequence[str], base: str, project: Project, log: ScanLog | None = None) -> list[Target]:
    found: dict[tuple[str, str | None], Target] = {}
    log = log or ScanLog()
    for name in names:
        location, kernel = _split(name, base)
        paths = _locate(location, base, project)
        log.folders += filter(os.path.isdir, paths)
        files = [file for path in paths for file in (_walk(path, project, log) if os.path.isdir(path) else [path])]
        if not files:
            log.empty.append(name)
        for file in files:
            found.setdefault((os.path.realpath(file), kernel), Target(file, kernel, named=file in paths))
    return list(found.values())


def project_of(names: Sequence[str]) -> Project:
    """Load the configuration that the named files, folders and modules have in common, or else the current folder's."""
    here = os.getcwd()
    paths = []
    for location, _ in (_split(name, here) for name in names):
        is_path = os.path.exists(location)
        paths += [location] if is_path else _module_paths(location, Project(owners_of([here]).pop() or here))
    owners = owners_of(map(os.path.abspath, paths))
    return load_project((owners.pop() if len(owners) == 1 else None) or here)


def _split(name: str, base: str) -> tuple[str, str | None]:
    before, colon, after = name.rpartition(":")
    names_kernel = colon and len(before) > 1 and not os.path.exists(os.path.join(base, name))
    return (before, after) if names_kernel else (name, None)


def module_file(location: str, base: str, project: Project) -> str:
    path = _locate(location, base, project)[0]
    file = os.path.join(path, "__init__.py") if os.path.isdir(path) else path
    if not os.path.isfile(file):
        raise UsageError(f"`{location}` is a folder, not a module")
    return file


def _locate(location: str, base: str, project: Project) -> list[str]:
    path = os.path.normpath(os.path.join(base, location))
    if os.path.isdir(path) or (os.path.isfile(path) and registry.owner_of(path) is not None):
        return [path]
    if os.path.exists(path):
        raise UsageError(f"{shown_path(path)} is not {registry.kinds_of_file()}")
    if paths := _module_paths(location, project):
        return paths
    raise UsageError(f"there is no file, folder or module `{location}`")


def _module_paths(name: str, project: Project) -> list[str]:
    return find_module(name, search_path(project)) if all(map(str.isidentifier, name.split("."))) else []


def _walk(folder: str, project: Project, log: ScanLog) -> Iterator[str]:
    suffixes = tuple(suffix for backend in registry.BACKENDS for suffix in backend.scanned_suffixes(project))
    seen, ignored = set(), _ignored_by_git(folder)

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
        if parent != folder and ".git" in (*folders, *files):
            ignored |= _ignored_by_git(parent)
        paths = {}
        for name in (*folders, *(name for name in files if name.endswith(suffixes))):
            path = os.path.join(parent, name)
            log.excluding.update(patterns := _patterns_for(path, project))
            if not patterns and path not in ignored:
                paths[name] = path
        folders[:] = sorted(name for name in folders if name in paths and _is_source_folder(paths[name]))
        yield from (paths[name] for name in sorted(files) if name in paths and os.path.isfile(paths[name]))


def _ignored_by_git(folder: str) -> set[str]:
    """Return nothing where there is no git, or in a folder that is itself ignored, since the user asked for it."""
    if not any(os.path.exists(each / ".git") for each in (Path(folder), *Path(folder).parents)):
        return set()
    from smemcheck.support.processes import Processes

    listing = ["git", "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]
    try:
        with Processes("git", _GIT_TIMEOUT_S) as processes:
            if processes.run(["git", "check-ignore", "-q", "."], folder).returncode == 0:
                return set()
            names = processes.run(listing, folder).stdout.split(b"\0")
    except CannotCheck:
        return set()
    return {os.path.normpath(os.path.join(folder, os.fsdecode(name))) for name in names if name}


def _is_source_folder(path: str) -> bool:
    name = os.path.basename(path)
    is_environment = any(os.path.exists(os.path.join(path, mark)) for mark in ("pyvenv.cfg", "conda-meta"))
    is_build_output = name == "build" and os.path.isdir(os.path.join(path, "lib")) and not is_package(path)
    return not (name.startswith(".") or name in _SKIPPED_FOLDERS or is_environment or is_build_output)


def is_excluded(path: str, project: Project) -> bool:
    return bool(_patterns_for(path, project))


def _patterns_for(path: str, project: Project) -> list[str]:
    if not project.config.exclude:
        return []
    spellings = (os.path.relpath(path, project.root).replace(os.sep, "/"), os.path.basename(path))
    patterns = project.config.exclude
    return [each for each in patterns if any(fnmatch.fnmatchcase(name, each.rstrip("/")) for name in spellings)]
