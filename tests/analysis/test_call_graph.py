import sys

import pytest

from smemcheck.support.call_graph import CallGraph, Recursion

DIAMOND = {"kernel": ["right", "left"], "left": ["leaf"], "right": ["leaf"], "leaf": [], "unused": ["left"]}


def test_the_nearest_callees_come_first_in_the_order_of_their_calls():
    assert CallGraph(DIAMOND).reachable("kernel") == ["kernel", "right", "left", "leaf"]


def test_each_function_follows_its_callees():
    order = CallGraph(DIAMOND).callees_first()
    assert sorted(order) == sorted(DIAMOND)
    assert all(order.index(callee) < order.index(caller) for caller in DIAMOND for callee in DIAMOND[caller])


def test_recursion_names_a_function_of_the_cycle():
    with pytest.raises(Recursion) as raised:
        CallGraph({"kernel": ["even"], "even": ["odd"], "odd": ["even"]}).callees_first()
    assert raised.value.function in ("even", "odd")


def test_a_graph_without_edges_needs_no_networkx(monkeypatch):
    monkeypatch.setitem(sys.modules, "networkx", None)
    graph = CallGraph({"one": [], "other": []})
    assert (graph.reachable("other"), graph.callees_first()) == (["other"], ["one", "other"])
