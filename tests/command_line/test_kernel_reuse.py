"""After an edit, a kernel's stored model is used only where a new one would be the same."""

from pathlib import Path

import pytest

from tests.support import FAULTY

pytestmark = pytest.mark.slow

SIZES = """
import collections, enum, functools, math, types, typing
import warp as wp

NUMBER = 16
SHAPE = (16,)
TABLE = {0: 16}
OPTIONS = types.SimpleNamespace(size=16)
Vector = wp.types.vector(16, float)

class Size(enum.IntEnum):
    USUAL = 16

@wp.struct
class Pair:
    value: wp.types.vector(16, float)

def computed(at):
    return 16

class Level(enum.IntEnum):
    ONE = 1
    extra = enum.nonmember(16)
    def cells(self):
        return 16

class Named(enum.Enum):
    N16 = 1

class Layout(typing.NamedTuple):
    rows: int
    fixed = 16
    @property
    def cells(self):
        return 16

class Count(int):
    def __mul__(self, other):
        return 16

class Table(dict):
    def __getitem__(self, key):
        return 16

class Point(wp.vec3):
    cells = 16

@wp.struct
class Holder:
    value: float
    CELLS = 16

@wp.func
def cells_of(at: int):
    return LEVELS[at].cells()

def closure(size):
    return lambda at: size

LEVELS, NAMES, LAYOUT, COUNTS, OWN_TABLE = list(Level), list(Named), Layout(1), [Count(1)], Table()
DEFAULTS, POINTS, HOLDERS, CLOSURE = collections.defaultdict(lambda: 16), [Point()], [Holder], closure(16)
WRAPPED = functools.wraps(math.ceil)(lambda at: 16)
SHADOWED = [16]

@wp.func
def helper(a: wp.array(dtype=float)):
    wp.tile_store(a, wp.tile_load(a, shape=16, storage="shared"))

class Picker(enum.Enum):
    ONE = 1
    def pick(self):
        return helper

PICKERS = list(Picker)
"""
COPY = 'wp.tile_store(a, wp.tile_load(a, shape={}, storage="shared"))'
IN_A_LOOP = "for at in range(1):\n        "  # Warp evaluates `wp.static` there only when it builds
READERS = {
    "number": ("float", COPY.format("sizes.NUMBER")),
    "shape": ("float", COPY.format("wp.static(sizes.SHAPE[0])")),
    "attribute": ("float", COPY.format("wp.static(sizes.OPTIONS.size)")),
    "member": ("float", COPY.format("wp.static(int(sizes.Size.USUAL))")),
    "table": ("float", IN_A_LOOP + COPY.format("wp.static(sizes.TABLE[at])")),
    "function": ("float", IN_A_LOOP + COPY.format("wp.static(sizes.computed(at))")),
    "vector": ("sizes.Vector", COPY.format(1)),
    "struct": ("sizes.Pair", COPY.format(1)),
    "helper": ("float", "sizes.helper(a)"),
    "property": ("float", COPY.format("sizes.LAYOUT.cells")),
    "class_attribute": ("float", COPY.format("sizes.LAYOUT.fixed")),
    "picked_helper": ("float", IN_A_LOOP + "wp.static(sizes.PICKERS[at].pick())(a)"),
    "shadowed": ("float", IN_A_LOOP + COPY.format("wp.static(SHADOWED[at])") + "\n    SHADOWED = a[0]"),
}
AT_BUILD_TIME = [
    "sizes.LEVELS[at].cells()",
    "sizes.LEVELS[at].extra",
    "sizes.Level.ONE.cells() + at",
    "[each.cells() for each in sizes.LEVELS][at]",
    "(lambda level: level.cells())(sizes.LEVELS[at])",
    "int(f'{sizes.NAMES[at]}'[-2:])",
    "sizes.LAYOUT.cells + at",
    "sizes.COUNTS[at] * 1",
    "sizes.OWN_TABLE[at]",
    "sizes.DEFAULTS[at]",
    "sizes.POINTS[at].cells",
    "sizes.HOLDERS[at].cls.CELLS",
    "sizes.cells_of(at)",
    "sizes.CLOSURE(at)",
    "sizes.WRAPPED(at)",
]
READERS |= {
    f"late_{n}": ("float", IN_A_LOOP + COPY.format(f"wp.static({each})")) for n, each in enumerate(AT_BUILD_TIME)
}


def stored_models(workspace):
    return set(Path(workspace.environment["SMEMCHECK_CACHE_DIR"], "kernels").glob("[0-9a-f]*"))


def test_whatever_a_kernel_reads_is_part_of_its_key(workspace):
    kernels = (
        f'@wp.kernel(module="unique")\ndef {name}(a: wp.array(dtype={dtype})):\n    {body}\n'
        for name, (dtype, body) in READERS.items()
    )
    workspace.write("a.py", "import warp as wp\nimport sizes\nfrom sizes import SHADOWED\n" + "".join(kernels))
    for size in (16, 32):
        workspace.write("sizes.py", SIZES.replace("16", str(size)))
        found = {row["name"]: row["forward"]["needed"] for row in workspace.report("check")["kernels"]}
        assert found == dict.fromkeys(READERS, 4 * size)


def test_a_kernel_that_only_moved_is_not_analysed_again_and_its_lines_follow(workspace, tmp_path):
    workspace.environment["SMEMCHECK_CACHE_DIR"] = str(tmp_path / "cache")
    workspace.write("a.py", FAULTY)
    (before,) = workspace.report("check")["findings"]
    stored = stored_models(workspace)
    workspace.write("a.py", "# one\n# two" + FAULTY)
    after = workspace.report("check")
    assert (len(stored), stored_models(workspace)) == (1, stored)
    assert after["findings"][0]["line"] == before["line"] + 2
    assert after == workspace.report("check", "--no-cache")
