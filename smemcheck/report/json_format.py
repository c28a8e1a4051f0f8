"""The report as JSON."""

import msgspec

from smemcheck.core.findings import Report


def json_report(report: Report, **extra: object) -> str:
    document = {**msgspec.structs.asdict(report), **extra}
    return msgspec.json.format(msgspec.json.encode(document), indent=2).decode() + "\n"
