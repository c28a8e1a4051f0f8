"""This module leads from a module's name to its files and back, without running any of its code."""

import importlib.machinery
import importlib.util
import os
from collections.abc import Sequence

_NAMESPACE_DEPTH = 3  # folders without __init__.py that may lie between a file and its package


def find_module(name: str, first: Sequence[str]) -> list[str]:
    """Return a module's file or a package's folders."""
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


def is_package(folder: str) -> bool:
    return os.path.isfile(os.path.join(folder, "__init__.py"))


def module_of(file: str, relative_levels: int = 0) -> tuple[str, str]:
    """Return the folder to put on the import path, and the file's dotted name from there."""
    folder, parts = os.path.dirname(file), [os.path.basename(file).removesuffix(".py")]

    def inside_package(candidate: str) -> bool:
        for _ in range(_NAMESPACE_DEPTH):
            if not os.path.basename(candidate).isidentifier() or os.path.basename(candidate) == "src":
                return is_package(candidate) and os.path.basename(candidate) == "src"
            if is_package(candidate):
                return True
            candidate = os.path.dirname(candidate)
        return False

    while os.path.basename(folder) and (len(parts) <= relative_levels or inside_package(folder)):
        folder, name = os.path.split(folder)
        parts.insert(0, name)
    return folder, ".".join(part.replace(".", "_") for part in parts).removesuffix(".__init__")


def is_script(file: str, relative_levels: int = 0) -> bool:
    """Tell whether it is meant to be run by its path, which puts its own folder first on the import path."""
    return not relative_levels and not is_package(os.path.dirname(file))


def neighbouring_folders(file: str) -> list[str]:
    """Return where the modules beside a script are.

    Python runs a link from its target's folder, but imports it in place.
    """
    folder = os.path.dirname(file)
    return [os.path.dirname(os.path.realpath(file)), folder] if os.path.islink(file) else [folder]


def location_of(file: str, root: str) -> str:
    """Return how the configuration in `root` names a module: by its dotted name if that works, else by its path."""
    name = module_of(file)[1]
    found = find_module(name, [root, os.path.join(root, "src")])
    if file in found or os.path.dirname(file) in found:
        return name
    path = os.path.relpath(file, root) if os.path.splitdrive(file)[0] == os.path.splitdrive(root)[0] else file
    return path.replace(os.sep, "/")
