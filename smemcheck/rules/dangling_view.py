"""dangling-view"""

from collections.abc import Iterator, Sequence

from smemcheck.core.findings import Finding, finding_on, titled
from smemcheck.core.model import Kernel
from smemcheck.core.settings import Settings
from smemcheck.core.source import Label
from smemcheck.rules.rewrites import dense_copy
from smemcheck.rules.rule import Rule

EXPLANATION = """A view outlives the function frame that owns its storage.

A helper's shared tiles are freed when it returns. A view of one still points there, and the next helper that
allocates overwrites what the view shows, with no error.

Return a tile that owns its data; Warp copies it into the caller's frame."""


def check(kernels: Sequence[Kernel], settings: Settings) -> Iterator[Finding]:
    for kernel in kernels:
        for direction, usage in kernel.passes():
            for view in usage.dangling:
                message = f"{titled(kernel)} gets a view of shared memory that `{view.function}` has already freed"
                related = [Label(view.span, "returns a view of a tile of its own"), *view.trail]
                code = dense_copy("result", view.shape, view.dtype, "<the view>")
                advice = f"have `{view.function}` return a copy:\n{code}\n    return result"
                yield finding_on(kernel, RULE.name, message, direction=direction, related=related, help=advice)


RULE = Rule("dangling-view", EXPLANATION, check)
