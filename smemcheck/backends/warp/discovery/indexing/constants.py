"""This module evaluates what the source makes constant."""

import operator
from collections.abc import Callable

from msgspec import UNSET, UnsetType

from smemcheck.backends.warp.discovery.indexing.index import LONGEST_CHAIN, Index, Name
from smemcheck.backends.warp.discovery.summaries.summary import INTEGER, Reference, Value

Constant = bool | int | float | str | tuple["Folded", ...] | None
Folded = Constant | UnsetType  # UNSET where only the running program knows

_LARGEST = 1 << 32
_DEEPEST_TYPE = 8  # steps through operators and names
_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "<<": lambda left, right: left << min(right, 32),
    "**": lambda left, right: int(left ** min(right, 32)),
}


class Constants:
    """With `defaults`, a field of an object counts as having its class's default."""

    def __init__(self, index: Index, *, defaults: bool) -> None:
        self._index, self._defaults = index, defaults
        self._known: dict[Name, Folded] = {}

    def fold(self, file: str, value: Value, depth: int = 0) -> Folded:
        if value.called or depth > LONGEST_CHAIN:
            return UNSET
        if value.reference:
            name = self._index.resolve(file, value.reference)
            if name is None and self._defaults:
                name = self._field(file, value.reference)
            return UNSET if name is None else self._of_name(name, depth + 1)
        if not value.operator:
            return value.constant
        items = tuple(self.fold(file, each, depth + 1) for each in value.items)
        return items if value.operator == "," else _apply(value.operator, *items)

    def is_integer(self, file: str, value: Value, depth: int = 0) -> bool:
        """Tell whether it is an integer and not a tuple, by its form or its annotation."""
        if value.called or depth > _DEEPEST_TYPE:
            return False
        if value.operator in ("+", "*"):
            return all(self.is_integer(file, each, depth + 1) for each in value.items)
        if not value.reference:
            return value.is_integer or isinstance(value.constant, int) or value.operator in _OPERATORS
        name = self._index.resolve(file, value.reference) or self._field(file, value.reference)
        if name is None:
            return False
        binding = self._index.binding(name)
        return binding.kind == INTEGER or self.is_integer(name.file, binding.value or Value(), depth + 1)

    def _of_name(self, name: Name, depth: int) -> Folded:
        if name not in self._known:
            self._known[name] = UNSET  # for a name that is defined by itself
            binding = self._index.binding(name)
            value = binding.value
            if binding.role == "import" and len(binding.aliases) == 1:
                value = Value(reference=binding.aliases[0])
            if value is not None:
                self._known[name] = self.fold(name.file, value, depth)
        return self._known[name]

    def _field(self, file: str, reference: Reference) -> Name | None:
        """Evaluate a field such as `model.block_dim.solve`, by the annotations of `model` and of its class's fields."""
        separator = " " if reference.startswith("#") else "."
        root, *attributes = reference.split(separator)
        while (name := self._index.resolve(file, root)) is None and attributes:
            root += separator + attributes.pop(0)
        for attribute in attributes:
            fields = (Name(each.file, f"{each.binding}.{attribute}") for each in self._classes_of(name))
            name = next((each for each in fields if each.binding in self._index.summary(each.file).bindings), None)
        return name

    def _classes_of(self, instance: Name | None) -> list[Name]:
        if instance is None:
            return []
        kinds: list[Name] = []
        for name in self._index.origins(instance.file, [f"#{instance.binding}"]):
            binding = self._index.binding(name)
            # An object that was made with arguments may have other values than the defaults.
            if binding.role == "class" and not kinds:
                return []
            if binding.kind:
                kinds += self._index.origins(name.file, [binding.kind])
            elif binding.value is not None and binding.value.called:
                kinds += self._index.origins(name.file, [binding.value.reference])
        return [each for each in kinds if self._index.binding(each).role == "class"]


def _apply(symbol: str, *operands: Folded) -> Folded:
    left, right = operands
    if not isinstance(left, int) or not isinstance(right, int) or (right <= 0 and symbol in ("//", "<<", "**")):
        return UNSET
    result = _OPERATORS[symbol](left, right)
    return result if abs(result) < _LARGEST else UNSET
