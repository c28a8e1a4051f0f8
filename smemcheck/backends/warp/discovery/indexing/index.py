"""This module follows a name from one file's source to the place that binds it."""

import functools
import os
import pathlib
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from smemcheck.backends.warp.discovery.summaries.reading import Reader
from smemcheck.backends.warp.discovery.summaries.summary import Binding, Reference, Summary
from smemcheck.backends.warp.discovery.work import Module
from smemcheck.support.modules import find_module, is_script, module_of, neighbouring_folders
from smemcheck.support.paths import is_installed

# Warp's compiler mentions tiles everywhere, and has no helpers.
_WARPS_CORE = tuple(
    os.path.join(f"{os.sep}warp", "_src", f"{name}.py") for name in ("types", "context", "codegen", "builtins")
)
LONGEST_CHAIN = 60  # of names that stand for one another
_MOST_ATTRIBUTES = 6  # a name that is imported from itself would gain them without end


class Name(NamedTuple):
    file: str  # empty for a name in Warp's own namespace
    binding: str

    @property
    def is_warps(self) -> bool:
        return not self.file


class Index:
    def __init__(self, search_path: Sequence[str], cache: bool) -> None:
        self._search_path = list(search_path)
        self.reader = Reader(cache)
        self._resolved: dict[tuple[str, Reference], Name | None] = {}
        self._tops: dict[tuple[str, ...], list[str]] = {}
        self._modules: dict[tuple[str, str], str | None] = {}
        self._depth = 0

    def summary(self, file: str) -> Summary:
        return self.reader.summary(file)

    def binding(self, name: Name) -> Binding:
        return Binding() if name.is_warps else self.summary(name.file).bindings.get(name.binding, Binding())

    def module(self, file: str) -> Module:
        levels = self.summary(file).relative_levels
        root, name = module_of(file, levels)
        as_script = is_script(file, levels) or (not levels and self._means_its_neighbours(file, root))
        return Module(file=file, root=root, name=name, is_script=as_script)

    def _means_its_neighbours(self, file: str, root: str) -> bool:
        """Tell whether a program in a package imports a name that is both beside it and in the root."""
        summary = self.summary(file)
        if not (summary.is_runnable or summary.launches_on_import):
            return False
        imported = [
            each for binding in summary.bindings.values() if binding.role == "import" for each in binding.aliases
        ]
        names = {each.partition(".")[0] for each in (*imported, *summary.star_imports)}
        folders = (os.path.dirname(file), root)
        return any(all(os.path.isfile(os.path.join(folder, f"{name}.py")) for folder in folders) for name in names)

    def resolve(self, file: str, reference: Reference) -> Name | None:
        key = (file, reference)
        if key not in self._resolved:
            if self._depth > LONGEST_CHAIN:
                return None
            self._resolved[key] = None  # imports can go round in a circle
            self._depth += 1
            self._resolved[key] = self._find(file, reference)
            self._depth -= 1
        return self._resolved[key]

    def origins(self, file: str, references: Iterable[Reference]) -> list[Name]:
        """Return the names themselves, and all that they are aliases of, nearest first."""
        found: dict[Name, None] = {}
        pending = [(file, reference) for reference in references]
        for place, reference in pending:
            name = self.resolve(place, reference)
            if name is not None and name not in found:
                found[name] = None
                pending += [(name.file, alias) for alias in self.binding(name).aliases]
        return list(found)

    def _find(self, file: str, reference: Reference) -> Name | None:
        if reference.startswith("#"):
            binding, *attributes = reference[1:].split(" ")
            return self._look_up(file, binding, attributes)
        if reference.startswith("warp.") and reference.count(".") == 1:
            return Name("", reference.removeprefix("warp."))
        return self._follow_import(file, reference)

    def _look_up(self, file: str, binding: str, attributes: list[str]) -> Name | None:
        summary = self.summary(file)
        while attributes and f"{binding}.{attributes[0]}" in summary.bindings:
            binding = f"{binding}.{attributes.pop(0)}"
        if binding not in summary.bindings:
            stars = summary.star_imports if binding and "." not in binding else []
            return self._in_star_imports(file, stars, [binding, *attributes])
        if not attributes:
            return Name(file, binding)
        found = summary.bindings[binding]
        is_renamed = found.value is not None and found.value.reference and not found.value.called
        if len(attributes) < _MOST_ATTRIBUTES and (found.role == "import" or is_renamed or "warp" in found.aliases):
            return self._first(file, [with_attributes(each, attributes) for each in found.aliases])
        return None

    def _first(self, file: str, references: list[Reference]) -> Name | None:
        return next(filter(None, (self.resolve(file, each) for each in references)), None)

    def _in_star_imports(self, file: str, stars: list[Reference], path: list[str]) -> Name | None:
        for star in stars:
            if star == "warp.":
                return self.resolve(file, star + ".".join(path))
            for module, rest in self._modules_of(file, star + "*"):
                if rest == ["*"] and (found := self.resolve(module, "#" + " ".join(path))):
                    return found
        return None

    def _follow_import(self, file: str, reference: Reference) -> Name | None:
        for module, rest in self._modules_of(file, reference):
            if found := self.resolve(module, "#" + " ".join(rest)):
                return found
        return None

    def _modules_of(self, file: str, reference: Reference) -> Iterator[tuple[str, list[str]]]:
        """Return the files that an import path may lead to, each with the rest of the path."""
        parts = reference.lstrip(".").split(".")
        if levels := len(reference) - len(reference.lstrip(".")):
            places = [os.path.normpath(os.path.join(file, *[".."] * levels))]
        else:
            places = self._top_level(file, parts.pop(0))
        for place in places:
            rest = list(parts)
            while len(rest) > 1 and (inner := self._member(place, rest[0])):
                place, rest = inner, rest[1:]
            module = place if place.endswith(".py") else self._member(place, "__init__")
            if rest and module and not module.endswith(_WARPS_CORE):
                yield module, rest

    def _member(self, folder: str, name: str) -> str | None:
        """Return a package's subpackage or module."""
        key = (folder, name)
        if key not in self._modules:
            path = os.path.join(folder, name)
            self._modules[key] = next((each for each in (path, path + ".py") if os.path.exists(each)), None)
        return self._modules[key]

    def _top_level(self, file: str, package: str) -> list[str]:
        beside = neighbouring_folders(file)
        key = (*beside, package)
        if key not in self._tops:
            module = self.module(file)
            first = [*beside, module.root] if module.is_script else [module.root]
            is_standard = package in sys.stdlib_module_names
            places = [] if is_standard else find_module(package, [*first, *self._search_path, *beside])
            # Of other installed packages, only those that are built on Warp can hold its helpers.
            own = module.name.partition(".")[0] == package
            self._tops[key] = [each for each in places if own or not is_installed(each) or _is_built_on_warp(each)]
        return self._tops[key]


def with_attributes(reference: Reference, attributes: Sequence[str]) -> Reference:
    return (" " if reference.startswith("#") else ".").join([reference, *attributes])


@functools.cache
def _is_built_on_warp(place: str) -> bool:
    folder, package = os.path.split(place.removesuffix(".py"))
    records = pathlib.Path(folder).glob(f"{package}[-_]*.dist-info/METADATA")
    return any(b"warp-lang" in record.read_bytes().replace(b"_", b"-") for record in records)
