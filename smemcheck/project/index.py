"""Questions that span files: which kernels reach shared memory, and with which block_dim they are launched."""

import operator
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec

from smemcheck.core.files import cache_read, cache_write, digest
from smemcheck.project.cache import own_version
from smemcheck.project.summary import Definition, Expression, Reference, Summary
from smemcheck.project.targets import find_module, is_installed, module_of

_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "<<": lambda left, right: left << min(right, 32),
    "**": lambda left, right: int(left ** min(right, 32)),
}
# Warp's compiler mentions tiles everywhere, and has no helpers.
_WARPS_CORE = tuple(os.path.join("warp", "_src", f"{name}.py") for name in ("types", "context", "codegen", "builtins"))
_LARGEST_BLOCK = 1024
_LONGEST_ALIAS_CHAIN = 30


class Name(NamedTuple):
    file: str
    binding: str


class Index:
    def __init__(self, search_path: Sequence[str], cache: bool) -> None:
        self._search_path, self._cache = list(search_path), cache
        self._summaries: dict[str, Summary] = {}
        self._resolved: dict[tuple[str, Reference], Name | None] = {}
        self._tops: dict[tuple[str, str], list[str]] = {}
        self._without_shared: set[Name] = set()
        self._with_shared: set[Name] = set()

    def summary(self, file: str) -> Summary:
        if file not in self._summaries:
            self._summaries[file] = self._read(file)
        return self._summaries[file]

    def _read(self, file: str) -> Summary:
        try:
            with open(file, "rb") as stream:
                source = stream.read(8 << 20)  # well past the limit, so that a huge file is not read whole
        except OSError as error:
            return Summary(problem=f"it cannot be read: {error.strerror}")
        key = digest(own_version(), file)
        content = digest(source).encode()
        stored = cache_read("sources", key) if self._cache else None
        if stored is not None and stored.startswith(content):
            return msgspec.msgpack.decode(stored[len(content) :], type=Summary)
        from smemcheck.project.scan import summarize

        summary = summarize(source, file)
        if self._cache:
            cache_write("sources", key, content + msgspec.msgpack.encode(summary))
        return summary

    def module(self, file: str) -> tuple[str, str]:
        return module_of(file, self.summary(file).relative_levels)

    def _resolve(self, file: str, reference: Reference) -> Name | None:
        key = (file, reference)
        if key not in self._resolved:
            self._resolved[key] = None  # imports can go round in a circle
            if reference.startswith("#"):
                binding, *attributes = reference[1:].split(" ")
                self._resolved[key] = self._lookup(file, binding, attributes)
            else:
                self._resolved[key] = self._follow_import(file, reference)
        return self._resolved[key]

    def _lookup(self, file: str, binding: str, attributes: list[str]) -> Name | None:
        summary = self.summary(file)
        while attributes and f"{binding}.{attributes[0]}" in summary.bindings:
            binding = f"{binding}.{attributes.pop(0)}"
        if binding not in summary.bindings:
            found = (self._resolve(file, ".".join([star + binding, *attributes])) for star in summary.star_imports)
            return next(filter(None, found), None)
        if not attributes:
            return Name(file, binding)
        imports = [each for each in summary.bindings[binding].aliases if not each.startswith("#")]
        return next(filter(None, (self._resolve(file, ".".join([each, *attributes])) for each in imports)), None)

    def _follow_import(self, file: str, reference: Reference) -> Name | None:
        parts = reference.lstrip(".").split(".")
        if levels := len(reference) - len(reference.lstrip(".")):
            places = [os.path.normpath(os.path.join(file, *[".."] * levels))]
        else:
            places = self._top_level(file, parts.pop(0))
        for place in places:
            rest = list(parts)
            while len(rest) > 1 and os.path.isdir(place):
                inner = os.path.join(place, rest[0])
                if not os.path.isdir(inner) and not os.path.isfile(inner := inner + ".py"):
                    break
                place, rest = inner, rest[1:]
            module = os.path.join(place, "__init__.py") if os.path.isdir(place) else place
            is_searched = rest and os.path.isfile(module) and not module.endswith(_WARPS_CORE)
            if is_searched and (found := self._resolve(module, "#" + " ".join(rest))):
                return found
        return None

    def _top_level(self, file: str, package: str) -> list[str]:
        key = (os.path.dirname(file), package)
        if key not in self._tops:
            root, module = self.module(file)
            is_standard = package in sys.stdlib_module_names
            places = [] if is_standard else find_module(package, [root, *self._search_path, key[0]])
            # Of other installed packages, only those that are built on Warp can hold its helpers.
            own = module.partition(".")[0] == package
            self._tops[key] = [each for each in places if own or not is_installed(each) or _is_built_on_warp(each)]
        return self._tops[key]

    def reaches_shared(self, file: str, definition: Definition) -> bool:
        start = Name(file, definition.binding)
        came_from: dict[Name, Name | None] = {start: None}
        pending = [start]
        while pending:
            name = pending.pop()
            binding = self.summary(name.file).bindings[name.binding]
            if binding.shared or name in self._with_shared:
                step: Name | None = name
                while step is not None:
                    self._with_shared.add(step)
                    step = came_from[step]
                return True
            for reference in (*binding.uses, *binding.aliases):
                used = self._resolve(name.file, reference)
                if used is not None and used not in came_from and used not in self._without_shared:
                    came_from[used] = name
                    pending.append(used)
        self._without_shared.update(came_from)
        return False

    def launch_block_dims(self, files: Iterable[str]) -> dict[Name, set[int | None]]:
        """By the name that is launched, and by each name that it is an alias of. None is a run-time value."""
        found: dict[Name, set[int | None]] = {}
        for file in files:
            for site in self.summary(file).launches:
                block_dim = self._evaluate(file, site.block_dim)
                valid = block_dim if block_dim and 0 < block_dim <= _LARGEST_BLOCK else None
                for name in self._origins(file, site.kernel):
                    found.setdefault(name, set()).add(valid)
        return found

    def block_dims_in(self, file: str) -> tuple[int, ...]:
        """The constant block_dims of a file's launches, commonest first."""
        values = Counter(self._evaluate(file, site.block_dim) for site in self.summary(file).launches)
        return tuple(value for value, _ in values.most_common() if value and 0 < value <= _LARGEST_BLOCK)

    def _origins(self, file: str, reference: Reference, depth: int = 0) -> Iterator[Name]:
        name = self._resolve(file, reference)
        if name is not None and depth < _LONGEST_ALIAS_CHAIN:
            yield name
            for alias in dict.fromkeys(self.summary(name.file).bindings[name.binding].aliases):
                if alias != reference:
                    yield from self._origins(name.file, alias, depth + 1)

    def _evaluate(self, file: str, expression: Expression | None, depth: int = 0) -> int | None:
        stack: list[int] = []
        for item in expression or ():
            if isinstance(item, int):
                stack.append(item)
            elif item in _OPERATORS:
                right, left = stack.pop(), stack.pop()
                if right <= 0 and item in ("//", "<<", "**"):
                    return None
                stack.append(_OPERATORS[item](left, right))
            elif depth < _LONGEST_ALIAS_CHAIN and (value := self._constant(file, item, depth + 1)) is not None:
                stack.append(value)
            else:
                return None
        return stack[0] if stack else None

    def _constant(self, file: str, reference: Reference, depth: int) -> int | None:
        if (name := self._resolve(file, reference)) is None:
            return None
        binding = self.summary(name.file).bindings[name.binding]
        is_import = binding.value is None and len(binding.aliases) == 1 and not binding.uses
        return self._evaluate(name.file, [binding.aliases[0]] if is_import else binding.value, depth)


def _is_built_on_warp(place: str) -> bool:
    import pathlib

    folder, package = os.path.split(place.removesuffix(".py"))
    records = pathlib.Path(folder).glob(f"{package}[-_]*.dist-info/METADATA")
    return any(b"warp-lang" in record.read_bytes().replace(b"_", b"-") for record in records)
