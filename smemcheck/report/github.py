"""The report as GitHub Actions workflow commands, which annotate a pull request."""

from smemcheck.core.findings import Finding, Report
from smemcheck.report.text import summary


def github_report(report: Report) -> str:
    notes = [_command("notice", {"file": note.file, "line": note.line}, note.message) for note in report.notes]
    return "".join(f"{line}\n" for line in (*map(_annotation, report.findings), *notes, summary(report)))


def _annotation(finding: Finding) -> str:
    related = [f"{place.file}:{place.line}: {place.message}" for place in finding.related if place.message]
    text = "\n".join([finding.message, *related, *[f"help: {finding.help}"] * bool(finding.help)])
    properties = {"file": finding.file, "line": finding.line, "title": f"smemcheck {finding.rule}"}
    return _command("warning" if finding.severity == "warning" else "error", properties, text)


def _command(level: str, properties: dict[str, str | int | None], text: str) -> str:
    given = {
        name: _escaped(str(value)).replace(":", "%3A").replace(",", "%2C")
        for name, value in properties.items()
        if value
    }
    return f"::{level} {','.join(f'{name}={value}' for name, value in given.items())}::{_escaped(text)}"


def _escaped(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
