"""This module holds the line that ends every report."""

from collections import Counter

from smemcheck.model.report import Report
from smemcheck.report.grouping import by_line
from smemcheck.report.prose import counted


def summary(report: Report) -> str:
    counts = Counter(group.finding.severity for group in by_line(report.findings))
    found = [f"{count} {name}" if name == "unchecked" else counted(count, name) for name, count in counts.items()]
    coverage = report.coverage
    parts = [
        ", ".join(found) or "no findings",
        f"checked {coverage.checked} of {coverage.total} kernels that cooperate",
    ]
    if coverage.probed:
        parts[-1] += f", probed {coverage.probed} more"
    if coverage.executed:
        parts[-1] += f", executed {coverage.executed}"
    if coverage.accesses.total:
        parts.append(f"proved {coverage.accesses.proved:,} of {coverage.accesses.total:,} accesses in range")
    return "; ".join(parts)
