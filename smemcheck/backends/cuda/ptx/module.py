"""This module holds the outline of a PTX file: its target, variables and functions.

Bodies stay text until something needs them.
"""

import codecs
import math
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from smemcheck.backends.cuda.ptx.declarations import Variable, declared, integer
from smemcheck.support.errors import CannotCheck

_COMMENT = re.compile(r'"(?:[^"\\\n]|\\.)*"|//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)')
_HEADER = re.compile(
    r"\s*\.version\s+\d+\.\d+\s+\.target\s+(?:\w+\s*,\s*)*?(?:sm|compute)_(\d{2,3}[af]?)\b(?:\s*,\s*\w+)*"
)
_NAME = r"[A-Za-z_$%][\w$]*"
_BEFORE_SPACE = r"(?:\.(?:visible|extern|weak|common|align\s+\w+)\s*)*"  # directives need no blank between them
_ITEM = re.compile(
    rf"""\s*(?:
      (?P<end>\Z)
    | \.file\s+(?P<number>\d{{1,9}})\s+(?P<path>(?:"(?:[^"\\\n]|\\.)*"[ \t]*)+)(?:,\s*\w+)*
    | (?:\.address_size\s+\d+ | \.section\s+[\w.$]+\s*\{{[^}}]*\}} | @@DWARF[^\n]* | \.pragma[^;]*; | ;)
    | \.alias\s+(?P<alias>{_NAME})\s*,\s*(?P<aliased>{_NAME})\s*;
    | (?P<linkage>(?:\.(?:visible|extern|weak)\s*)*)\.(?P<kind>entry|func)\b\s*(?:\.attribute\s*\([^)]*\)+\s*)?
      (?:\((?P<results>[^)]*)\)\s*)?(?P<name>{_NAME})\s*(?:\((?P<parameters>[^)]*)\))?
      (?P<tuning>(?:\.pragma[^;]*;|[^{{;()])*+)(?P<opener>[{{;])
    | (?P<variable>{_BEFORE_SPACE}\.(?:global|const|shared|local|tex)\b[^;]*);
    )""",
    re.VERBOSE,
)
_SYMBOL = re.compile(r"[\s,\[({]([A-Za-z_$][\w$]*+)(?!\.)")
_FEW_NAMES = 16  # searching for each is then faster than listing every word
_STORAGE = re.compile(rf"(?=\.)(?<![\w$%.]){_BEFORE_SPACE}\.(?:shared|local)\b[^;]*")  # not the tail of an opcode


@dataclass(eq=False)
class Function:
    name: str
    is_kernel: bool
    parameters: list[Variable]
    results: list[Variable]
    line: int
    body_line: int
    text: str  # between the braces, with no comments
    block_shape: tuple[int, ...]  # from `.reqntid`; empty where the launch is free to choose
    most_threads: int | None  # from `.maxntid`

    def mentions(self, names: Collection[str]) -> set[str]:
        """Return those of the names that the body uses."""
        if len(names) > _FEW_NAMES:
            return {symbol for symbol in _SYMBOL.findall(self.text) if symbol in names}
        return {name for name in names if name in self.text and _whole_word(name).search(self.text)}

    @cached_property
    def variables(self) -> list[Variable]:
        """Return the shared and local variables that the body declares."""
        return [variable for text in _STORAGE.findall(self.text) for variable in declared(text)]


@dataclass
class Module:
    target: str
    from_triton: bool
    is_debug: bool  # built with -G
    files: dict[int, str] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=dict)
    functions: dict[str, Function] = field(default_factory=dict)
    external: set[str] = field(default_factory=set)  # functions whose code is in another file
    tables: dict[str, frozenset[str]] = field(default_factory=dict)  # the names in each variable's initial value

    @property
    def arch(self) -> int:
        return int(self.target[3:].rstrip("af"))

    @cached_property
    def kernels(self) -> list[Function]:
        return [function for function in self.functions.values() if function.is_kernel]

    @cached_property
    def shared(self) -> dict[str, Variable]:
        return {name: variable for name, variable in self.variables.items() if variable.space == "shared"}

    @cached_property
    def dynamic_aligns(self) -> set[int]:
        return {variable.align for variable in self.shared.values() if variable.is_dynamic}


@lru_cache(maxsize=64)
def _whole_word(name: str) -> re.Pattern[str]:
    return re.compile(rf"{re.escape(name)}(?![\w$.])(?<![\w$%.:]{re.escape(name)})")


def decode(data: bytes) -> str:
    """Return file contents as text with plain newlines. PTX saved from a C string ends in a NUL."""
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16", "replace") if wide else data.decode("utf-8-sig", "replace")
    return text.replace("\r\n", "\n").rstrip("\0")


