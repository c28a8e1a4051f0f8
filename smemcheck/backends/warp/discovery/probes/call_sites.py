"""This module works out which sizes a call of a factory can pass, by evaluating the code that leads up to it.

An *input* is a value that only the running program knows: a parameter, a field, a length. It may be any number.
What is computed from inputs follows from them, so a padded size stays padded, and a block_dim stays tied to its size.
"""

import ast
import copy
import functools
import itertools
import linecache
import math
import re
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from smemcheck.backends.warp.discovery.probes.guessing import THREADS
from smemcheck.model.kernel import LARGEST_BLOCK
from smemcheck.model.source import Span
from smemcheck.support import trees

_FUNCTIONS: dict[str, Any] = {"min": min, "max": max, "abs": abs, "int": int, "ceil": math.ceil, "floor": math.floor}
_OPERATIONS = (ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Tuple)
_ROUNDED = re.compile(r"pad|align|round", re.IGNORECASE)  # by code that is out of sight
_VALIDATES = re.compile(r"assert|check|ensure|require|valid|verify")
_MOST_CALLERS = 3  # levels of them
_MOST_SITES = 8

Inputs = Callable[[str], int]


class Sizes(NamedTuple):
    arguments: dict[str, int]
    block_dim: int


class _Unknown(Exception):
    """The value cannot be computed, so nobody can say that a ragged one is possible."""


class _Frame(NamedTuple):
    """This is a function at one of its calls, with the call that leads to the function."""

    function: ast.FunctionDef | ast.Module
    call: ast.Call
    globals: Mapping[str, Any]
    caller: "_Frame | None"
    known_inputs: dict[ast.AST, set[str]]

    def value(self, node: ast.expr, inputs: Inputs) -> Any:
        match node:
            case ast.Constant(constant):
                return constant
            case ast.Name(name):
                return self._variable(name, inputs)
            case ast.Attribute() | ast.Subscript() | ast.Call(func=ast.Name("len")):
                return self._field(node, inputs)
            case ast.Call(func=ast.Name(name) | ast.Attribute(attr=name), keywords=[]) if name in _FUNCTIONS:
                return _FUNCTIONS[name](*(self.value(each, inputs) for each in node.args))
            case _ if isinstance(node, _OPERATIONS):
                return self._operation(node, inputs)
        raise _Unknown

    def _operation(self, node: ast.expr, inputs: Inputs) -> Any:
        def folded(part: Any) -> Any:
            if isinstance(part, list):
                return list(map(folded, part))
            return ast.Constant(self.value(part, inputs)) if isinstance(part, ast.expr) else part

        operation = copy.copy(node)
        for name, part in ast.iter_fields(node):
            setattr(operation, name, folded(part))
        return eval(compile(ast.fix_missing_locations(ast.Expression(operation)), "<size>", "eval"), {})

    def _variable(self, name: str, inputs: Inputs) -> Any:
        if name in (assignments := _assignments(self.function)):
            if (assigned := assignments[name]) is None:
                raise _Unknown
            return self.value(assigned, inputs)
        if name not in _parameters(self.function):
            if type(value := self.globals.get(name)) in (int, float, bool, tuple):
                return value
            raise _Unknown
        if self.caller is None:
            return _input(name, inputs)
        assert isinstance(self.function, ast.FunctionDef)
        if (passed := _passed(self.caller.call, _parameters(self.function)).get(name)) is not None:
            return self.caller.value(passed, inputs)
        return self.value(_default(self.function, name), inputs)

    def _field(self, node: ast.expr, inputs: Inputs) -> Any:
        text = ast.unparse(node)
        if isinstance(node, ast.Call):
            return _input(f"{ast.unparse(node.args[0])}.shape[0]", inputs)
        root = re.split(r"\W", text)[0]
        if root in _parameters(self.function) or root in _assignments(self.function):
            return _input(text, inputs)
        first, *attributes = text.split(".")
        if type(value := functools.reduce(getattr, attributes, self.globals[first])) is not int:
            raise _Unknown
        return value

    def inputs_of(self, node: ast.AST) -> set[str]:
        """Return the inputs that any part of it is computed from."""
        if node not in self.known_inputs:
            self.known_inputs[node] = self._inputs_of(node)
        return self.known_inputs[node]

    def _inputs_of(self, node: ast.AST) -> set[str]:
        found: set[str] = set()
        try:
            if isinstance(node, ast.expr):
                _computed(self, node, lambda name: found.add(name) or 1)  # type: ignore[func-returns-value]
                return found
        except _Unknown:
            pass
        return found.union(*map(self.inputs_of, trees.children(node)))

    def allows(self, inputs: Inputs, sizes: Collection[str]) -> bool:
        """Tell whether the call is reached, as far as the conditions on the inputs in `sizes` go."""
        for test, wanted in _conditions(self.function, self.call):
            try:
                if not self.inputs_of(test).isdisjoint(sizes) and bool(_computed(self, test, inputs)) != wanted:
                    return False
            except _Unknown:
                return False
        return self.caller is None or self.caller.allows(inputs, sizes)


