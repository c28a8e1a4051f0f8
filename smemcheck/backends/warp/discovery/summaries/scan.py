"""This module summarises a file from its AST, without running it."""

import ast
import builtins
import importlib.util
import re
import warnings
from collections.abc import Iterator, Sequence

from smemcheck.backends.warp.adapter.releases import DEFAULT_BLOCK_DIM
from smemcheck.backends.warp.discovery.summaries import functions
from smemcheck.backends.warp.discovery.summaries.launch_arguments import read_arguments
from smemcheck.backends.warp.discovery.summaries.launch_forms import (
    UNPACKED,
    LaunchCall,
    Written,
    assigned,
    launch_in,
    may_launch,
)
from smemcheck.backends.warp.discovery.summaries.nodes import DEEPEST_NESTING, Nodes, TooDeep
from smemcheck.backends.warp.discovery.summaries.scopes import LexicalScope, is_foreign
from smemcheck.backends.warp.discovery.summaries.summary import (
    INTEGER,
    KERNEL_MAKERS,
    UNKNOWN_CALLEE,
    Binding,
    Call,
    LaunchSite,
    Reference,
    Role,
    Summary,
    Value,
)
from smemcheck.backends.warp.reach import builtin_reaches_shared, snippet_may_reach_shared, text_cooperates
from smemcheck.model.source import Span
from smemcheck.support.trees import path_of

_ATTACHING = ("warp.func_grad", "warp.func_replay")
_DEVICE_DECORATORS = ("warp.kernel", "warp.func", *_ATTACHING)
_KERNEL_DECORATOR = re.compile(r"@(?:\w+\.)*(\w+)\.kernel\b")
# A module with these may hold C++ of its own, or pay for another kernel's memory.
_CONFIGURING_WORDS = ("extra_build_options", "add_builtin", "config.enable_backward", "config.mode")


def summarize(source: bytes, file: str) -> Summary:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
        text = importlib.util.decode_source(source)
        summary = _Scanner(file, text).scan(tree)
    except SyntaxError as error:
        return Summary(problem=f"SyntaxError: {error.msg}", problem_line=error.lineno or 0)
    except ValueError as error:
        return Summary(problem=f"it is not Python source: {error}")
    except (TooDeep, RecursionError, MemoryError):
        return Summary(problem=f"it nests deeper than the limit of {DEEPEST_NESTING} levels")
    summary.configures_warp |= any(word in text for word in _CONFIGURING_WORDS)
    return summary


def _names_of_warp(text: str) -> set[str]:
    """However it was come by, a name that has both `kernel` and Warp's builtins is Warp."""
    decorating = set(_KERNEL_DECORATOR.findall(text)) - {"wp"}
    return {"wp", *(name for name in decorating if re.search(rf"\b{name}\.(tid|tile_\w+)\(", text))}


