"""This module holds the rules' documentation, as Markdown that reads well in a terminal too."""

from collections.abc import Iterable

from smemcheck.report.tables import table
from smemcheck.rule_support.rule import Rule

_LANGUAGES = {"py": "python", "cu": "cuda", "toml": "toml"}


def rule_list(rules: Iterable[Rule]) -> str:
    rows = [(rule.name, rule.severity, rule.summary) for rule in rules]
    return table(("rule", "severity", "what it finds"), rows) + "\n\n`smemcheck rule NAME` explains one.\n"


def rule_page(rule: Rule) -> str:
    example = rule.example
    parts = [f"# {rule.name} ({rule.severity})", rule.explanation.strip(), "## Example"]
    if example.configuration:
        parts += ["With this in pyproject.toml:", _code(example.configuration, "pyproject.toml")]
    parts += [f"`{example.command}` reports this {example.file}:", _code(example.faulty, example.file)]
    parts += ["Fixed:", _code(example.fixed, example.file)]
    return "\n\n".join(parts) + "\n"


def _code(text: str, file: str) -> str:
    language = _LANGUAGES.get(file.rpartition(".")[2], "")
    return f"```{language}\n{text.strip()}\n```"
