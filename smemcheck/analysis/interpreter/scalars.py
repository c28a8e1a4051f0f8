"""This module interprets what each thread computes for itself."""

import functools
from collections.abc import Callable

from smemcheck.analysis.domain import arithmetic, lanes, numbers
from smemcheck.analysis.domain.arithmetic import limited
from smemcheck.analysis.domain.numbers import Number, exact, function_of
from smemcheck.analysis.domain.sources import ARGUMENT, BLOCK, DATA, LANE, MIXED, OPAQUE, UNREAD
from smemcheck.analysis.domain.values import AbstractValue, Bundle, Fields, Range, Several, part_key
from smemcheck.analysis.events import BrokenAssertion, RangeTest
from smemcheck.analysis.interpreter import array_elements, wrapped_arrays
from smemcheck.analysis.interpreter.run import Run, State
from smemcheck.ir.program import Assign, Compute, Opcode, Operation
from smemcheck.ir.values import Value
from smemcheck.model.source import Span


def compute(run: Run, statement: Compute, state: State) -> None:
    results, code = statement.results, run.frame.code
    if results and results[0].constant is not None and all(each.constant is not None for each in results):
        return  # Warp has worked it out, as it does a tile's `len`
    operands = [run.read(each, state) for each in statement.operands]
    if statement in run.slicer.reach_shared and wrapped_arrays.compute(run, statement, operands, state):
        return
    if statement in code.array_accesses:
        array_elements.access(run, statement, operands, state)
        if not any(each in code.needed for each in results):
            return
    if statement in code.thread_tests:
        _test_range(run, statement, operands, state)
    if statement.opcode == "assert":
        truth = truth_of(run, operands[0], statement.operands[0])
        if (state.path.sure & (truth.high == 0)).any() and truth.sources & run.sources.launch:
            run.emit(BrokenAssertion(statement.span))
        return
    if statement.opcode == "tid":
        indices = run.launch.thread_indices(len(statement.results), run.sources)
        for result, index in zip(statement.results, indices, strict=True):
            index.origin = statement.span
            run.write(result, index, state)
        return
    if len(statement.results) == 1 and statement.opcode in _SPECIAL:
        found = _SPECIAL[statement.opcode](run, statement, operands)
        if found is not None:
            run.write(statement.results[0], found, state)
            return
    inputs = run.as_numbers(operands)
    kind = results[0].scalar if len(results) == 1 else None
    if kind is not None and statement.operand_kind != "other":
        number = arithmetic.evaluate(statement, inputs, kind)
        if number is not None:
            run.write(statement.results[0], number, state)
            return
    for at, output in enumerate([*statement.results, *statement.changes]):
        run.write(output, _anything(run, statement, inputs, output, at), state)


def _test_range(run: Run, statement: Compute, operands: list[AbstractValue], state: State) -> None:
    test, sides = run.frame.code.thread_tests[statement], run.as_numbers(operands)
    if statement.opcode == "add":
        test_range(run, test.span, numbers.add(*sides), None, state, is_carried=True)
        return
    is_first = statement.operands[0] is test.position
    position, stop = sides if is_first else sides[::-1]
    stop = numbers.add(stop, exact(int((statement.labels[0] in ("<=", ">")) == is_first)))
    test_range(run, test.span, position, stop, state, is_carried=test.is_carried)


def test_range(run: Run, span: Span, position: Number, stop: Number | None, state: State, *, is_carried: bool) -> None:
    run.emit(RangeTest(run.context(Operation(name="test", span=span), state.path), position, stop, is_carried))


def _anything(run: Run, statement: Compute, inputs: list[Number], output: Value, at: int) -> Number:
    """All that is known of any other builtin is that threads which give it the same get the same."""
    if statement.effect == "atomic":
        sources = DATA | LANE | run.sources.array(statement.array)
        return numbers.unknown(lanes.fresh(run.threads), sources, statement.span)  # each thread finds another value
    if statement.opcode == "unknown":
        return run.opaque()
    if statement.opcode == "unread":
        return run.opaque().also_from(UNREAD)
    result = function_of((statement.opcode, statement.name, at), *inputs)
    if statement.effect in ("query", "sample"):
        result.sources |= DATA | run.sources.array(statement.name)
    if output.scalar is None and _may_have_unlike_parts(statement, inputs):
        result.sources |= MIXED
    return limited(result, output.scalar)


def _may_have_unlike_parts(statement: Compute, inputs: list[Number]) -> bool:
    """Say whether threads may agree on some parts of the result, and not on others."""
    varying = [
        value for value, each in zip(statement.operands, inputs, strict=True) if lanes.is_vector(each.value_hash)
    ]
    if len(varying) in (0, len(inputs)):
        return False
    if statement.opcode in ("mul", "div"):  # the zeros of an axis stay zeros, whatever scales it
        return all(each.scalar for each in varying)
    return statement.opcode in ("struct", "assemble") or any(each.scalar for each in statement.operands)