class CallSite:
    """With no frame, nothing calls the factory, and every size is possible."""

    def __init__(self, frame: _Frame | None, parameters: Sequence[str], block_dim: int | ast.expr | None) -> None:
        self._frame, self._block_dim = frame, block_dim
        self._passed = _passed(frame.call, parameters) if frame else {}
        self._threads = next(filter(THREADS.search, parameters), None)

    def sizes(self, ragged: Collection[str], names: Collection[str], value: int, block_dim: int) -> Sizes | None:
        """Return what it passes for `names` if the inputs of the `ragged` ones are `value`, or None if it cannot."""
        frame, launched = self._frame, self._block_dim
        if launched is None and self._threads is None:  # the block may be chosen to fit the sizes
            return None
        if frame is None:
            return Sizes({name: value for name in ragged if name != self._threads}, block_dim)
        block = launched if launched is not None else self._passed.get(self._threads or "", block_dim)
        varied = set().union(*(frame.inputs_of(self._passed[name]) for name in ragged if name in self._passed))
        # An input that is the block_dim itself keeps the usual value.
        for each in (block, self._passed.get(self._threads or "")):
            if isinstance(each, ast.expr) and len(own := frame.inputs_of(each)) == 1 and _is_copy(frame, each):
                varied -= own

        def inputs(name: str) -> int:
            return value if name in varied and not THREADS.search(name) else block_dim

        try:
            threads = _computed(frame, block, inputs) if isinstance(block, ast.expr) else block
        except _Unknown:
            return None
        if type(threads) is not int or not 0 < threads <= LARGEST_BLOCK or not frame.allows(inputs, varied):
            return None
        arguments = {}
        for name in self._passed.keys() & set(names):
            try:
                arguments[name] = _computed(frame, self._passed[name], inputs)
            except _Unknown:
                continue
        is_varied = any(frame.inputs_of(self._passed[name]) & varied for name in arguments)
        is_usable = all(type(each) is int and each > 0 for each in arguments.values())
        return Sizes(dict(sorted(arguments.items())), threads) if is_varied and is_usable else None


def call_sites(
    factory: str, parameters: Sequence[str], files: Sequence[str], launches: Sequence[Span], block_dim: int | None
) -> list[CallSite]:
    """`files` are those that call the factory, and `block_dim` is the one that all `launches` agree on."""
    if not files:
        return [CallSite(None, parameters, block_dim)]
    found = []
    for file in files:
        module = next((each for each in list(sys.modules.values()) if _file_of(each) == file), None)
        lines = {each.line for each in launches if each.file == file}
        for frame in _frames(file, factory, vars(module) if module else {}, _MOST_CALLERS):
            calls = [each for each in trees.walk(frame.function) if isinstance(each, ast.Call) and each.lineno in lines]
            around = [each for each in calls if _holds(each, frame.call)] or calls
            given = [each.value for call in around for each in call.keywords if each.arg == "block_dim"]
            if block_dim or len(given) == 1 or not launches:
                found.append(CallSite(frame, parameters, block_dim or next(iter(given), None)))
    return found[:_MOST_SITES]


def _file_of(module: object) -> object:
    return getattr(module, "__dict__", {}).get("__file__")


def _frames(file: str, callee: str, names: Mapping[str, Any], depth: int) -> Iterator[_Frame]:
    """Yield each call of the function in this file, once for each chain of calls that leads to it."""
    for function, call in _calls(file, callee):
        if getattr(call.func, "id", getattr(call.func, "attr", "")) == callee:
            follows = depth and isinstance(function, ast.FunctionDef) and "self" not in _parameters(function)
            callers = list(_frames(file, getattr(function, "name", ""), names, depth - 1)) if follows else []
            yield from (_Frame(function, call, names, caller, {}) for caller in callers or [None])  # type: ignore[list-item]


@functools.cache
def _calls(file: str, callee: str) -> list[tuple[ast.FunctionDef | ast.Module, ast.Call]]:
    """Return each call, with its function, in the top-level blocks that name `callee`. A file is dear to parse."""
    naming = [each for each in _blocks(file) if each[1].count(f"{callee}(") > each[1].count(f"def {callee}(")]
    return [call for start, text in naming for call in _calls_in(start, text)]


