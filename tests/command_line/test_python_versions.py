"""What Python 3.14 changed for checked code. CI runs this file there too."""

import sys

import pytest

pytestmark = pytest.mark.slow

# From 3.14 on, annotations are deferred with no `__future__` import, and reading one evaluates it.
DEFERRED = "" if sys.version_info >= (3, 14) else "from __future__ import annotations\n"
FACTORIES = """
import dataclasses, enum, functools, typing
import warp as wp

if typing.TYPE_CHECKING:
    from model import Model

class Size(enum.Enum):
    SMALL = 4
    LARGE = 8

@dataclasses.dataclass
class Layout:
    rows: int
    model: Model | None = None

class Pair(typing.NamedTuple):
    rows: int
    model: list[Model] = ()
"""
FACTORY = """
{}def {}({}) -> Model:
    size = {}
    @wp.kernel(enable_backward=False, module="unique")
    def copy(a: wp.array(dtype=float)):
        wp.tile_store(a, wp.tile_load(a, shape=size, storage="shared"))
    return copy
"""
FORMS = [
    ("", "plain", "n: int, model: Model | None = None", "n"),
    ("@functools.cache\n", "cached", "n: int, model: Model = None", "n"),
    ("", "of_enum", "size: Size, name: str, model: typing.Optional[Model] = None", "size.value * len(name)"),
    ("", "of_dataclass", "layout: Layout", "layout.rows"),
    ("", "of_tuple", "pair: Pair", "pair.rows"),
]


def test_factories_whose_annotations_name_what_only_a_type_checker_imports(workspace):
    workspace.write("lib.py", DEFERRED + FACTORIES + "".join(FACTORY.format(*each) for each in FORMS))
    report = workspace.report("check")
    assert (report["findings"], report["coverage"]["probed"]) == ([], len(FORMS))
    (row,) = workspace.report("sweep", "lib:of_enum", "size=LARGE", "name=float")["kernels"]
    assert row["forward"]["needed"] == 4 * 8 * len("float")
