"""unchecked"""

from collections.abc import Iterator, Sequence

from smemcheck.core.findings import Finding, Place, finding_on, titled
from smemcheck.core.model import Gap, Kernel
from smemcheck.core.settings import Settings
from smemcheck.core.source import Label, shown_path
from smemcheck.rules.rule import Rule

EXPLANATION = """The analysis could not finish.

Nothing is known about the code in question, so the run does not pass.

The message names the cause: fix it, exclude the file, or suppress the finding on a kernel you have checked yourself."""


def check(kernels: Sequence[Kernel], settings: Settings) -> Iterator[Finding]:
    for kernel in kernels:
        for gap in kernel.gaps:
            related = [Label(gap.span, "")] if gap.span else []
            message = f"{titled(kernel)} was not checked: {gap.message}"
            yield finding_on(kernel, RULE.name, message, related=related, help=gap.help, severity="unchecked")


def finding_for(gap: Gap) -> Finding:
    """For a gap that belongs to no kernel."""
    span = gap.span
    file, line = (shown_path(span.file), span.line or None) if span else (None, None)
    related = (Place.of(Label(span, "")),) if span and span.text else ()
    return Finding(RULE.name, "unchecked", None, None, None, file, line, gap.message, related, gap.help)


RULE = Rule("unchecked", EXPLANATION, check)
