"""What Python 3.14 changed for checked code. CI runs this file there too."""

import sys

import pytest

from tests.support import FAULTY, SOUND, rules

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


def test_a_forkserver_and_its_children_see_the_gpu_of_the_dry_run(workspace):
    workspace.write("kernels.py", SOUND + FAULTY + "HAS_GPU = wp.is_cuda_available()\n")
    workspace.write(
        "main.py",
        """
        import multiprocessing
        import warp as wp
        import kernels

        def launch(name, shape):
            if kernels.HAS_GPU:
                a = wp.zeros(shape, dtype=float, device="cuda:0")
                wp.launch_tiled(getattr(kernels, name), dim=1, inputs=[a, a], block_dim=64, device="cuda:0")

        if __name__ == "__main__":
            multiprocessing.set_start_method("forkserver")
            multiprocessing.set_forkserver_preload(["__main__", "kernels"])
            launch("stage", 512)
            child = multiprocessing.Process(target=launch, args=("strip", (32, 32)))
            child.start()
            child.join()
        """,
    )
    workspace.environment["PYTHONPATH"] = str(workspace.folder)  # for the server, before 3.13
    report = workspace.report("run", "--gpu", "sm_86", "main.py")
    assert (rules(report), rules(report, "unchecked")) == (["tile-overrun"], [])
