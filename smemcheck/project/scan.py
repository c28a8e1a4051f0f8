"""Summarising a file from its AST, without running it."""

import ast
import importlib.util
import re
import warnings
from collections import Counter
from collections.abc import Iterable
from typing import Any

from smemcheck.core.source import Span, ignored_by
from smemcheck.project.summary import Binding, Definition, Expression, LaunchSite, Reference, Summary

LARGEST_FILE = 4 << 20
DEEPEST_NESTING = 400
_SHARED_BUILTIN = re.compile(r"warp\.(tile|untile|bvh_query_|mesh_query_(aabb|sphere))")
_SHARED_SNIPPET = re.compile(r"__shared__|tile_alloc_|tile_stack_alloc|tile_shared_storage_t")
_KERNEL_DECORATOR = re.compile(r"(^|[ .#_])kernel$")
_OPERATORS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.FloorDiv: "//",
    ast.LShift: "<<",
    ast.Pow: "**",
}
_LAUNCH_BLOCK_DIM_POSITION = 12
_DEFAULT_BLOCK_DIM = 256
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_LEAVES = frozenset({*_DEFINITIONS, ast.Name, ast.Constant, ast.Load, ast.Store})
Scope = ast.Module | ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


class _TooDeep(Exception):
    pass


class _Nodes:
    """The nodes under some roots, by type. Nested definitions come without their insides."""

    def __init__(self, roots: Iterable[ast.AST]) -> None:
        self._by_type: dict[type, list[Any]] = {}
        level = list(roots)
        for _ in range(DEEPEST_NESTING):
            if not level:
                return
            for node in level:
                self._by_type.setdefault(type(node), []).append(node)
            level = [child for node in level if type(node) not in _LEAVES for child in ast.iter_child_nodes(node)]
        raise _TooDeep

    def of(self, *kinds: type) -> list[Any]:
        return [node for kind in kinds for node in self._by_type.get(kind, ())]


def summarize(source: bytes, file: str) -> Summary:
    if len(source) > LARGEST_FILE:
        limit = f"it is larger than the limit of {LARGEST_FILE >> 20} MiB"
        return Summary(problem=limit if b"kernel" in source else "")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
        return _Scanner(file, importlib.util.decode_source(source).split("\n")).scan(tree)
    except SyntaxError as error:
        return Summary(problem=f"SyntaxError: {error.msg}", problem_line=error.lineno or 0)
    except ValueError as error:
        return Summary(problem=f"it is not Python source: {error}")
    except (_TooDeep, RecursionError, MemoryError):
        limit = f"it nests deeper than the limit of {DEEPEST_NESTING} levels"
        return Summary(problem=limit if b"kernel" in source else "")


