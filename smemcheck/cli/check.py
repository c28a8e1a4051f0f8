"""This module implements `smemcheck check`, `run` and `sanitize`."""

import contextlib
import functools
import os
import shlex
from argparse import Namespace
from typing import TYPE_CHECKING

from smemcheck.cli.overrides import project_for
from smemcheck.cli.progress import status_line
from smemcheck.cli.repeating import command_with, with_own_commands
from smemcheck.cli.shared import exit_status, wants_color, write
from smemcheck.config.project import Project
from smemcheck.engine import baseline
from smemcheck.engine.judge import Judged
from smemcheck.engine.policy import policy_of
from smemcheck.engine.run import Run
from smemcheck.support.errors import UsageError

if TYPE_CHECKING:
    from smemcheck.workers.pool import Pool


def execute(options: Namespace) -> int:
    project = project_for(options)
    if options.update_baseline and not project.config.baseline:
        raise UsageError("`--update-baseline` needs a file: give `--baseline FILE`, or `baseline` in [tool.smemcheck]")
    if options.command != "check" and options.module is None:
        _refuse_other_languages(options.command, options.program[:1])
    if "fix" in options:
        _refuse_idle_options(options)
    if "fix" in options and (options.fix or options.diff or options.add_ignore):
        from smemcheck.cli import fixing  # a plain check has no use for it

        analyse = functools.partial(_analyse, project, options)
        if options.diff:
            return fixing.show_diff(analyse, project, options)
        judged = (fixing.ignore_findings if options.add_ignore else fixing.fix_files)(analyse, project, options)
    else:
        judged = _analyse(project, options)
    if options.update_baseline:
        is_complete = all(finding.severity != "unchecked" for finding in judged.report.findings)
        prune = is_complete and _covers_project(options) and os.getcwd() == project.root
        baseline.update(project, judged.measured, prune)
    judged = judged._replace(report=with_own_commands(judged.report, options))
    write(_rendered(judged, project, options), options.output)
    return exit_status(judged.report, options, project)


def _refuse_idle_options(options: Namespace) -> None:
    if options.add_ignore and (options.fix or options.unsafe_fixes or options.update_baseline):
        raise UsageError("`--add-ignore` suppresses what is left, so run it after `--fix` and `--update-baseline`")
    if options.unsafe_fixes and not (options.fix or options.diff):
        raise UsageError("`--unsafe-fixes` needs `--fix` to write them, or `--diff` to print them")
    if options.diff and (options.fix or options.update_baseline):
        other = "--fix" if options.fix else "--update-baseline"
        raise UsageError(f"`--diff` changes no file, so it cannot go with `{other}`")
    if options.diff and (options.verbose or options.format != "text"):
        other = "--verbose" if options.verbose else f"--format {options.format}"
        raise UsageError(f"`--diff` prints a patch in place of the report, so it cannot go with `{other}`")


def _refuse_other_languages(command: str, scripts: list[str]) -> None:
    for script in scripts:
        if script.endswith((".cu", ".cuh", ".ptx")):
            raise UsageError(f"`{command}` takes a Python program; use `smemcheck check {shlex.quote(script)}`")


def _covers_project(options: Namespace) -> bool:
    return options.command == "check" and not options.targets


def _analyse(project: Project, options: Namespace, pool: "Pool | None" = None) -> Judged:
    policy = policy_of(project, with_baseline=not options.update_baseline)
    executes = options.command == "sanitize"
    with contextlib.nullcontext() if executes else status_line() as status:  # the program has the terminal
        # Someone who asks for a run wants it run.
        run = Run(project, reuse_results=options.command == "check", status=status, pool=pool)
        if executes:
            run.execute_kernels()
        if _covers_project(options):
            run.add_configured()
        elif options.command == "check":
            run.add_targets(options.targets, os.getcwd())
        elif options.module is None:
            run.add_program(options.program, os.getcwd())
        else:
            run.add_program(["-m", *options.module, *options.program], os.getcwd())
        return run.finish(policy)


def _rendered(judged: Judged, project: Project, options: Namespace) -> str:
    if options.format == "json":
        from smemcheck.report.json_format import json_report

        return json_report(judged.report)
    if options.format == "github":
        from smemcheck.report.github import github_report

        return github_report(judged.report)
    if options.format == "sarif":
        from smemcheck.report.sarif import sarif_report
        from smemcheck.rules import all_rules

        explanations = {name: rule.explanation for name, rule in all_rules().items()}
        return sarif_report(judged.report, explanations, project.path("pyproject.toml"))
    from smemcheck.report.text import text_report
    from smemcheck.report.view import View

    is_run = options.command != "check"
    view = View(
        color=wants_color(options),
        verbose=options.verbose,
        unreached=not is_run or project.config.strict,  # there they decide the exit status
        suggestion=is_run,
        command_with=None if options.command == "sanitize" else functools.partial(command_with, options),
    )
    return text_report(judged.report, judged.kernels, judged.settings, view)