def _compare(run: Run, statement: Compute, operands: list[AbstractValue]) -> AbstractValue:
    inputs, is_integer = run.as_numbers(operands), statement.operand_kind == "integral"
    truths = []
    for sign, left, right in zip(statement.labels, inputs, inputs[1:], strict=False):
        if sign in ("==", "!="):
            truth = numbers.equal(left, right, is_integer=is_integer)
        elif sign in ("<", ">="):
            truth = numbers.less(left, right, is_integer=is_integer)
        else:
            truth = numbers.less(right, left, is_integer=is_integer)
        truths.append(numbers.negation(truth) if sign in ("!=", ">=", "<=") else truth)
    return functools.reduce(numbers.both, truths) if truths else exact(1)


def truth_of(run: Run, found: AbstractValue, value: Value) -> Number:
    number = run.as_number(found)
    if number.is_exact or value.is_integral:
        return numbers.truth_of(number)
    return function_of("truth", number, low=0, high=1)


def _truths(run: Run, statement: Compute, operands: list[AbstractValue]) -> list[Number]:
    return [truth_of(run, found, value) for found, value in zip(operands, statement.operands, strict=True)]


def _all_hold(run: Run, statement: Compute, operands: list[AbstractValue]) -> AbstractValue:
    return functools.reduce(numbers.both, _truths(run, statement, operands))


def _any_holds(run: Run, statement: Compute, operands: list[AbstractValue]) -> AbstractValue:
    failures = map(numbers.negation, _truths(run, statement, operands))
    return numbers.negation(functools.reduce(numbers.both, failures))


def _where(run: Run, statement: Compute, operands: list[AbstractValue]) -> AbstractValue:
    return choice(run, truth_of(run, operands[0], statement.operands[0]), operands[1], operands[2])


def choice(run: Run, truth: Number, one: AbstractValue, other: AbstractValue) -> AbstractValue:
    if truth.constant is not None and not isinstance(one, Number):
        return one if truth.constant else other
    if isinstance(one, Several) and isinstance(other, Several):
        return Several([choice(run, truth, *pair) for pair in zip(one.items, other.items, strict=False)])
    chosen = numbers.select(truth, run.as_number(one), run.as_number(other))
    if isinstance(one, Fields) and isinstance(other, Fields):
        names = [name for name in one.known if name in other.known]
        return Fields(chosen, {name: numbers.select(truth, one.known[name], other.known[name]) for name in names})
    return chosen


def _range(run: Run, statement: Compute, operands: list[AbstractValue]) -> AbstractValue:
    bounds = run.as_numbers(operands)
    if len(bounds) == 1:
        return Range(exact(0), bounds[0], exact(1))
    return Range(bounds[0], bounds[1], bounds[2] if len(bounds) > 2 else exact(1))


def _reversed(run: Run, statement: Compute, operands: list[AbstractValue]) -> AbstractValue | None:
    (forwards,) = operands
    if not isinstance(forwards, Range) or not forwards.step.constant:
        return None
    start, stop, step = forwards
    sign = 1 if step.offset > 0 else -1
    to_last = numbers.add(numbers.scaled(numbers.subtract(stop, start), sign), exact(-1))
    last = numbers.add(start, numbers.multiply(numbers.floor_divide(to_last, numbers.scaled(step, sign)), step))
    return Range(last, numbers.add(start, exact(-sign)), numbers.scaled(step, -1))


def _composite(run: Run, statement: Compute, operands: list[AbstractValue]) -> AbstractValue | None:
    """Make a struct, or a vector that is spelled out."""
    is_spelled_out = len(operands) > 1 and statement.operand_kind != "other"
    if not statement.labels and not is_spelled_out:
        return None
    parts = run.as_numbers(operands)
    named = zip(statement.labels or map(str, range(len(parts))), parts, statement.operands, strict=True)
    rest = _anything(run, statement, parts, statement.results[0], 0)
    return Fields(rest, {part_key(name): number for name, number, value in named if value.scalar})


def argument(run: Run, name: str, value: Value) -> AbstractValue:
    """Evaluate a kernel's parameter, or a field of one."""
    if value.scalar is None:
        name = run.slicer.aliases.get(name, name)
        return Bundle(name, numbers.unknown(lanes.mix(name), 0))
    if value.scalar.kind == "float":
        return numbers.unknown(lanes.mix(name), 0)
    if value.scalar.bits == 64 and not value.scalar.is_signed:  # the handle of a mesh, say
        return numbers.unknown(lanes.mix(name), 0, low=0)
    number = run.launch.value(name, run.sources)
    return number if number.is_exact else limited(number, value.scalar)


def _field(run: Run, statement: Compute, operands: list[AbstractValue]) -> AbstractValue | None:
    whole, (result,), (name,) = operands[0], statement.results, statement.labels
    if run.frame.function.computed_by[result] is not statement or statement.operands[0].scalar:
        return None
    if isinstance(whole, Fields) and part_key(name) in whole.known:
        return whole.known[part_key(name)]
    if isinstance(whole, Bundle) and whole.name and statement.operands[0].array_rank:
        return Bundle(f"{whole.name}.{name}", numbers.unknown(lanes.mix(whole.name), 0), whole.indices)
    if isinstance(whole, Bundle) and whole.name:
        return argument(run, f"{whole.name}.{name}", result)
    if statement.operands[0].array_rank:  # the shape of an array that is not known by name
        return numbers.unknown(lanes.fresh(), OPAQUE)
    return _part(run.as_number(whole), name, [], result)


