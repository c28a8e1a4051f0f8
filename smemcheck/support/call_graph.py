"""This module answers questions about who calls whom, with networkx.

Importing networkx takes longer than analysing most kernels, so it is left out until some callee makes a call.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, Generic, TypeVar

from smemcheck.support.accounting import own_work

Function = TypeVar("Function", bound=Hashable)


class Recursion(Exception):
    def __init__(self, function: Any) -> None:
        self.function = function


def _load_networkx() -> Any:
    with own_work():
        import networkx
    return networkx


class CallGraph(Generic[Function]):
    def __init__(self, callees: Mapping[Function, Iterable[Function]]) -> None:
        """Every function is a key of `callees`. Answers follow the order in which calls are given."""
        self._callees = {caller: list(dict.fromkeys(called)) for caller, called in callees.items()}
        self._functions = sorted(self._callees, key=lambda each: bool(self._callees[each]))  # those that call, last
        self._graph: Any = None
        calls = [(caller, callee) for caller, called in self._callees.items() for callee in called]
        if any(self._callees.get(callee) for _, callee in calls):
            self._networkx = _load_networkx()
            self._graph = self._networkx.DiGraph()
            self._graph.add_nodes_from(self._callees)
            self._graph.add_edges_from(calls)

    @classmethod
    def explore(cls, root: Function, callees_of: Callable[[Function], Iterable[Function]]) -> "CallGraph[Function]":
        """Build the graph below `root`, where it would cost too much to ask every function for its callees."""
        callees: dict[Function, list[Function]] = {}
        pending = [root]
        while pending:
            if (function := pending.pop()) not in callees:
                callees[function] = list(callees_of(function))
                pending += callees[function]
        return cls(callees)

    def reachable(self, root: Function) -> list[Function]:
        """Return `root`, then all that it may call, nearest first."""
        if self._graph is None:
            return [root, *self._callees.get(root, ())]
        return [root, *(callee for _, callee in self._networkx.bfs_edges(self._graph, root))]

    def groups_callees_first(self) -> list[set[Function]]:
        """Group the functions that call each other, and order the groups so that each follows all that it calls."""
        if self._graph is None:
            return [{function} for function in self._functions]
        condensed = self._networkx.condensation(self._graph)
        return [condensed.nodes[each]["members"] for each in self._networkx.topological_sort(condensed)][::-1]

    def callees_first(self) -> list[Function]:
        """Order the functions so that each follows all that it calls, or raise `Recursion`."""
        if self._graph is None:
            return self._functions
        try:
            return list(self._networkx.topological_sort(self._graph))[::-1]
        except self._networkx.NetworkXUnfeasible:
            raise Recursion(self._networkx.find_cycle(self._graph)[0][0]) from None
