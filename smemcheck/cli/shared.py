"""What the commands have in common: options over configuration, output, and the exit status."""

import os
import sys
from argparse import Namespace

from msgspec.structs import replace

from smemcheck.core.errors import UsageError
from smemcheck.core.files import write_atomically
from smemcheck.core.findings import Report
from smemcheck.project.config import Project, load_project

_PLAIN_OPTIONS = ("block_dim", "backward", "compile", "strict", "cache", "jobs", "timeout")
_SOURCE_SUFFIXES = (".py", ".cu", ".cuh", ".ptx", ".toml", "compile_commands.json")


def project_for(options: Namespace) -> Project:
    project = load_project(os.getcwd()).with_options(
        gpus=tuple(options.gpu), **{name: getattr(options, name) for name in _PLAIN_OPTIONS}
    )
    if getattr(options, "baseline", None):
        project = project.with_options(baseline=os.path.abspath(options.baseline))
    if hasattr(options, "nvcc"):
        cuda = project.config.cuda
        packed = {name: tuple(filter(None, map(str.strip, types.split(",")))) for name, types in options.arguments}
        cuda = replace(
            cuda,
            include=(*map(os.path.abspath, options.include), *cuda.include),
            define=(*cuda.define, *options.define),
            nvcc=options.nvcc or cuda.nvcc,
            nvcc_flags=(*cuda.nvcc_flags, *options.nvcc_flag),
            dynamic_bytes=cuda.dynamic_bytes | dict(options.dynamic_bytes),
            arguments=cuda.arguments | packed,
        )
        project = project.with_options(cuda=cuda)
    for path in filter(None, (options.output, getattr(options, "html", None))):
        _refuse_bad_output(path, project)
    return project


def _refuse_bad_output(path: str, project: Project) -> None:
    """Before the work, not after it."""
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
    return not options.output and sys.stdout.isatty() and not os.environ.get("NO_COLOR")


def write(text: str, path: str | None) -> None:
    if path is None:
        encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
        sys.stdout.buffer.write(text.encode(encoding, errors="backslashreplace"))
        sys.stdout.buffer.flush()
        return
    try:
        write_atomically(path, text.encode(errors="backslashreplace"))
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


def exit_status(report: Report, options: Namespace, project: Project) -> int:
    severities = {finding.severity for finding in report.findings}
    if options.exit_zero:
        return 0
    if "error" in severities or (project.config.strict and "warning" in severities):
        return 1
    return 2 if "unchecked" in severities else 0
