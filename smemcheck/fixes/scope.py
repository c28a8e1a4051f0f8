"""A scope knows a Warp function's names: what binds them, which are tiles, and which share bytes."""

import ast
import functools
import re
from collections.abc import Iterable

from smemcheck.fixes import builtins
from smemcheck.fixes.names import OuterNames
from smemcheck.fixes.source import Source
from smemcheck.fixes.syntax import (
    argument,
    arguments_of,
    assigned_name,
    bound_in,
    callee,
    indices_of,
    is_kernel,
    names_in,
    unused_name,
)
from smemcheck.model.variables import Variables


class FunctionScope:
    """What starts with `is_` is certain, and what starts with `may_` is true wherever the text leaves it open."""

    def __init__(
        self,
        source: Source,
        function: ast.FunctionDef,
        variables: tuple[Variables, ...],
        callers: tuple[ast.AST, ...] = (),
    ) -> None:
        self.source, self.function, self.variables = source, function, variables
        # Edits move lines, so a function is found by its name. Two of one name must agree.
        header = re.compile(rf"\bdef\s+{function.name}\b")
        self._known = [
            each for each in variables if each.definition.file == source.file and header.search(each.definition.text)
        ]
        self.parameters = {each.arg: each for each in [*function.args.posonlyargs, *function.args.args]}
        self.locals = bound_in(function) | set(self.parameters)
        self.outer = OuterNames(source, function, self.locals)
        self.is_kernel = is_kernel(function)
        self._callers = callers
        self._taken = names_in(function) | self.locals
        self._assignments = [each for each in ast.walk(function) if isinstance(each, ast.Assign)]
        self._loops = [each for each in ast.walk(function) if isinstance(each, ast.For)]
        self._helpers: dict[ast.AST, FunctionScope] = {}

    def fresh(self, wanted: str) -> str:
        name = unused_name(wanted, self._taken)
        self._taken.add(name)
        return name

    def builtin(self, node: ast.AST | None) -> str:
        """Return the name of the builtin that a call calls, or nothing."""
        return self.outer.in_warp(node.func) if isinstance(node, ast.Call) else ""

    def helper(self, node: ast.AST) -> "FunctionScope | None":
        """Find the function of this file that a call or a name stands for, unless it is native or one of several."""
        function = self.outer.resolved(node.func if isinstance(node, ast.Call) else node)
        if not isinstance(function, ast.FunctionDef) or function in (self.function, *self._callers):
            return None
        if [self.outer.in_warp(getattr(each, "func", each)) for each in function.decorator_list] != ["func"]:
            return None
        if function not in self._helpers:
            self._helpers[function] = FunctionScope(
                self.source, function, self.variables, (*self._callers, self.function)
            )
        return self._helpers[function]

    def passed(self, call: ast.Call, parameters: Iterable[str]) -> list[ast.expr]:
        """Return what a call of this function gives for some of its parameters."""
        wanted = set(parameters)
        found = (argument(call, name, at) for at, name in enumerate(self.parameters) if name in wanted)
        return [each for each in found if each is not None]

    def is_constructor(self, call: ast.Call) -> bool:
        """Say whether it makes a struct, or a value of some tile's or array's `dtype`."""
        return isinstance(self.outer.resolved(call.func), ast.ClassDef) or callee(call) == "dtype"

    def mentions(self, names: Iterable[str], after: ast.stmt | ast.expr | None = None) -> list[ast.Name]:
        wanted = set(names)
        limit = (after.end_lineno or 0, after.end_col_offset or 0) if after else (0, 0)
        found = [each for each in ast.walk(self.function) if isinstance(each, ast.Name) and each.id in wanted]
        return [each for each in found if (each.lineno, each.col_offset) >= limit]

    def stores(self, name: str) -> list[ast.Name]:
        return [each for each in self.mentions([name]) if isinstance(each.ctx, ast.Store)]

    def values_of(self, name: str) -> list[ast.expr]:
        """Return the right sides of its assignments."""
        return [value for target, value in self._pairs if name in bound_in(target)]

    @functools.cached_property
    def _pairs(self) -> list[tuple[ast.expr, ast.expr]]:
        pairs: list[tuple[ast.expr, ast.expr]] = []
        for assignment in sorted(self._assignments, key=lambda each: each.lineno):
            match assignment:
                case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)):
                    pairs += zip(targets, values, strict=False)
                case ast.Assign(targets, value):
                    pairs += [(target, value) for target in targets]
        return pairs

    @functools.cached_property
    def results(self) -> list[ast.expr]:
        return [each.value for each in ast.walk(self.function) if isinstance(each, ast.Return) and each.value]

    def is_bound_once(self, name: str) -> bool:
        """`+=` and `-=` do not count, since they update a tile in place."""
        stores = [each for each in self.stores(name) if not updates_in_place(self.source.parents[each])]
        return len(stores) + (name in self.parameters) == 1

    def annotation(self, parameter: str) -> str:
        annotation = self.parameters[parameter].annotation
        resolved = self.outer.resolved(annotation) if annotation else None
        return "" if resolved is None else "struct" if isinstance(resolved, ast.ClassDef) else ast.unparse(resolved)

    @functools.cached_property
    def tiles(self) -> set[str]:
        """These names are surely tiles."""
        tiles = {name for name in self.parameters if "tile" in self.annotation(name) and not self.is_kernel}
        tiles |= _common(each.tiles for each in self._known)
        for target, value in self._pairs:
            if isinstance(target, ast.Name) and self._is_tile(value, tiles):
                tiles.add(target.id)
        return tiles

    def is_tile(self, expression: ast.expr) -> bool:
        """It is also true of a call of a tile builtin that gives nothing."""
        return self._is_tile(expression, self.tiles)

    def _is_tile(self, expression: ast.expr, tiles: set[str]) -> bool:
        match expression:
            case ast.Name(id=name):
                return name in tiles
            case ast.BinOp(left=left, right=right):
                return self._is_tile(left, tiles) or self._is_tile(right, tiles)
            case ast.UnaryOp(operand=operand):
                return self._is_tile(operand, tiles)
            case ast.Subscript(value=value):
                return _has_slice(expression) and self._is_tile(value, tiles)
        name = self.builtin(expression)
        return name.startswith("tile") and name not in builtins.GIVE_NO_TILE

    @functools.cached_property
    def possible_tiles(self) -> set[str]:
        def is_other(annotation: str) -> bool:
            return "." in annotation or annotation.startswith(("int", "float", "bool", "struct", "array"))

        found = set(self.tiles)
        if not self.is_kernel:
            found |= {name for name in self.parameters if not is_other(self.annotation(name).removeprefix("typing."))}
        while more := {
            name for target, value in self._pairs for name in bound_in(target) - found if self._may_be(value, found)
        }:
            found |= more
        return found

    def may_be_tile(self, expression: ast.expr) -> bool:
        return self._may_be(expression, self.possible_tiles)

    def _may_be(self, expression: ast.AST, tiles: set[str]) -> bool:
        match expression:
            case ast.Name(id=name):
                return name in tiles
            case ast.Attribute() | ast.Compare():
                return False
            case ast.Subscript(value=value):
                return self._may_be(value, tiles) and not self._is_element(expression)
            case ast.Call() if helper := self.helper(expression):
                return any(map(helper.may_be_tile, helper.results))
            case ast.Call() if (name := self.builtin(expression)) not in ("where", "add", "sub", "mul", "copy"):
                return self._is_tile(expression, tiles) if name else not self.is_constructor(expression)
        return any(self._may_be(each, tiles) for each in ast.iter_child_nodes(expression))

    def _is_element(self, subscript: ast.Subscript) -> bool:
        """With fewer indices than axes, it is a view."""
        return not _has_slice(subscript) and len(indices_of(subscript)) >= self._most_axes(subscript.value)

    def _most_axes(self, tile: ast.expr, depth: int = 4) -> int:
        shape = None
        match tile:
            case ast.Name(id=name) if name not in self.parameters and depth:
                return max((self._most_axes(each, depth - 1) for each in self.values_of(name)), default=4)
            case ast.Name(id=name) if name in self.parameters:
                annotation = self.outer.resolved(self.parameters[name].annotation or tile)
                shape = argument(annotation, "shape", 1) if isinstance(annotation, ast.Call) else None
            case ast.Call() if self.builtin(tile) in ("tile_sum", "tile_min", "tile_max"):
                return 1 if len(arguments_of(tile)) == 1 else 4
            case ast.Call() if (called := self.builtin(tile)) in ("tile_zeros", "tile_ones", "tile_empty", "tile_load"):
                shape = argument(tile, "shape", int(called == "tile_load"))
        match shape and self.outer.resolved(shape):
            case ast.Tuple(lengths):
                return len(lengths)
            case ast.Constant() | ast.BinOp(ast.Constant() | ast.Name(), ast.Mult() | ast.FloorDiv()):
                return 1
        return 4

    def viewed(self, expression: ast.AST) -> set[str]:
        """Return the names whose own bytes its value may be."""
        parts: Iterable[ast.AST] = []
        match expression:
            case ast.Name(id=name):
                return {name}
            case ast.Subscript(value=value) if self.may_be_tile(expression):
                parts = [value]
            case ast.Tuple(elts=parts):
                pass
            case ast.IfExp(_, one, other):
                parts = [one, other]
            case ast.Call() if (name := self.builtin(expression)) and name not in builtins.VIEWS:
                pass
            case ast.Call() if helper := self.helper(expression):
                returned = helper.views_of(*helper.viewed(ast.Tuple(helper.results)))
                parts = helper.passed(expression, returned & helper.possible_tiles)
            case ast.Call():
                parts = [each for each in arguments_of(expression) if self.may_be_tile(each)]
        return {name for part in parts for name in self.viewed(part)}

    def may_be_view(self, expression: ast.expr) -> bool:
        """Say whether it may be a tile that does not own its bytes. A helper's parameter is the caller's tile."""
        if isinstance(expression, ast.Name):
            is_passed = expression.id in self.parameters and expression.id in self.possible_tiles
            values = [value for target, value in self._aliases if expression.id in bound_in(target)]
            return is_passed or any(self.may_be_tile(each) for each in values)
        if helper := self.helper(expression):
            return any(map(helper.may_be_view, helper.results))
        if isinstance(expression, ast.Tuple):
            return any(map(self.may_be_view, expression.elts))
        is_view = self.builtin(expression) in builtins.VIEWS or isinstance(expression, ast.Subscript)
        return self.may_be_tile(expression) and (is_view or bool(self.viewed(expression)))

    @functools.cached_property
    def _aliases(self) -> list[tuple[ast.expr, ast.expr]]:
        """Warp makes `b = a` a copy, but not `b, c = a, d`."""
        copies = {each.value for each in self._assignments if assigned_name(each) and isinstance(each.value, ast.Name)}
        pairs = [(target, value) for target, value in self._pairs if value not in copies]
        return [each for each in pairs if isinstance(each[1], ast.Name | ast.IfExp) or self.may_be_view(each[1])]

    def sharing(self, *names: str) -> set[str]:
        """Return the names that may have bytes in common with one of these."""
        return self._joined(names, [self.possible_tiles & set(self.parameters)])

    def views_of(self, *names: str) -> set[str]:
        """Do as `sharing`, if no two parameters are given one tile."""
        return self._joined(names, [])

    def _joined(self, names: Iterable[str], groups: list[set[str]]) -> set[str]:
        groups += [bound_in(target) | self.viewed(value) for target, value in self._aliases if bound_in(target)]
        found = set(names)
        while joined := [group for group in groups if group & found and not group <= found]:
            found = found.union(*joined)
        return found

    @functools.cached_property
    def thread_indices(self) -> set[str]:
        """The analysis has seen these names hold the thread's place in its block, and nothing else."""
        return _common(each.thread_indices or () for each in self._known)

    @functools.cached_property
    def varying(self) -> set[str]:
        """The analysis has seen these names differ between threads. Where it has not looked, all count that can."""
        if all(each.thread_indices is None for each in self._known):
            passed = set() if self.is_kernel else set(self.parameters) - self.tiles
            return passed | bound_in(
                *(each for each in self._assignments if "tid" in map(self.builtin, ast.walk(each)))
            )
        return {name for each in self._known for name in each.varying}

    def follows_thread(self, expression: ast.expr) -> bool:
        """Say whether it is computed from a value that differs between threads. A whole tile is the same for all."""
        nodes, seen = [expression], set(self.tiles)
        for node in nodes:
            for name in names_in(node) - seen:
                seen.add(name)
                nodes += self.values_of(name)
                nodes += [each.iter for each in self._loops if name in bound_in(each.target)]
        return bool(seen & self.varying)

    def sources_of(self, expression: ast.expr) -> list[ast.AST]:
        """Return every node that its value may be computed from, through the function's own names."""
        nodes, seen = list(ast.walk(expression)), set()
        for node in nodes:
            if isinstance(node, ast.Name) and node.id not in seen:
                seen.add(node.id)
                updates = [self.source.parents[each] for each in self.stores(node.id)]
                values = [
                    *self.values_of(node.id),
                    *(each.value for each in updates if isinstance(each, ast.AugAssign)),
                ]
                nodes += [each for value in values for each in ast.walk(value)]
        return nodes

    @functools.cached_property
    def may_be_differentiated(self) -> bool:
        """A helper may be, by a kernel of any file. A kernel may be unless its decorator or its file says no."""
        keywords = [each for decorator in self.function.decorator_list for each in getattr(decorator, "keywords", [])]
        options = {each.arg: each.value for each in keywords}
        if not self.is_kernel:
            return True
        if "enable_backward" in options:
            return getattr(self.outer.resolved(options["enable_backward"]), "value", None) is not False
        settings = [
            value
            for each in self.source.parents
            if isinstance(each, ast.Dict)
            for key, value in zip(each.keys, each.values, strict=True)
            if getattr(key, "value", None) == "enable_backward"
        ]
        return bool(options.keys() & {"module", "module_options", None}) or not (
            settings and all(map(self._switches_backward_off, settings))
        )

    def _switches_backward_off(self, value: ast.expr) -> bool:
        """Say whether it is the `False` of a top-level `wp.set_module_options({"enable_backward": False})`."""
        match list(self.source.ancestors(value)):
            case [ast.Constant(False), _, ast.Call(args=[_], keywords=[]) as call, ast.Expr(), ast.Module()]:
                return self.builtin(call) == "set_module_options"
        return False


def updates_in_place(node: ast.AST) -> bool:
    return isinstance(node, ast.AugAssign) and isinstance(node.op, ast.Add | ast.Sub)


def _common(groups: Iterable[Iterable[str]]) -> set[str]:
    first, *others = list(groups) or [()]
    return set(first).intersection(*others)


def _has_slice(subscript: ast.Subscript) -> bool:
    return any(isinstance(each, ast.Slice) for each in ast.walk(subscript.slice))
