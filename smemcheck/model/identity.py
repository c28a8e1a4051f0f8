"""This module works out when two models are of the same kernel."""

import json

from smemcheck.model.kernel import Kernel


def instance(kernel: Kernel) -> tuple[object, ...]:
    """Return which kernel it is, at any block_dim."""
    arguments = json.dumps(kernel.arguments, sort_keys=True, default=str)
    return kernel.span.file, kernel.span.line, kernel.qualified_name, kernel.name, kernel.overload, arguments


def identity(kernel: Kernel) -> tuple[object, ...]:
    """Arguments that have no spelling can differ unseen, so the facts are part of it."""
    figures = [
        (each.requested, each.needed, each.overruns, each.dangling, each.threads, each.accesses, each.execution)
        for _, each in kernel.passes()
    ]
    facts = repr(kernel.compiled_facts)
    return *instance(kernel), kernel.block_dim, tuple(figures), tuple(gap.message for gap in kernel.gaps), facts