class _Scanner:
    def __init__(self, file: str, lines: list[str]) -> None:
        self.summary = Summary()
        self._file, self._lines = file, lines
        self._imports: dict[str, Reference] = {}
        self._functions: dict[str, tuple[ast.FunctionDef, list[tuple[Scope, str]]]] = {}
        self._wrapped: set[str] = set()  # functions that are handed to wp.kernel by a call

    def scan(self, tree: ast.Module) -> Summary:
        self._scope(tree, [], "")
        found = []
        for binding, (function, scopes) in self._functions.items():
            if binding in self._wrapped or any(
                self._makes_kernel(each, function, scopes) for each in function.decorator_list
            ):
                found.append(self._definition(binding.partition("@")[0], function, scopes))
        self.summary.kernels = sorted(found, key=lambda each: each.span.line)
        return self.summary

    def _scope(self, node: Scope, outer: list[tuple[Scope, str]], name: str) -> None:
        """A scope's statements. Its id prefix is its dotted name."""
        prefix = f"{name}." if name else ""
        scopes = [*outer, (node, prefix)]
        own = _Nodes(ast.iter_child_nodes(node))
        stores = Counter(each.id for each in own.of(ast.Name) if type(each.ctx) is ast.Store)
        stores.update(each.arg for each in own.of(ast.arg))
        stores.update(each.name for each in own.of(*_DEFINITIONS))
        for bound in stores:
            self._binding(prefix + bound)
        for each in own.of(ast.Import, ast.ImportFrom):
            self._import(each, prefix)
        if name:
            self._note_uses(self._binding(name), own, scopes)
        for each in own.of(ast.Assign, ast.AnnAssign, ast.AugAssign):
            if each.value is not None:
                self._assignment(each, each.value, scopes, stores)
        for each in own.of(ast.Call):
            self._call(each, scopes)
        for each in own.of(ast.Global):
            for rebound in each.names:
                self._binding(rebound).value = None
        for each in own.of(*_DEFINITIONS):
            self._nested(each, scopes)

    def _nested(
        self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, scopes: list[tuple[Scope, str]]
    ) -> None:
        prefix = scopes[-1][1]
        binding = prefix + node.name
        if prefix:
            self._binding(prefix[:-1]).uses.append(f"#{binding}")
        if isinstance(node, ast.FunctionDef):
            self._functions[binding if binding not in self._functions else f"{binding}@{node.lineno}"] = (node, scopes)
        for decorator in node.decorator_list:
            if isinstance(decorator, ast.Call) and decorator.args:
                attaches = self._reference(decorator.func, scopes) in ("warp.func_grad", "warp.func_replay")
                forward = self._reference(decorator.args[0], scopes) or ""
                if attaches and forward.startswith("#"):
                    self._binding(forward[1:]).uses.append(f"#{binding}")
        self._scope(node, scopes, binding)

    def _binding(self, identifier: str) -> Binding:
        if identifier not in self.summary.bindings:
            self.summary.bindings[identifier] = Binding()
        return self.summary.bindings[identifier]

    def _import(self, node: ast.Import | ast.ImportFrom, prefix: str) -> None:
        for alias in node.names:
            if isinstance(node, ast.Import):
                name = alias.asname or alias.name.partition(".")[0]
                path = alias.name if alias.asname else name
            else:
                self.summary.relative_levels = max(self.summary.relative_levels, node.level)
                package = "." * node.level + (f"{node.module}." if node.module else "")
                name, path = alias.asname or alias.name, package + alias.name
            if name == "*":
                self.summary.star_imports.append(path[:-1])
            else:
                # A project's own re-export of Warp, as in `from .compat import wp`, counts as Warp.
                self._imports[prefix + name] = "warp" if alias.name in ("wp", "warp") else path
                self._binding(prefix + name).aliases.append(path)

    def _reference(self, node: ast.AST, scopes: list[tuple[Scope, str]]) -> Reference | None:
        attributes: list[str] = []
        while isinstance(node, ast.Attribute):
            attributes.insert(0, node.attr)
            node = node.value
        if not isinstance(node, ast.Name):
            return None
        if node.id in ("self", "cls") and attributes:
            classes = [prefix for scope, prefix in scopes if isinstance(scope, ast.ClassDef)]
            return f"#{classes[-1]}{attributes[0]}" if classes else None
        for _, prefix in reversed(scopes):
            if prefix + node.id in self._imports:
                return ".".join([self._imports[prefix + node.id], *attributes])
            if prefix + node.id in self.summary.bindings:
                return " ".join([f"#{prefix}{node.id}", *attributes])
        if "warp." in self.summary.star_imports:
            return ".".join(["warp", node.id, *attributes])
        return " ".join([f"#{node.id}", *attributes]) if self.summary.star_imports else None

    def _note_uses(self, binding: Binding, nodes: _Nodes, scopes: list[tuple[Scope, str]]) -> None:
        inner = {node.value for node in nodes.of(ast.Attribute, ast.Expr)}  # parts of a dotted name, and docstrings
        for node in nodes.of(ast.Constant):
            if type(node.value) is str and node not in inner and _SHARED_SNIPPET.search(node.value):
                binding.shared = True
        uses = set(binding.uses)
        for node in nodes.of(ast.Name, ast.Attribute):
            if node in inner or (reference := self._reference(node, scopes)) is None:
                continue
            if reference.startswith("warp.") and reference.count(".") == 1:
                binding.shared |= bool(_SHARED_BUILTIN.match(reference))
            else:
                uses.add(reference)
        binding.uses = sorted(uses)

    def _assignment(
        self,
        node: ast.Assign | ast.AnnAssign | ast.AugAssign,
        value: ast.expr,
        scopes: list[tuple[Scope, str]],
        stores: Counter[str],
    ) -> None:
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            for name in target.elts if isinstance(target, ast.Tuple) else [target]:
                reference = self._reference(name.value if isinstance(name, ast.Subscript) else name, scopes) or ""
                if not reference.startswith("#") or " " in reference:
                    continue
                binding = self._binding(reference[1:])
                self._note_uses(binding, _Nodes([value]), scopes)
                if name is target and isinstance(name, ast.Name | ast.Attribute):
                    binding.aliases += filter(None, [self._origin(value, scopes)])
                if name is target and isinstance(name, ast.Name) and stores[name.id] == 1:
                    binding.value = self._expression(value, scopes)

    def _origin(self, node: ast.expr, scopes: list[tuple[Scope, str]]) -> Reference | None:
        """What a kernel-valued expression comes from: a name, the factory that it calls, or what it overloads."""
        if not isinstance(node, ast.Call):
            return self._reference(node, scopes)
        function = self._reference(node.func, scopes)
        return self._origin(node.args[0], scopes) if function == "warp.overload" and node.args else function

    def _expression(self, node: ast.expr, scopes: list[tuple[Scope, str]]) -> Expression | None:
        if isinstance(node, ast.Constant):
            return [node.value] if type(node.value) is int and abs(node.value) < 1 << 32 else None
        if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
            left, right = self._expression(node.left, scopes), self._expression(node.right, scopes)
            return [*left, *right, _OPERATORS[type(node.op)]] if left and right else None
        if isinstance(node, ast.Call) and len(node.args) == 1:
            is_cast = getattr(node.func, "id", "") == "int" or self._reference(node.func, scopes) == "warp.constant"
            return self._expression(node.args[0], scopes) if is_cast else None
        reference = self._reference(node, scopes)
        return [reference] if reference else None

    def _call(self, node: ast.Call, scopes: list[tuple[Scope, str]]) -> None:
        function = self._reference(node.func.func if isinstance(node.func, ast.Call) else node.func, scopes)
        keywords = {keyword.arg: keyword.value for keyword in node.keywords}
        first = node.args[0] if node.args else keywords.get("kernel") or keywords.get("func")
        if function is None or first is None or not function.startswith("warp."):
            return
        name, target = function.rpartition(".")[2], self._origin(first, scopes)
        if name in ("kernel", "Kernel") and target and not isinstance(first, ast.Call):
            self._wrapped.add(target[1:])
        elif name in ("launch", "launch_tiled") and target:
            given = keywords.get("block_dim") or next(iter(node.args[_LAUNCH_BLOCK_DIM_POSITION:]), None)
            default: Expression | None = None if None in keywords else [_DEFAULT_BLOCK_DIM]
            self.summary.launches.append(LaunchSite(target, self._expression(given, scopes) if given else default))

    def _makes_kernel(self, decorator: ast.expr, function: ast.FunctionDef, scopes: list[tuple[Scope, str]]) -> bool:
        reference = self._reference(decorator.func if isinstance(decorator, ast.Call) else decorator, scopes) or ""
        binding = self.summary.bindings.get(reference[1:]) if reference.startswith("#") else None
        if reference == "warp.kernel" or (binding is not None and "warp.kernel" in binding.aliases):
            return True
        if reference.startswith("warp.") and reference.count(".") == 1:
            return False
        # A project's own decorator: it has a kernel's name or applies wp.kernel, and the parameters have Warp's types.
        applies_warps = binding is not None and any(each.startswith(reference[1:] + ".") for each in self._wrapped)
        if not _KERNEL_DECORATOR.search(reference) and not applies_warps:
            return False
        annotations = [parameter.annotation for parameter in function.args.args if parameter.annotation]
        names = [self._reference(node, scopes) for annotation in annotations for node in ast.walk(annotation)]
        returns_value = any(node.value for node in _Nodes(function.body).of(ast.Return))
        return not returns_value and any(name and name.startswith("warp") for name in names)

    def _definition(self, binding: str, function: ast.FunctionDef, scopes: list[tuple[Scope, str]]) -> Definition:
        first = min([function.lineno, *(node.lineno for node in function.decorator_list)])
        ignores = ignored_by(function, self._lines, first)
        span = Span(self._file, function.lineno, self._lines[function.lineno - 1].rstrip())
        definition = Definition(binding, function.name, binding, span, ignores, nested=len(scopes) > 1)
        if len(scopes) > 1 and isinstance(factory := scopes[1][0], ast.FunctionDef):
            positional = [*factory.args.posonlyargs, *factory.args.args]
            required = positional[: len(positional) - len(factory.args.defaults)]
            required += [
                each
                for each, default in zip(factory.args.kwonlyargs, factory.args.kw_defaults, strict=True)
                if not default
            ]
            definition.factory, definition.parameters = factory.name, tuple(each.arg for each in required)
        return definition
