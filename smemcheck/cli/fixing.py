"""This module implements `--fix`, `--add-ignore` and `--diff`."""

import difflib
import io
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from smemcheck.backends.protocol import Target
from smemcheck.cli.shared import exit_status, write
from smemcheck.config.project import Project
from smemcheck.engine import fix, targets
from smemcheck.engine.callers import UncheckedCallers
from smemcheck.engine.ignoring import Ignored, add_ignores
from smemcheck.engine.judge import Judged
from smemcheck.engine.largest import SizeSearch
from smemcheck.engine.padding import with_paddings
from smemcheck.model import timing
from smemcheck.model.diagnostics import Diagnostic
from smemcheck.model.report import Finding
from smemcheck.report.prose import counted, printable
from smemcheck.rules import bank_conflict, unreached_kernel
from smemcheck.support.errors import UsageError
from smemcheck.support.files import write_atomically
from smemcheck.support.paths import shown_path
from smemcheck.workers.pool import Pool

Analyse = Callable[[Pool], Judged]


def fix_files(analyse: Analyse, project: Project, options: Namespace) -> Judged:
    """Return the report on the files as they are afterwards."""
    repairs = _repairs(analyse, project, options)
    fix.write_changes(repairs.changes)
    _tell(_account(repairs, "fixed"), options)
    findings = tuple(map(Finding.of, repairs.unfixed))
    return repairs.judged._replace(report=replace(repairs.judged.report, findings=findings))


def ignore_findings(analyse: Analyse, project: Project, options: Namespace) -> Judged:
    """Return the report on the files as they are afterwards."""
    ignored = _ignored(analyse, project, options)
    fix.write_changes(ignored.changes)
    _tell(_account_of_comments(ignored, "suppressed"), options)
    return ignored.judged


def _tell(lines: list[str], options: Namespace) -> None:
    text = "".join(f"{printable(line)}\n" for line in lines)
    if options.format == "text" and not options.output:
        write(f"{text}\n" if text else "", None)
    else:
        print(text, end="", file=sys.stderr)


def _ignored(analyse: Analyse, project: Project, options: Namespace) -> Ignored:
    named = [each.file for each in targets.resolve(options.targets, os.getcwd(), project)]
    with Pool() as pool:
        return add_ignores(lambda: analyse(pool), lambda file: fix.refusal_to_write(file, project, named))


def _account_of_comments(ignored: Ignored, verb: str) -> list[str]:
    done = f"{verb} {counted(ignored.findings, 'finding')} with comments in {counted(len(ignored.changes), 'file')}"
    return [*([done] if ignored.changes else []), *(f"no comment: {each}" for each in ignored.obstacles)]


def show_diff(analyse: Analyse, project: Project, options: Namespace) -> int:
    """Return the exit status: 1 if `--fix` would change a file, and otherwise that of a plain check."""
    if options.add_ignore:
        ignored = _ignored(analyse, project, options)
        repairs = fix.Repairs(ignored.changes, [], ignored.judged, ignored.judged.diagnostics)
        account = _account_of_comments(ignored, "would suppress")
    else:
        repairs = _repairs(analyse, project, options)
        account = _account(repairs, "would fix")
    patch = b"".join(line for file, change in repairs.changes.items() for line in _diff(file, change))
    if options.output:
        try:
            write_atomically(options.output, patch)
        except OSError as error:
            raise UsageError(f"cannot write {options.output}: {error.strerror}") from None
    else:
        sys.stdout.buffer.write(patch)
        sys.stdout.buffer.flush()
    hides_unreached = options.command == "run" and not project.config.strict  # as its text report does
    left = [each for each in repairs.unfixed if not (hides_unreached and each.rule == unreached_kernel.RULE.name)]
    for line in [*account, *map(_left, left)]:
        print(printable(line), file=sys.stderr)
    return 1 if patch and not options.exit_zero else exit_status(repairs.judged.report, options, project)


