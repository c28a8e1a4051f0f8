"""Walks of a call graph. networkx takes 0.2 s to import, so it is loaded only for a graph that has edges."""

import functools
from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Generic, TypeVar

if TYPE_CHECKING:
    import networkx

Node = TypeVar("Node", bound=Hashable)


class CallGraph(Generic[Node]):
    """A call graph is made from each function's callees. Every walk follows the order in which they were given."""

    def __init__(self, callees: Mapping[Node, Iterable[Node]]) -> None:
        self._callees = {caller: list(called) for caller, called in callees.items()}

    @functools.cached_property
    def _graph(self) -> "networkx.DiGraph[Node]":
        import networkx

        graph: networkx.DiGraph[Node] = networkx.DiGraph()
        graph.add_nodes_from(self._callees)
        graph.add_edges_from((caller, callee) for caller, called in self._callees.items() for callee in called)
        return graph

    def reached_from(self, root: Node) -> list[Node]:
        """List `root`, and then each function that it may come to call, nearest first."""
        if not self._callees.get(root):
            return [root]
        import networkx

        return [root, *(callee for _, callee in networkx.bfs_edges(self._graph, root))]

    def callees_first(self) -> list[Node]:
        """List every function after those that it calls. The call that closes a cycle is left out of account."""
        if not any(self._callees.values()):
            return list(self._callees)
        import networkx

        return list(networkx.dfs_postorder_nodes(self._graph))

    def recursive_function(self) -> Node | None:
        """Find a function that comes to call itself, if there is one."""
        if not any(self._callees.values()):
            return None
        import networkx

        if networkx.is_directed_acyclic_graph(self._graph):
            return None
        caller: Node = networkx.find_cycle(self._graph)[0][0]
        return caller
