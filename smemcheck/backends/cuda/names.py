"""This module makes readable names of mangled C++ symbols."""

import ctypes
import re
from functools import cache
from typing import Any, NamedTuple

_SOURCE_NAME = re.compile(r"L?(\d{1,4})")
_LONGEST = 160


class Name(NamedTuple):
    symbol: str
    plain: str
    qualified: str  # with its namespaces
    signature: str  # with template arguments and parameters too, where a demangler is at hand

    @property
    def instance(self) -> str:
        """Return the qualified name with its template arguments."""
        head = self.signature[: _last_group(self.signature)] if self.signature else self.qualified
        return head.removeprefix("void ").replace("(anonymous namespace)::", "")

    @property
    def parameter_types(self) -> list[str]:
        return _split(self.signature[_last_group(self.signature) + 1 : -1]) if self.signature else []

    def answers_to(self, wanted: str) -> bool:
        spellings = (self.symbol, self.plain, self.qualified, self.instance, self.signature.removeprefix("void "))
        return wanted.replace(" ", "") in {spelling.replace(" ", "") for spelling in spellings if spelling}

    def distinct(self) -> str:
        """Return what tells it from other kernels of its name, at a length that fits in a message."""
        text = self.signature.removeprefix("void ") or self.symbol
        return text if len(text) <= _LONGEST else f"{text[: _LONGEST - 43]}...{text[-40:]}"


def name_of(symbol: str) -> Name:
    # With separate compilation, nvcc puts a prefix on the symbols of static kernels.
    mangled = re.sub(r"^__nv_static_\d+_.*?_(?=_Z)", "", symbol)
    parts = _qualified_parts(mangled)
    if not parts:
        return Name(symbol, symbol, symbol, "")
    named = [part for part in parts[:-1] if not part.startswith(("_GLOBAL__N", "_INTERNAL_"))]
    signature = re.sub(r"_INTERNAL_\w+::", "", _demangled(mangled))
    return Name(symbol, parts[-1], "::".join([*named, parts[-1]]), signature if signature.endswith(")") else "")


def variable_name(symbol: str) -> str:
    return _demangled(symbol).rpartition("::")[2] if symbol.startswith("_Z") and _demangled(symbol) else symbol


def _qualified_parts(mangled: str) -> list[str]:
    """A kernel is never a member or an operator, so its name is a run of length-prefixed words."""
    if not mangled.startswith("_Z"):
        return []
    nested = mangled.startswith("_ZN")
    parts: list[str] = []
    position = 3 if nested else 2
    while (match := _SOURCE_NAME.match(mangled, position)) and (nested or not parts):
        position = match.end() + int(match[1])
        if position > len(mangled) or position == match.end():
            return []
        parts.append(mangled[match.end() : position])
    return parts


@cache
def _cxx_runtime() -> tuple[Any, Any] | None:
    """Return the C++ library's demangler, and the function that frees what it returns."""
    for library in ("libstdc++.so.6", "libc++abi.dylib"):
        try:
            runtime = ctypes.CDLL(library)
            demangle, free = runtime["__cxa_demangle"], runtime["free"]
        except (OSError, AttributeError):
            continue
        demangle.restype = ctypes.c_void_p
        return demangle, free
    return None


def _demangled(mangled: str) -> str:
    if (runtime := _cxx_runtime()) is None:
        return ""
    demangle, free = runtime
    address = demangle(mangled.encode(errors="replace"), None, None, ctypes.byref(ctypes.c_int()))
    if not address:
        return ""
    text = ctypes.string_at(address).decode(errors="replace")
    free(ctypes.c_void_p(address))
    return text


def _last_group(signature: str) -> int:
    """Return where the bracket that ends `signature` opens."""
    depth = 0
    for index in reversed(range(len(signature))):
        depth += (signature[index] == ")") - (signature[index] == "(")
        if depth == 0:
            return index
    return 0


def _split(types: str) -> list[str]:
    parts, depth = [""], 0
    for character in types:
        depth += (character in "<([{") - (character in ">)]}")
        if character == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part]
