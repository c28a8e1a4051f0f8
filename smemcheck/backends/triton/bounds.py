"""This module checks the addresses of one compiled specialisation, over all its launches."""

import sys
from collections.abc import Sequence
from typing import Any

from smemcheck.backends.triton.addresses.check import AddressCheck, Parameter, Region
from smemcheck.backends.triton.addresses.machine import LONG_LOOP, Code, Index
from smemcheck.backends.triton.answers import Answers
from smemcheck.backends.triton.arguments import Leaf, parameters, tensor_behind
from smemcheck.backends.triton.compiler import LIBRARY
from smemcheck.model.accesses import AccessSite
from smemcheck.model.kernel import Gap
from smemcheck.model.source import Span
from smemcheck.model.specialization import Escape, MisalignedDescriptor

# Operations to spend on one specialisation. A decoding loop makes thousands of launches that differ in one integer.
_STEP_BUDGET = 3_000_000

Launch = tuple[Index, tuple[Parameter, ...]]


class Bounds:
    def __init__(self, ir: str, span: Span, answers: Answers) -> None:
        self._code, self._span, self._answers = Code(ir), span, answers
        flow = self._code.flow
        written = flow.written()
        self._written = [each in written for each in flow.parameters]
        self.accesses: dict[AccessSite, None] = {}
        self.misaligned: dict[tuple[str, str], MisalignedDescriptor] = {}
        self._seen: set[Launch] = set()
        self._reported: set[tuple[Span, str]] = set()
        self._gaps: dict[Gap, None] = {}
        self._gaps_told = 0
        self._steps = 0

    def bind(self, arguments: Sequence[Leaf], grid: Index) -> Launch:
        """Return what addresses depend on. It also forgets the contents of the tensors that the kernel would write."""
        found = parameters(arguments, self._code.module.parameter_types)
        forget([tensor for (_, tensor), written in zip(found, self._written, strict=True) if written])
        flow, kept = self._code.flow, []
        for (parameter, tensor), number in zip(found, flow.parameters, strict=True):
            if number not in flow.needed:
                parameter = Parameter(parameter.name, None)
            elif number in flow.indexing and isinstance(parameter.value, Region):
                parameter = Parameter(parameter.name, parameter.value._replace(contents=_contents(tensor)))
            kept.append(parameter)
        return grid, tuple(kept)

    def new_escapes(self, launch: Launch) -> list[Escape]:
        if launch in self._seen:
            return []
        if self._steps > _STEP_BUDGET:
            message = f"the address check stopped at its limit, after {len(self._seen):,} launches of different sizes"
            self._gaps[Gap(message, self._span, "dry-run fewer steps of the program")] = None
            return []
        self._seen.add(launch)
        check = AddressCheck(self._code, list(launch[1]), launch[0], LIBRARY)
        self._steps += check.steps + 100
        if not check.has_run_all:
            message = "addresses were checked for the grid's corner programs and a few others, not all"
            self._answers.note(message, self._span)
        self._gaps |= {Gap(f"for this access, {LONG_LOOP}", span): None for span in check.cut_short}
        for span, reason in check.unchecked:
            self._answers.note(f"this access was not checked for `out-of-bounds`: {reason}", span)
        self.accesses |= dict.fromkeys(check.accesses)
        for found in check.misaligned:
            self.misaligned.setdefault((found.argument, found.part), found)
        new = {key: each for each in check.escapes if (key := (each.span, each.argument)) not in self._reported}
        self._reported.update(new)
        return list(new.values())

    def new_gaps(self) -> list[Gap]:
        told, self._gaps_told = self._gaps_told, len(self._gaps)
        return list(self._gaps)[told:]


def _contents(tensor: Any) -> bytes | None:
    from smemcheck.backends.triton.pytorch import memory

    return memory.known_integers(tensor)


def forget(values: Sequence[object]) -> None:
    """Mark tensors as written by a kernel that did not run."""
    if "torch" in sys.modules:
        from smemcheck.backends.triton.pytorch import memory

        for tensor in map(tensor_behind, values):
            if tensor is not None:
                memory.forget(tensor)
