"""This module runs the preprocessor on a snippet. Each line stays where it is, and no comment or directive is left."""

import re
from typing import NamedTuple

from smemcheck.backends.warp.native.cpp import arguments_at, code_only, without_comments
from smemcheck.backends.warp.native.syntax import evaluate

_DIRECTIVE = re.compile(r"\s*#\s*(\w*)(.*)")
_DEFINITION = re.compile(r"\s*(\w+)(?:\(([^)]*)\))?(.*)")
_DEFINED = re.compile(r"\bdefined\s*(?:\(\s*(\w+)\s*\)|(\w+))")
_NAME = re.compile(r"\b[A-Za-z_]\w*")
_CALL = re.compile(r"\s*\(")
_ALIGNED = re.compile(r"__attribute__\s*\(\(\s*aligned\s*(\([^()]*\))\s*\)\)")
_HINT = re.compile(r"\bWP_PRAGMA_\w+|\b_Pragma\s*\([^)]*\)|\[\[[\w:]+\]\]")  # for the compiler alone
_LONGEST_EXPANSION = 1_000_000  # characters
_ALWAYS = {"__align__": "alignas", "__restrict__": "", "__restrict": "", "__forceinline__": "", "__device__": ""}
_ALWAYS |= {"__host__": "", "CUDA_CALLABLE": "", "__asm__": "asm", "__asm": "asm", "__volatile__": "volatile"}
_ON_CUDA = ("__CUDA_ARCH__", "__CUDACC__", "__CUDACC_RTC__")
_OF_THE_BUILD = ("WP_", "_", "NDEBUG")  # Warp or the compiler may define these


class TooLong(Exception):
    """The macros expand without a useful end."""


class Target(NamedTuple):
    arch: int | None  # None for the CPU
    block_dim: int
    preamble: str = ""


class Preprocessed(NamedTuple):
    code: str
    doubtful: str  # the lines that were dropped by an `#if` which depends on the build


class _Macro(NamedTuple):
    parameters: list[str] | None
    body: str


class _Conditional(NamedTuple):
    is_taken: bool
    is_over: bool  # a branch was taken, or all of it is dropped
    is_doubtful: bool


def preprocess(snippet: str, target: Target) -> Preprocessed:
    preprocessor = _Preprocessor(target)
    preprocessor.run(target.preamble)
    preprocessor.doubtful.clear()
    code = _HINT.sub("", _ALIGNED.sub(r"alignas\1", preprocessor.run(snippet)))
    return Preprocessed(code, "\n".join(preprocessor.doubtful))


class _Preprocessor:
    def __init__(self, target: Target) -> None:
        self._target, self._has_header = target, False
        self._macros = {name: _Macro(None, body) for name, body in _ALWAYS.items()}
        if target.arch is not None:
            self._macros |= dict.fromkeys(_ON_CUDA, _Macro(None, "1"))
            self._macros["__CUDA_ARCH__"] = _Macro(None, str(target.arch * 10))
        self._open: list[_Conditional] = []
        self.doubtful: list[str] = []

    def run(self, text: str) -> str:
        done: list[str] = []
        waiting: list[str] = []
        for joined in re.split(r"(?<!\\)\n", without_comments(text)):
            line, breaks = joined.replace("\\\n", " "), "\n" * (joined.count("\n") + 1)
            is_live = all(each.is_taken for each in self._open)
            if directive := _DIRECTIVE.match(line):
                done.append(_expand("".join(waiting), self._macros))
                waiting.clear()
                self._follow(directive[1], directive[2], is_live=is_live)
            if not is_live and all(each.is_taken or each.is_doubtful for each in self._open):
                self.doubtful.append(line)
            waiting.append(line + breaks if is_live and not directive else breaks)
        return "".join([*done, _expand("".join(waiting), self._macros)])

    def _follow(self, directive: str, text: str, *, is_live: bool) -> None:
        if directive in ("if", "ifdef", "ifndef"):
            self._open.append(_Conditional(False, not is_live, False))
            text = {"ifdef": "defined ", "ifndef": "!defined "}.get(directive, "") + text
        if directive in ("if", "ifdef", "ifndef", "elif", "else") and self._open:
            _, is_over, was_doubtful = self._open.pop()
            holds, is_doubtful = (False, False) if is_over else self._test("1" if directive == "else" else text)
            self._open.append(_Conditional(holds, is_over or holds, was_doubtful or is_doubtful))
        elif directive == "endif":
            del self._open[-1:]
        elif is_live and directive == "include":
            self._has_header = True
        elif is_live and directive in ("define", "undef") and (definition := _DEFINITION.match(text)):
            name, listed, body = definition.groups()
            self._macros.pop(name, None)
            if directive == "define":
                names = None if listed is None else listed.replace("...", "__VA_ARGS__").replace(" ", "").split(",")
                self._macros[name] = _Macro(names, body.strip())

    def _test(self, condition: str) -> tuple[bool, bool]:
        """Return whether it holds, and whether that is a guess. A name that nothing here defines is taken to be 0."""
        undefined: list[str] = []

        def value_of(name: str) -> int:
            if name == "WP_TILE_BLOCK_DIM":
                return self._target.block_dim
            undefined.extend([name] * (name not in self._macros and name not in _ON_CUDA))
            return name in self._macros

        plain = _DEFINED.sub(lambda found: "1" if value_of(found[1] or found[2]) else "0", condition)
        plain = _expand(plain, self._macros).strip()
        value = int(plain) if plain in ("0", "1") else evaluate(plain, value_of)
        return bool(value), value is None or any(
            self._has_header or name.startswith(_OF_THE_BUILD) for name in undefined
        )


def _expand(text: str, macros: dict[str, _Macro]) -> str:
    if macros.keys().isdisjoint(_NAME.findall(text)):
        return text
    code, parts, position, length = code_only(text), [], 0, 0
    for name in _NAME.finditer(code):
        (start, end), macro = name.span(), macros.get(name[0])
        if macro is None or start < position:
            continue
        body = macro.body
        if macro.parameters is not None:
            if not (call := _CALL.match(code, end)):
                continue
            arguments, end = arguments_at(text, call.end() - 1)
            body = _substituted(macro, [_expand(each, macros) for each in arguments])
        replacement = _expand(body, {other: each for other, each in macros.items() if other != name[0]})
        length += len(replacement)
        if length > _LONGEST_EXPANSION:
            raise TooLong
        parts += [text[position:start], replacement.replace("\n", " "), "\n" * text.count("\n", start, end)]
        position = end
    return "".join([*parts, text[position:]])


def _substituted(macro: _Macro, arguments: list[str]) -> str:
    *leading, last = macro.parameters or [""]
    given = dict(zip(leading, arguments, strict=False)) | {last: ", ".join(arguments[len(leading) :])}
    quoted = re.sub(r"(?<!#)#\s*(\w+)", r'"\1"', macro.body)
    return re.sub(r"\s*##\s*", "", _NAME.sub(lambda name: given.get(name[0], name[0]), quoted))