def read_module(source: str) -> Module:
    """Raise CannotCheck, and nothing else, for text that is not whole PTX."""
    text = _COMMENT.sub(_blanked, source)
    header = _HEADER.match(text)
    if header is None:
        raise CannotCheck(_why_not_ptx(source))
    from_triton = "LLVM NVPTX Back-End" in source[:200] and ".reqntid" in text
    # Older Tritons write `debug` too, for line information alone.
    module = Module(f"sm_{header[1]}", from_triton, is_debug="debug" in header[0] and not from_triton)
    promised: list[str] = []
    position = header.end()
    counted, line = 0, 1
    while (item := _ITEM.match(text, position)) is None or item["end"] is None:
        start = item.start("linkage") if item and item["kind"] else _next_word(text, position)
        counted, line = start, line + text.count("\n", counted, start)
        if item is None:
            excerpt = text[start : start + 60].partition("\n")[0].strip()
            raise CannotCheck(f"the PTX is cut short or damaged at line {line}: {excerpt!r}")
        position = item.end()
        if item["number"]:
            module.files[int(item["number"])] = _path(item["path"])
        elif item["variable"]:
            declaration, _, initial = item["variable"].partition("=")
            for variable in declared(declaration):
                module.variables[variable.name] = variable
                module.tables[variable.name] = frozenset(_SYMBOL.findall(" " + initial))
        elif item["alias"] and item["aliased"] in module.functions:
            module.functions[item["alias"]] = module.functions[item["aliased"]]
        elif item["opener"] == "{":
            end = _closing_brace(text, position)
            if end is None:
                raise CannotCheck(f"the PTX is cut short: the function that starts at line {line} does not end")
            module.functions[item["name"]] = _function(item, line, text[position:end])
            position = end + 1
        elif item["opener"] and "extern" in item["linkage"]:
            module.external.add(item["name"])
        elif item["opener"]:
            promised.append(item["name"])
    module.external -= module.functions.keys()
    _require_whole(module, promised, text, is_generated="Generated by" in source[:200])
    return module


def _blanked(match: re.Match[str]) -> str:
    """Return a comment as white space that keeps the line numbers."""
    found = match[0]
    return found if found[0] == '"' else "\n" * found.count("\n") or " "


def _next_word(text: str, position: int) -> int:
    while position < len(text) and text[position].isspace():
        position += 1
    return position


def _why_not_ptx(source: str) -> str:
    if not source.strip():
        return "the file is empty, so it is not PTX"
    if source.startswith("\x7fELF"):
        return "this is a compiled binary, not PTX text"
    return "this is not PTX, or it is cut short: it does not start with `.version` and `.target`"


def _path(quoted: str) -> str:
    """Return the path of a `.file`, which may come as a folder and a name, with C escapes."""

    def unescaped(match: re.Match[bytes]) -> bytes:
        return bytes([int(match[1], 8)]) if match[1] else match[2]

    parts = re.findall(rb'"((?:[^"\\]|\\.)*)"', quoted.encode(errors="replace"))
    joined = parts[-1] if parts[-1].startswith(b"/") else b"/".join(parts)
    return re.sub(rb'\\(?:([0-3][0-7]{2})|([\\"]))', unescaped, joined).decode(errors="replace").replace("\0", "")


def _closing_brace(text: str, position: int) -> int | None:
    depth = 1
    while (closing := text.find("}", position)) >= 0:
        depth += text.count("{", position, closing) - 1
        if depth == 0:
            return closing
        position = closing + 1
    return None


def _function(item: re.Match[str], line: int, body: str) -> Function:
    def listed(text: str | None) -> list[Variable]:
        return [variable for part in (text or "").split(",") if part.strip() for variable in declared(part)]

    def extents(directive: str) -> tuple[int, ...]:
        found = re.search(rf"\.{directive}\s+([\w\s,]+)", item["tuning"])
        return tuple(filter(None, map(integer, re.findall(r"\w+", found[1])))) if found else ()

    return Function(
        name=item["name"],
        is_kernel=item["kind"] == "entry",
        parameters=listed(item["parameters"]),
        results=listed(item["results"]),
        line=line,
        body_line=line + item.string.count("\n", item.start("linkage"), item.end()),
        text=body,
        block_shape=(*extents("reqntid"), 1, 1)[:3] if extents("reqntid") else (),
        most_threads=math.prod(extents("maxntid")) if extents("maxntid") else None,
    )


def _require_whole(module: Module, promised: list[str], text: str, is_generated: bool) -> None:
    """A file that is cut between two functions still parses, but it lacks what its earlier part refers to."""
    if missing := [name for name in promised if name not in module.functions]:
        raise CannotCheck(f"the PTX is cut short: `{missing[0][:80]}` is declared and never defined")
    if is_generated and not module.files and re.search(r"\.loc\s+\d", text):
        raise CannotCheck("the PTX is cut short: it has line information, but not the `.file` list that ends it")
