"""This module tells whether a kernel holds so many values at once that only a compile can say if a block fits.

The compiler decides how many registers a thread gets. So this is an estimate, with a margin of a factor of two.
"""

import itertools
import math

from smemcheck.ir import program as ir
from smemcheck.ir.values import Value
from smemcheck.model.occupancy import MOST_REGISTERS, blocks_by_registers

_WORD = 4  # bytes
_OVERHEAD = 16  # registers, for addresses and the temporaries of builtins
_MARGIN = 2


def may_pass_the_limit(build: ir.Build, kernel: ir.Function) -> bool:
    if blocks_by_registers(MOST_REGISTERS, build.block_dim):
        return False
    peaks: dict[ir.Function, float] = {}
    reached = set(build.call_graph.reachable(kernel))
    for function in filter(reached.__contains__, itertools.chain(*build.call_graph.groups_callees_first())):
        peaks[function] = _peak(function, peaks, build.block_dim)
    return not blocks_by_registers(int(min(_OVERHEAD + _MARGIN * peaks[kernel], MOST_REGISTERS)), build.block_dim)


def _peak(function: ir.Function, peaks: dict[ir.Function, float], block_dim: int) -> float:
    """Return the most words that are live at one statement, with those of what it calls."""
    statements = function.statements
    born: dict[Value, int] = {}
    last: dict[Value, int] = {}
    for at, statement in enumerate(statements):
        born |= {each: at for each in ir.results_of(statement) if each not in born}
        last |= dict.fromkeys(ir.inputs_of(statement), at)
    for at, loop in enumerate(statements):
        inside = list(ir.walk(loop.test + loop.body)) if isinstance(loop, ir.Loop) else []
        for value in (each for statement in inside for each in ir.inputs_of(statement) if born.get(each, at) < at):
            last[value] = max(last[value], at + len(inside))
    changes = [0] * (len(statements) + 1)
    for value, at in born.items():
        changes[at] += (words := _words(value, block_dim))
        changes[max(at, last.get(value, at)) + 1] -= words
    live = itertools.accumulate(changes)
    return max((words + _inside(each, peaks) for words, each in zip(live, statements, strict=False)), default=0)


def _words(value: Value, block_dim: int) -> int:
    if value.tile is not None:
        each = 0 if value.tile.shared else -(-math.prod(value.tile.shape) // block_dim)
        return each * -(-value.tile.itemsize // _WORD)
    return 0 if value.constant is not None else -(-value.size // _WORD)


def _inside(statement: ir.Statement, peaks: dict[ir.Function, float]) -> float:
    if isinstance(statement, ir.TileOperation) and (statement.mathdx or statement.builtin.bare):
        return math.inf  # a library's code, of which nothing is known
    helpers = (statement.callee,) if isinstance(statement, ir.Call) else getattr(statement, "callbacks", ())
    return max((peaks.get(each, 0) for each in helpers), default=0)
