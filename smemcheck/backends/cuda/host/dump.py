"""This module finds the probe's markers in GCC's dump, and pairs each launch with its configuration and its opt-in."""

import os
import re
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import Struct

from smemcheck.backends.cuda.host.probe import FILE, Word
from smemcheck.backends.cuda.locator import is_library, source_text
from smemcheck.model.binary import Launch, OptIn

_PLACE = re.compile(r"\[([^\[\]]*?):(\d+):\d+(?: discrim \d+)?\] ")
_CALL = re.compile(r"^  (?:\S+ = )?([\w.$]+) \((.*)\);", re.MULTILINE)
_MARKERS = {f"__smemcheck_{kind}": kind for kind in ("configure", "launch", "opt_in")}
_REGISTRATION = re.compile(r'__cudaRegisterFunction \([^,]*, ([\w.$]+), "([^"]+)"')
_SUCCESSORS = re.compile(r";; +succ:(.*(?:\n;; +\d.*)*)")
_OTHER_OPT_IN = re.compile(r"\b(cuFuncSetAttribute|cuKernelSetAttribute|cudaKernelSetAttributeForDevice) \(")
_ONLY_ASKS = re.compile(r"\bcuda(Occupancy|FuncGet|FuncSet)\w* \(")
_LOOKS_LIKE_LAUNCH = re.compile("<<<|launch", re.IGNORECASE)


class HostLocation(NamedTuple):
    file: str
    line: int


class HostLaunch(Struct, frozen=True):
    """None stands for what is not a constant."""

    facts: Launch = Launch()
    dynamic_bytes: int | None = None
    arguments: tuple[tuple[Word, int], ...] = ()
    place: HostLocation | None = None

    @property
    def is_constant(self) -> bool:
        return None not in (self.dynamic_bytes, *self.facts.grid, *self.facts.block)


@dataclass(eq=False)
class _Node:
    """This is a marker, or the start of a basic block."""

    kind: str = ""  # "call" is a launch through a pointer that was resolved too late for inlining
    operands: list[str] = field(default_factory=list)
    statements: list[HostLocation] = field(default_factory=list)  # those since the launch before it
    function: int = 0
    successors: list["_Node"] = field(default_factory=list)

    def onward(self, stops: Callable[["_Node"], bool] = lambda node: False) -> list["_Node"]:
        found, waiting = dict[_Node, None](), list(self.successors)
        while waiting:
            if (node := waiting.pop()) not in found:
                found[node] = None
                if not stops(node):
                    waiting += node.successors
        return list(found)


def read_launches(
    dump: str, *, words: Sequence[Word], limit: int, source: str, folder: str
) -> dict[str, list[HostLaunch]]:
    """Return the launches by the kernel's symbol in the PTX. An opt-in above `limit` fails."""
    plain = _PLACE.sub("", dump)
    symbols = dict(_REGISTRATION.findall(plain))
    functions = enumerate(dump.split("\n;; Function "))
    markers = [marker for number, text in functions for marker in _markers(text, number, symbols)]
    opt_ins = [marker for marker in markers if marker.kind == "opt_in"]
    handed_on = _handed_on(plain) & symbols.keys()
    hides_opt_ins = _OTHER_OPT_IN.search(plain) or any(each.operands[0] not in symbols for each in opt_ins)
    launches = {symbols[kernel]: [HostLaunch()] for kernel in handed_on}
    for configure in (marker for marker in markers if marker.kind == "configure"):
        for launch in _launches_after(configure):
            kernel = launch.operands[0]
            if kernel not in symbols:
                continue
            opt_in: OptIn = "unknown"
            if not hides_opt_ins and kernel not in handed_on:
                opt_in = _opt_in(launch, [each for each in opt_ins if each.operands[0] == kernel])
            *extents, dynamic_bytes = map(_number, configure.operands)
            found = HostLaunch(
                facts=Launch(tuple(extents[:3]), tuple(extents[3:]), opt_in),
                dynamic_bytes=dynamic_bytes,
                arguments=tuple(_arguments(launch, words)),
                place=_place(configure.statements, source, folder),
            )
            launches.setdefault(symbols[kernel], []).append(found)
    for marker in opt_ins:
        kernel, size = marker.operands[0], _number(marker.operands[1])
        gives_up = not any(node.kind == "configure" for node in marker.onward())
        if kernel in symbols and size and size > limit and gives_up:  # so the launch that it was for is dead code
            found = HostLaunch(dynamic_bytes=size, place=next(_users_own(marker.statements, source, folder), None))
            launches.setdefault(symbols[kernel], []).append(found)
    return launches


