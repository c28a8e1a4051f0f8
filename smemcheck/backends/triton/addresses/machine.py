"""This module runs one program of a grid, computing addresses and nothing else."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from smemcheck.backends.triton.addresses import loops
from smemcheck.backends.triton.addresses.flow import ACCESSES, CONTROL, Flow, address_operands
from smemcheck.backends.triton.addresses.ir import Block, Module, Operation
from smemcheck.backends.triton.addresses.values import Evaluate, Pointer, evaluator, integer, loaded

# Operations that one program may spend on loops that have to be followed iteration by iteration.
STEP_LIMIT = 50_000
_TABLE_STEPS = 1_500  # and on those that can be skipped through, but of which any one iteration may be the wrong one

_BEHIND_DATA = "whether it runs depends on data"
LONG_LOOP = f"following its loop to the end passes the limit of {STEP_LIMIT:,} steps"
_SAMPLED_LOOP = "only some iterations of its long loop were evaluated"
_UNKNOWN_OPERATION = "smemcheck does not know this operation"

Values = dict[int, Any]
Index = tuple[int, ...]


class Code:
    """This is a kernel's IR, cut down to the operations that lead to an address."""

    def __init__(self, text: str) -> None:
        self.module = Module(text)
        self.flow = Flow(self.module)
        self.accesses = set(self.flow.accesses)
        self._kept: dict[Block, list[Operation]] = {}
        self._evaluators: dict[tuple[Operation, bool], Evaluate] = {}

    def operations(self, block: Block) -> list[Operation]:
        if block not in self._kept:
            self._kept[block] = [each for each in block.operations if self._matters(each)]
        return self._kept[block]

    def evaluator(self, operation: Operation, wide: bool) -> Evaluate:
        if (operation, wide) not in self._evaluators:
            self._evaluators[operation, wide] = evaluator(operation, wide)
        return self._evaluators[operation, wide]

    def accesses_in(self, operations: Iterable[Operation]) -> list[Operation]:
        found = []
        for operation in (inner for each in operations for inner in (each, *each.nested())):
            if operation.name == "tt.call":
                found += self.accesses_in([self.module.functions[operation.symbol]])
            elif operation in self.accesses:
                found.append(operation)
        return found

    def _matters(self, operation: Operation) -> bool:
        if operation.name.startswith(CONTROL) and not operation.regions:
            return True
        return not self.flow.needed.isdisjoint(operation.results) or bool(self.accesses_in([operation]))