def _extract(run: Run, statement: Compute, operands: list[AbstractValue]) -> AbstractValue | None:
    whole, indices = operands[0], run.as_numbers(operands[1:])
    at = indices[0].constant if len(indices) == 1 else None
    if isinstance(whole, Several) and isinstance(at, int) and -len(whole.items) <= at < len(whole.items):
        return whole.items[at]
    if isinstance(whole, Fields) and isinstance(at, int):
        component = str(at + statement.operands[0].vector_length if at < 0 else at)
        if component in whole.known:
            return whole.known[component]
    if isinstance(whole, Bundle) and whole.name.endswith(".shape") and isinstance(at, int) and at >= 0:
        key = f"{whole.name}[{at + len(whole.indices)}]"
        return wrapped_arrays.length(run, whole, at) or run.launch.value(key, run.sources, low=0)
    return _part(run.as_number(whole), "extract", indices, statement.results[0])


def _half(run: Run, statement: Compute, operands: list[AbstractValue]) -> AbstractValue:
    return _part(run.as_number(operands[0]), statement.name, [], statement.results[0])


def _part(whole: Number, name: str, indices: list[Number], result: Value) -> Number:
    part = function_of(name, whole, *indices)
    if whole.sources & MIXED and lanes.is_vector(whole.value_hash):
        part.sources |= OPAQUE
    return limited(part, result.scalar)


def _length(run: Run, statement: Compute, operands: list[AbstractValue]) -> AbstractValue | None:
    array = operands[0]
    if isinstance(array, Bundle) and array.name and statement.operands[0].array_rank:
        key = f"{array.name}.shape[{len(array.indices)}]"
        return wrapped_arrays.length(run, array, 0) or run.launch.value(key, run.sources, low=0)
    return None


def _subarray(run: Run, statement: Compute, operands: list[AbstractValue]) -> AbstractValue | None:
    array, indices = operands[0], run.as_numbers(operands[1:])
    if not isinstance(array, Bundle):
        return None
    return Bundle(array.name, function_of("view", array.number, *indices), (*array.indices, *indices))


def _load(run: Run, statement: Compute, operands: list[AbstractValue]) -> AbstractValue:
    array, name = operands[0], statement.array
    value = function_of("load", *run.as_numbers(operands))
    if name in run.slicer.summaries[run.kernel].stored:  # two loads of one element may differ
        value.symbolic_hash = lanes.fresh(value.value_hash)
    root = array.name if isinstance(array, Bundle) and array.name else name
    value.sources = value.sources & ~(ARGUMENT | MIXED | run.sources.launch) | DATA | run.sources.array(root)
    value.origin = statement.span
    return limited(value, statement.results[0].scalar)


def _block_index(run: Run, statement: Compute, operands: list[AbstractValue]) -> AbstractValue:
    if run.launch.block is not None:
        return exact(run.launch.block, BLOCK)
    return numbers.unknown(lanes.mix("blockIdx"), BLOCK, low=0, high=(run.launch.block_count or 1 << 31) - 1)


_SPECIAL: dict[Opcode, Callable[[Run, Compute, list[AbstractValue]], AbstractValue | None]] = {
    "copy": lambda run, statement, operands: operands[0],
    "tuple": lambda run, statement, operands: Several(operands),
    "block_dim": lambda run, statement, operands: exact(len(run.threads)),
    "lane": lambda run, statement, operands: exact(run.threads, LANE, statement.span),
    "block_index": _block_index,
    "not": lambda run, statement, operands: numbers.negation(_truths(run, statement, operands)[0]),
    "compare": _compare,
    "and": _all_hold,
    "or": _any_holds,
    "where": _where,
    "range": _range,
    "reversed": _reversed,
    "vector": _composite,
    "struct": _composite,
    "field": _field,
    "extract": _extract,
    "part": _half,
    "len": _length,
    "subarray": _subarray,
    "load": _load,
}


def assign(run: Run, statement: Assign, state: State) -> None:
    loops = run.frame.loop_sources
    if statement.is_whole and not statement.field:
        found = run.read(statement.operands[0], state)
        run.write(statement.target, found.also_from(loops) if isinstance(found, Number) else found, state)
        return
    old, operands = run.read(statement.target, state), [run.number(each, state) for each in statement.operands]
    blend = function_of(id(statement), run.as_number(old), *operands).also_from(MIXED | loops)
    known = dict(old.known) if isinstance(old, Fields) and statement.field else {}
    known.pop(part_key(statement.field), None)
    if statement.is_whole and statement.operands[0].scalar:
        known[part_key(statement.field)] = operands[0].also_from(loops)
    state.variables[statement.target] = Fields(blend, known) if known else blend
