"""This module renders the report as JSON."""

import json

import msgspec

from smemcheck.model.report import Report


def json_report(report: Report, **extra: object) -> str:
    document = {**msgspec.structs.asdict(report), **extra}
    try:
        return msgspec.json.format(msgspec.json.encode(document), indent=2).decode() + "\n"
    except UnicodeEncodeError:  # a file name that is not UTF-8, which only the slower encoder can escape
        return json.dumps(msgspec.to_builtins(document), indent=2) + "\n"
