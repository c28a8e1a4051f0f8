"""This module checks one open file, and finds the fixes that hold for it."""

import io
import linecache
import os
import tokenize
from collections.abc import Callable, Container
from pathlib import Path
from typing import NamedTuple

from smemcheck.config import grid
from smemcheck.config.project import PROJECT_FILE, Project, load_project
from smemcheck.engine import fix, targets
from smemcheck.engine.callers import UncheckedCallers
from smemcheck.engine.judge import Judged
from smemcheck.engine.policy import policy_of
from smemcheck.engine.run import NO_KERNEL, Run
from smemcheck.fixes.source import Source
from smemcheck.model.diagnostics import Diagnostic, Edit
from smemcheck.support import overlay
from smemcheck.support.errors import UsageError
from smemcheck.support.paths import is_installed, shown_path
from smemcheck.workers.pool import Pool


class Snapshot(NamedTuple):
    """This is a file's text when it was checked, and what was found in it."""

    file: str
    text: str
    project: Project
    judged: Judged

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """Most files define no kernel, which is no news in an editor."""
        return [each for each in self.judged.diagnostics if each.message != NO_KERNEL]


class Repair(NamedTuple):
    safe: bool
    edits: list[Edit]
    lines: dict[str, list[str]]  # of the files before the edits


def check_file(file: str, text: str, pool: Pool, workspaces: Container[str]) -> Snapshot | None:
    """Return None for a file that is not the project's to check, such as a library's that was opened to read."""
    if not file.endswith(".py") or not os.path.isfile(file) or is_installed(file):
        return None
    project = load_project(_root_for(file, workspaces))
    if _is_excluded(file, project):
        return None
    linecache.clearcache()  # it has the lines of other files as they were at an earlier check
    with overlay.showing(_unsaved(file, text)):
        return Snapshot(file, text, project, _analyse(file, project, pool))


def _root_for(file: str, workspaces: Container[str]) -> str:
    """With no configuration, take the nearest folder that is a project to the editor, to packaging or to git."""
    for folder in Path(file).parents:
        if str(folder) in workspaces or any(os.path.exists(folder / mark) for mark in (PROJECT_FILE, ".git")):
            return str(folder)
    return os.path.dirname(file)


def _is_excluded(file: str, project: Project) -> bool:
    folders = [str(each) for each in Path(file).parents if each.is_relative_to(project.root)]
    return any(targets.is_excluded(path, project) for path in [file, *folders[:-1]])


def _unsaved(file: str, text: str) -> dict[str, bytes]:
    """Return the editor's text, where the disk has another."""
    with open(file, "rb") as stream:
        saved = stream.read()
    try:
        encoding, _ = tokenize.detect_encoding(io.BytesIO(saved).readline)
        data = text.removeprefix("\ufeff").encode(encoding)
    except (SyntaxError, UnicodeError):  # checking what is on disk reports this
        return {}
    return {} if data == saved else {file: data}


def _analyse(file: str, project: Project, pool: Pool) -> Judged:
    os.chdir(project.root)  # the editor starts the server anywhere, and modules there must not hide the project's
    run = Run(project, pool=pool)
    run.add_targets([file], project.root)
    for factory in project.config.factories:
        if _defines(file, factory.call, project):
            run.add_factory(factory.call, grid.points_of(factory.arguments), factory.block_dims)
    return run.finish(policy_of(project))


def _defines(file: str, call: str, project: Project) -> bool:
    try:
        return os.path.samefile(file, targets.module_file(call.rpartition(":")[0], project.root, project))
    except UsageError:  # another file's entry must not stop this one's check
        return False


def repair(
    snapshot: Snapshot, wanted: Callable[[Diagnostic], bool], pool: Pool, *, unsafe: bool, unsaved: Container[str]
) -> Repair | None:
    """Return the edits that `--fix` would make for some findings, verified in the same way."""
    file, project = snapshot.file, snapshot.project

    def refusal(edited: str) -> str:
        if edited != file and os.path.realpath(edited) in unsaved:
            return f"{shown_path(edited)} has unsaved changes"
        return fix.refusal_to_write(edited, project, [file])

    callers = UncheckedCallers(project, targets.resolve([file], project.root, project))
    fixer = fix.Fixer(lambda: _analyse(file, project, pool), refusal, callers, unsafe=unsafe)
    with overlay.showing(_unsaved(file, snapshot.text)):
        repairs = fixer.repair(snapshot.judged, wanted)
    if not repairs.changes:
        return None
    edits, lines = list[Edit](), {}
    for name, change in repairs.changes.items():
        old = Source.decoded(name, change.old)
        edits += Source(name, change.new.decode(old.encoding), old.encoding, previous=old).edits()
        lines[name] = old.lines
    return Repair(all(each.safe for each in repairs.fixed), edits, lines)
