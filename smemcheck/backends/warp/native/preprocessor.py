"""This module finds which lines of a snippet CUDA compiles."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from smemcheck.backends.warp.native.cpp import code_only

_DIRECTIVE = re.compile(r"\s*#\s*(ifdef|ifndef|if|elif|else|endif)\b(.*)")
_KNOWN = {"0": False, "1": True, "__CUDA_ARCH__": True, "defined__CUDA_ARCH__": True, "defined__CUDACC__": True}
_MEANINGS = {"ifdef": "defined", "ifndef": "!defined"}

Truth = bool | None  # None where it depends on the build


class DeviceCode(NamedTuple):
    code: str  # each character in its place, with comments, strings and dead branches blanked
    undecided: str  # the lines of it that are under an `#if` that depends on the build


@dataclass
class _Conditional:
    taken: Truth  # the current branch
    taken_earlier: Truth = False

    def next_branch(self, condition: Truth) -> None:
        if self.taken is not False and self.taken_earlier is not True:
            self.taken_earlier = self.taken
        if self.taken_earlier or condition is False:
            self.taken = False
        else:
            self.taken = None if self.taken_earlier is None else condition


def device_code(snippet: str) -> DeviceCode:
    lines, undecided = [], []
    conditionals: list[_Conditional] = []
    for line in code_only(snippet).split("\n"):
        directive = _DIRECTIVE.match(line)
        if directive:
            _follow(conditionals, directive[1], directive[2])
        if directive or any(each.taken is False for each in conditionals):
            lines.append(" " * len(line))
            continue
        lines.append(line)
        if any(each.taken is None for each in conditionals):
            undecided.append(line)
    return DeviceCode("\n".join(lines), "\n".join(undecided))


def _follow(conditionals: list[_Conditional], directive: str, text: str) -> None:
    if directive.startswith("if"):
        conditionals.append(_Conditional(_truth(_MEANINGS.get(directive, "") + text)))
    elif not conditionals:
        return
    elif directive == "endif":
        conditionals.pop()
    else:
        conditionals[-1].next_branch(True if directive == "else" else _truth(text))


def _truth(condition: str) -> Truth:
    condition = re.sub(r"[\s()]", "", condition)
    value = _KNOWN.get(condition.removeprefix("!"))
    if value is not None and condition.startswith("!"):
        return not value
    return value
