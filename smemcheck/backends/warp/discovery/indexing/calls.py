"""This module works out where the source calls each factory, and with what."""

from collections.abc import Collection, Iterable

from msgspec import UNSET

from smemcheck.backends.warp.discovery.indexing.constants import Constants, Folded
from smemcheck.backends.warp.discovery.indexing.index import Index, Name
from smemcheck.backends.warp.discovery.summaries.summary import Call, Value
from smemcheck.backends.warp.discovery.work import Argument, FactoryCall, Named


class FactoryCalls:
    def __init__(self, index: Index, files: Iterable[str], factories: Collection[Name]) -> None:
        self._index = index
        self._constants, self._defaults = Constants(index, defaults=False), Constants(index, defaults=True)
        self._calls: dict[Name, list[tuple[str, Call]]] = {factory: [] for factory in factories}
        self._calling_on_import: set[str] = set()
        # An import's reference ends in the original name, so most calls need no resolving.
        spellings = {factory.binding.rpartition(".")[2] for factory in factories}
        for file in files:
            for call in index.summary(file).calls:
                if call.function.replace("#", ".").replace(" ", ".").rpartition(".")[2] in spellings:
                    for name in self._calls.keys() & index.origins(file, [call.function]):
                        self._calls[name].append((file, call))
                        if call.on_import:
                            self._calling_on_import.add(file)

    def any_on_import(self, file: str) -> bool:
        return file in self._calling_on_import

    def of(self, factory: Name) -> tuple[FactoryCall, ...]:
        """Return the calls that differ. Those in the factory's own file come first, then those that say most."""
        distinct: list[tuple[bool, FactoryCall]] = []
        for file, call in self._calls[factory]:
            found = FactoryCall(
                positional=tuple(self._argument(file, each) for each in call.arguments),
                keywords={name: self._argument(file, each) for name, each in call.keywords.items()},
                complete=not call.unpacks,
            )
            if all(found != other for _, other in distinct):
                distinct.append((file != factory.file, found))
        distinct.sort(key=lambda each: (each[0], -_known_count(each[1])))
        return tuple(call for _, call in distinct)

    def files_calling(self, factory: Name) -> tuple[str, ...]:
        return tuple(dict.fromkeys(file for file, _ in self._calls[factory]))

    def passed_to(self, factory: Name) -> list[Name]:
        """Return the device functions that are handed to it."""
        found: list[Name] = []
        for file, call in self._calls.get(factory, ()):
            references = [each.reference for each in (*call.arguments, *call.keywords.values()) if each.reference]
            found += filter(self._is_device_code, self._index.origins(file, references))
        return found

    def _argument(self, file: str, value: Value) -> Argument:
        if value.reference.startswith("builtins."):
            return Argument(named=Named(module=None, path=value.reference.removeprefix("builtins.")))
        named = self._named(file, value) if value.reference else Argument()
        constant = self._constants.fold(file, value)
        if _is_known(constant):
            return Argument(constant, named.named if named.certain else None)
        if named.named is None and _is_known(usual := self._defaults.fold(file, value)):
            return Argument(usual, certain=False)
        return named

    def _named(self, file: str, value: Value) -> Argument:
        certain = True
        for name in self._index.origins(file, [value.reference]):
            if name.is_warps:
                return Argument(named=Named(module=None, path=name.binding), certain=certain)
            role, is_device_code = self._index.binding(name).role, self._is_device_code(name)
            if role == "import":
                continue
            if self._is_global(name) and (is_device_code or (certain and not value.called)):
                called = is_device_code and role == "function" and (value.called or not certain)
                module = self._index.module(name.file)
                named = Named(module=module, path=name.binding, called=called, is_device_code=is_device_code)
                return Argument(named=named, certain=certain)
            certain = False
        return Argument()

    def _is_global(self, name: Name) -> bool:
        outer, dot, _ = name.binding.rpartition(".")
        is_member = self._index.binding(Name(name.file, outer)).role == "class"
        return not dot or (is_member and self._index.binding(name).value is not None)

    def _is_device_code(self, name: Name) -> bool:
        """Tell whether it is a `wp.func`, or a function that makes one."""
        binding = self._index.binding(name)
        inner = [Name(name.file, each[1:]) for each in binding.uses if each.startswith(f"#{name.binding}.")]
        makes_one = binding.role == "function" and any(self._index.binding(each).role == "device" for each in inner)
        return binding.role == "device" or makes_one


def _is_known(folded: Folded) -> bool:
    return all(map(_is_known, folded)) if isinstance(folded, tuple) else folded is not UNSET


def _known_count(call: FactoryCall) -> int:
    return sum(each != Argument() for each in (*call.positional, *call.keywords.values()))