class _Scanner:
    def __init__(self, file: str, text: str) -> None:
        self._summary = Summary(is_runnable="__main__" in text)
        self._text = text
        self._file, self._lines, self._warps = file, text.split("\n"), _names_of_warp(text)

    def scan(self, tree: ast.Module) -> Summary:
        self._host_code(LexicalScope(tree, None, self._summary, self._warps))
        self._summary.functions.sort(key=lambda each: each.span.line)
        return self._summary

    def _binding(self, identifier: str) -> Binding:
        if identifier not in self._summary.bindings:
            self._summary.bindings[identifier] = Binding()
        return self._summary.bindings[identifier]

    def _host_code(self, scope: LexicalScope) -> None:
        for name, sources in scope.imports.items():
            binding = self._binding(scope.prefix + name)
            binding.aliases += sources
            if name not in scope.stores:
                binding.role = "import"
        for name in scope.globals:
            if (owner := scope.owner_of(name)) is not None:
                rebound = self._binding(owner.prefix + name)
                rebound.value, rebound.role = None, "variable"
        recorded = len(self._summary.calls) + len(self._summary.launches)
        decorators = getattr(scope.node, "decorator_list", ())
        for each in scope.nodes.of(ast.Call):
            if each not in decorators:
                self._call(each, scope)
        # A function's variables matter only to the functions inside it, and to the calls that were just recorded.
        has_calls = len(self._summary.calls) + len(self._summary.launches) > recorded
        self._variables(scope, with_locals=not scope.is_function or bool(scope.definitions) or has_calls)
        for definition in scope.definitions:
            self._binding(scope.prefix + definition.name)
        for definition in scope.definitions:
            self._definition(definition, scope)

    def _definition(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, outer: LexicalScope) -> None:
        scope = LexicalScope(node, outer, self._summary, self._warps)
        binding = self._binding(scope.binding)
        decorators = [outer.callee(each) for each in node.decorator_list]
        is_device = any(each in _DEVICE_DECORATORS for each in decorators)
        is_device |= decorators == ["warp.func_native"] and self._has_plain_snippets(node.decorator_list[0], outer)
        if outer.stores[node.name] == sum(each.name == node.name for each in outer.definitions):
            binding.role = _role(node, is_device, earlier=binding.role)
        if outer.parent is not None:
            self._binding(outer.binding).uses.append(f"#{scope.binding}")
        self._note_uses(binding, scope.nodes, scope, own_variables=False)
        for decorator, name in zip(node.decorator_list, decorators, strict=True):
            if name in _ATTACHING and isinstance(decorator, ast.Call) and decorator.args:
                forward = outer.reference(decorator.args[0]) or ""
                if forward.startswith("#"):
                    self._binding(forward[1:]).uses.append(f"#{scope.binding}")
                    self._binding(forward[1:]).calls.append(f"#{scope.binding}")
        if isinstance(node, ast.FunctionDef):
            is_kernel = any(each in KERNEL_MAKERS for each in decorators)
            if is_kernel or (not is_device and functions.could_be_kernel(node, scope)):
                self._summary.functions.append(functions.describe(node, scope, self._file, self._lines))
            if is_device or functions.could_be_kernel(node, scope):
                binding.calls = sorted({*binding.calls, *_callees(node, scope)})
        if not is_device:
            self._host_code(scope)

    def _has_plain_snippets(self, decorator: ast.expr, scope: LexicalScope) -> bool:
        """Tell whether the file spells out all of a native function's C++, and that cannot reach shared memory."""
        if not isinstance(decorator, ast.Call):
            return False
        for node in (*decorator.args, *(each.value for each in decorator.keywords)):
            if isinstance(node, ast.Name) and not re.search(rf"(?:global|nonlocal) .*{node.id}", self._text):
                node = (assigned(Written(node, scope)) or Written(node, scope)).node
            if not isinstance(node, ast.Constant) or snippet_may_reach_shared(str(node.value)):
                return False
        return True

    def _note_uses(self, binding: Binding, nodes: Nodes, scope: LexicalScope, *, own_variables: bool) -> None:
        binding.shared = binding.shared or any(map(text_cooperates, nodes.strings))
        uses = set(binding.uses)
        for path in nodes.read:
            is_own = path[0] in scope.stores and path[0] not in scope.defined and path[0] not in ("self", "cls")
            if is_own and scope.is_function and not own_variables and path[0] not in scope.imports:
                continue
            reference = scope.reference_to(path)
            if reference is None or is_foreign(reference):
                continue
            if reference.startswith("warp.") and reference.count(".") == 1:
                binding.shared |= builtin_reaches_shared(reference.removeprefix("warp."))
            else:
                uses.add(reference)
        binding.uses = sorted(uses)

    def _variables(self, scope: LexicalScope, *, with_locals: bool) -> None:
        if with_locals:
            for parameter in scope.nodes.of(ast.arg):
                self._annotate(scope.prefix + parameter.arg, parameter.annotation, scope)
        self._assign_each(scope.nodes.of(ast.Assign, ast.AnnAssign, ast.AugAssign), scope, with_locals=with_locals)

    def _assign_each(
        self, nodes: Sequence[ast.Assign | ast.AnnAssign | ast.AugAssign], scope: LexicalScope, *, with_locals: bool
    ) -> None:
        for node in nodes:
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                parts = target.elts if isinstance(target, ast.Tuple) else [target]
                if isinstance(target, ast.Tuple) and (pairs := _side_by_side(target, node.value)):
                    self._assign_each(
                        [ast.Assign([name], value) for name, value in pairs], scope, with_locals=with_locals
                    )
                    continue
                for part in parts:
                    path = path_of(part.value if isinstance(part, ast.Subscript) else part)
                    if path is None:
                        continue
                    is_local = path[0] in scope.stores and path[0] not in ("self", "cls")
                    if with_locals or not is_local:
                        is_whole = part is target and not isinstance(part, ast.Subscript)
                        self._assignment(node, path, scope, is_whole=is_whole, is_local=is_local)

    def _assignment(
        self,
        node: ast.Assign | ast.AnnAssign | ast.AugAssign,
        path: tuple[str, ...],
        scope: LexicalScope,
        *,
        is_whole: bool,
        is_local: bool,
    ) -> None:
        reference = scope.reference_to(path) or ""
        if not reference.startswith("#") or " " in reference:
            return
        if isinstance(node, ast.AnnAssign):
            self._annotate(reference[1:], node.annotation, scope)
        if node.value is None:
            return
        binding = self._binding(reference[1:])
        if not (is_local and scope.is_function and not scope.definitions):
            self._note_uses(binding, Nodes([node.value]), scope, own_variables=True)
        if not is_whole:
            return
        origins = scope.origins(node.value)
        binding.aliases = list(dict.fromkeys([*binding.aliases, *filter(None, origins)]))
        if is_local and scope.stores[path[0]] == 1 and path[0] not in scope.imports:
            binding.value = scope.value(node.value)
            if all(origins):
                binding.role = "alias"

    def _annotate(self, identifier: str, annotation: ast.expr | None, scope: LexicalScope) -> None:
        is_integer = getattr(annotation, "id", "") == "int"
        if isinstance(annotation, ast.BinOp):  # `Options | None`
            annotation = annotation.left
        if isinstance(annotation, ast.Constant) and isinstance(annotation.value, str):
            kind = scope.reference_to(tuple(annotation.value.split(".")))
        else:
            kind = scope.reference(annotation) if annotation else None
        if is_integer:
            kind = INTEGER
        if kind and (is_integer or not (kind.startswith("warp.") or is_foreign(kind))):
            self._binding(identifier).kind = kind

    def _call(self, node: ast.Call, scope: LexicalScope) -> None:
        function, on_import = scope.callee(node.func), scope.runs_on_import
        if on_import and any(
            scope.reference(each) in KERNEL_MAKERS for each in node.args
        ):  # as in `map(wp.kernel, ...)`
            self._summary.calls.append(Call(KERNEL_MAKERS[0], on_import=True))
        if function is None:
            return
        wraps = function in KERNEL_MAKERS or (function == "functools.partial" and scope.makes_kernel(node))
        if wraps and scope.parent is not None:
            self._binding(scope.binding).wraps = True
        if may_launch(function) and (launch := launch_in(node, scope, self._text)):
            self._summary.launches_on_import |= on_import and launch.form.runs
            self._launch(node, launch, scope)
        elif function == "warp.set_module_options":
            self._module_options(node)
        elif function == "warp.overload":
            self._summary.configures_warp = True
        elif wraps or _is_projects(function, node.func, scope):
            values = [each for each in node.args if not isinstance(each, ast.Starred)]
            is_spread = len(values) < len(node.args)
            call = Call(
                function,
                arguments=[] if is_spread else [scope.value(each) for each in values],
                keywords={each.arg: scope.value(each.value) for each in node.keywords if each.arg},
                unpacks=is_spread or any(each.arg is None for each in node.keywords),
                on_import=on_import,
            )
            self._summary.calls.append(call)

    def _module_options(self, node: ast.Call) -> None:
        try:
            options = dict(ast.literal_eval(node.args[0]))
        except (IndexError, TypeError, ValueError):
            self._summary.configures_warp = True
            return
        self._summary.backward = bool(options.get("enable_backward", self._summary.backward))
        self._summary.configures_warp |= "mode" in options

    def _launch(self, node: ast.Call, launch: LaunchCall, scope: LexicalScope) -> None:
        given = launch.arguments
        kernel = given.get("kernel")
        kernels = [each for each in kernel.scope.origins(kernel.node) if each] if kernel else []
        if not kernels:
            return
        values = {name: each.scope.value(each.node) for name, each in given.items() if name in ("dim", "block_dim")}
        block_dim = values.get("block_dim", Value() if UNPACKED in given else Value(None))
        site = LaunchSite(
            kernels,
            tiled=launch.form.tiled,
            block_dim=Value(DEFAULT_BLOCK_DIM) if block_dim == Value(None) else block_dim,
            dim=values.get("dim", Value()),
            span=Span(self._file, node.lineno, self._lines[node.lineno - 1].rstrip()),
            differentiated=_is_differentiated(node, launch, scope),
            is_on_cpu="device" in given and getattr(given["device"].node, "value", None) == "cpu",
        )
        read_arguments(site, given, scope, self._text)
        self._summary.launches.append(site)


