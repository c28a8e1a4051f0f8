"""This module reads the CUDA that Warp emits on its own, as a witness against the model."""

import re
import string
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from smemcheck.backends.warp.native.allocations import read_allocations
from smemcheck.backends.warp.native.cpp import Declarations, bare_code
from smemcheck.backends.warp.native.preprocessor import device_code
from smemcheck.support.call_graph import CallGraph, Recursion

_HEADER = re.compile(r'^(?:static|extern "C") [^\n;{]*?(\w+)\($', re.MULTILINE)
_STRUCT = re.compile(r"^struct (\w+)\s*\{((?:\s*[\w:<>, ]+ \w+;)*)", re.MULTILINE)
_PUNCTUATION = str.maketrans(dict.fromkeys(string.punctuation.replace("_", ""), " "))
# An allocation that a later Warp might add, under a name that is new to us.
_OTHER_ALLOCATION = re.compile(r"wp::(?<!\wwp::)(?!tile_alloc_empty\b|tile_stack_alloc\b)(\w*(?:alloc|smem)\w*)")


@dataclass
class EmittedFunction:
    code: str  # its body
    sizes: list[int]  # held at its peak, ascending
    calls: frozenset[str]  # every emitted function that it names, called or passed
    problems: list[str]
    oddities: list[str]  # not expected outside a native snippet

    @property
    def has_allocator(self) -> bool:
        return "tile_mem;" in self.code

    def mentions(self, qualified_name: str) -> bool:
        return bool(re.search(rf"(?<![\w:]){re.escape(qualified_name)}\b", self.code))


class _Offsets(NamedTuple):
    start: int
    after_name: int
    end: int


class Emitted:
    def __init__(self, source: str, type_sizes: Mapping[str, int], block_dim: int) -> None:
        self.source = source
        self.declarations = Declarations(type_sizes, block_dim)
        self._places: dict[str, list[_Offsets]] = {}  # overloads of a generic helper share one name
        self._read: dict[str, list[EmittedFunction]] = {}
        headers = list(_HEADER.finditer(source))
        starts = [*(header.start() for header in headers), len(source)]
        for header, end in zip(headers, starts[1:], strict=True):
            self._places.setdefault(header[1], []).append(_Offsets(header.start(), header.end(), end))
        for name, members in _STRUCT.findall(source):
            self.declarations.structs[name] = [member.strip().rpartition(" ")[0] for member in members.split(";")[:-1]]

    def functions(self, symbol: str) -> list[EmittedFunction]:
        if symbol not in self._read:
            self._read[symbol] = [self._function(place) for place in self._places.get(symbol, ())]
        return self._read[symbol]

    def names_in(self, code: str) -> frozenset[str]:
        # Splitting is many times faster than a pattern, on code that runs to megabytes.
        words = self._places.keys() & set(code.translate(_PUNCTUATION).split())
        return frozenset(word for word in words if re.search(rf"{word}(?<![\w:.>]{word})\b", code))

    def _function(self, place: _Offsets) -> EmittedFunction:
        text = self.source[place.after_name : place.end]
        code = device_code(text).code if "#if" in text else bare_code(text)
        code = code[code.find("{") :]
        is_generated = "// primal vars" in text  # its constants are all literal
        reading = read_allocations(
            code, self.declarations if is_generated else self.declarations.with_definitions(code)
        )
        return EmittedFunction(
            code=code,
            sizes=sorted(each.size for each in reading.peak),
            calls=self.names_in(code),
            problems=[problem.text for problem in reading.problems],
            oddities=_OTHER_ALLOCATION.findall(code) + ["__shared__"] * code.count("__shared__"),
        )

    def peak(self, symbol: str) -> int | None:
        """Return the peak by the text alone, or None if the text leaves it open, as overloads of one name can."""
        graph = CallGraph.explore(
            symbol, lambda name: [callee for each in self.functions(name) for callee in each.calls]
        )
        try:
            order = graph.callees_first()
        except Recursion:
            return None
        peaks: dict[str, int] = {}
        for name in order:
            overloads = self.functions(name)
            found = {sum(each.sizes) + max((peaks[callee] for callee in each.calls), default=0) for each in overloads}
            if len(found) != 1 or any(each.problems for each in overloads):
                return None
            peaks[name] = found.pop()
        return peaks[symbol]

    def source_for(self, symbols: set[str]) -> str:
        """Return the source with only these entry points left in it."""
        first_kernel = min(places[0].start for name, places in self._places.items() if "_cuda_kernel_" in name)
        kept = sorted(self._places[symbol][0] for symbol in symbols)
        return self.source[:first_kernel] + "".join(self.source[place.start : place.end] for place in kept)
