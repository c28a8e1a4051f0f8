"""This module describes a function that is a kernel, or could become one, and the factory around it."""

import ast
from collections.abc import Sequence

from smemcheck.backends.warp.discovery.summaries.nodes import Nodes
from smemcheck.backends.warp.discovery.summaries.scopes import LexicalScope
from smemcheck.backends.warp.discovery.summaries.summary import Definition, Factory, Parameter
from smemcheck.model.source import Span, ignored_by

_GENERIC_TYPES = {"Any", "Scalar", "Float", "Int"}
_ADDERS = ("append", "add", "extend", "update", "setdefault")


def could_be_kernel(function: ast.FunctionDef, scope: LexicalScope) -> bool:
    """Warp takes only a function that annotates each parameter and returns nothing."""
    parameters = function.args.args
    is_annotated = bool(parameters) and all(each.annotation for each in parameters)
    return is_annotated and not any(_is_something(each.value) for each in scope.nodes.of(ast.Return))


def _is_something(node: ast.expr | None) -> bool:
    return node is not None and not (isinstance(node, ast.Constant) and node.value is None)


def describe(function: ast.FunctionDef, scope: LexicalScope, file: str, lines: Sequence[str]) -> Definition:
    outer = scope.chain()[1]
    first = min([function.lineno, *(node.lineno for node in function.decorator_list)])
    annotations = Nodes(each.annotation for each in function.args.args if each.annotation)
    types = [scope.reference_to(path) or "" for path in annotations.read]
    return Definition(
        binding=scope.binding,
        span=Span(file, function.lineno, lines[function.lineno - 1].rstrip()),
        ignores=ignored_by(function, lines, first),
        decorators=[each for each in map(outer.callee, function.decorator_list) if each],
        factory=_factory_around(scope),
        local=any(each.is_function for each in outer.chain()),
        has_warp_types=any(each.startswith("warp") for each in types),
        generic=any(path[-1] in _GENERIC_TYPES for path in annotations.read),
        backward=_backward_option(function),
    )


def _backward_option(function: ast.FunctionDef) -> bool | None:
    for decorator in function.decorator_list:
        for keyword in getattr(decorator, "keywords", ()):
            if keyword.arg == "enable_backward" and isinstance(keyword.value, ast.Constant):
                return None if keyword.value.value is None else bool(keyword.value.value)
    return None


def _factory_around(kernel: LexicalScope) -> Factory | None:
    around = [scope for scope in reversed(kernel.chain()[1:]) if scope.is_function]
    if not around or not isinstance(function := around[0].node, ast.FunctionDef):
        return None
    positional = [*function.args.posonlyargs, *function.args.args]
    required = positional[: len(positional) - len(function.args.defaults)]
    decorators = {getattr(each, "id", "") for each in function.decorator_list}
    if "." in around[0].binding and "staticmethod" not in decorators:
        if "classmethod" not in decorators:
            return None
        required = required[1:]
    keywords = zip(function.args.kwonlyargs, function.args.kw_defaults, strict=True)
    required += [each for each, default in keywords if default is None]
    inner = kernel.binding.removeprefix(around[0].prefix).partition(".")[0]
    return Factory(
        binding=around[0].binding,
        length=(function.end_lineno or function.lineno) - function.lineno + 1,
        required=[Parameter(each.arg, ast.unparse(each.annotation) if each.annotation else "") for each in required],
        returns_kernel=_hands_out(around[0], inner),
    )


def _hands_out(factory: LexicalScope, name: str) -> bool:
    """Tell whether what it returns can hold the inner function `name`. One that launches a kernel is a program."""
    calls = factory.nodes.of(ast.Call)
    if any(factory.reference(each.func) in ("warp.launch", "warp.launch_tiled") for each in calls):
        return False
    flows: list[tuple[set[str], set[str]]] = []  # the names that a statement reads, and those that it fills
    for each in factory.nodes.of(ast.Assign, ast.AnnAssign):
        targets = each.targets if isinstance(each, ast.Assign) else [each.target]
        flows.append((_names_in([each.value]), _names_in(targets)))
    for each in calls:
        if getattr(each.func, "attr", "") in _ADDERS:
            flows.append((_names_in(each.args), _names_in([each.func])))
    holders = {name}
    while more := {filled for read, fills in flows if read & holders for filled in fills} - holders:
        holders |= more
    results = factory.nodes.of(ast.Return, ast.Yield, ast.YieldFrom)
    return bool(holders & _names_in([each.value for each in results]))


def _names_in(roots: Sequence[ast.expr | None]) -> set[str]:
    nodes = Nodes(root for root in roots if root)
    return {*nodes.stored, *(path[0] for path in nodes.read)}