@functools.cache
def _blocks(file: str) -> list[tuple[int, str]]:
    lines = linecache.getlines(file)
    starts = [at for at, line in enumerate(lines) if line.startswith(("def ", "class ", "if ", "@"))]
    return [(start, "".join(lines[start:end])) for start, end in itertools.pairwise([0, *starts, len(lines)])]


@functools.cache
def _calls_in(start: int, text: str) -> list[tuple[ast.FunctionDef | ast.Module, ast.Call]]:
    try:
        block = ast.parse("\n" * start + text)
    except SyntaxError:  # a notebook, or a string that holds such a line
        return []
    pending: list[tuple[ast.AST, ast.FunctionDef | ast.Module]] = [(block, block)]
    for node, owner in pending:
        inner = node if isinstance(node, ast.FunctionDef) else owner
        pending += [(each, inner) for each in trees.children(node)]
    return [(owner, node) for node, owner in pending if isinstance(node, ast.Call)]


@functools.cache
def _conditions(function: ast.AST, call: ast.Call) -> list[tuple[ast.expr, bool]]:
    """Return each test that stands between the function's start and its use of the call, with the outcome it needs."""
    found = []
    for node in trees.walk(function):
        match node:
            case ast.Assert(test):
                found.append((test, True))
            case ast.If(test, body, orelse):
                sides = [any(_holds(each, call) for each in side) for side in (body, orelse)]
                if any(sides):
                    found.append((test, sides[0]))
                elif isinstance(body[-1], ast.Raise | ast.Return | ast.Continue):
                    found.append((test, False))
            case ast.IfExp(test, body, orelse) if _holds(body, call) or _holds(orelse, call):
                found.append((test, _holds(body, call)))
            case ast.Expr(ast.Call() as check) if _VALIDATES.search(ast.unparse(check.func)):
                found.append((check, True))
    return found


def _holds(node: ast.stmt | ast.expr, call: ast.Call) -> bool:
    start, end = (node.lineno, node.col_offset), (node.end_lineno or 0, node.end_col_offset or 0)
    return start <= (call.lineno, call.col_offset) < end


def _computed(frame: _Frame, node: ast.expr, inputs: Inputs) -> Any:
    try:
        return frame.value(node, inputs)
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError):
        raise _Unknown from None


def _is_copy(frame: _Frame, node: ast.expr) -> bool:
    try:
        return all(_computed(frame, node, lambda _, each=each: each) == each for each in (3, 1 << 20))  # type: ignore[misc]
    except _Unknown:
        return False


def _input(name: str, inputs: Inputs) -> int:
    if _ROUNDED.search(name):
        raise _Unknown
    return inputs(name)


@functools.cache
def _assignments(function: ast.FunctionDef | ast.Module) -> dict[str, ast.expr | None]:
    """Return the value of each variable, or None where it is assigned twice or in some other way."""
    values: dict[ast.AST, ast.expr] = {}
    found: dict[str, ast.expr | None] = {}
    parameters = _parameters(function)
    for node in trees.walk(function):  # which gives a statement before its parts
        match node:
            case ast.Assign([ast.Tuple(targets)], value):
                for at, target in enumerate(targets):
                    is_spelt = isinstance(value, ast.Tuple) and len(value.elts) == len(targets)
                    values[target] = value.elts[at] if is_spelt else ast.Subscript(value, ast.Constant(at))  # type: ignore[attr-defined]
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                values[target] = value
            case ast.Name(name, ast.Store()):
                found[name] = None if name in found or name in parameters else values.get(node)
    return found


def _parameters(function: ast.FunctionDef | ast.Module) -> list[str]:
    if isinstance(function, ast.Module):
        return []
    return [each.arg for each in (*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs)]


def _default(function: ast.FunctionDef, name: str) -> ast.expr:
    arguments = function.args
    positional = zip([*arguments.posonlyargs, *arguments.args][::-1], arguments.defaults[::-1], strict=False)
    for parameter, default in (*positional, *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)):
        if parameter.arg == name and default is not None:
            return default
    raise _Unknown


def _passed(call: ast.Call, parameters: Sequence[str]) -> dict[str, ast.expr]:
    is_spread = any(isinstance(each, ast.Starred) for each in call.args)
    positional = {} if is_spread else dict(zip(parameters, call.args, strict=False))
    return positional | {each.arg: each.value for each in call.keywords if each.arg}
