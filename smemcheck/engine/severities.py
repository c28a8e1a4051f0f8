"""This module decides how grave each finding is for this project."""

from collections.abc import Callable, Iterable, Mapping

from msgspec.structs import replace

from smemcheck.config.project import Level, Project
from smemcheck.model.diagnostics import Diagnostic
from smemcheck.model.kernel import Kernel
from smemcheck.model.source import Span
from smemcheck.rules import all_rules
from smemcheck.support.errors import UsageError, suggestion
from smemcheck.support.paths import shown_path

BackwardSwitch = Callable[[Kernel], Span | None]  # where the project switches a kernel's backward pass off


def configured_levels(project: Project) -> dict[str, Level]:
    """Refuse a name that is no rule, since a misspelt one would leave the rule as it was."""
    for name in project.config.severity:
        if name not in all_rules():
            advice = suggestion(name, list(all_rules())) or " `smemcheck rule` lists them."
            file = shown_path(project.path("pyproject.toml"))
            raise UsageError(f"{file}: `{name}` in `tool.smemcheck.severity` is no rule.{advice}")
    return project.config.severity


def at_levels(diagnostics: Iterable[Diagnostic], levels: Mapping[str, Level]) -> list[Diagnostic]:
    leveled = ((each, levels.get(each.rule)) for each in diagnostics)
    return [replace(each, severity=level) if level else each for each, level in leveled if level != "ignore"]


def unless_switched_off(diagnostic: Diagnostic, switch_for: BackwardSwitch) -> Diagnostic:
    """An error in a backward pass that the project switches off, and that nothing is seen to launch, is a warning."""
    kernel = diagnostic.kernel
    is_in_doubt = diagnostic.severity == "error" and diagnostic.direction == "backward" and diagnostic.needs_launch
    if is_in_doubt and kernel and kernel.backward_use == "unknown" and (switch := switch_for(kernel)):
        return replace(diagnostic, severity="warning", message=f"{diagnostic.message} ({switch} switches it off)")
    return diagnostic
