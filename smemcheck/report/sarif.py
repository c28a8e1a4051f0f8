"""The report as SARIF 2.1.0, for code scanning."""

import json
import os
import pathlib
import urllib.parse
from collections.abc import Mapping
from typing import Any

import smemcheck
from smemcheck.core.findings import Finding, Report
from smemcheck.report.text import summary


def sarif_report(report: Report, explanations: Mapping[str, str]) -> str:
    rules = [
        {"id": name, "shortDescription": {"text": text.partition("\n")[0]}, "fullDescription": {"text": text}}
        for name, text in explanations.items()
    ]
    notes = [
        {"level": "note", "message": _message(f"{each.file}:{each.line}: {each.message}")} for each in report.notes
    ]
    invocation = {
        "executionSuccessful": all(finding.severity != "unchecked" for finding in report.findings),
        "toolExecutionNotifications": [*notes, {"level": "note", "message": _message(summary(report))}],
    }
    run = {
        "tool": {"driver": {"name": "smemcheck", "version": smemcheck.__version__, "rules": rules}},
        "invocations": [invocation],
        "columnKind": "unicodeCodePoints",
        "results": [_result(finding, list(explanations)) for finding in report.findings],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _result(finding: Finding, rule_names: list[str]) -> dict[str, Any]:
    related = [
        {"id": number, "message": _message(place.message or "here")}
        | _location(place.file, startLine=place.line, startColumn=place.column, endColumn=place.end_column)
        for number, place in enumerate(finding.related)
    ]
    return {
        "ruleId": finding.rule,
        "ruleIndex": rule_names.index(finding.rule),
        "level": "warning" if finding.severity == "warning" else "error",
        "message": _message(finding.message + (f"\nhelp: {finding.help}" if finding.help else "")),
        "locations": [_location(finding.file, startLine=finding.line or 1)] if finding.file else [],
        "relatedLocations": related,
    }


def _message(text: str) -> dict[str, str]:
    # Single braces would be read as placeholders, and `[text](1)` as a link.
    return {"text": text.replace("{", "{{").replace("}", "}}").replace("](", "\\](")}


def _location(file: str, **region: int) -> dict[str, Any]:
    uri = pathlib.Path(file).as_uri() if os.path.isabs(file) else urllib.parse.quote(file)
    return {
        "physicalLocation": {
            "artifactLocation": {"uri": uri},
            "region": {**region, "startLine": max(1, region["startLine"])},
        }
    }
