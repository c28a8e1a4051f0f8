"""This module works out what a name or an expression means in one scope of a file."""

import ast
import builtins
import functools
import itertools
import sys
from collections import Counter
from collections.abc import Collection

from smemcheck.backends.warp.discovery.summaries.nodes import DEFINITIONS, Nodes
from smemcheck.backends.warp.discovery.summaries.summary import KERNEL_MAKERS, Reference, Summary, Value
from smemcheck.support.trees import Path, path_of

ScopeNode = ast.Module | ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef

_NAMES_OF_WARP = ("wp", "warp")
_OPERATORS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.FloorDiv: "//",
    ast.LShift: "<<",
    ast.Pow: "**",
}
_LONGEST_TUPLE = 8
_LONGEST_STRING = 40


class LexicalScope:
    def __init__(
        self, node: ScopeNode, parent: "LexicalScope | None", summary: Summary, warps: Collection[str]
    ) -> None:
        """`warps` are names that stand for Warp wherever they turn up."""
        self.node, self.parent, self._summary, self._warps = node, parent, summary, warps
        self.prefix: str = "" if parent is None else f"{parent.prefix}{getattr(node, 'name', '')}."
        self.is_function = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        self.around: tuple[LexicalScope, ...] = (parent, *parent.around) if parent else ()  # innermost first
        self.runs_on_import: bool = not self.is_function and (parent is None or parent.runs_on_import)
        # A class's names come last: only its methods' decorators and annotations can see them.
        self._searched = sorted(self.around, key=lambda scope: isinstance(scope.node, ast.ClassDef))
        self.nodes = Nodes(ast.iter_child_nodes(node))
        self.definitions: list[ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef] = self.nodes.of(*DEFINITIONS)
        self.defined = {each.name for each in self.definitions}
        self.stores = Counter(self.nodes.stored)
        self.stores.update(each.arg for each in self.nodes.of(ast.arg))
        self.stores.update(each.name for each in self.definitions)
        self.globals = {name for each in self.nodes.of(ast.Global, ast.Nonlocal) for name in each.names}
        for name in self.globals:
            del self.stores[name]
        self.imports: dict[str, list[Reference]] = {}
        for each in self.nodes.of(ast.Import, ast.ImportFrom):
            self._import(each)
        for each in self.nodes.of(ast.Assign):
            if type(each.targets[0]) is ast.Name and self._is_warp(each.value):
                self.imports[each.targets[0].id] = ["warp"]
        self._references: dict[Path, Reference | None] = {}

    @property
    def binding(self) -> str:
        return self.prefix.removesuffix(".")

    @functools.cached_property
    def single_values(self) -> dict[str, ast.expr]:
        """Return the value of each name that it assigns just once."""
        pairs = [(each.targets[0], each.value) for each in self.nodes.of(ast.Assign)]
        pairs += [(each.target, each.value) for each in self.nodes.of(ast.AnnAssign) if each.value]
        return {name.id: value for name, value in pairs if type(name) is ast.Name and self.stores[name.id] == 1}

    def chain(self) -> "list[LexicalScope]":
        """List this scope, then those around it."""
        return [self, *self.around]

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            if isinstance(node, ast.Import):
                name = alias.asname or alias.name.partition(".")[0]
                path = alias.name if alias.asname else name
            else:
                self._summary.relative_levels = max(self._summary.relative_levels, node.level)
                package = "." * node.level + (f"{node.module}." if node.module else "")
                name, path = alias.asname or alias.name, package + alias.name
            if name == "*":
                self._summary.star_imports.append(path[:-1])
            else:
                self.imports.setdefault(name, []).append("warp" if alias.name in _NAMES_OF_WARP else path)

    def _is_warp(self, node: ast.expr) -> bool:
        """Tell whether it is Warp under another name, or as a call such as `importorskip("warp")` returns it."""
        if type(node) is ast.Name:
            return self.imports.get(node.id) == ["warp"]
        if type(node) is not ast.Call or not node.args or getattr(node.args[0], "value", None) != "warp":
            return False
        return "import" in (path_of(node.func) or ("",))[-1]

    def owner_of(self, name: str) -> "LexicalScope | None":
        for scope in (self, *self._searched):
            if name in scope.stores or name in scope.imports:
                return scope
        return None

    def reference(self, node: ast.AST) -> Reference | None:
        path = path_of(node)
        return self.reference_to(path) if path else None

    def reference_to(self, path: Path) -> Reference | None:
        if path not in self._references:
            self._references[path] = self._look_up(*path)
        return self._references[path]

    def _look_up(self, name: str, *attributes: str) -> Reference | None:
        # However `wp` was come by, as in `common.wp.kernel` or after `from common import *`.
        for at, part in enumerate((name, *attributes)[:-1]):
            if part in self._warps:
                return ".".join(["warp", *attributes[at:]])
        if name in ("self", "cls") and attributes:
            classes = [scope for scope in self.chain() if isinstance(scope.node, ast.ClassDef)]
            if classes:
                return f"#{classes[0].prefix}{' '.join(attributes)}"
        owner = self.owner_of(name)
        if owner is not None:
            sources = set(owner.imports.get(name, ()))
            if "warp" in sources:
                return ".".join(["warp", *attributes])
            if len(sources) == 1 and name not in owner.stores:
                return ".".join([*sources, *attributes])
            return " ".join([f"#{owner.prefix}{name}", *attributes])
        if "warp." in self._summary.star_imports:
            return ".".join(["warp", name, *attributes])
        if self._summary.star_imports and not hasattr(builtins, name):
            return " ".join([f"#{name}", *attributes])
        return None

    def is_variable(self, name: str) -> bool:
        """Tell whether it is a parameter or a variable of a function."""
        owner = self.owner_of(name)
        return owner is not None and owner.is_function and name not in owner.defined and name not in owner.imports

    def is_slice(self, node: ast.expr) -> bool:
        """Tell whether it is a slice of an array that may not be dense, or a variable that is assigned one."""
        if isinstance(node, ast.Name) and (owner := self.owner_of(node.id)):
            assignments = owner.nodes.of(ast.Assign)
            return any(_leaves_gaps(each.value) for each in assignments if path_of(each.targets[0]) == (node.id,))
        return _leaves_gaps(node)

    def origins(self, node: ast.expr) -> list[Reference | None]:
        """Return where an expression's value may come from: a name, the factory that it calls, or what it overloads."""
        if isinstance(node, ast.IfExp):
            return self.origins(node.body) + self.origins(node.orelse)
        if isinstance(node, ast.BoolOp):
            return [origin for each in node.values for origin in self.origins(each)]
        if not isinstance(node, ast.Call):
            return [self.reference(node)]
        function = self.callee(node.func)
        if function in ("warp.overload", "functools.partial") and node.args:
            return self.origins(node.args[0])
        return [function]

    def callee(self, node: ast.expr) -> Reference | None:
        """A decorator that is first called with options counts as the decorator itself."""
        if not isinstance(node, ast.Call):
            return self.reference(node)
        if getattr(node.func, "id", "") == "getattr" and len(node.args) > 1 and (owner := path_of(node.args[0])):
            attribute = getattr(node.args[1], "value", None)
            return self.reference_to((*owner, attribute)) if isinstance(attribute, str) else None
        function = self.callee(node.func)
        if function == "functools.partial" and node.args:
            return self.callee(node.args[0])
        return function

    def makes_kernel(self, decorator: ast.expr) -> bool:
        return self.callee(decorator) in KERNEL_MAKERS

    def value(self, node: ast.expr) -> Value:
        if isinstance(node, ast.Constant):
            return _constant(node.value)
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            return Value(operator="-", items=[Value(0), self.value(node.operand)])
        if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
            return Value(operator=_OPERATORS[type(node.op)], items=[self.value(node.left), self.value(node.right)])
        if isinstance(node, ast.Tuple | ast.List):
            if len(node.elts) > _LONGEST_TUPLE or any(isinstance(each, ast.Starred) for each in node.elts):
                return Value()
            return Value(operator=",", items=[self.value(each) for each in node.elts])
        if isinstance(node, ast.Call):
            return self._result(node)
        if isinstance(node, ast.Name) and node.id in ("float", "int", "bool") and not self.owner_of(node.id):
            return Value(reference=f"builtins.{node.id}")
        if isinstance(node, ast.Subscript) and getattr(node.value, "attr", "") == "shape":
            return Value(is_integer=not isinstance(node.slice, ast.Slice))
        return Value(reference=self.reference(node) or "")

    def _result(self, node: ast.Call) -> Value:
        function = self.reference(node.func) or ""
        is_cast = getattr(node.func, "id", "") == "int" or function in ("warp.constant", "warp.int32")
        if is_cast and len(node.args) == 1:
            return self.value(node.args[0])
        if node.args or node.keywords:
            return Value(is_integer=getattr(node.func, "id", "") == "len")
        return Value(reference=function, called=True)


def is_foreign(reference: Reference) -> bool:
    """Tell whether it is a name of the standard library or NumPy, which lead to no kernel."""
    package = reference.partition(".")[0]
    return package == "numpy" or package in sys.stdlib_module_names


def _leaves_gaps(node: ast.expr) -> bool:
    """Tell whether it takes a step along some axis, or only a part of one after the first."""
    if not isinstance(node, ast.Subscript):
        return False
    axes = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    kept = list(itertools.dropwhile(lambda each: not isinstance(each, ast.Slice), axes))
    has_step = any(isinstance(each, ast.Slice) and each.step for each in kept)
    return has_step or any(not isinstance(each, ast.Slice) or each.lower or each.upper for each in kept[1:])


def _constant(value: object) -> Value:
    if isinstance(value, int):
        return Value(value) if abs(value) < 1 << 32 else Value()
    if isinstance(value, str):
        return Value(value) if len(value) <= _LONGEST_STRING and value.isprintable() else Value()
    return Value(value) if value is None or isinstance(value, float) else Value()
