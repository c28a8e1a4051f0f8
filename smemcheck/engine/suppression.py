"""This module applies `# smemcheck: ignore[...]` comments, on a kernel's header or on the faulty line."""

import functools
from collections.abc import Iterable, Iterator, Sequence

from smemcheck.engine.comments import Comments, may_have_comments
from smemcheck.model.diagnostics import Diagnostic
from smemcheck.model.kernel import Definition, Kernel
from smemcheck.model.source import Span
from smemcheck.rule_support.rule import Ignore
from smemcheck.rules import all_rules, unused_ignore


def suppress(
    diagnostics: Iterable[Diagnostic],
    kernels: Sequence[Kernel],
    unreached: Sequence[Definition],
    files: Sequence[str] = (),
) -> tuple[list[Diagnostic], list[Ignore]]:
    """Return the diagnostics that are left, and the comments in kernels and in `files` that suppressed none."""
    comments_in = functools.cache(Comments)
    owners: list[Kernel | Definition] = [*kernels, *unreached]
    by_header = {(each.span.file, each.span.line): each.ignores for each in owners}

    def comments_on(diagnostic: Diagnostic) -> Iterator[tuple[Span, Sequence[str]]]:
        if (home := diagnostic.home) and diagnostic.kernel_name:
            yield home, by_header.get((home.file, home.line), ())
        if diagnostic.labels:
            faulty = diagnostic.labels[0].span
            yield from comments_in(faulty.file).on(faulty)

    kept, used = [], set()
    for diagnostic in diagnostics:
        places = [span for span, rules in comments_on(diagnostic) if diagnostic.rule in rules]
        used |= {(span.file, span.line, diagnostic.rule) for span in places}
        if not places:
            kept.append(diagnostic)

    # A kernel that was not measured may well have the finding that its comment is for.
    incomplete = {kernel.span for kernel in kernels if kernel.gaps}
    unused: list[Ignore] = []
    for kernel in kernels:
        if kernel.probed or kernel.span in incomplete or unused_ignore.RULE.name in kernel.ignores:
            continue
        in_body = comments_in(kernel.span.file).inside(kernel.span) if kernel.is_counted else []
        for span, rules in [(kernel.span, kernel.ignores), *in_body]:
            if unused_ignore.RULE.name not in rules:
                unused += [
                    Ignore(kernel.name, span, rule) for rule in rules if (span.file, span.line, rule) not in used
                ]
    is_complete = not (unreached or incomplete or any(kernel.probed for kernel in kernels))
    for file in filter(may_have_comments, files):
        comments = comments_in(file)
        in_helpers = comments.outside([each.span for each in owners if each.span.file == file])
        for span, rules in [*comments.on_own_lines, *in_helpers]:
            is_certain = (span, rules) in comments.on_own_lines or (
                is_complete and unused_ignore.RULE.name not in rules
            )
            idle = [rule for rule in rules if (file, span.line, rule) not in used]
            unused += [Ignore(None, span, rule) for rule in idle if is_certain or rule not in all_rules()]
    return kept, list(dict.fromkeys(unused))
