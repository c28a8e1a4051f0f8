"""Wrong rows, each one edit away from a row of the table."""

import contextlib
import itertools

from msgspec.structs import force_setattr

from smemcheck.ir.builtin import BVH_FLAG, MESH_FLAG, STACK_COUNT, Step

ADJOINT = "an adjoint that waits"
_OTHER_ACTION = {"read": "update", "update": "read", "write": "read"}
_SINGLE_WORDS = (BVH_FLAG, MESH_FLAG, STACK_COUNT)
_BLOCK_DIMS = (32, 48, 64)


def mutants_of(builtin):
    """Return rows by their description, but for those that say the same as this one in other steps."""
    found = {} if builtin.role == "empty" or builtin.is_view else dict(_with_other_steps(builtin))
    found = {name: row for name, row in found.items() if _meaning(row.steps) != _meaning(builtin.steps)}
    if not any(step.action == "barrier" and not (step.operand or step.only_at) for step in builtin.steps):
        waits = "always" if builtin.adjoint_barrier == "never" else "never"
        found[f"{ADJOINT} {waits}"] = builtin._replace(adjoint_barrier=waits)
    return found


def _with_other_steps(builtin):
    steps = builtin.steps

    def edited(start, stop, *new):
        return builtin._replace(steps=(*steps[:start], *new, *steps[stop:]))

    yield "a barrier first", edited(0, 0, Step("barrier"))
    yield "a barrier last", edited(len(steps), len(steps), Step("barrier"))
    for at, step in enumerate(steps):
        name = f"step {at} ({step.action} {step.operand})"
        yield f"without {name}", edited(at, at + 1)
        if at:
            yield f"{name} one earlier", edited(at - 1, at + 1, step, steps[at - 1])
        for field, value in _other_fields(step):
            yield f"{name} with the {field} {value!r}", edited(at, at + 1, step._replace(**{field: value}))


def _other_fields(step):
    if step.action == "barrier":
        yield from (("only_at", None), ("operand", ""))
    elif step.action in _OTHER_ACTION:
        if step.distribution != "gathered":
            yield "action", _OTHER_ACTION[step.action]
        if step.distribution != "any" and not (step.distribution == "first-thread" and _is_one_element(step)):
            yield "distribution", "first-thread" if step.distribution == "each" else "each"
        if step.distribution not in ("wide", "indices", "gathered") and step.operand not in _SINGLE_WORDS:
            yield "region", "first-element" if step.region == "whole" else "whole"


def _is_one_element(step):
    return step.operand in _SINGLE_WORDS or step.region == "first-element"


def _meaning(steps):
    """For each block and storage: is there a barrier, what comes before the first and after the last, and in all."""
    meanings = []
    for block_dim, is_shared, sets_shared in itertools.product(_BLOCK_DIMS, (False, True), (False, True)):
        phases = [set()]
        for step in (each for each in steps if not each.only_at or each.only_at(block_dim)):
            if step.action == "set":
                phases += [{("write", "=")}, set()] if sets_shared else []
            elif step.action == "barrier":
                is_there = sets_shared if step.operand == "=" else not step.operand or is_shared != step.in_registers
                phases += [set()] * is_there
            elif is_shared or step.operand.startswith("<"):
                actions = ("read", "write") if step.action == "update" else (step.action,)
                phases[-1] = phases[-1] | {(each, step.operand, step.distribution, step.region) for each in actions}
        meanings.append((len(phases) > 1, phases[0], phases[-1], set().union(*phases)))
    return meanings


def row_key(operation):
    """Calls with one key took one path through the table."""
    steps = tuple(
        step._replace(only_at=step.only_at and tuple(map(step.only_at, _BLOCK_DIMS)))
        for step in operation.builtin.steps
    )
    return operation.name, operation.builtin._replace(steps=steps)


@contextlib.contextmanager
def in_place_of(operations, row):
    originals = [each.builtin for each in operations]
    try:
        for operation in operations:
            force_setattr(operation, "builtin", row)
        yield
    finally:
        for operation, original in zip(operations, originals, strict=True):
            force_setattr(operation, "builtin", original)
