"""`--banks` on warp-nn 0.4.1. The counts are ncu's on an H100."""

import importlib.util
import shutil
from pathlib import Path

import pytest

PROGRAM = """
import warp as wp
from warp_nn import nn

nn.Linear(256, 256)(wp.ones((4096, 256)))
"""


@pytest.mark.exhaustive
def test_a_linear_layer_is_counted_and_padded(workspace):
    shutil.copytree(Path(importlib.util.find_spec("warp_nn").origin).parent, workspace.folder / "warp_nn")
    workspace.write("layer.py", PROGRAM)
    counts = []
    for options in ((), ("--fix",), ("--fix", "--unsafe-fixes")):  # other layers call the helper that has the tiles
        (row,) = workspace.report("run", "--banks", "--gpu", "h100", *options, "layer.py")["kernels"]
        counts.append(row["forward"]["banks"]["wavefronts"])
    assert counts == [43_434, 43_434, 18_986]
