"""This module reads what a launch site shows of its arguments: values, arrays' shapes, and sizes that it pins."""

import ast
import re
from collections.abc import Iterator, Sequence

from smemcheck.backends.warp.discovery.summaries.launch_forms import Written, assigned
from smemcheck.backends.warp.discovery.summaries.scopes import LexicalScope
from smemcheck.backends.warp.discovery.summaries.summary import LaunchSite, Value
from smemcheck.support.trees import path_of, walk

_LONGEST_CHAIN = 3  # of variables that stand for each other
_ALLOCATORS = ("warp.zeros", "warp.ones", "warp.empty", "warp.full")
_COPIERS = ("warp.array", "warp.from_numpy", "warp.clone", "warp.zeros_like", "warp.empty_like", "warp.ones_like")
# The position of the shape among the arguments of NumPy's makers of arrays, and of its generators' methods.
_SHAPE_AT = {"zeros": 0, "ones": 0, "empty": 0, "full": 0, "random": 0, "standard_normal": 0}
_SHAPE_AT |= {"uniform": 2, "normal": 2, "integers": 2, "randint": 2}
_ROUNDED = re.compile(r"pad|align|round|ceil|multiple", re.IGNORECASE)


def read_arguments(site: LaunchSite, given: dict[str, Written], scope: LexicalScope, text: str) -> None:
    inputs, outputs = (_as_list(given[name], text) if name in given else None for name in ("inputs", "outputs"))
    checked = _checked_names(scope, given.get("dim"))
    arguments = list(_in_known_positions([inputs, outputs]))
    for position, written in enumerate(arguments):
        argument, owner = written
        path = path_of(argument)
        is_field = path is not None and len(path) > 1 and owner.is_variable(path[0])
        if not is_field and (value := owner.value(argument)) != Value():
            site.arguments[position] = value
        if owner.is_slice(argument):
            site.sliced.append(position)
        if (shape := _shape_of(written, _LONGEST_CHAIN)) is not None:
            site.shapes[position] = shape
        if site.differentiated and (has_gradient := _has_gradient(written, text)) is not None:
            site.gradients[position] = has_gradient
        if _is_pinned(written, checked, _LONGEST_CHAIN):
            site.pinned.append(position)
    paths = [path_of(each.node) for each in arguments]
    site.repeats = {at: paths.index(path) for at, path in enumerate(paths) if path and paths.count(path) > 1}
    is_whole = all(isinstance(each.node, ast.List | ast.Tuple) for each in (inputs, outputs) if each)
    site.pins_the_rest = bool(checked) and not is_whole
    if outputs:  # they are the last arguments, even where it is not known how many inputs there are
        last = getattr(outputs.node, "elts", [])
        site.sliced += [at - len(last) for at, each in enumerate(last) if outputs.scope.is_slice(each)]


def _as_list(written: Written, text: str) -> Written:
    """A name stands for its list, unless the file may change that."""
    name = getattr(written.node, "id", None)
    if name is None or (value := assigned(written)) is None:
        return written
    return written if re.search(rf"\b{name}(\.\w+\(|\[)", text) else value


def _in_known_positions(lists: Sequence[Written | None]) -> Iterator[Written]:
    for node, scope in filter(None, lists):
        if not isinstance(node, ast.List | ast.Tuple):
            return
        for each in node.elts:
            if isinstance(each, ast.Starred):
                return
            yield Written(each, scope)


