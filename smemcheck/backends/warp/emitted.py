"""The CUDA that Warp emits, read on its own, as a witness against the model."""

import re
from dataclasses import dataclass

from smemcheck.backends.warp.cpp import Scope, code_only
from smemcheck.backends.warp.native import device_code, read_allocations

_HEADER = re.compile(r'^(?:static|extern "C") [^\n;{]*?(\w+)\($', re.MULTILINE)
_STRUCT = re.compile(r"^struct (\w+)\s*\{((?:\s*[\w:<>, ]+ \w+;)*)", re.MULTILINE)
_NAME = re.compile(r"(?<![\w:.>])(?!var_|adj_\d)[^\W\d]\w*")
# An allocation that a later Warp might add, under a name that is new to us.
_OTHER_ALLOCATION = re.compile(r"\bwp::(?!tile_alloc_empty\b|tile_stack_alloc\b)(\w*(?:alloc|smem)\w*)|\b(__shared__)")


@dataclass
class Function:
    sizes: list[int]  # held at its peak, ascending
    calls: frozenset[str]  # every emitted function that it names, called or passed
    problems: list[str]
    oddities: list[str]  # not expected outside a native snippet
    has_allocator: bool


class Emitted:
    def __init__(self, source: str, type_sizes: dict[str, int], block_dim: int) -> None:
        self.source = source
        self.scope = Scope(type_sizes, block_dim)
        headers = list(_HEADER.finditer(source))
        self._places: dict[str, list[tuple[int, int, int]]] = {}  # overloads of a generic helper share one name
        for header, end in zip(headers, [*(each.start() for each in headers[1:]), len(source)], strict=False):
            self._places.setdefault(header[1], []).append((header.start(), header.end(), end))
        self._read: dict[str, list[Function]] = {}
        for name, members in _STRUCT.findall(source):
            self.scope.structs[name] = [member.strip().rpartition(" ")[0] for member in members.split(";")[:-1]]

    def functions(self, symbol: str) -> list[Function]:
        if symbol not in self._read:
            self._read[symbol] = [
                self._function(after_name, end) for _, after_name, end in self._places.get(symbol, ())
            ]
        return self._read[symbol]

    def names_in(self, code: str) -> frozenset[str]:
        return frozenset(self._places.keys() & set(_NAME.findall(code)))

    def _function(self, after_name: int, end: int) -> Function:
        text = self.source[after_name:end]
        code = device_code(text)[0] if "#if" in text else code_only(text)
        code = code[code.find("{") :]
        is_generated = "// primal vars" in text  # its constants are all literal
        reading = read_allocations(code, self.scope if is_generated else self.scope.with_definitions(code))
        sizes = sorted(each.size for each in reading.peak)
        oddities = [one or other for one, other in _OTHER_ALLOCATION.findall(code)]
        problems = [problem for _, problem in reading.problems]
        return Function(sizes, self.names_in(code), problems, oddities, "tile_mem;" in code)

    def peak(self, symbol: str, seen: dict[str, int | None] | None = None) -> int | None:
        """The peak by the text alone, or None if the text leaves it open, as overloads of one name can."""
        seen = {} if seen is None else seen
        if symbol not in seen:
            seen[symbol] = None
            peaks: set[int | None] = set()
            for function in self.functions(symbol):
                below = [self.peak(callee, seen) for callee in function.calls]
                known = not function.problems and None not in below
                peaks.add(sum(function.sizes) + max(filter(None, below), default=0) if known else None)
            seen[symbol] = peaks.pop() if len(peaks) == 1 else None
        return seen[symbol]

    def source_for(self, symbols: set[str]) -> str:
        """The source with only these entry points left in it."""
        kernels = [place for name, places in self._places.items() if "_cuda_kernel_" in name for place in places]
        kept = sorted(self._places[symbol][0] for symbol in symbols)
        return self.source[: min(kernels)[0]] + "".join(self.source[start:end] for start, _, end in kept)
