"""This module reads the calls by which source code launches a kernel, however their arguments reach them."""

import ast
import re
from typing import NamedTuple

from smemcheck.backends.warp.discovery.summaries.scopes import LexicalScope
from smemcheck.support.trees import path_of

UNPACKED = "**"  # stands among a call's arguments for keywords that cannot be read
_PARTIAL = "functools.partial"
_LONGEST_CHAIN = 8  # of names and partial applications


class Form(NamedTuple):
    """This is a function of Warp's that launches a kernel, or makes an object that does."""

    parameters: tuple[str, ...]  # in order, as `wp.launch` names them; the others are empty
    tiled: bool = False
    differentiates: bool = False
    runs: bool = True  # the call itself launches
    takes_functions: bool = False  # with no `dim`, it is given a Python function and no kernel


def _at(**positions: int) -> tuple[str, ...]:
    names = {at: name for name, at in positions.items()}
    return tuple(names.get(at, "") for at in range(max(names) + 1))


_LAUNCH = _at(kernel=0, dim=1, inputs=2, outputs=3, adjoint=8, record_tape=9, block_dim=12)
_JACOBIAN = _at(kernel=0, dim=1, inputs=2, outputs=3, block_dim=7)
# By their last names, since Warp has moved them between modules.
_FORMS = {
    "launch": Form(_LAUNCH),
    "launch_tiled": Form(_LAUNCH, tiled=True),
    "Launch": Form(_at(kernel=0, block_dim=7, adjoint=8), runs=False),
    "jax_kernel": Form(_at(kernel=0, dim=3, adjoint=7, block_dim=9), runs=False),
    "gradcheck": Form(_LAUNCH[:4], differentiates=True, takes_functions=True),
    "jacobian": Form(_JACOBIAN, differentiates=True, takes_functions=True),
    "jacobian_fd": Form(_JACOBIAN, takes_functions=True),
}
_SYNONYMS = {"function": "kernel", "launch_dims": "dim", "enable_backward": "adjoint"}


class Written(NamedTuple):
    """This is an expression, with the scope in which its names are looked up."""

    node: ast.expr
    scope: LexicalScope


class LaunchCall(NamedTuple):
    form: Form
    arguments: dict[str, Written]


class _Applied(NamedTuple):
    form: Form
    positional: list[Written]
    keywords: dict[str, Written]


def may_launch(function: str) -> bool:
    """Tell whether a call of it is worth reading as a launch. One of the file's own names may stand for anything."""
    is_own_name = function.startswith("#") and " " not in function
    return is_own_name or function == _PARTIAL or function.rpartition(".")[2] in _FORMS


def launch_in(call: ast.Call, scope: LexicalScope, text: str) -> LaunchCall | None:
    """Read a call as a launch. One of `functools.partial` that has the kernel counts, since it may be handed on."""
    applied = _applied(Written(call, scope), text, _LONGEST_CHAIN)
    if applied is None:
        return None
    form, positional, keywords = applied
    spread = [at for at, each in enumerate(positional) if isinstance(each.node, ast.Starred)]
    arguments = dict(zip(form.parameters, positional[: min(spread, default=None)], strict=False))
    arguments |= {_SYNONYMS.get(name, name): value for name, value in keywords.items()}
    if scope.reference(call.func) == _PARTIAL:
        # What it leaves open is given where it is called.
        return LaunchCall(form._replace(runs=False), arguments) if "block_dim" in arguments else None
    return None if form.takes_functions and "dim" not in arguments else LaunchCall(form, arguments)


def _applied(written: Written, text: str, steps: int) -> _Applied | None:
    """Return the launch function that a call is of, with all the arguments that it has been given."""
    call, scope = written
    assert isinstance(call, ast.Call)
    function, given = call.func, call.args
    if given and scope.reference(function) == _PARTIAL:
        function, *given = given
    inner = _function(Written(function, scope), text, steps)
    if inner is None:
        return None
    keywords = dict(inner.keywords)
    for each in call.keywords:
        value = Written(each.value, scope)
        keywords |= {each.arg: value} if each.arg else _unpacked(value, text)
    return _Applied(inner.form, [*inner.positional, *(Written(each, scope) for each in given)], keywords)


def _function(written: Written, text: str, steps: int) -> _Applied | None:
    node, scope = written
    if isinstance(node, ast.Call) and scope.reference(node.func) == _PARTIAL:
        return _applied(written, text, steps - 1) if steps else None
    reference = scope.callee(node) or ""
    if reference.startswith("warp."):
        form = _FORMS.get(reference.rpartition(".")[2])
        is_result = isinstance(node, ast.Call) and path_of(node.func) != ("getattr",)  # as in `jax_kernel(k)(x)`
        return None if form is None or is_result else _Applied(form, [], {})
    value = assigned(written) if steps and reference.startswith("#") else None
    return value and _function(value, text, steps - 1)


def assigned(written: Written) -> Written | None:
    """Return the value of a name that is assigned just once."""
    node, scope = written
    owner = scope.owner_of(node.id) if isinstance(node, ast.Name) else None
    if owner is None or not isinstance(node, ast.Name) or node.id not in owner.single_values:
        return None
    return Written(owner.single_values[node.id], owner)


def _unpacked(written: Written, text: str) -> dict[str, Written]:
    """Read `**options`. A name counts only if the file does nothing else with it, which might change the dictionary."""
    node, scope = written
    if isinstance(node, ast.Name) and len(re.findall(rf"(?<!\*\*)\b{node.id}\b", text)) == 1:
        node, scope = assigned(written) or written
    pairs: list[tuple[object, ast.expr]] = [(None, node)]
    if isinstance(node, ast.Dict):
        keys = [key.value if isinstance(key, ast.Constant) else None for key in node.keys]
        pairs = list(zip(keys, node.values, strict=True))
    elif isinstance(node, ast.Call) and path_of(node.func) == ("dict",) and not node.args:
        pairs = [(each.arg, each.value) for each in node.keywords]
    if not all(isinstance(key, str) for key, _ in pairs):
        return {UNPACKED: written}
    return {str(key): Written(value, scope) for key, value in pairs}
