"""`smemcheck check` and `smemcheck run`."""

import os
from argparse import Namespace

from smemcheck.cli.shared import exit_status, project_for, wants_color, write
from smemcheck.core.errors import UsageError
from smemcheck.project import baseline
from smemcheck.project.judge import Judged
from smemcheck.project.runner import Run, policy_of


def execute(options: Namespace) -> int:
    project = project_for(options)
    if options.update_baseline and not project.config.baseline:
        raise UsageError("`--update-baseline` needs a file: give `--baseline FILE`, or `baseline` in [tool.smemcheck]")
    policy = policy_of(project, with_baseline=not options.update_baseline)
    run = Run(project, reuse_results=options.command == "check")  # someone who asks for a run wants it run
    whole_project = options.command == "check" and not options.targets
    if options.command == "run":
        run.add_program(
            options.program if options.module is None else ["-m", *options.module, *options.program], os.getcwd()
        )
    elif whole_project:
        run.add_configured()
    else:
        run.add_targets(options.targets, os.getcwd())
    judged = run.finish(policy)
    if options.update_baseline and project.config.baseline:
        saw_everything = whole_project and os.getcwd() == project.root and not run.outcome.gaps
        prune = saw_everything and not any(kernel.gaps for kernel in judged.measured)
        baseline.update(project.path(project.config.baseline), project.root, judged.measured, prune)
    write(_rendered(judged, options), options.output)
    return exit_status(judged.report, options, project)


def _rendered(judged: Judged, options: Namespace) -> str:
    if options.format == "json":
        from smemcheck.report.json_format import json_report

        return json_report(judged.report)
    if options.format == "github":
        from smemcheck.report.github import github_report

        return github_report(judged.report)
    if options.format == "sarif":
        from smemcheck.report.sarif import sarif_report
        from smemcheck.rules import RULES

        return sarif_report(judged.report, {rule.name: rule.explanation for rule in RULES})
    from smemcheck.report.text import text_report

    return text_report(judged.report, judged.kernels, judged.settings, wants_color(options))
