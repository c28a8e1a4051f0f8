"""Turns each `__shared__` declaration into a reference to memory that the runtime provides."""

import re
from collections.abc import Iterator

from smemcheck.backends.warp.native.cpp import code_only

_ALIGNMENT = r"(?:alignas|__align__|__attribute__)\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
_START = re.compile(rf"(?:(?:\b(?:extern|static|volatile|__device__)|{_ALIGNMENT})\s+)*\b__shared__\b")
# The runtime aligns every variable to a page.
_DROPPED = re.compile(rf"\b(?:extern|static|__device__)\b|{_ALIGNMENT}")
_NAME = re.compile(r"(\w+)\s*(?:\[.*)?$", re.DOTALL)


def rewrite_shared(text: str) -> str:
    """A declaration becomes a typedef, so that C++ itself works out each declarator's type. No line moves."""
    code, parts, position = code_only(text), [], 0
    for start in _START.finditer(code) if "__shared__" in code else ():
        pieces = list(_declarators(code, start.start()))
        is_directive = code[: start.start()].rpartition("\n")[2].lstrip().startswith("#")
        names = [_NAME.search(_DROPPED.sub("", piece)) for piece in pieces]
        if is_directive or start.start() < position or not names or not all(names):
            continue  # the compiler refuses what is left
        typedefs, references = [], []
        for found in filter(None, names):
            name, kind = found[1], f"smemcheck_type_of_{found[1]}"
            typedefs.append(found.string[: found.start(1)] + kind + found.string[found.end(1) :])
            memory = (
                f"dynamic_shared<{kind}>()"
                if "extern" in start[0]
                else f'static_shared<{kind}>("{name}", SMEMCHECK_IS_USERS)'
            )
            references.append(f" static {kind}& {name} = smemcheck::{memory};")
        parts += [text[position : start.start()], ",".join(typedefs).replace("__shared__", "typedef"), ";", *references]
        position = start.start() + len(",".join(pieces)) + 1
    return "".join(parts) + text[position:]


def _declarators(code: str, start: int) -> Iterator[str]:
    """Split a declaration at its outer commas. Nothing comes of one that has no end."""
    pieces, brackets, angles = [], 0, 0
    for position in range(start, len(code)):
        character = code[position]
        brackets += (character in "([{") - (character in ")]}")
        if brackets == 0:
            angles += (character == "<") - (character == ">")
            if character == ";" or (character == "," and angles == 0):
                pieces.append(code[start:position])
                start = position + 1
            if character == ";":
                yield from pieces
                return