def _shape_of(written: Written, steps: int) -> Value | None:
    """Return the `shape` that an array is made with, or with the operator "like", the global that it is made from."""
    node, scope = written
    if isinstance(node, ast.Name) and scope.is_variable(node.id):
        value = assigned(written) if steps else None
        return value and _shape_of(value, steps - 1)
    if not isinstance(node, ast.Call):
        return None
    function, keywords = scope.callee(node.func), {each.arg: each.value for each in node.keywords}
    if function not in (*_ALLOCATORS, *_COPIERS):
        return None
    if shape := keywords.get("shape") or (function in _ALLOCATORS and node.args and node.args[0]):
        if getattr(shape, "attr", "") != "shape":
            return scope.value(shape)
        node = ast.Call(node.func, [shape.value], [])  # type: ignore[attr-defined]
    source = node.args[0] if node.args else keywords.get("data")
    if isinstance(source, ast.Name) and not scope.is_variable(source.id):
        return Value(operator="like", items=[scope.value(source)])
    data = Written(source, scope) if source else None
    return data and (_shape_of(data, steps) or _shape_of_data(data, steps))


def _shape_of_data(written: Written, steps: int) -> Value | None:
    """Return the shape of a NumPy array, where the call that makes it spells that out as a tuple."""
    node, scope = written
    if isinstance(node, ast.Name) and scope.is_variable(node.id):
        value = assigned(written) if steps else None
        return value and _shape_of_data(value, steps - 1)
    if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Attribute):
        return None
    if node.func.attr == "astype":
        return _shape_of_data(Written(node.func.value, scope), steps)
    if (at := _SHAPE_AT.get(node.func.attr)) is None:
        return None
    given = [*node.args[at : at + 1], *(each.value for each in node.keywords if each.arg in ("shape", "size"))]
    return scope.value(given[0]) if given and isinstance(given[0], ast.Tuple) else None


def _has_gradient(written: Written, text: str) -> bool | None:
    """Return None unless the array is made here, and nothing in the file may hand it a gradient later."""
    name = getattr(written.node, "id", None)
    node, scope = (name and written.scope.is_variable(name) and assigned(written)) or written
    if not isinstance(node, ast.Call) or (function := scope.callee(node.func)) not in (*_ALLOCATORS, *_COPIERS):
        return None
    keywords = {each.arg: each.value for each in node.keywords}
    if "requires_grad" in keywords:
        given = getattr(keywords["requires_grad"], "value", None)
        return given if given is True or (given is False and not _may_get_gradient(name, text)) else None
    inherits = str(function).endswith(("clone", "_like")) or None in keywords or "grad" in keywords
    return None if inherits or _may_get_gradient(name, text) else False


def _may_get_gradient(name: str | None, text: str) -> bool:
    return bool(
        re.search(rf"\badj_inputs\b|\.requires_grad *=[^=]|\b{name}\.grad *=[^=]|\bgrads *=.*\b{name} *:", text)
    )


def _checked_names(scope: LexicalScope, dim: Written | None) -> set[str]:
    """Return the names of which the function asserts more than that they are positive, or that divide into its grid."""
    tests = [each.test for each in scope.nodes.of(ast.Assert)]
    tests += [each.test for each in scope.nodes.of(ast.If) if isinstance(each.body[-1], ast.Raise)]
    names = set()
    for test in tests:
        for node in walk(test):
            is_limit = isinstance(node, ast.Compare) and getattr(node.comparators[0], "value", 2) not in (0, 1, None)
            if is_limit or isinstance(node, ast.BinOp):
                names |= _names_in(node)
    for node in walk(dim.node) if dim else ():
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.FloorDiv) and not isinstance(node.left, ast.BinOp):
            names |= _names_in(node.left)
    return names


def _names_in(node: ast.AST) -> set[str]:
    return {each.id for each in walk(node) if isinstance(each, ast.Name)}


def _is_pinned(written: Written, checked: set[str], steps: int) -> bool:
    """Say whether the source checks it, or makes it a multiple of something."""
    for node in walk(written.node):
        name = getattr(node, "id", None) or getattr(node, "attr", "")
        is_multiple = isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult | ast.LShift | ast.BitAnd)
        if is_multiple or name in checked or (name and _ROUNDED.search(name)):
            return True
        if isinstance(node, ast.Name) and steps and written.scope.is_variable(name):
            value = assigned(Written(node, written.scope))
            if value and _is_pinned(value, checked, steps - 1):
                return True
    return False
