"""This module brings together the threads that took different paths."""

import functools
import operator
from collections.abc import Sequence

from smemcheck.analysis.domain import lanes, numbers, paths
from smemcheck.analysis.domain.numbers import Number
from smemcheck.analysis.domain.paths import Path
from smemcheck.analysis.domain.values import AbstractValue, Bundle, Registers, Shared, Stack
from smemcheck.analysis.interpreter import scalars
from smemcheck.analysis.interpreter.run import Escape, Run, State
from smemcheck.ir.program import Statement


def join(run: Run, base: Path, states: Sequence[State], escapes: Sequence[Escape], ending: Statement) -> State | None:
    """`escapes` are those that left between `base` and here, and have not come back. `ending` is a branch or a loop."""
    if not states:
        return None
    variables = states[0].variables
    if len(states) > 1:
        variables, dead, truths = dict(variables), run.frame.code.declared_in.get(ending, ()), dict[object, Number]()
        changed = [
            key for each in states[1:] for key, found in each.variables.items() if variables.get(key) is not found
        ]
        for value in dead:
            variables.pop(value, None)
        for value in dict.fromkeys(each for each in changed if each not in dead):
            options = [(state.path, state.variables[value]) for state in states if value in state.variables]
            variables[value] = one_of(run, base, options, truths)
    if not escapes:
        return State(base, variables)
    return State(after(run, base, paths.union(base, [state.path for state in states]), escapes), variables)


def after(run: Run, base: Path, path: Path, escapes: Sequence[Escape]) -> Path:
    """Note, on the conditions since `base`, how the other threads left."""
    if len(run.frames) == 1 and all(escape.kind == "return" for escape in escapes):
        exited = "forward" if run.has_adjoint_barrier else "both"
        return path.changed_since(base, left_at=escapes[0].span, exited=exited)
    return path.changed_since(base, left_at=escapes[0].span, has_returned=escapes[0].kind == "return")


def one_of(
    run: Run, base: Path, options: Sequence[tuple[Path, AbstractValue]], truths: dict[object, Number]
) -> AbstractValue:
    """Return the value that each thread has, given the one that it would have on each path.

    `truths` keeps which path was taken, for the other values of the same join.
    """
    merged = options[0][1]
    for at, (path, other) in enumerate(options):
        if other is not merged:
            if (key := tuple(each for each, _ in options[: at + 1])) not in truths:
                truths[key] = _took(base, path, functools.reduce(operator.or_, (each.may for each in key[:-1])))
            merged = _either(run, truths[key], other, merged)
    return merged


def _took(base: Path, path: Path, others: lanes.Vector) -> Number:
    """Return whether each thread took this path, and not one of those that `others` may have."""
    conditions = path.since(base)
    took = numbers.exact(path.may * 1)
    if lanes.anywhere(contested := path.may & others):
        value_hash = lanes.fresh(*(each.value_hash for each in conditions if each.varies))
        low, high = lanes.collapsed((path.may & ~others) * 1), lanes.collapsed(path.may * 1)
        took = numbers.unknown(lanes.collapsed(lanes.choose(contested, value_hash, high)), 0, low=low, high=high)
    for condition in conditions:
        took.sources |= condition.sources
        took.origin = took.origin or condition.origin
    return took


def _either(run: Run, truth: Number, one: AbstractValue, other: AbstractValue) -> AbstractValue:
    if isinstance(one, Shared) and isinstance(other, Shared):
        is_same = one.buffer is other.buffer and one.strides == other.strides
        if is_same:
            return one._replace(start=numbers.select(truth, one.start, other.start), doubt=one.doubt or other.doubt)
        return one._replace(buffer=None, doubt=one.doubt or other.doubt)
    if isinstance(one, Shared | Registers | Stack):
        return one
    if isinstance(one, Bundle) and isinstance(other, Bundle) and one.name == other.name and not one.indices:
        return one
    return scalars.choice(run, truth, one, other)
