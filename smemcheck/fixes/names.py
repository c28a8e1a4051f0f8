"""This module finds what the names that a Warp function takes from its file stand for."""

import ast
import builtins
import functools
from collections import defaultdict

from smemcheck.fixes.source import Source

# The dotted name of an import, an assigned value, a definition, or None where the text does not say.
Meaning = str | ast.AST | None
_DECORATORS = ("kernel", "func", "func_grad", "func_replay")


class OuterNames:
    """It looks names up as Python does: in the functions around this one, and then in the module."""

    def __init__(self, source: Source, function: ast.FunctionDef, local: set[str]) -> None:
        around = [each for each in source.ancestors(function) if isinstance(each, ast.FunctionDef | ast.Module)]
        self._tables = [_table_of(each) for each in around[1:]]
        self._local = local
        self._warp = decorators_module(function)

    def meanings(self, name: str) -> list[Meaning]:
        if name in self._local:
            return [None]
        return next((table[name] for table in self._tables if name in table), [])

    def resolved(self, node: ast.AST, depth: int = 8) -> ast.AST:
        """Return the definition or value of a name that has just one. Anything else is given back."""
        if isinstance(node, ast.Name) and depth:
            match self.meanings(node.id):
                case [ast.AST() as meaning]:
                    return self.resolved(meaning, depth - 1)
        return node

    def in_warp(self, node: ast.AST) -> str:
        """Return `tile_load` for `wp.tile_load`, however it was imported, and nothing for what is not Warp's."""
        module, _, name = self._dotted(node).partition(".")
        return name if module == "warp" else ""

    def _dotted(self, node: ast.AST) -> str:
        if isinstance(node, ast.expr) and self._warp and ast.dump(node) == ast.dump(self._warp):
            return "warp"
        match self.resolved(node):
            case ast.Attribute(value, attribute):
                return f"{self._dotted(value)}.{attribute}"
            case ast.Name(name) if meanings := set(self.meanings(name)):
                meaning = meanings.pop()
                return meaning if isinstance(meaning, str) and not meanings else ""
            case ast.Name(name) if hasattr(builtins, name) or set(self.meanings("*")) <= {"warp.*"}:
                return f"warp.{name}"  # Warp looks among its builtins for a name that is not defined
        return ""


def decorators_module(function: ast.FunctionDef) -> ast.expr | None:
    """Return the `wp` of `@wp.kernel`."""
    for node in (each for decorator in function.decorator_list for each in ast.walk(decorator)):
        if isinstance(node, ast.Attribute) and node.attr in _DECORATORS:
            return node.value
    return None


@functools.lru_cache(maxsize=32)
def _table_of(scope: ast.AST) -> dict[str, list[Meaning]]:
    table: dict[str, list[Meaning]] = defaultdict(list)
    nodes = list(ast.iter_child_nodes(scope))
    for node in nodes:
        match node:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                table[name].append(node)
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), value=value):
                table[name].append(value)
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
                for target, value in zip(targets, values, strict=True):
                    table[ast.unparse(target)].append(value)
            case ast.Import(aliases):
                for alias in aliases:
                    package = alias.name.partition(".")[0]
                    table[alias.asname or package].append(alias.name if alias.asname else package)
            case ast.ImportFrom(module, aliases, level):
                for alias in aliases:
                    table[alias.asname or alias.name].append(f"{'.' * level}{module}.{alias.name}")
            case ast.Name(name, ast.Store()) | ast.arg(name):
                table[name].append(None)
            case _:
                nodes += ast.iter_child_nodes(node)
    return dict(table)
