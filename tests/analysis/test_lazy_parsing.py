"""A function that is parsed late must be the one that Warp would have parsed as it was defined."""

import ast

import pytest

from smemcheck.backends.warp.adapter.lazy_parsing import deferred_parsing
from tests.support import load

FUNCTIONS = '''
import warp as wp
from warp import static as known

N = 4


@wp.func
def plain(x: float):
    """A docstring
that is not indented.
"""
    return x


@wp.kernel(
    enable_backward=False,
)
def long_decorator(a: wp.array(dtype=float)):
    a[0] = plain(
1.0
)


@wp.func
def evaluated():
    return wp.static(N + 1)


@wp.func
def evaluated_by_another_name():  # static
    return known(N + 1)


class Holder:
    @wp.func
    def indented(x: float):
        return x


indented, N = Holder.indented, 8
'''
DEFERRED = ["plain", "long_decorator"]


def as_parsed(adj):
    return adj.fun_name, adj.source, adj.source_lines, adj.fun_lineno, ast.dump(adj.tree, include_attributes=True)


@pytest.mark.parametrize("name", [*DEFERRED, "evaluated", "evaluated_by_another_name", "indented"])
def test_it_is_the_same_though_its_file_has_changed(workspace, name):
    path = workspace.write("functions.py", FUNCTIONS.encode())
    expected = as_parsed(getattr(load(path), name).adj)
    with deferred_parsing():
        adj = getattr(load(path), name).adj
        assert ("tree" not in vars(adj)) == (name in DEFERRED)
        path.write_text("# all gone\n")
        assert as_parsed(adj) == expected


def test_a_helper_from_a_generated_file_that_is_deleted_is_followed(workspace):
    helper = (
        'import warp as wp\n@wp.func\ndef make():\n    return wp.tile_zeros(shape=8, dtype=float, storage="shared")'
    )
    kernel = f"""
        import os, runpy, tempfile
        import warp as wp

        with tempfile.NamedTemporaryFile("w", suffix=".py", delete=False) as stream:
            stream.write({helper!r})
        make = runpy.run_path(stream.name)["make"]
        os.unlink(stream.name)

        @wp.kernel(enable_backward=False)
        def stage(a: wp.array(dtype=float)):
            wp.tile_store(a, make())
    """
    report = workspace.report("check", workspace.write("generating.py", kernel))
    assert (report["findings"], [row["forward"]["needed"] for row in report["kernels"]]) == ([], [64])