def _side_by_side(targets: ast.Tuple, value: ast.expr | None) -> list[tuple[ast.expr, ast.expr]]:
    """Pair the two sides of `rows, columns = 4, 32`."""
    values = value.elts if isinstance(value, ast.Tuple) else []
    is_plain = len(values) == len(targets.elts) and not any(
        type(each) is ast.Starred for each in (*values, *targets.elts)
    )
    return list(zip(targets.elts, values, strict=True)) if is_plain else []


def _role(node: ast.AST, is_device: bool, earlier: Role) -> Role:
    """A name is a device function only if each definition of it is."""
    if is_device and earlier in ("variable", "device"):
        return "device"
    return "class" if isinstance(node, ast.ClassDef) else "function"


def _is_differentiated(call: ast.Call, launch: LaunchCall, scope: LexicalScope) -> bool:
    switches = {name: getattr(each.node, "value", None) for name, each in launch.arguments.items()}
    if launch.form.differentiates or switches.get("adjoint") is True:
        return True
    around = (each for each in scope.nodes.of(ast.With) if each.lineno <= call.lineno <= each.end_lineno)
    managers = [item.context_expr for each in around for item in each.items]
    names = [(path_of(getattr(each, "func", each)) or ("",))[-1] for each in managers]
    return switches.get("record_tape") is not False and any(name.lower().endswith("tape") for name in names)


def _is_projects(function: Reference, node: ast.expr, scope: LexicalScope) -> bool:
    if function.startswith("warp.") or is_foreign(function):
        return False
    path = path_of(node) or ("",)
    is_method = len(path) > 1 and path[0] not in ("self", "cls") and scope.is_variable(path[0])
    return not (is_method or path[-1].startswith("assert"))


def _callees(function: ast.FunctionDef, scope: LexicalScope) -> Iterator[Reference]:
    first = function.body[0].lineno
    for call in scope.nodes.of(ast.Call):
        if call.lineno < first:  # in a decorator or an annotation
            continue
        path = path_of(call.func)
        is_cast = getattr(call.func, "attr", "") == "dtype" or path_of(getattr(call.func, "func", call)) == ("type",)
        if is_cast or (path and hasattr(builtins, path[0]) and scope.owner_of(path[0]) is None):
            continue
        if path is None or path[0] in scope.stores:
            yield UNKNOWN_CALLEE
        else:
            yield scope.reference_to(path) or UNKNOWN_CALLEE