class Machine:
    """It calls `touch` for each access that the program is certain to make, and puts the others in `unchecked`."""

    def __init__(
        self,
        code: Code,
        grid: Index,
        program: Index,
        *,
        touch: Callable[[Operation, list[Any]], None],
        contents: dict[int, bytes],
        wide: bool,
    ) -> None:
        """`contents` are those of the storages behind some parameters. `wide` turns i32 into i64."""
        self.code, self.grid, self.program = code, grid, program
        self.touch, self.contents, self.wide = touch, contents, wide
        self.lookups = 0  # loads from `contents`
        self.steps = 0
        self.unchecked: dict[Operation, str] = {}
        self.sampled: dict[Operation, str] = {}  # those that were checked, but not on each iteration that may differ
        self.overflows: list[Operation] = []  # with `wide`: the operations whose result needs more than 32 bits
        self.last_workers: set[Index] = set()  # the programs that get the last item of a loop that strides by the grid

    def call(self, function: Operation, arguments: list[Any]) -> list[Any]:
        blocks = {block.label: block for block in function.regions[0]}
        block, values = function.regions[0][0], Values()
        while True:
            arguments = self._block(block, arguments, values)
            last = block.operations[-1]
            if not last.targets:
                return arguments
            taken = True if last.name == "cf.br" else arguments[0]
            if taken is None or self.steps > STEP_LIMIT:
                self._give_up(_reachable(last, blocks), _BEHIND_DATA if taken is None else LONG_LOOP)
                return []
            label, passed = last.targets[0 if taken else 1]
            block, arguments = blocks[label], [values.get(each) for each in passed]

    def _give_up(self, operations: Iterable[Operation], reason: str) -> None:
        for access in self.code.accesses_in(operations):
            self.unchecked.setdefault(access, reason)

    def _block(self, block: Block, arguments: list[Any], values: Values) -> list[Any]:
        """Return the operands of the block's terminator."""
        _assign(values, block.arguments, arguments)
        for operation in self.code.operations(block):
            self.steps += 1
            name, operands = operation.name, [values.get(each) for each in operation.operands]
            if name in ("scf.yield", "scf.condition", "tt.return") or operation.targets:
                return operands
            _assign(values, operation.results, self._execute(operation, operands, values))
        return []

    def _execute(self, operation: Operation, operands: list[Any], values: Values) -> list[Any]:
        match operation.name:
            case "scf.for":
                return self._for(operation, operands, values)
            case "scf.while":
                return self._while(operation, operands, values)
            case "scf.if" if operands[0] is None:
                self._give_up([operation], _BEHIND_DATA)
                return []
            case "scf.if":
                chosen = operation.regions[:1] if operands[0] else operation.regions[1:]
                return self._block(chosen[0][0], [], values) if chosen else []
            case "tt.call":
                return self.call(self.code.module.functions[operation.symbol], operands)
            case "tt.get_program_id" | "tt.get_num_programs":
                index = self.program if operation.name == "tt.get_program_id" else self.grid
                return [integer(index["xyz".index(operation.text[1])], "i32", self.wide)]
            case name if name in ACCESSES:
                self.touch(operation, [values.get(each) for each in address_operands(operation)])
                return [self._look_up(operation, operands)]
        if operation.regions or operation in self.code.accesses:
            self._give_up([operation], _UNKNOWN_OPERATION)
        result = self.code.evaluator(operation, self.wide)(*operands)
        if self.wide and operation.name.startswith("arith.") and _overflows(operation, result):
            self.overflows.append(operation)
        return result if isinstance(result, list) else [result]

    def _look_up(self, access: Operation, operands: list[Any]) -> Any:
        pointer = operands[0]
        if access in self.code.flow.index_loads and isinstance(pointer, Pointer) and pointer.parameter in self.contents:
            self.lookups += 1
            return loaded(access, self.contents[pointer.parameter], operands, self.wide)
        return None

    def _for(self, loop: Operation, operands: list[Any], values: Values) -> list[Any]:
        (start, stop, step), carried = operands[:3], operands[3:]
        if start is None or stop is None or step is None or step <= 0:
            self._give_up([loop], _BEHIND_DATA)
            return []
        unsigned = 2 ** (8 * start.dtype.itemsize) if loop.text.startswith(" unsigned") else 0
        first, end = (int(bound) % unsigned if unsigned else int(bound) for bound in (start, stop))
        iterations = range(first, end, int(step))
        for axis, size in enumerate(self.grid):
            if size == step and size > 1:
                worker = (self.program[axis] + end - 1 - first) % size
                self.last_workers.add((*self.program[:axis], worker, *self.program[axis + 1 :]))

        def run(iteration: int, variables: list[Any]) -> list[Any]:
            counter = np.uint64(iterations[iteration] % 2**64).astype(start.dtype)
            return self._block(loop.regions[0][0], [counter, *variables], values)

        return self._repeat(loop, len(iterations), carried, run)

    def _repeat(
        self, loop: Operation, count: int, carried: list[Any], run: Callable[[int, list[Any]], list[Any]]
    ) -> list[Any]:
        """Skip from one sampled iteration to the next, unless that would lose a variable and there is time to walk."""
        steady = loops.steady_variables(loop)
        done, before, lookups = 0, carried, self.lookups

        def is_irregular() -> bool:
            return self.lookups > lookups or self.code.flow.is_irregular_by_iteration(loop)

        def must_walk() -> bool:
            if self.steps < _TABLE_STEPS and is_irregular():
                return True
            return self.steps < STEP_LIMIT and _skipping_loses(carried, steady)

        for sample in loops.sampled_iterations(count):
            while done < sample and must_walk():
                before, carried, done = carried, run(done, carried), done + 1
            if done < sample:
                if _skipping_loses(carried, steady):
                    self._give_up([loop], LONG_LOOP)
                elif is_irregular():
                    self.sampled |= dict.fromkeys(self.code.accesses_in([loop]), _SAMPLED_LOOP)
                moves = zip(before, carried, steady, strict=True)
                carried = [loops.advanced(old, new, sample - done) if keep else None for old, new, keep in moves]
            before, carried, done = carried, run(sample, carried), sample + 1
        return carried

    def _while(self, loop: Operation, carried: list[Any], values: Values) -> list[Any]:
        head, body = (region[0] for region in loop.regions)
        test = loops.counter_test(loop)
        steady = dict(zip(head.arguments, loops.steady_variables(loop), strict=False))
        earlier: list[Any] = []
        while True:
            go_on, *passed = self._block(head, carried, values)
            if go_on is None or (go_on and self.steps > STEP_LIMIT and earlier):
                self._give_up(body.operations, _BEHIND_DATA if go_on is None else LONG_LOOP)
                return []
            if not go_on:
                return passed
            compared = [values.get(each) for each in test.operands] if test else [None]
            counts = test is not None and earlier and all(steady.get(each, True) for each in test.operands)
            if test and counts and (count := loops.iterations_left(test, earlier, compared)) is not None:
                return self._repeat(loop, count, passed, lambda _, variables: self._block(body, variables, values))
            earlier, carried = compared, self._block(body, passed, values)


def _assign(values: Values, names: list[int], results: list[Any]) -> None:
    for index, name in enumerate(names):
        values[name] = results[index] if index < len(results) else None


def _skipping_loses(carried: list[Any], steady: list[bool]) -> bool:
    return any(value is not None and not keep for value, keep in zip(carried, steady, strict=True))


def _overflows(operation: Operation, result: Any) -> bool:
    if not isinstance(result, np.ndarray | np.generic) or "i32" not in operation.text or "i64" in operation.text:
        return False
    return bool((result != result.astype(np.int32)).any())


def _reachable(branch: Operation, blocks: dict[str, Block]) -> list[Operation]:
    seen: dict[str, Block] = {}
    waiting = [branch]
    while waiting:
        for label, _ in waiting.pop().targets:
            if label not in seen:
                seen[label] = blocks[label]
                waiting.append(blocks[label].operations[-1])
    return [operation for block in seen.values() for operation in block.operations]
