"""Walks of the call graph, and when they load networkx."""

import sys

from smemcheck.support.call_graph import CallGraph

DIAMOND = {"kernel": ["left", "right"], "left": ["leaf"], "right": ["leaf"], "other": ["right"], "alone": []}


def test_each_function_is_reached_once_and_nearest_first():
    graph = CallGraph(DIAMOND)
    assert graph.reached_from("kernel") == ["kernel", "left", "right", "leaf"]
    assert graph.reached_from("leaf") == ["leaf"]


def test_callees_come_before_their_callers():
    order = CallGraph(DIAMOND).callees_first()
    assert sorted(order) == sorted([*DIAMOND, "leaf"])
    assert all(order.index(callee) < order.index(caller) for caller in DIAMOND for callee in DIAMOND[caller])


def test_a_cycle_is_named_and_still_walked():
    graph = CallGraph({"kernel": ["helper"], "helper": ["gradient"], "gradient": ["helper"]})
    assert graph.recursive_function() in ("helper", "gradient")
    assert graph.callees_first() == ["gradient", "helper", "kernel"]
    assert CallGraph(DIAMOND).recursive_function() is None


def test_a_chain_may_be_deeper_than_pythons_stack():
    depth = 2 * sys.getrecursionlimit()
    assert CallGraph({each: [each + 1] for each in range(depth)}).callees_first() == list(range(depth, -1, -1))


def test_only_a_graph_with_edges_loads_networkx(workspace):
    program = (
        "import sys; from smemcheck.support.call_graph import CallGraph\n"
        "for callees in ([], ['helper']):\n"
        "    graph = CallGraph({'kernel': callees})\n"
        "    graph.reached_from('kernel'), graph.callees_first(), graph.recursive_function()\n"
        "    print('networkx' in sys.modules)"
    )
    assert workspace.execute(sys.executable, "-c", program).stdout.split() == ["False", "True"]