def _repairs(analyse: Analyse, project: Project, options: Namespace) -> fix.Repairs:
    with Pool() as pool:
        judged = analyse(pool)
        named, checked = _files_of(options, project, judged)
        fixer = fix.Fixer(
            lambda: analyse(pool),
            lambda file: fix.refusal_to_write(file, project, named),
            UncheckedCallers(project, checked),
            unsafe=options.unsafe_fixes,
        )
        repairs = with_paddings(fixer, fixer.repair(judged))
        search = SizeSearch(project, pool)
        with fix.showing(repairs.changes):
            return repairs._replace(unfixed=[_with_size(each, search) for each in repairs.unfixed])


def _files_of(options: Namespace, project: Project, judged: Judged) -> tuple[list[str], list[Target]]:
    """Return the files that were asked to be checked, and those whose kernels the run accounts for."""
    if options.command == "run":
        frames = (frame for kernel in judged.measured for _, usage in kernel.passes() for frame in usage.frames)
        files = {each.span.file for each in judged.measured} | {each.span.file for each in frames}
        scripts = [] if options.module else [os.path.abspath(options.program[0])]
        return scripts, [Target(each) for each in sorted(files.union(scripts))]
    if options.targets:
        named = targets.resolve(options.targets, os.getcwd(), project)
    else:
        named = targets.resolve(project.config.targets, project.root, project)
    return [target.file for target in named], named or targets.resolve(["."], os.getcwd(), project)


def _with_size(diagnostic: Diagnostic, search: SizeSearch) -> Diagnostic:
    if diagnostic.rule not in fix.TOO_LARGE or diagnostic.kernel is None:
        return diagnostic
    advice = search.advice(diagnostic.kernel, diagnostic.gpu)
    return replace(diagnostic, help=f"{diagnostic.help}\n{advice}") if advice else diagnostic


def _account(repairs: fix.Repairs, verb: str) -> list[str]:
    return list(dict.fromkeys(f"{verb} {_described(each)}" for each in repairs.fixed))


def _described(fixed: fix.Fixed) -> str:
    """One edit fixes all of a factory's instances, so they are told apart only where they have figures."""
    diagnostic, before, saving = fixed.diagnostic, fixed.diagnostic.kernel, _saving(fixed)
    name = "a kernel"
    if before is not None:
        name = before.title if saving else f"`{before.name}`"
    text = f"{diagnostic.rule} in {name} at {diagnostic.home}{saving}"
    return text if fixed.safe else f"{text} (unsafe: results may change)"


def _saving(fixed: fix.Fixed) -> str:
    before, after, direction = fixed.diagnostic.kernel, fixed.after, fixed.diagnostic.direction
    if before is None or after is None or direction is None:
        return ""
    old, new = dict(before.passes())[direction], dict(after.passes()).get(direction)
    if new is None:
        return f": its backward pass of {old.dynamic:,} B is off; the forward pass takes {after.forward.dynamic:,} B"
    if fixed.diagnostic.rule == bank_conflict.RULE.name and old.banks and new.banks:
        gain = timing.cycles(old.banks) / timing.cycles(new.banks)
        wavefronts = f"{old.banks.wavefronts:,} wavefronts a block become {new.banks.wavefronts:,}"
        return f": {wavefronts}, an estimated {gain:.1f} times as fast"
    if new.requested == old.requested:
        return ""
    which = "backward request" if direction == "backward" else "request"
    return f": its {which} goes from {old.requested or 0:,} B to {new.requested or 0:,} B"


def _left(diagnostic: Diagnostic) -> str:
    place = f"{diagnostic.home}: " if diagnostic.home else ""
    notes = diagnostic.help.splitlines()[1:]
    return "\n  ".join([f"left {place}{diagnostic.rule}: {diagnostic.message}", *notes])


def _diff(file: str, change: fix.Change) -> Iterator[bytes]:
    """Yield the diff in the file's own bytes, so that `patch` applies it."""
    name = os.fsencode(shown_path(file))
    old, new = io.BytesIO(change.old).readlines(), io.BytesIO(change.new).readlines()
    for line in difflib.diff_bytes(difflib.unified_diff, old, new, name, name):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
