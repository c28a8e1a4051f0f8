"""This module gives the code of a snippet that CUDA compiles, with its macros expanded and no directive left."""

import re
from typing import NamedTuple

from smemcheck.backends.warp.native.cpp import arguments_at
from smemcheck.backends.warp.native.preprocessor import device_code

_DEFINITION = re.compile(r"\s*#\s*(define|undef)\s+(\w+)(?:\(([^)]*)\))?(.*)")
_NAME = re.compile(r"\b[A-Za-z_]\w*")
_CALL = re.compile(r"\s*\(")
_JUMP = re.compile(r"^\s*(?=(?:return|break|continue)\b)")
_HINT = re.compile(r"\bWP_PRAGMA_\w+|\b_Pragma\s*\([^)]*\)|\[\[[^\]]*\]\]")  # for the compiler alone
_LONGEST_EXPANSION = 1_000_000  # characters


class TooLong(Exception):
    """The macros expand without a useful end."""


class _Macro(NamedTuple):
    parameters: list[str] | None
    body: str


def expanded(snippet: str) -> str:
    """Both sides of an `#if` that depends on the build are kept, each of whose jumps may or may not be taken."""
    code, undecided = device_code(snippet.replace("\\\n", " "))
    doubtful = set(undecided.split("\n"))
    macros: dict[str, _Macro] = {}
    done: list[str] = []
    waiting: list[str] = []
    for line in code.split("\n"):
        if definition := _DEFINITION.match(line):
            done.append(_expand("\n".join(waiting), macros))
            waiting = []
            _define(macros, definition, is_sure=line not in doubtful)
        elif not line.lstrip().startswith("#"):
            waiting.append(_JUMP.sub("if (__undecided) ", line) if line in doubtful else line)
    return _HINT.sub("", "\n".join([*done, _expand("\n".join(waiting), macros)]))


def _define(macros: dict[str, _Macro], definition: re.Match[str], *, is_sure: bool) -> None:
    directive, name, listed, body = definition.groups()
    earlier = macros.pop(name, None)
    if directive == "undef":
        return
    if earlier is not None and not is_sure and earlier.body.split() != body.split():
        body = f"__undecided({earlier.body}, {body})"
    parameters = None if listed is None else [each.strip().replace("...", "__VA_ARGS__") for each in listed.split(",")]
    macros[name] = _Macro(parameters, body)


def _expand(text: str, macros: dict[str, _Macro]) -> str:
    parts, position, length = [], 0, 0
    while macros and (name := _NAME.search(text, position)):
        start, end = name.span()
        macro, call = macros.get(name[0]), _CALL.match(text, end)
        replacement = name[0]
        if macro is not None and (macro.parameters is None or call):
            body = macro.body
            if macro.parameters is not None and call:
                arguments, end = arguments_at(text, call.end() - 1)
                body = _substituted(macro, [_expand(each, macros) for each in arguments])
            replacement = _expand(body, {other: each for other, each in macros.items() if other != name[0]})
            length += len(replacement)
        if length > _LONGEST_EXPANSION:
            raise TooLong
        parts += [text[position:start], replacement]
        position = end
    return "".join([*parts, text[position:]])


def _substituted(macro: _Macro, arguments: list[str]) -> str:
    *leading, last = macro.parameters or [""]
    given = dict(zip(leading, arguments, strict=False)) | {last: ", ".join(arguments[len(leading) :])}
    return re.sub(r"\s*##\s*", "", _NAME.sub(lambda name: given.get(name[0], name[0]), macro.body))