def _markers(function: str, number: int, kernels: Container[str]) -> list[_Node]:
    if "__smemcheck_configure" not in function and "__smemcheck_opt_in" not in function:
        return []
    blocks = {text.partition(",")[0]: text for text in function.split(";;   basic block ")[1:]}
    starts = {name: _Node() for name in blocks}
    markers, statements = [], []
    for name, text in blocks.items():
        last = starts[name]
        for line in text.split("\n"):
            if line.endswith("BEGIN_STMT") and (place := _PLACE.search(line)):
                statements.append(HostLocation(place[1], int(place[2])))
            elif (call := _CALL.match(_PLACE.sub("", line))) and (call[1] in _MARKERS or call[1] in kernels):
                operands = call[2].split(", ") if call[1] in _MARKERS else [call[1], *call[2].split(", ")]
                markers.append(_Node(_MARKERS.get(call[1], "call"), operands, statements, number))
                last.successors.append(markers[-1])
                last, statements = markers[-1], []
        targets = re.findall(r"(?:^|;;) +(\d+)", "".join(_SUCCESSORS.findall(text)))
        last.successors += [starts[target] for target in targets]
    return markers


def _launches_after(configure: _Node) -> list[_Node]:
    """Return None if another launch may come between, as when an argument's expression makes one."""
    next_markers = [node for node in configure.onward(lambda node: bool(node.kind)) if node.kind]
    return next_markers if all(node.kind in ("launch", "call") for node in next_markers) else []


def _arguments(launch: _Node, words: Sequence[Word]) -> Iterator[tuple[Word, int]]:
    given = launch.operands[1:]
    if launch.kind == "call":  # it has one operand for each parameter
        given = ["".join(given[word.parameter : word.parameter + 1]) for word in words]
    for word, text in zip(words, given, strict=True):
        if text.removeprefix("-").isdigit():
            yield word, int(text) % 256**word.size


def _opt_in(launch: _Node, opt_ins: list[_Node]) -> OptIn:
    """Return the largest that may come before the launch."""
    earlier = [each for each in opt_ins if each.function != launch.function or launch in each.onward()]
    if not earlier:
        return "late" if any(each in launch.onward() for each in opt_ins) else "none"
    sizes = [_number(each.operands[1]) for each in earlier]
    return "unknown" if None in sizes else max(size or 0 for size in sizes)


def _handed_on(dump: str) -> set[str]:
    """Return the names in statements that are not understood. What is done to a kernel there cannot be seen."""
    understood = ("__smemcheck_", "__cudaRegisterFunction", "# DEBUG")
    statements = (line for line in dump.split("\n") if line.startswith("  ") and not _ONLY_ASKS.search(line))
    others = "\n".join(line for line in statements if not any(word in line for word in understood))
    others = _CALL.sub(r"\2", others)  # to call a kernel is to launch it
    return set(re.findall(r"[\w.$]+", re.sub(r'"(?:[^"\\\n]|\\.)*"', "", others)))


def _number(operand: str) -> int | None:
    return int(operand) if operand.isdigit() else None


def _place(statements: list[HostLocation], source: str, folder: str) -> HostLocation | None:
    """The last statement before a launch may be that of a helper which works out its grid."""
    own = list(_users_own(statements, source, folder))
    for place in own:
        if _LOOKS_LIKE_LAUNCH.search("".join(source_text(place.file).split("\n")[place.line - 1 : place.line])):
            return place
    return own[0] if own else None


def _users_own(statements: list[HostLocation], source: str, folder: str) -> Iterator[HostLocation]:
    for file, line in dict.fromkeys(reversed(statements)):
        path = os.path.normpath(os.path.join(folder, file))
        if file != FILE and not is_library(path, source) and not file.endswith(".stub.c"):
            yield HostLocation(path, line)
