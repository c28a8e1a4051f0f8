"""This module finds the user's own line for a kernel or an instruction."""

import os
import re
from functools import cached_property

from smemcheck.backends.cuda.ptx.lines import Position, defined_at, inline_stacks
from smemcheck.backends.cuda.ptx.module import Function, Module, decode
from smemcheck.backends.cuda.trace.values import InstructionSite
from smemcheck.model.source import Label, Span, ignored_rules
from smemcheck.support import overlay

_LIBRARY = re.compile(
    r"/include/(.*/)?(cute|cutlass|cuda|cub|thrust|crt|cccl|cooperative_groups|c\+\+)/"
    r"|/(cuda[^/]*|targets/[^/]+|nvidia/[^/]+)/(bin/\.\./)?include/|^/usr/(include|lib)/|/triton/language/"
    r"|/(site-packages|dist-packages|third[_-]?party|3rdparty|_deps|external|vendor)/.*\.(h|hpp|cuh|inl)$"
)
_HEADER_LINES = 40


class SourceLocator:
    """`origin` is the file that the user named: the PTX itself, or the source that it was compiled from."""

    def __init__(self, module: Module, origin: str, folder: str, ptx: str | None) -> None:
        self._origin, self._ptx = origin, ptx
        self._files = {number: _located(path, folder) for number, path in module.files.items()}
        self._libraries = {file for file in self._files.values() if is_library(file, origin)}
        self._lines: dict[str, list[str]] = {}

    def span(self, file: str, line: int) -> Span:
        lines = self._lines_of(file)
        return Span(file, line, lines[line - 1].rstrip()[:400] if 0 < line <= len(lines) else "")

    def of_kernel(self, kernel: Function, name: str) -> Span:
        position = defined_at(kernel)
        file = self._files.get(position.file) if position else None
        if position and file and file not in self._libraries:
            return self.span(file, position.line)
        if self._ptx is not None:
            return self.span(self._origin, kernel.line)
        # A library's kernel: the nearest thing that the user wrote is a mention of it.
        mention = re.compile(rf"^(?!\s*(#|//)).*\b{re.escape(name)}\b")
        lines = enumerate(self._lines_of(self._origin), 1)
        return self.span(self._origin, next((number for number, text in lines if mention.match(text)), 1))

    def header(self, kernel: Span) -> list[str]:
        """Return the lines of a kernel's declaration, from its `__global__` or decorator to its opening brace."""
        lines = self._lines_of(kernel.file)
        if not 0 < kernel.line <= len(lines):
            return []
        first = last = kernel.line - 1
        while first > 0 and last - first < _HEADER_LINES and _leads_in(lines[first - 1]):
            first -= 1
        while last + 1 < len(lines) and last - first < _HEADER_LINES and not re.search(r"\{|:\s*(#|$)", lines[last]):
            last += 1
        return lines[first : last + 1]

    def ignores(self, kernel: Span) -> tuple[str, ...]:
        return ignored_rules(re.sub(r"//|/\*", "#", line) for line in self.header(kernel))

    def of_site(self, site: InstructionSite, kernel: Span) -> list[Span]:
        """Return the innermost line of the user's that leads to an instruction, then the kernel's own call."""
        stack = [(self._files[each.file], each.line) for each in self._stack(site) if each.file in self._files]
        own = [place for place in stack if place[0] not in self._libraries]
        if not own:
            return [self.span(self._origin, site.body.line_of(site.instruction)) if self._ptx is not None else kernel]
        # A header that lies elsewhere is more likely somebody's library than this project's.
        near = [place for place in own if place[0].rpartition(os.sep)[0] == kernel.file.rpartition(os.sep)[0]]
        here = [place for place in own if place[0] in (kernel.file, self._origin)]
        return [self.span(*place) for place in dict.fromkeys([*(near or here or own)[:1], *here[-1:]])]

    def labels(self, site: InstructionSite, kernel: Span, message: str) -> list[Label]:
        first, *outer = self.of_site(site, kernel)
        return [Label(first, message), *(Label(span, "called from here") for span in outer)]

    def in_prologue(self, site: InstructionSite) -> bool | None:
        """Tell whether the instruction comes before its function's first statement; None with no line information."""
        stack = inline_stacks(site.body)[site.instruction.loc]
        return stack == (defined_at(site.body.function),) if stack else None

    def _stack(self, site: InstructionSite | None) -> list[Position]:
        positions: list[Position] = []
        while site is not None:
            stacks, index = inline_stacks(site.body), site.instruction.loc
            positions += stacks[index]
            # A debug build does not say where code was inlined, but the call's own line comes before it.
            home = defined_at(site.body.function)
            if home and len(stacks[index]) == 1 and not self._is_home(stacks[index][0], home):
                earlier = (stacks[each][-1] for each in range(index - 1, 0, -1) if stacks[each])
                positions += next(([each] for each in earlier if self._is_home(each, home)), [])
            site = site.caller
        return positions

    def _is_home(self, position: Position, home: Position) -> bool:
        return position.file == home.file and position.line >= home.line

    @cached_property
    def _ptx_lines(self) -> list[str]:
        return (self._ptx or "").split("\n")

    def _lines_of(self, file: str) -> list[str]:
        if file == self._origin and self._ptx is not None:
            return self._ptx_lines
        if file not in self._lines:
            self._lines[file] = source_text(file).split("\n")
        return self._lines[file]


def source_text(file: str) -> str:
    """Return nothing if it cannot be read: PTX often names files of the machine that built it."""
    if not os.path.isfile(file):
        return ""
    try:
        with overlay.open_binary(file) as stream:
            return decode(stream.read())
    except OSError:
        return ""


def is_library(file: str, origin: str) -> bool:
    beside = os.path.dirname(file) == os.path.dirname(origin)
    return not beside and _LIBRARY.search(file.replace("\\", "/")) is not None


def _located(path: str, folder: str) -> str:
    return os.path.normpath(os.path.join(folder, path))


def _leads_in(line: str) -> bool:
    """Tell whether a line above a kernel's name is still part of its declaration."""
    code = re.sub(r"//.*|#.*|/\*.*?\*/", "", line)
    return bool(line.strip()) and not re.search(r"[;{}]", code) and (bool(code.strip()) or "smemcheck" in line)
