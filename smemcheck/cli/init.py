"""This module implements `smemcheck init`."""

import os
import re
import shlex
import sys
from argparse import Namespace
from pathlib import Path

from smemcheck.cli.progress import status_line
from smemcheck.cli.shared import write
from smemcheck.config.project import Project, load_project, repository_root
from smemcheck.config.writing import table_text, write_keys
from smemcheck.engine import targets
from smemcheck.engine.adoption import Choice, Unsized, choose_tests, without_real_sizes
from smemcheck.engine.dry_tests.naming import name_from
from smemcheck.model.gpus import find_gpus
from smemcheck.report.prose import WIDTH, clipped, counted, printable, wrapped
from smemcheck.report.tables import table
from smemcheck.support.errors import UsageError
from smemcheck.support.paths import shown_path

_MOST_GAPS = 3
_MOST_UNSIZED = 12
_HOOK = """\
repos:
  - repo: local
    hooks:
      - id: smemcheck
        name: smemcheck
        entry: {entry}
        language: system
        pass_filenames: false
        always_run: true
        stages: [pre-commit]"""


def execute(options: Namespace) -> int:
    project = _project()
    search_path = targets.search_path(project)
    names = [name_from(text, os.getcwd(), search_path) for text in options.tests]
    gpus = options.gpu or project.config.gpus or _asked_gpus(project)
    find_gpus(gpus, project.custom_gpus())
    values = {"gpus": list(dict.fromkeys(gpus))}
    sections = []
    if names:
        with status_line() as status:
            trying = project.with_options(gpus=tuple(gpus), jobs=options.jobs, timeout=options.timeout)
            choice = choose_tests(trying, names, options.time_budget, status)
        sections.append(_account(choice))
        if choice.kernels:
            values["tests"] = list(dict.fromkeys([*project.config.tests, *choice.tests]))
    path = project.path("pyproject.toml")
    write_keys(path, values)
    sections.append(f"Wrote to {shown_path(path)}:\n\n{table_text(values).rstrip()}")
    if not gpus:
        sections.append(
            "With `gpus` empty, a kernel fails only if it fits no known GPU. `--gpu` names those that count."
        )
    with status_line() as status:
        configured = load_project(project.root).with_options(jobs=options.jobs)
        if unsized := without_real_sizes(configured, status):
            sections.append(_unsized_text(unsized, has_tests=bool(names or project.config.tests)))
    write(printable("\n\n".join([*sections, *_next_steps(project)])) + "\n", None)
    return 0


def _project() -> Project:
    """With no configuration yet, its place is the nearest pyproject.toml in the repository."""
    project = load_project(os.getcwd())
    here = Path(project.root)
    repository = _repository(here)
    folders = [folder for folder in (here, *here.parents) if folder.is_relative_to(repository)]
    root = next((folder for folder in folders if (folder / "pyproject.toml").is_file()), here)
    return project if root == here else Project(str(root))


def _repository(folder: Path) -> Path:
    return Path(repository_root(str(folder)) or folder)


def _asked_gpus(project: Project) -> list[str]:
    while sys.stdin and sys.stdin.isatty() and sys.stdout.isatty():
        try:
            answer = input("Which GPUs must the kernels fit? (as in `rtx4090, h100`; Enter for any) ")
        except EOFError:
            break
        gpus = [name.strip() for name in re.split(r"[,;]", answer) if name.strip()]
        try:
            find_gpus(gpus, project.custom_gpus())
        except UsageError as error:
            print(error, file=sys.stderr)
        else:
            return gpus
    return []


def _account(choice: Choice) -> str:
    gaps = sorted(choice.gaps, key=lambda gap: gap.span is not None)  # those about the whole run come first
    lines = [wrapped(f"warning: {clipped(gap.message, 3 * WIDTH)}") for gap in gaps[:_MOST_GAPS]]
    if len(gaps) > _MOST_GAPS:
        lines.append(f"warning: and {len(gaps) - _MOST_GAPS} more; tests that cannot be checked in full are left out")
    lines.append(f"Dry-ran {counted(choice.tried, 'test')}.")
    if choice.kernels:
        definitions = counted(len({kernel.span for kernel in choice.kernels}), "kernel")
        lines[-1] += f" Added {len(choice.tests)}; `tests` now gives real sizes to {definitions} with shared memory."
    else:
        lines.append("warning: no test launched a kernel with shared memory, so none was added")
    return "\n".join(lines)


def _unsized_text(unsized: list[Unsized], *, has_tests: bool) -> str:
    rows = [
        (clipped(each.name, 50), str(each.span), "no guess made it" if each.guessed is None else f"{each.guessed:,} B")
        for each in unsized[:_MOST_UNSIZED]
    ]
    lines = [
        f"No real sizes for {counted(len(unsized), 'kernel')}, so nothing checks that they fit. The largest first:"
    ]
    lines += [f"  {line}" for line in table(("kernel", "at", "with guessed arguments"), rows).split("\n")]
    if len(unsized) > len(rows):
        lines.append(f"  and {len(unsized) - len(rows)} more, which `smemcheck check --verbose` lists")
    way = "Add tests that launch them to `tests`" if has_tests else "Give `--tests` a folder of tests that launch them"
    return "\n".join([*lines, f"{way}, or put their factories' arguments under `factories`."])


def _next_steps(project: Project) -> list[str]:
    root = Path(project.root)
    folder = root.relative_to(_repository(root)).as_posix()
    # Hooks and workflow steps start at the repository's root.
    command = "smemcheck check" if folder == "." else f"cd {shlex.quote(folder)} && smemcheck check"
    entry = command if folder == "." else f"sh -c {shlex.quote(command)}"
    return [
        "Now run `smemcheck check`. To run it on each commit, put this in .pre-commit-config.yaml:",
        _HOOK.format(entry=entry),
        "In GitHub Actions, add this step after installing the project and smemcheck:",
        f"- run: {command} --format github",
    ]
