"""This module finds the settings that had no effect on a run, so that none passes for a check that found nothing."""

import glob
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from smemcheck.config.project import PROJECT_FILE, Project, owners_of
from smemcheck.engine.policy import Policy
from smemcheck.model.kernel import Definition, Kernel
from smemcheck.model.source import Label, Span
from smemcheck.rule_support.rule import UnusedSetting
from smemcheck.support.errors import suggestion
from smemcheck.support.paths import shown_path


def place_of(setting: str, root: str) -> Span:
    """Return the first line of the project's table that spells `setting`, or else the whole file."""
    file = os.path.join(root, PROJECT_FILE)
    lines = Path(file).read_text("utf-8-sig").split("\n") if os.path.isfile(file) else []
    start = next((at for at, line in enumerate(lines) if "tool.smemcheck" in line), 0)
    word = re.compile(rf"(?<![\w-]){re.escape(setting)}(?![\w-])")
    found = (Span(file, at + 1, lines[at]) for at in range(start, len(lines)) if word.search(lines[at]))
    return next(found, Span(file, 0))


def of_other_projects(files: Iterable[str], project: Project) -> Iterator[UnusedSetting]:
    """A run has one configuration, so it leaves out those of projects inside or beside its own."""
    for root in sorted(filter(None, owners_of(map(os.path.dirname, files)))):
        # A configuration further up is one that the project's own has replaced.
        if not Path(os.path.realpath(project.root)).is_relative_to(os.path.realpath(root)):
            folder = shown_path(root)
            message = f"the [tool.smemcheck] of {folder}/{PROJECT_FILE} was not applied to the kernels there"
            advice = f"check that project by itself, with `smemcheck check {folder}`, and `exclude` it here"
            yield UnusedSetting(message, place_of("tool.smemcheck", root), advice)


def of_budgets(policy: Policy, kernels: Sequence[Kernel], defined: Sequence[Definition]) -> Iterator[UnusedSetting]:
    """`kernels` and `defined` are those of the whole project."""
    held = {key for each in kernels if not each.probed for key in policy.budgets_for(each)}
    known: list[Kernel | Definition] = [*kernels, *defined]
    for key in policy.budgets:
        if key in held:
            continue
        if any(key in policy.budgets_for(each) for each in known):
            cause = "matches only kernels whose real sizes are not known"
            advice = "give them sizes with `factories`, `tests` or `scripts`"
        else:
            cause = "matches no kernel"
            spellings = sorted({name for each in known for name in policy.names_of(each)})
            advice = f"correct it or remove it.{suggestion(key, spellings)}"
        yield UnusedSetting(f"`{key}` in `budgets` {cause}", place_of(key, policy.root), advice)


def of_entries(key: str, entries: Iterable[str], cause: str, project: Project) -> Iterator[UnusedSetting]:
    for entry in entries:
        yield UnusedSetting(f"`{entry}` in `{key}` {cause}", place_of(entry, project.root), "correct it or remove it")


def of_launch_values(project: Project, files: Collection[str], *, whole: bool) -> Iterator[UnusedSetting]:
    """Where a CUDA file is checked, its back end tells which of them match.

    In part of a project only the options count, since a configured name may be of another part.
    """
    cuda = project.config.cuda
    if all(file.endswith((".py", ".ipynb")) for file in files):
        for key, table in (("dynamic-bytes", cuda.dynamic_bytes), ("arguments", cuda.arguments)):
            for name in (each for each in table if whole or each not in project.optional_cuda_names):
                message = f"`{name}` in `cuda.{key}` matches no kernel, since no CUDA file was checked"
                advice = "name the file in `targets`, or set `scan = true` in [tool.smemcheck.cuda]"
                yield UnusedSetting(message, place_of(name, project.root), advice)


def harmless(project: Project, excluding: Collection[str]) -> Iterator[Label]:
    """These leave no kernel out, and may match on another machine. `excluding` are the patterns that a scan met."""
    config = project.config
    for pattern in config.exclude:
        # A scan does not enter what git ignores, and `targets` may leave out the rest.
        if pattern not in excluding and not any(glob.iglob(pattern, root_dir=project.root, include_hidden=True)):
            yield Label(place_of(pattern, project.root), f"`{pattern}` in `exclude` matches no file or folder")
    for folder in config.cuda.include:
        if not os.path.isdir(project.path(folder)):
            yield Label(place_of(folder, project.root), f"`{folder}` in `cuda.include` is no folder")
    for name in () if config.gpus else config.custom_gpus:
        yield Label(place_of(name, project.root), f"the custom GPU `{name}` is not a target until `gpus` names it")
