"""This module imports test files so that a failed assertion does not end its test, and later launches are seen too."""

import ast
import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType

_FAILURES = "__smemcheck_failures__"


class LenientImports:
    """Only the files that are added are changed: the assertions of the code under test still hold."""

    def __init__(self, failures: tuple[type[BaseException], ...]) -> None:
        self._failures = failures
        self._files: dict[str, set[str]] = {}  # by the last part of their module's name

    def add(self, file: str) -> None:
        self._files.setdefault(os.path.basename(file).removesuffix(".py"), set()).add(os.path.realpath(file))

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        files = self._files.get(name.rpartition(".")[2])
        spec = PathFinder.find_spec(name, path) if files else None
        if not files or spec is None or not spec.origin or os.path.realpath(spec.origin) not in files:
            return None
        spec.loader = _Loader(name, spec.origin, self._failures)
        return spec


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, failures: tuple[type[BaseException], ...]) -> None:
        super().__init__(name, path)
        self._failures = failures

    def exec_module(self, module: ModuleType) -> None:
        setattr(module, _FAILURES, self._failures)
        super().exec_module(module)

    def get_code(self, name: str) -> CodeType:
        tree = ast.parse(self.get_data(self.path), self.path)
        _GoOn().visit(tree)
        return compile(tree, self.path, "exec", dont_inherit=True)


class _GoOn(ast.NodeTransformer):
    """It guards each statement that can assert: `assert`, a bare call, and a `with` block such as `raises`."""

    def visit(self, node: ast.AST) -> ast.AST:
        self.generic_visit(node)
        is_call = isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)
        if not isinstance(node, ast.stmt) or not (is_call or isinstance(node, ast.Assert | ast.With)):
            return node
        handler = ast.ExceptHandler(ast.Name(_FAILURES, ast.Load()), None, [ast.Pass()])
        return ast.fix_missing_locations(ast.copy_location(ast.Try([node], [handler], [], []), node))
