"""Applying a remedy to a small kernel, with no analysis in between."""

import re
import textwrap

from smemcheck import fixes
from smemcheck.fixes.draft import Draft
from smemcheck.fixes.source import Source
from smemcheck.model.diagnostics import edited
from smemcheck.model.remedies import Hoist, MaskedWrite, ReadBeforeWrite, Saving, Shrink, Unguard
from smemcheck.model.source import Span
from smemcheck.model.variables import Variables

FILE = "/project/kernels.py"
HEADER = """import warp as wp


@wp.kernel
def kernel(src: wp.array(dtype=float), dst: wp.array(dtype=float)):
    b, lane = wp.tid()
    row = wp.tile_load(src, shape=N, storage="shared")
"""


def kernel_with(body):
    return HEADER + textwrap.indent(textwrap.dedent(body).lstrip("\n"), "    ")


def locator(text, after_line=0):
    """A function that gives the span of the first place where some code stands."""

    def at(code):
        lines = list(enumerate(text.splitlines(), 1))[after_line:]
        number, line = next((n, each.rstrip()) for n, each in lines if code in each)
        return Span(FILE, number, line, line.index(code), line.index(code) + len(code))

    return at


def applied(data, remedy_of, after_line=0):
    """The new bytes, and whether the fix is safe. `remedy_of` gets a locator."""
    source = Source.decoded(FILE, data)
    draft = Draft(lambda _: source)
    # As the analysis would say of these programs, which all call the thread's index `lane`.
    headers = re.findall(r"def \w+", source.text)
    variables = tuple(Variables(Span(FILE, 0, header), (), ("lane",), ("lane",)) for header in headers)
    fixes.apply(draft, remedy_of(locator(source.text, after_line)), variables)
    assert edited(source.text, draft.fix().edits) == draft.source(FILE).text
    return draft.source(FILE).encoded(), draft.safe


def fixed_body(body, remedy_of):
    """What follows the header's load afterwards, and whether the fix is safe."""
    data, safe = applied(kernel_with(body).encode(), remedy_of)
    return "\n" + textwrap.dedent(data.decode().partition(HEADER.splitlines(keepends=True)[-1])[2]), safe


def saving(kind, code):
    return lambda at: Shrink(1, (Saving(kind, at(code), 1),))


def masked(write, guard):
    return lambda at: MaskedWrite(at(write), at(guard))


def hoisted(operation, guard):
    return lambda at: Hoist(at(operation), at(guard))


def unguarded(operation, guard):
    return lambda at: Unguard(at(operation), at(guard))


def ordered(read, write):
    return lambda at: ReadBeforeWrite(at(read), at(write))
