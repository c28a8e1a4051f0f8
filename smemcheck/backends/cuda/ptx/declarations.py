"""This module holds declarations of variables and parameters."""

import math
import re
from functools import lru_cache
from typing import NamedTuple

from smemcheck.model.gpus import WARP_SIZE
from smemcheck.support.errors import CannotCheck

_DECLARATION = re.compile(r"((?:\s*\.(?:align\s+\w+|attribute\s*\([^;]*?\)+|[\w:]+))+)\s*([^=]*)")
_DECLARATOR = re.compile(r"\s*([A-Za-z_$%][\w$]*)\s*(?:<\s*(\d{1,4})\s*>)?((?:\s*\[\s*\w*\s*\])*)\s*")
_EXTENT = re.compile(r"\[\s*(\w*)\s*\]")
_SCALAR = re.compile(r"(?:[bsuf]|bf|tf)(8|16|32|64|128)(x2)?")
_INTEGER = re.compile(r"([+-]?)(?:0[xX]([0-9a-fA-F]{1,32})|0[bB]([01]{1,128})|(0[0-7]{0,43})|([1-9]\d{0,39}))U?")
_SPACES = ("reg", "param", "local", "shared", "const", "global", "tex")
_HANDLES = ("texref", "samplerref", "surfref")


class Variable(NamedTuple):
    name: str
    space: str
    type: str
    size: int
    align: int
    is_array: bool
    is_pointer: bool  # marked `.ptr`
    linkage: str  # "extern", "visible", "weak" or ""

    @property
    def is_dynamic(self) -> bool:
        """Tell whether it is `extern __shared__`, whose size the launch gives."""
        return self.space == "shared" and self.linkage == "extern" and self.size == 0


def integer(text: str) -> int | None:
    """Return the value of an integer literal, or None if `text` is something else."""
    match = _INTEGER.fullmatch(text)
    if match is None:
        return None
    sign, *digits = match.groups()
    value = next(int(group, base) for group, base in zip(digits, (16, 2, 8, 10), strict=True) if group)
    return -value if sign == "-" else value


def scalar_bytes(word: str) -> int | None:
    match = _SCALAR.fullmatch(word)
    return int(match[1]) // 8 * (2 if match[2] else 1) if match else None


def aligned(offset: int, align: int) -> int:
    return -(-offset // align) * align


def declared(text: str) -> list[Variable]:
    """Return the variables of one declaration, given without its semicolon."""
    match = _DECLARATION.match(text)
    element = _element(match[1]) if match else None
    declarators = [_DECLARATOR.fullmatch(part) for part in match[2].split(",")] if match else []
    if element is None or not all(declarators):
        raise CannotCheck(f"cannot read the declaration `{' '.join(text.split())[:80]}`")
    variables = []
    for name, copies, extents in (each.groups() for each in declarators if each):
        count = math.prod(map(_extent, _EXTENT.findall(extents)))
        variable = element._replace(size=element.size * count, is_array=element.is_array or bool(extents))
        names = [f"{name}{index}" for index in range(int(copies))] if copies else [name]
        variables += [variable._replace(name=each) for each in names]
    return variables


def _extent(text: str) -> int:
    """An empty one is that of an array whose size is given elsewhere."""
    extent = WARP_SIZE if text == "WARP_SZ" else integer(text or "0")
    if extent is None:
        raise CannotCheck(f"cannot read the array size `{text[:80]}`")
    return extent


@lru_cache(maxsize=1024)
def _element(directives: str) -> Variable | None:
    """Return what the directives before a name say, as a variable with no name."""
    words = re.findall(r"\.(\w+)", directives)
    space = next((word for word in words if word in _SPACES), None)
    type_ = next((word for word in words if scalar_bytes(word) or word in ("pred", *_HANDLES)), None)
    lanes = next((int(word[1]) for word in words if word in ("v2", "v4", "v8")), 1)
    size = (scalar_bytes(type_ or "") or 8) * lanes
    # An alignment after `.ptr` is that of the memory pointed to.
    stated = re.search(r"\.align\s+(\w+)", directives.partition(".ptr")[0])
    align = integer(stated[1]) if stated else size
    if space is None or type_ is None or not align:
        return None
    linkage = next((word for word in words if word in ("extern", "visible", "weak")), "")
    return Variable("", space, type_, size, align, lanes > 1, "ptr" in words, linkage)
