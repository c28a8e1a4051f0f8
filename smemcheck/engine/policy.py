"""This module applies the project's own limits: budgets, the baseline and severities."""

import fnmatch
import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from smemcheck.config.project import Level, Project
from smemcheck.engine.baseline import Baseline, Figures, KeyParts, is_recordable, kernel_path, key_of, parts_of, read
from smemcheck.engine.severities import configured_levels
from smemcheck.model.kernel import Definition, Gap, Kernel
from smemcheck.model.outcome import Outcome
from smemcheck.model.source import Label, Span
from smemcheck.rule_support.rule import Allowance
from smemcheck.support.modules import module_of
from smemcheck.support.paths import shown_path


@dataclass
class Policy:
    root: str = ""
    budget: int | None = None
    budgets: dict[str, int] = field(default_factory=dict)
    baseline: Baseline | None = None
    levels: dict[str, Level] = field(default_factory=dict)

    def allowance(self, kernel: Kernel) -> Allowance:
        recorded = self.baseline.entries.get(key_of(kernel, self.baseline.root), {}) if self.baseline else {}
        return Allowance(min((self.budgets[key] for key in self.budgets_for(kernel)), default=self.budget), recorded)

    def budgets_for(self, kernel: Kernel | Definition) -> list[str]:
        names = self.names_of(kernel) if self.budgets else []
        return [key for key in self.budgets if fnmatch.filter(names, key)]

    def names_of(self, kernel: Kernel | Definition) -> list[str]:
        """List the names that stand for the kernel: its own, its factory's, and those of its file and module."""
        path = PurePosixPath(kernel_path(kernel, self.root))
        module = module_of(kernel.span.file)[1]
        files = [str(path), module, ".".join(path.parts).removesuffix(path.suffix)]
        names = [kernel.name, *_with_prefixes(kernel.qualified_name)]
        # A bare word is a kernel's name, and stands for no module or folder that happens to share it.
        places = [each for each in (*files, *_with_prefixes(module)) if not each.isidentifier()]
        folders = [f"{each}/" for each in path.parents[:-1]]
        return [*names, *(f"{file}:{name}" for file in files for name in names), *places, *folders]

    def matched(self, kernels: Sequence[Kernel], outcome: Outcome, *, whole: bool) -> "Policy":
        """Hold a kernel whose key has changed to its old entry, and tell `outcome` of those that have none."""
        if self.baseline is None:
            return self
        baseline = self.baseline
        by_key = {key_of(each, baseline.root): each for each in kernels if is_recordable(each)}
        entries = baseline.entries | _inherited(baseline, list(by_key), whole)
        missing = [kernel for key, kernel in by_key.items() if key not in entries and _has_dynamic(kernel)]
        file = shown_path(baseline.file)
        if whole and missing and baseline.entries and entries.keys().isdisjoint(by_key):
            message = f"no kernel was compared with the baseline {file}, since none of its entries matches one"
            outcome.add(Gap(message, Span(baseline.file, 0), "if it is this project's, `--update-baseline` renews it"))
        else:
            message = f"this kernel is not in the baseline {file}, so it can grow unseen; `--update-baseline` adds it"
            for kernel in missing:
                outcome.add(Label(kernel.span, message))
        return replace(self, baseline=baseline._replace(entries=entries))


def _with_prefixes(dotted: str) -> list[str]:
    return list(itertools.accumulate(dotted.split("."), "{}.{}".format)) if dotted else []


def _has_dynamic(kernel: Kernel) -> bool:
    return any(usage.dynamic for _, usage in kernel.passes())


def _inherited(baseline: Baseline, keys: Sequence[str], whole: bool) -> dict[str, Figures]:
    """Return, for each new key, the largest figures among the entries that it takes the place of."""
    by_name: dict[str, list[str]] = {}
    for key in baseline.entries:
        by_name.setdefault(parts_of(key).name, []).append(key)
    seen = set(keys)
    files = {parts_of(key).path for key in keys}

    def is_same_definition(old: KeyParts, new: KeyParts) -> bool:
        has_moved = old.path not in files and not os.path.exists(os.path.join(baseline.root, old.path))
        return old.path == new.path or has_moved

    inherited: dict[str, Figures] = {}
    for key in seen - baseline.entries.keys():
        new = parts_of(key)
        earlier = [each for each in by_name.get(new.name, ()) if is_same_definition(parts_of(each), new)]
        same_arguments = [each for each in earlier if parts_of(each).details == new.details]
        # Only a whole run can tell arguments that have changed from further ones.
        arguments_changed = whole and not seen.issuperset(earlier)
        for each in same_arguments or (earlier if arguments_changed else []):
            figures = inherited.setdefault(key, {})
            for direction, size in baseline.entries[each].items():
                figures[direction] = max(size, figures.get(direction, 0))
    return inherited


def policy_of(project: Project, with_baseline: bool = True) -> Policy:
    config = project.config
    baseline = read(project) if config.baseline and with_baseline else None
    return Policy(project.root, config.budget, config.budgets, baseline, configured_levels(project))
