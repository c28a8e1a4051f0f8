"""The journal undoes what a run of Warp's front end does to the user's kernels and functions."""

import ast
from typing import Any

from smemcheck.backends.warp.adapter import internals

_TABLES = ("user_overloads", "_callable_specializations")  # the containers that a build changes in place


class Journal:
    """It saves each object before its first change.

    With `pristine`, it also takes back what earlier builds left on the object, so that a module which has already
    run (on the CPU, say) is judged as a new process would build it.
    """

    def __init__(self, pristine: bool) -> None:
        self._pristine = pristine
        self._saved: dict[int, tuple[dict[Any, Any], dict[Any, Any]]] = {}

    def keep(self, table: dict[Any, Any]) -> bool:
        """Save a dictionary, such as an object's attributes. False if it was saved already."""
        if id(table) in self._saved:
            return False
        self._saved[id(table)] = (table, dict(table))
        return True

    def keep_adjoint(self, adj: Any) -> None:
        if not self.keep(vars(adj)):
            return
        for argument in adj.args:
            self.keep(vars(argument))
        if self._pristine and hasattr(adj, "blocks"):
            adj.used_by_backward_kernel = adj.force_adjoint_codegen = adj.skip_build = False
            self._restore_annotations(adj)

    def keep_kernel(self, kernel: Any) -> None:
        self.keep(vars(kernel))
        self.keep_adjoint(kernel.adj)

    def keep_function(self, function: Any) -> None:
        if function is None or function.is_builtin() or not self.keep(vars(function)):
            return
        self.keep_adjoint(function.adj)
        for name in _TABLES:
            table = vars(function).get(name)
            if table is not None and self.keep(table) and self._pristine:
                for key, instance in list(table.items()):
                    if name != "user_overloads" or instance.generic_parent is not None:
                        del table[key]
        if self._pristine and "return" not in function.adj.arg_types and not function.adj.skip_reverse_codegen:
            function.value_func = None
        for relative in (*function.user_overloads.values(), function.custom_grad_func, function.custom_replay_func):
            self.keep_function(relative)

    def _restore_annotations(self, adj: Any) -> None:
        """A build promotes the very object in a `wp.tile(...)` annotation; the source says what it was."""
        written = {parameter.arg: parameter.annotation for parameter in adj.tree.body[0].args.args}
        for argument in adj.args:
            node = written.get(argument.label)
            plain_call = isinstance(node, ast.Call) and len(node.args) < 3 and "storage" not in ast.unparse(node)
            declared = adj.func.__annotations__.get(argument.label)
            is_annotation = declared is argument.type or isinstance(declared, str)
            if (
                isinstance(argument.type, internals.Tile)
                and is_annotation
                and (plain_call or type(node) is ast.Subscript)
            ):
                self.keep(vars(argument.type))
                vars(argument.type)["storage"] = "register"

    def undo(self) -> None:
        # Never emptied on the way: another thread may be launching one of these kernels.
        for table, saved in self._saved.values():
            table.update(saved)
            for key in table.keys() - saved.keys():
                del table[key]
        self._saved.clear()
