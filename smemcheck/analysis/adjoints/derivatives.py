"""This table says what each statement reads and writes, and which of those values its adjoint needs."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from smemcheck.ir.program import Assign, Compute, Operation, TileOperation, inputs_of
from smemcheck.ir.values import Value

_NO_ADJOINT = re.compile(
    r"floor|ceil|round|rint|trunc|frac|sign|step|nonzero|floordiv|len|slice|range|reversed|zeros|empty|print.*|expect_.*"
    r"|rand.*|sample_.*|atomic_(cas|exch|and|or|xor)|.*query.*|.*bit_.*"
    r"|tile_(empty|zeros|ones|full|rand.|arange|from_thread|diag_add|min|max|argm..|reduce|scan.*|sort|stack.*)"
    r"|tile_(cholesky_.*|upper_solve.*|lower_solve_inplace)"
)
_LINEAR = re.compile(
    r"|add|sub|neg|pos|copy|load|where|select|tuple|extract|index.*|b?float\d*|vector|matrix.*|quaternion|transformation"
    r"|spatial_(vector|top|bottom)|transform_[gs]et_.*|transpose|trace|diag|get_diag|skew|degrees|radians|quat_inverse"
    r"|assign.*|store|(add|sub)_inplace|address|view|array_store.*|atomic_(add|sub)|tile|untile"
    r"|tile_(load.*|store.*|atomic_add.*|slice_indexed|extract|scatter.*|(add|sub)_inplace|assign|astype|sum|i?fft)"
)
_PRODUCTS = frozenset({"mul", "cw_mul", "dot", "ddot", "cross", "outer", "tile_dot", "tile_matmul", "tile_axpy"})
_QUOTIENTS = frozenset({"div", "cw_div"})
_FROM_RESULT = frozenset({"exp", "tanh", "sqrt", "cbrt", "inverse", "tile_cholesky", "tile_lu", "tile_ldlt"})
_INTEGER_ELEMENT = re.compile(r"int|bool|\d[ilsub]+$")


class Derivative(NamedTuple):
    reads: tuple[Value, ...]  # for their contents
    partials: Mapping[Value, tuple[Value, ...]] = {}  # each operand that gets a gradient, and what that takes
    results: tuple[Value, ...] = ()
    target: Value | None = None  # the variable, tile or array that it changes in place
    covers_target: bool = False  # it writes all of that


def is_differentiable(value: Value) -> bool:
    if value.tile is not None:
        return not _INTEGER_ELEMENT.search(value.tile.dtype)
    return not value.is_integral and value.constant is None and not value.function


def copying(source: Value, result: Value) -> Derivative:
    return Derivative((source,), {source: ()} if is_differentiable(source) else {}, (result,))


def derivative_of(statement: Compute | Assign | Operation) -> Derivative:
    operands = tuple(each for each in dict.fromkeys(inputs_of(statement)) if each.constant is None)
    if isinstance(statement, Assign):
        covers = statement.is_whole and not statement.field
        reads = statement.operands if covers else operands
        return Derivative(reads, dict.fromkeys(filter(is_differentiable, reads), ()), (), statement.target, covers)
    if isinstance(statement, TileOperation) and statement.role == "rebind" and statement.operands[0].is_view:
        return copying(statement.operands[1], statement.operands[0])
    results = tuple(each for each in statement.results if each.constant is None)
    operands = tuple(each for each in operands if each not in results)
    target, covers, accumulates = _target_of(statement)
    reads = tuple(each for each in operands if each is not target or statement.operands.count(each) > 1)
    partials = _partials(statement, reads, results)
    if target is not None and accumulates:
        reads += (target,)
        partials |= {target: ()} if _has_adjoint(statement.name) and is_differentiable(target) else {}
    return Derivative(reads, partials, results, target, covers)


def _has_adjoint(name: str) -> bool:
    return not _NO_ADJOINT.fullmatch(name)


def _target_of(statement: Compute | Operation) -> tuple[Value | None, bool, bool]:
    """Return what it changes in place, whether all of that, and whether it starts from the old value."""
    if isinstance(statement, Compute):
        is_store = statement.effect in ("write", "atomic") and statement.operands[0].array_rank
        return statement.operands[0] if is_store else None, False, False
    if not isinstance(statement, TileOperation):
        return None, False, False
    arguments, role = statement.arguments, statement.role
    if role == "store":
        return arguments.get("a"), False, False
    if role in ("write", "update"):
        return statement.operands[0] if statement.operands else None, False, False
    if role == "window":
        target, source = arguments["dst"].tile, arguments["src"].tile
        return arguments["dst"], bool(target and source and target.shape == source.shape), False
    if role == "rebind":
        return statement.operands[0], True, False
    if "fft" in statement.name:
        return next((each for each in statement.operands if each.tile), None), True, True
    written = [value for name, value in arguments.items() if name in statement.builtin.written]
    beta = arguments.get("beta")
    return written[0] if written else None, True, beta is None or beta.constant != 0


def _partials(
    statement: Compute | Operation, reads: tuple[Value, ...], results: tuple[Value, ...]
) -> dict[Value, tuple[Value, ...]]:
    name, is_map = statement.name, statement.name == "tile_map"
    if is_map:
        name = next((each.function for each in statement.operands if each.function), name)
    if not _has_adjoint(name) or (results and not any(map(is_differentiable, results))):
        return {}
    factors = [each for each in statement.operands if each in reads and is_differentiable(each)]
    if _LINEAR.fullmatch(name):
        return dict.fromkeys(factors, ())
    if name in _PRODUCTS:
        return {each: tuple(factors[:at] + factors[at + 1 :]) for at, each in enumerate(factors)}
    if name in _QUOTIENTS:
        divisor = statement.operands[-1]
        return {each: (divisor,) if each is not divisor else tuple(factors) for each in factors}
    if name in _FROM_RESULT and not is_map:
        return dict.fromkeys(factors, results)
    if name == "tile_lower_solve":
        matrix = factors[0]
        return {each: (matrix, *results) if each is matrix else (matrix,) for each in factors}
    return dict.fromkeys(factors, tuple(factors))
