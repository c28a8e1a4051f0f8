"""This module decides, inside a worker, which statements of a file's top level can still matter to its kernels.

A statement is *inert* if it can neither make nor launch a kernel, nor change what one reads. In doubt it is not.
"""

import ast
import functools
import itertools
import symtable
import sys
from collections.abc import Iterator, Sequence
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from smemcheck.support.trees import path_of

# Besides the standard library. None of them calls Warp, and none keeps a callback from earlier.
_INERT_LIBRARIES = {"numpy", "scipy", "pandas", "matplotlib", "PIL", "imageio", "h5py", "pyarrow", "safetensors"}
_INERT_IN_WARP = {"warp.synchronize", "warp.synchronize_device"}
# These reach code by its name, or change what a factory finds later.
_FAR_REACHING = (
    *("exec", "eval", "globals", "locals", "vars", "setattr", "delattr", "__import__", "builtins"),
    *("importlib", "runpy", "pkgutil", "pickle", "unittest", "doctest", "timeit", "cProfile", "profile", "threading"),
    *("sys.modules", "sys.path", "os.environ", "os.putenv", "os.chdir", "posix", "nt"),
)
_PLAIN_TYPES = {  # by top-level package and name, of the class or a base
    *(("builtins", name) for name in ("NoneType", "int", "float", "complex", "str", "bytes", "range")),
    *(("numpy", "generic"), ("numpy", "ndarray"), ("warp", "array")),
    *(("pathlib", "PurePath"), ("_io", "_IOBase"), ("sqlite3", "Connection"), ("sqlite3", "Cursor")),
}
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Global)
_DEEPEST_CONTAINER = 3


class TopLevel:
    def __init__(self, source: bytes, file: str, namespace: dict[str, Any]) -> None:
        self._namespace = namespace
        self._tree = ast.parse(source, file)
        self.statements = self._tree.body
        self._functions = {each.lineno: each for each in self.statements if isinstance(each, ast.FunctionDef)}

    def count_needed(self, rest: Sequence[ast.stmt]) -> int:
        """Return how many of the remaining statements must run, by the values so far. Ask again once they have."""
        followed: set[ast.AST] = set()
        return len(rest) - len(list(itertools.takewhile(lambda each: self._is_inert(each, followed), reversed(rest))))

    def _is_inert(self, node: ast.AST, followed: set[ast.AST]) -> bool:
        """`followed` holds the file's functions that have been looked into."""
        match node:
            case _ if isinstance(node, _DEFINITIONS):
                return False
            case ast.If(test) if ast.unparse(test) == "__name__ == '__main__'":
                return all(self._is_inert(each, followed) for each in node.orelse)
            case ast.Import(names):
                return all(self._is_inert_import(each.name, each) for each in names)
            case ast.ImportFrom(module, names, level):
                return not level and all(self._is_inert_import(f"{module}.{each.name}", each) for each in names)
            case ast.AugAssign(target=ast.Name(name)) if type(self._namespace.get(name)) in (list, dict, set):
                return False
            case ast.Name(name, ast.Store() | ast.Del()):
                return name not in self._read_later
            case ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del()):
                return False
            case ast.Name() | ast.Attribute() if dotted := path_of(node):
                return self._is_inert_name(dotted, followed)
        return all(self._is_inert(each, followed) for each in ast.iter_child_nodes(node))

    def _is_inert_import(self, origin: str, alias: ast.alias) -> bool:
        bound = alias.asname or alias.name.partition(".")[0]
        return bound != "*" and _is_inert_origin(origin) and bound not in self._read_later

    def _is_inert_name(self, dotted: Sequence[str], followed: set[ast.AST]) -> bool:
        name, *attributes = dotted
        if name not in self._namespace:  # a builtin, or what an earlier one of these statements binds
            return not _is_far_reaching(".".join(dotted))
        value = self._namespace[name]
        if type(value) is ModuleType:
            return _is_inert_origin(".".join([value.__name__, *attributes]))
        if type(value) is FunctionType and value.__globals__ is self._namespace:
            function = self._functions.get(value.__code__.co_firstlineno)  # a decorated one begins on another line
            if function is None or function in followed:
                return function is not None
            followed.add(function)
            return all(self._is_inert(each, followed) for each in (*function.body, function.args))
        if type(value) in (FunctionType, BuiltinFunctionType, type):
            return not getattr(value, "__closure__", None) and _is_inert_origin(f"{value.__module__}.{value.__name__}")
        may_change = type(value) in (list, dict, set) or (
            type(value).__name__ == "ndarray" and name in self._read_later
        )
        return not (may_change and (attributes or name in self._read_later)) and _is_plain(value, _DEEPEST_CONTAINER)

    @functools.cached_property
    def _read_later(self) -> set[str]:
        """Return the globals that functions read. Warp looks them up only when it builds a kernel."""
        tables = symtable.symtable(ast.unparse(self._tree), "<file>", "exec").get_children()
        for table in tables:
            tables += table.get_children()
        names = {symbol.get_name() for table in tables for symbol in table.get_symbols() if symbol.is_global()}
        return names | set(_names_in_annotations(self._tree))


def _is_inert_origin(dotted: str) -> bool:
    package = dotted.partition(".")[0]
    is_known = package in sys.stdlib_module_names or package in _INERT_LIBRARIES or dotted in _INERT_IN_WARP
    return is_known and not _is_far_reaching(dotted)


def _is_far_reaching(dotted: str) -> bool:
    return any(f"{dotted}.".startswith(f"{each}.") for each in _FAR_REACHING)


def _is_plain(value: Any, depth: int) -> bool:
    """Tell whether it is data that holds no code."""
    kind = type(value)
    if kind.__module__ == "argparse" and kind.__name__ == "Namespace":
        return _is_plain(vars(value), depth)
    if kind in (tuple, list, set, dict):
        items = [*value, *value.values()] if kind is dict else value
        return depth > 0 and all(_is_plain(each, depth - 1) for each in items)
    names = [(str(each.__module__).partition(".")[0], each.__name__) for each in kind.__mro__]
    package = names[0][0]  # a subclass of the project's may have any method
    is_stock = package in sys.stdlib_module_names or package in ("numpy", "warp", "smemcheck")
    return is_stock and not _PLAIN_TYPES.isdisjoint(names) and str(getattr(value, "dtype", "")) != "object"


def _names_in_annotations(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        for annotation in filter(None, (getattr(node, "annotation", None), getattr(node, "returns", None))):
            yield from (each.id for each in ast.walk(annotation) if isinstance(each, ast.Name))
