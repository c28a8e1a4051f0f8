"""This module reads the text of Triton's IR into blocks of operations.

The Python bindings expose too few attributes to walk the module itself, and text can be cached.
"""

import re
from dataclasses import dataclass, field

from smemcheck.support.errors import CannotCheck

_VALUE = re.compile(r"%[\w$.-]+(?:#\d+)?")
_OPERATION = re.compile(r'(?:(%[^=]*?) = )?"?([a-z_]\w*(?:\.\w+)*)"?(.*)')
_BOUND = re.compile(r"(%[\w$.-]+) = ")
_DECLARED = re.compile(r"(%[\w$.-]+): ([^\s,)]+)")
_LOCATION = re.compile(r'#loc\d*|"([^"]+)":(\d+):\d+')

Line = tuple[str, int]


@dataclass(eq=False)
class Block:
    label: str = ""
    arguments: list[int] = field(default_factory=list)
    operations: list["Operation"] = field(default_factory=list)


@dataclass(eq=False)
class Operation:
    """Values are numbered across the module, because the text reuses names in sibling regions."""

    name: str
    text: str  # what follows the name
    results: list[int]
    operands: list[int]
    regions: list[list[Block]] = field(default_factory=list)
    targets: list[tuple[str, list[int]]] = field(default_factory=list)  # a branch's labels, and what it passes
    location: str = ""

    @property
    def symbol(self) -> str:
        """Return the function that this defines or calls."""
        return self.text.partition("@")[2].partition("(")[0]

    def attribute(self, name: str) -> int:
        found = re.search(rf"\b{name} = (-?\d+)", self.text)
        if found is None:
            raise CannotCheck(f"`{self.name}` has no `{name}`")
        return int(found[1])

    def nested(self) -> list["Operation"]:
        inside = (each for region in self.regions for block in region for each in block.operations)
        return [found for each in inside for found in (each, *each.nested())]


class Module:
    def __init__(self, text: str) -> None:
        self._numbers: dict[str, int] = {}
        self._count = 0
        self._locations: dict[str, str] = {}
        self._root = Operation("", "", [], [], [[Block()]])
        self._open = [self._root]
        for line in text.splitlines():
            self._read(line.strip())
        self.functions = {each.symbol: each for each in self._root.nested() if each.name == "tt.func"}
        entries = [each for each in self.functions.values() if each.text.startswith(" public")]
        if len(entries) != 1 or len(self._open) != 1:
            raise CannotCheck("its IR has a form that smemcheck cannot read")
        self.entry = entries[0]
        self.parameter_types = [kind for _, kind in _DECLARED.findall(self.entry.text)]

    def lines_of(self, operation: Operation) -> list[Line]:
        """Return the source line of an operation, then those of the calls that it was inlined through."""
        return self._expand(operation.location)

    def _expand(self, location: str) -> list[Line]:
        lines: list[Line] = []
        for found in _LOCATION.finditer(location):
            lines += [(_unescape(found[1]), int(found[2]))] if found[1] else self._expand(self._locations[found[0]])
        return lines

    def _read(self, line: str) -> None:
        if line.startswith("#loc"):
            alias, _, meaning = line.partition(" = ")
            self._locations[alias] = meaning
        elif line.startswith("^"):
            self._start_block(line)
        elif line.startswith("}"):
            if line.endswith("{"):
                self._open[-1].regions.append([Block()])
            else:
                closed = self._open.pop()
                closed.text += line
                closed.location = line.rpartition(" loc(")[2]
        elif (found := _OPERATION.fullmatch(line)) is not None:
            self._add_operation(*found.groups(""))

    def _start_block(self, line: str) -> None:
        region = self._open[-1].regions[-1]
        if not region[-1].operations:  # the label belongs to the region's first block
            region.pop()
        label = re.split(r"[(:]", line, maxsplit=1)[0]
        region.append(Block(label, [self._define(name) for name, _ in _DECLARED.findall(line)]))

    def _add_operation(self, results: str, name: str, text: str) -> None:
        location = ""
        opens = text.endswith("{")
        if not opens and " loc(" in text:
            text, _, location = text.rpartition(" loc(")
        bound = [each for each, _ in _DECLARED.findall(text)] if name == "tt.func" else _BOUND.findall(text)
        operands = [self._use(each) for each in _VALUE.findall(text) if each not in bound]
        operation = Operation(name, text, [], operands, location=location)
        for result in filter(None, results.split(", ")):
            stem, _, count = result.partition(":")
            names = [f"{stem}#{index}" for index in range(int(count))] if count else [stem]
            operation.results += map(self._define, names)
        if name.startswith("cf."):
            for target in text.split("^")[1:]:
                label = "^" + re.split(r"\W", target, maxsplit=1)[0]
                operation.targets.append((label, [self._use(each) for each in _VALUE.findall(target)]))
        self._open[-1].regions[-1][-1].operations.append(operation)
        if opens:
            operation.regions.append([Block("", [self._define(each) for each in bound])])
            self._open.append(operation)

    def _define(self, name: str) -> int:
        self._count += 1
        self._numbers[name] = self._count
        return self._count

    def _use(self, name: str) -> int:
        return self._numbers.get(name, 0)  # nothing defines 0, so it reads as unknown


def _unescape(path: str) -> str:
    """MLIR prints each byte of a non-ASCII path as two hexadecimal digits."""
    raw = re.sub(rb"\\([0-9A-F]{2})", lambda found: bytes([int(found[1], 16)]), path.encode())
    return raw.decode(errors="surrogateescape")
