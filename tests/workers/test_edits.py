"""Which edits leave a file the same program, but for its device functions."""

import pytest

from smemcheck.workers.edits import edit_between

OLD = '''import warp as wp

N = 8


def make(n):
    """Makes it."""

    @wp.kernel(module="unique")
    def kernel(a: wp.array(dtype=float)):
        a[0] = float(n)

    return kernel


@wp.func
def helper(x: float):
    return x


@wrapped
@wp.func
def decorated(x: float):
    return -x


SNIPPET = """
// one
"""
'''


def edited(old, new):
    assert old in OLD
    return edit_between(OLD.encode(), OLD.replace(old, new).encode())


@pytest.mark.parametrize(
    ("old", "new", "bodies", "moves"),
    [
        ("N = 8", "# why\nN = 8  # how", set(), {3: 4, 11: 12, 28: 29}),
        ("\n", "\r\n", set(), {3: 3, 28: 28}),
        ("        a[0]", "        # why\n\n        a[0]", set(), {10: 10, 11: 13, 13: 15}),
        ("float(n)", "float(n)\n        a[1] = 0.0", {10}, {10: 10, 11: None, 13: 14, 18: 19}),
        ("return x", "return  x", {17}, {18: None, 24: 24}),
        ("float)):", "float)):  # smemcheck: ignore[over-limit]", {10}, {10: 10}),
    ],
)
def test_comments_and_device_code_only_move_the_other_lines(old, new, bodies, moves):
    edit = edited(old, new)
    assert (edit.bodies, {line: edit.moves.get(line) for line in moves}) == (bodies, moves)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("N = 8", "N = 8.0"),
        ("N = 8", "N = 8; M = 9"),
        ("Makes it.", "Makes one"),
        ("// one", "// two"),
        ('"unique"', '"united"'),
        ("dtype=float", "dtype=int"),
        ("return -x", "return +x"),
        ("import warp as wp", "import other as wp"),
        ("def make(n):", "def make(n):  # smemcheck: ignore[over-limit]"),
        ("a[0] = float(n)", "break"),
        ("a[0] = float(n)", "a[0] = ("),
        ("    return kernel", "        return kernel"),
    ],
)
def test_any_other_edit_is_another_program(old, new):
    assert edited(old, new) is None
