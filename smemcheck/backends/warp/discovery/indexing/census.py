"""This module tells from the source alone which functions are kernels, and which can reach shared memory."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator

from smemcheck.backends.warp.discovery.indexing.index import Index, Name
from smemcheck.backends.warp.discovery.summaries.summary import KERNEL_MAKERS, Call, Definition, Reference
from smemcheck.backends.warp.reach import builtin_reaches_shared

_KERNEL_DECORATOR = re.compile(r"(^|[ .#_])kernel$")
_WARP_TYPE = re.compile(r"warp\.(types\.\w+|(vec|mat|quat|transform|spatial_|float|u?int|bool)\w*)$")


class _Search:
    """It tells whether a name leads to one that passes a test. What one search learns, the next does not repeat."""

    def __init__(self, test: Callable[[Name], bool], successors: Callable[[Name], Iterable[Name]]) -> None:
        self._test, self._successors = test, successors
        self._known: dict[Name, bool] = {}

    def __call__(self, start: Name) -> bool:
        came_from: dict[Name, Name | None] = {start: None}
        pending = [start]
        while pending:
            name = pending.pop()
            if self._known.get(name) is False:
                continue
            if self._known.get(name) or self._test(name):
                step: Name | None = name
                while step is not None:
                    self._known[step] = True
                    step = came_from[step]
                return True
            for successor in self._successors(name):
                if successor not in came_from:
                    came_from[successor] = name
                    pending.append(successor)
        self._known |= dict.fromkeys(came_from, False)
        return False


class Census:
    def __init__(self, index: Index) -> None:
        self._index = index
        self._kernels: dict[str, list[Definition]] = {}
        self._wrappers: dict[tuple[str, Reference], bool] = {}
        self._functions_named = functools.cache(self._find_functions)
        self.reaches_shared = _Search(self._uses_shared, self._used_by)
        self._is_in_doubt = _Search(self._calls_unknown, self._called_by)

    def kernels(self, file: str) -> list[Definition]:
        """Return those that the file makes. The function of one may be in another file."""
        if file not in self._kernels:
            summary = self._index.summary(file)
            found = [each for each in summary.functions if self._is_decorated(file, each)]
            for call in summary.calls:
                found += [each for each in self._wrapped_by(file, call) if each not in found]
            self._kernels[file] = sorted(found, key=lambda each: (each.span.file, each.span.line))
        return self._kernels[file]

    def is_surely_plain(self, kernel: Definition) -> bool:
        """Tell whether all that it calls is known, and none of it takes shared memory."""
        name = name_of(kernel)
        is_direct = self._index.binding(name).role == "device"
        return is_direct and not self.reaches_shared(name) and not self._is_in_doubt(name)

    def _is_decorated(self, file: str, function: Definition) -> bool:
        return any(self._is_wrapper(file, each, function) for each in function.decorators)

    def _wrapped_by(self, file: str, call: Call) -> Iterator[Definition]:
        for value in (*call.arguments[:2], *call.keywords.values()):
            if not value.reference or value.called:
                continue
            named = self._functions_named(file, value.reference)
            yield from (each for each in named if self._is_wrapper(file, call.function, each))

    def _find_functions(self, file: str, reference: Reference) -> list[Definition]:
        """Return those that it may stand for, and that could be kernels."""
        names = [each for each in self._index.origins(file, [reference]) if self._index.binding(each).calls]
        return [
            each for name in names for each in self._index.summary(name.file).functions if each.binding == name.binding
        ]

    def _is_wrapper(self, file: str, reference: Reference, function: Definition) -> bool:
        if reference in KERNEL_MAKERS:
            return True
        if reference.startswith("warp.") and reference.count(".") == 1:
            return False
        if (file, reference) not in self._wrappers:
            self._wrappers[file, reference] = self._applies_warps_decorator(file, reference)
        # A library's decorator cannot always be read, so its name has to do.
        is_named_so = reference in function.decorators and bool(_KERNEL_DECORATOR.search(reference))
        return self._wrappers[file, reference] or (is_named_so and function.has_warp_types)

    def _applies_warps_decorator(self, file: str, reference: Reference) -> bool:
        # A method of an object is not followed, so all of the object's class stands for it.
        owner = re.split(r"[ .](?=\w+$)", reference)[0]
        names = self._index.origins(file, [reference]) or self._classes_behind(file, owner)
        if any(name.is_warps and f"warp.{name.binding}" in KERNEL_MAKERS for name in names):
            return True
        seen: set[Name] = set()
        while names := [name for name in names if name not in seen]:
            seen.update(names)
            bindings = {name: self._index.binding(name) for name in names}
            if any(binding.wraps for binding in bindings.values()):
                return True
            callers = [name for name, binding in bindings.items() if binding.role in ("function", "class")]
            names = [used for name in callers for used in self._index.origins(name.file, bindings[name].uses)]
        return False

    def _classes_behind(self, file: str, instance: Reference) -> list[Name]:
        return [name for name in self._index.origins(file, [instance]) if self._index.binding(name).role == "class"]

    def _uses_shared(self, name: Name) -> bool:
        return builtin_reaches_shared(name.binding) if name.is_warps else self._index.binding(name).shared

    def _used_by(self, name: Name) -> Iterator[Name]:
        binding = self._index.binding(name)
        for reference in (*binding.uses, *binding.aliases):
            used = self._index.resolve(name.file, reference)
            if used is None and reference.startswith("#"):  # an attribute can be anything that a variable holds
                used = self._index.resolve(name.file, reference.partition(" ")[0])
                if used is not None and self._index.binding(used).role not in ("variable", "alias"):
                    continue
            if used is not None:
                yield used

    def _callees(self, name: Name) -> list[Reference]:
        binding = self._index.binding(name)
        references = binding.calls if binding.role == "device" else binding.aliases
        return [each for each in references if not _WARP_TYPE.match(each)]

    def _calls_unknown(self, name: Name) -> bool:
        if name.is_warps:
            return False
        role = self._index.binding(name).role
        callees = [self._index.resolve(name.file, each) for each in self._callees(name)]
        if role == "alias" and any(each and each.is_warps for each in callees):  # as in `helper = wp.func(...)`
            return True
        return role in ("variable", "function") or None in callees

    def _called_by(self, name: Name) -> Iterable[Name]:
        return filter(None, (self._index.resolve(name.file, each) for each in self._callees(name)))


def name_of(kernel: Definition) -> Name:
    return Name(kernel.span.file, kernel.binding)
