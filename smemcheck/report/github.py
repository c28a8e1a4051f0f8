"""This module renders the report as GitHub Actions workflow commands, which annotate a pull request."""

from smemcheck.model.report import Report
from smemcheck.report.grouping import Group, by_line
from smemcheck.report.repository import Repository
from smemcheck.report.summary import summary


def github_report(report: Report) -> str:
    repository = Repository.around_here()
    lines = [_annotation(group, repository) for group in by_line(report.findings)]
    for note in report.notes:
        lines.append(_command("notice", {"file": repository.path(note.file), "line": note.line}, note.message))
    return "".join(f"{line}\n" for line in (*lines, summary(report)))


def _annotation(group: Group, repository: Repository) -> str:
    finding = group.finding
    lines = [finding.message]
    lines += [f"{repository.path(each.file)}:{each.line}: {each.message}" for each in finding.related if each.message]
    lines += group.remarks
    properties: dict[str, str | int] = {"title": f"smemcheck {finding.rule}"}
    if place := repository.anchor(finding):
        properties = {"file": repository.path(place.file), "line": place.line, **properties}
    return _command("warning" if finding.severity == "warning" else "error", properties, "\n".join(lines))


def _command(level: str, properties: dict[str, str | int], text: str) -> str:
    given = {
        name: _escaped(str(value)).replace(":", "%3A").replace(",", "%2C")
        for name, value in properties.items()
        if value
    }
    return f"::{level} {','.join(f'{name}={value}' for name, value in given.items())}::{_escaped(text)}"


def _escaped(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
