"""This module renders the report as SARIF 2.1.0, for code scanning."""

import json
import os
import pathlib
import urllib.parse
from collections.abc import Mapping
from typing import Any

import smemcheck
from smemcheck.model.diagnostics import Fix
from smemcheck.model.report import Place, Report
from smemcheck.report.grouping import Group, by_line
from smemcheck.report.prose import clipped
from smemcheck.report.repository import Repository, whole_line
from smemcheck.report.summary import summary

Json = dict[str, Any]


def sarif_report(report: Report, explanations: Mapping[str, str], project_file: str) -> str:
    """GitHub refuses a file in which one result has no location, so `project_file` takes those that have none."""
    writer = _Writer(list(explanations), project_file)
    rules = [_rule(name, text) for name, text in explanations.items()]
    notes = [
        {"level": "note", "message": _message(each.message), "locations": [writer.location(each)]}
        for each in report.notes
    ]
    invocation = {
        "executionSuccessful": _has_results(report),
        "toolExecutionNotifications": [*notes, {"level": "note", "message": _message(summary(report))}],
    }
    run = {
        "tool": {"driver": {"name": "smemcheck", "version": smemcheck.__version__, "rules": rules}},
        "invocations": [invocation],
        "columnKind": "unicodeCodePoints",
        "results": [writer.result(group) for group in by_line(report.findings)],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _has_results(report: Report) -> bool:
    """Tell whether the analysis itself worked. What it could not check is a result, unless that is everything."""
    unchecked = {(each.file, each.line) for each in report.findings if each.severity == "unchecked"}
    is_any_checked = any((row.file, row.line) not in unchecked for row in report.kernels)
    return not unchecked or is_any_checked or any(each.severity == "error" for each in report.findings)


def _rule(name: str, explanation: str) -> Json:
    """GitHub shows `help` beside a result, and takes descriptions of at most 1,024 characters."""
    return {
        "id": name,
        "shortDescription": _message(explanation.partition("\n")[0]),
        "fullDescription": _message(clipped(explanation, 1000)),
        "help": _message(explanation),
    }


class _Writer:
    def __init__(self, rule_names: list[str], project_file: str) -> None:
        self._rule_names, self._project_file = rule_names, project_file
        self._repository = Repository.around_here()

    def result(self, group: Group) -> Json:
        finding = group.finding
        places = list(finding.related)
        if finding.faulty_place and finding.kernel and finding.file and finding.line:
            places.append(whole_line(finding.file, finding.line))
        related = [
            {"id": number, "message": _message(place.message or "here"), **self.location(place)}
            for number, place in enumerate(places)
        ]
        result = {
            "ruleId": finding.rule,
            "ruleIndex": self._rule_names.index(finding.rule),
            "level": "warning" if finding.severity == "warning" else "error",
            "message": _message("\n".join([finding.message, *group.remarks])),
            "locations": [self.location(self._repository.anchor(finding) or whole_line(self._project_file, 1))],
            "relatedLocations": related,
        }
        if finding.fix:
            result["fixes"] = [self._fix(finding.fix, finding.help or finding.message)]
        return result

    def location(self, place: Place) -> Json:
        region = {"startLine": max(1, place.line)}
        if place.end_column > place.column:
            region |= {"startColumn": place.column, "endColumn": place.end_column}
        return {"physicalLocation": {"artifactLocation": self._artifact(place.file), "region": region}}

    def _fix(self, fix: Fix, description: str) -> Json:
        by_file: dict[str, list[Json]] = {}
        for edit in fix.edits:
            region = {
                "startLine": edit.line,
                "startColumn": edit.column,
                "endLine": edit.end_line,
                "endColumn": edit.end_column,
            }
            replacement = {"deletedRegion": region, "insertedContent": {"text": edit.text}}
            by_file.setdefault(edit.file, []).append(replacement)
        changes = [{"artifactLocation": self._artifact(file), "replacements": each} for file, each in by_file.items()]
        return {"description": _message(description), "artifactChanges": changes, "properties": {"safe": fix.safe}}

    def _artifact(self, file: str) -> Json:
        path = self._repository.path(file)
        return {"uri": pathlib.Path(path).as_uri() if os.path.isabs(path) else urllib.parse.quote(os.fsencode(path))}


def _message(text: str) -> dict[str, str]:
    # Single braces would be read as placeholders, and `[text](1)` as a link.
    return {"text": text.replace("{", "{{").replace("}", "}}").replace("](", "\\](")}
