"""This module splits C++ into statements, and rewrites those that stand for plainer ones."""

import re

from smemcheck.backends.warp.native.cpp import arguments_at

KEYWORD = re.compile(r"\s*(?:(if|for|while|switch)\s*(?:constexpr\s*)?\(|(\{)|(do)\b)")
_LABEL = re.compile(r"\s*(?:case\b[^;]*?|\w+\s*):(?!:)")
JUMPS = "__jumps "  # marks the statements from a `goto` to its label
_BRACKET_OR_END = re.compile(r"[;({\[]")
ELSE = re.compile(r"\s*else\b")


class NotUnderstood(Exception):
    pass


def split(code: str) -> list[str]:
    """Those from a `goto` to its label are given as one."""
    found, position, length = [], 0, len(code.rstrip())
    while position < length:
        start, position = position, end_of_statement(code, position)
        found.append(code[start:position].strip())
    is_joined = [False] * len(found)  # with the one before it
    for at, statement in enumerate(found):
        if label := _LABEL.match(statement):
            jump = re.compile(rf"\bgoto\s+{re.escape(label[0].rstrip(': '))}\b")
            involved = [at, *(place for place, each in enumerate(found) if jump.search(each))]
            for place in range(min(involved), max(involved)):
                is_joined[place + 1] = True
    statements: list[str] = []
    for statement, joins in zip(found, is_joined, strict=True):
        statements.append(f"{JUMPS}{statements.pop().removeprefix(JUMPS)} {statement}" if joins else statement)
    return statements


def end_of_statement(code: str, start: int) -> int:
    """A label is a statement of its own."""
    keyword = KEYWORD.match(code, start)
    if keyword is None:
        if label := _LABEL.match(code, start):
            return label.end()
        while found := _BRACKET_OR_END.search(code, start):
            if found[0] == ";":
                return found.end()
            start = arguments_at(code, found.start())[1]
        raise NotUnderstood
    if keyword[3]:  # the body, and then `while (...);`
        return end_of_statement(code, end_of_statement(code, keyword.end()))
    end = arguments_at(code, keyword.end() - 1)[1]
    if keyword[2]:
        return end
    end = end_of_statement(code, end)
    otherwise = ELSE.match(code, end) if keyword[1] == "if" else None
    return end_of_statement(code, otherwise.end()) if otherwise else end


def switch_as_loop(value: str, body: str) -> str | None:
    """A loop of one iteration, so that `break` keeps its meaning. None where `continue` would lose its own."""
    if re.search(r"\bcontinue\b", body) or not body.lstrip().startswith("{"):
        return None
    statements = split(body.strip()[1:-1])
    cases = {each: f"__value == ({each[4:-1]})" for each in statements if re.match(r"case\b", each)}
    parts = ["{"]
    for statement in statements:
        if statement in cases or re.match(r"default\b", statement):
            test = cases.get(statement) or f"!({' || '.join(cases.values()) or 0})"
            statement = f"}} if ({test}) __entered = 1; if (__entered) {{"
        parts.append(statement)
    once = "for (int __once = 0; __once < 1; ++__once)"
    return f"int __value = {value}; int __entered = 0; {once} {{ {' '.join(parts)} }} }}"


def lambda_as_block(definition: str) -> tuple[list[str], str] | None:
    """Its parameters' names, and its body with no `return`. None if one may come before the body's end."""
    rest = definition[arguments_at(definition, definition.index("["))[1] :].lstrip()
    parameters, end = arguments_at(rest, 0) if rest.startswith("(") else ([], 0)
    if (start := rest.find("{", end)) < 0:
        return None
    statements = split(rest[start + 1 : arguments_at(rest, start)[1] - 1])
    body = " ".join([*statements[:-1], *(re.sub(r"^return\b", "", each) for each in statements[-1:])])
    names = [words[-1] for each in parameters if (words := re.findall(r"\w+", each.partition("=")[0]))]
    return None if re.search(r"\breturn\b", body) else (names, body)
