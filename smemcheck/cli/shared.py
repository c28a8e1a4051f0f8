"""This module holds what the commands have in common: output and the exit status."""

import os
import sys
from argparse import Namespace

from smemcheck.config.project import Project
from smemcheck.model.report import Report
from smemcheck.support.errors import UsageError
from smemcheck.support.files import write_atomically

_SOURCE_SUFFIXES = (".py", ".ipynb", ".cu", ".cuh", ".h", ".hpp", ".cpp", ".ptx", ".toml", "compile_commands.json")


def refuse_bad_output(path: str, project: Project) -> None:
    """Refuse a bad path before the work, and not after it."""
    is_baseline = project.config.baseline and os.path.realpath(path) == os.path.realpath(
        project.path(project.config.baseline)
    )
    if is_baseline or (os.path.exists(path) and os.path.realpath(path).endswith(_SOURCE_SUFFIXES)):
        raise UsageError(f"refusing to overwrite {path} with a report")
    if os.path.isdir(path):
        raise UsageError(f"cannot write {path}: it is a folder")
    if not os.path.isdir(os.path.dirname(path) or "."):
        raise UsageError(f"cannot write {path}: there is no such folder")


def wants_color(options: Namespace) -> bool:
    return not options.output and sys.stdout is not None and sys.stdout.isatty() and not os.environ.get("NO_COLOR")


def write(text: str, path: str | None) -> None:
    try:
        if path is not None:
            write_atomically(path, text.encode(errors="backslashreplace"))
        elif sys.stdout is None:
            raise UsageError("cannot write the report: standard output is closed")
        else:
            encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
            sys.stdout.buffer.write(text.encode(encoding, errors="backslashreplace"))
            sys.stdout.buffer.flush()
    except OSError as error:
        raise UsageError(f"cannot write {path or 'to standard output'}: {error.strerror}") from None


def exit_status(report: Report, options: Namespace, project: Project) -> int:
    severities = {finding.severity for finding in report.findings}
    if options.exit_zero:
        return 0
    if "error" in severities or (project.config.strict and "warning" in severities):
        return 1
    return 2 if "unchecked" in severities else 0
