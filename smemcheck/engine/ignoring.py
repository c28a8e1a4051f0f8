"""This module writes a suppression comment for each finding, and keeps those that a new analysis confirms."""

import ast
import re
import tokenize
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from smemcheck.engine import fix
from smemcheck.engine.judge import Judged
from smemcheck.fixes.source import Source, Unfixable
from smemcheck.model.diagnostics import Diagnostic
from smemcheck.model.source import Span
from smemcheck.rules import invalid_launch, unchecked, unreached_kernel, unused_ignore, unused_setting
from smemcheck.support.paths import shown_path

# Which line these point at changes with the sizes and the target, so their comment goes on the kernel.
_ON_THE_KERNEL = (*fix.OF_A_WHOLE_KERNEL, invalid_launch.RULE.name, unchecked.RULE.name, unreached_kernel.RULE.name)
_OF_THE_SETUP = (unused_ignore.RULE.name, unused_setting.RULE.name)
_CUDA_SUFFIXES = (".cu", ".cuh", ".h", ".hpp")
_LIST = re.compile(r"(?:#|//)\s*smemcheck:\s*ignore\[([^\]]*)\]")
_MOST_ROUNDS = 4  # a finding can hide another on its line

Wanted = dict[int, dict[str, None]]  # the rules for each line of one file


class Ignored(NamedTuple):
    changes: dict[str, fix.Change]
    findings: int  # that they suppress
    judged: Judged  # the changed files
    obstacles: list[str]  # why findings are left


def add_ignores(analyse: Callable[[], Judged], refusal: Callable[[str], str]) -> Ignored:
    """`analyse` checks the same targets again on each call. `refusal` says why a file may not be changed, if so."""
    judged, count = analyse(), 0
    changes: dict[str, fix.Change] = {}
    obstacles: dict[str, None] = {}
    for _ in range(_MOST_ROUNDS):
        further = _changes_for(judged.diagnostics, changes, refusal, obstacles)
        if further == changes:
            break
        with fix.showing(further):
            after = analyse()
        # The comments move no line, so a finding is known by its place.
        before, left = set(map(_identity, judged.diagnostics)), set(map(_identity, after.diagnostics))
        if not before - left or any(rule in (unchecked.RULE.name, *_OF_THE_SETUP) for rule, *_ in left - before):
            obstacles["with further comments the code does not check as it did, so they were not written"] = None
            break
        changes, judged, count = further, after, count + len(before - left)
    return Ignored(changes, count, judged, list(obstacles))


def _identity(diagnostic: Diagnostic) -> tuple[str, str, str]:
    return diagnostic.rule, str(diagnostic.home), str(diagnostic.labels[0].span if diagnostic.labels else "")


def _changes_for(
    diagnostics: Sequence[Diagnostic],
    earlier: Mapping[str, fix.Change],
    refusal: Callable[[str], str],
    obstacles: dict[str, None],
) -> dict[str, fix.Change]:
    wanted: dict[str, Wanted] = {}
    for diagnostic in (each for each in diagnostics if each.rule not in _OF_THE_SETUP):
        reasons = {span: _obstacle_in(span.file, refusal) for span in _places_for(diagnostic)}
        if place := next((span for span, reason in reasons.items() if not reason), None):
            wanted.setdefault(str(Path(place.file).resolve()), {}).setdefault(place.line, {})[diagnostic.rule] = None
        else:
            obstacles[next(iter(reasons.values()), "a finding that belongs to no kernel has no line for one")] = None
    changes = dict(earlier)
    for file, lines in wanted.items():
        old, current = earlier.get(file) or (Path(file).read_bytes(),) * 2
        try:
            new = _in_python(file, current, lines) if file.endswith(".py") else _in_cuda(current, lines)
        except Unfixable as error:
            obstacles[f"{shown_path(file)}: {error}"] = None
            continue
        if new != old:
            changes[file] = fix.Change(old, new)
    return changes


def _places_for(diagnostic: Diagnostic) -> list[Span]:
    """Return where a comment would suppress it, the best first."""
    if not diagnostic.kernel_name:
        return []
    places = [*(label.span for label in diagnostic.labels[:1]), *filter(None, [diagnostic.home])]
    return [each for each in (places[::-1] if diagnostic.rule in _ON_THE_KERNEL else places) if each.line]


def _obstacle_in(file: str, refusal: Callable[[str], str]) -> str:
    if not file.endswith((".py", *_CUDA_SUFFIXES)) or not Path(file).is_file():
        return f"{shown_path(file)} is not a source file that takes comments"
    return refusal(file)


def _in_python(file: str, data: bytes, wanted: Wanted) -> bytes:
    source = Source.decoded(file, data)
    lines, tree = list(source.lines), ast.dump(source.tree)
    for statement, comments in _statements(source):
        listing = next((line for line, comment in comments.items() if _LIST.search(comment)), None)
        for line in filter(wanted.__contains__, statement):
            # A line that ends inside a string or in a backslash takes no comment, but the statement's last one does.
            at = listing or (line if line in comments else statement[-1])
            lines[at - 1] = _with_rules(lines[at - 1], list(wanted[line]), "#", within=comments[at])
            comments[at] = lines[at - 1].rstrip()
    edited = Source(file, "".join(lines), source.encoding)
    if ast.dump(edited.tree) != tree:
        raise Unfixable("a comment would change what the file means")
    return edited.encoded()


def _statements(source: Source) -> Iterator[tuple[range, dict[int, str]]]:
    """Yield the lines of each statement, and the comment so far on each of them that can end in one."""
    first, comments = None, dict[int, str]()
    plain = (f"{line.rstrip(chr(13) + chr(10))}\n" for line in source.lines)
    for token in tokenize.generate_tokens(plain.__next__):
        line = token.start[0]
        if token.type == tokenize.COMMENT and first is not None:
            comments[line] = token.string
        elif token.type in (tokenize.NL, tokenize.NEWLINE) and first is not None:
            comments.setdefault(line, "")
            if token.type == tokenize.NEWLINE:
                yield range(first, line + 1), comments
                first, comments = None, {}
        elif token.type not in (tokenize.COMMENT, tokenize.NL, tokenize.INDENT, tokenize.DEDENT):
            first = first or line


def _in_cuda(data: bytes, wanted: Wanted) -> bytes:
    lines = [each.decode("latin-1") for each in data.splitlines(keepends=True)]  # which keeps every byte
    if b"\0" in data or b'R"' in data or any(lines[line - 1].rstrip().endswith("\\") for line in wanted):
        raise Unfixable("a comment could land inside a macro, a raw string or a wide character")
    for line, rules in wanted.items():
        lines[line - 1] = _with_rules(lines[line - 1], list(rules), "//", within=lines[line - 1])
    return "".join(lines).encode("latin-1")


def _with_rules(line: str, rules: Sequence[str], marker: str, *, within: str) -> str:
    """Extend the list that the part `within` has, or else add one after whatever comment the line ends in."""
    if found := _LIST.search(within):
        listed = list(filter(None, map(str.strip, found[1].split(","))))
        if set(rules) <= set(listed):
            return line
        before, _, after = line.rpartition(found[0])
        return f"{before}{found[0].partition('[')[0]}[{', '.join(dict.fromkeys([*listed, *rules]))}]{after}"
    code = line.rstrip("\r\n")
    return f"{code.rstrip(' ')}  {marker} smemcheck: ignore[{', '.join(rules)}]{line[len(code) :]}"
