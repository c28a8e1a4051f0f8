"""After a launch, `check` runs a file only as far as it can matter to the kernels."""

from tests.support import FACTORY

HEAD = (
    FACTORY
    + """
import numpy as np
N, SIZES, OPTIONS = 8, [8], {"n": 8}
ALIAS = SIZES

@wp.kernel(enable_backward=False)
def stage(src: wp.array(dtype=float), dst: wp.array(dtype=float)):
    wp.tile_store(dst, wp.tile_load(src, shape=N, storage="shared"))

def launch(kernel, block_dim=32):
    out = wp.zeros(64)
    wp.launch_tiled(kernel, dim=1, inputs=[wp.zeros(64), out], block_dim=block_dim)
    return out

def save(values):
    np.savetxt("results.txt", values)

class Runner:
    def go(self):
        launch(make(64))

runner, steps = Runner(), [lambda: launch(make(64))]
out = launch(make(16))
"""
)
# If any of it ran, the file would be unchecked or its write would be named.
USING_RESULTS = """
wp.synchronize()
import shutil, sqlite3
result = out.numpy()
save(result)
with open("log.txt", "w") as log:
    print(f"{result.sum()} {N} {OPTIONS['n']}", file=log)
assert np.allclose(result, 1)
if __name__ == "__main__":
    launch(stage)
"""
# Each makes a kernel of 256 bytes, forward.
STILL_NEEDED = [
    "N = 64",
    "globals()['N'] = 64",
    "exec('N = 64')",
    "def grow():\n    global N\n    N = 64\ngrow()",
    "import sys\nsys.modules[__name__].N = 64",
    "kernel = make(64)",
    "np.save('a', launch(make(64)).numpy())",
    "runner.go()",
    "for step in steps: step()",
    "step = steps[0]\nother = step\nother()",
    "import functools\nlater = functools.partial(make, 64)\nlater()",
    "ALIAS.append(64)\nmake(SIZES[-1])",
    "if len(SIZES):\n    import neighbour",
]


def test_what_only_uses_results_is_not_run_and_no_kernel_is_lost(workspace):
    workspace.write(
        "neighbour.py", "import sys\n[m.launch(m.make(64)) for m in [*sys.modules.values()] if 'ALIAS' in vars(m)]"
    )
    files = [workspace.write(f"s{at}.py", HEAD + text + USING_RESULTS).name for at, text in enumerate(STILL_NEEDED)]
    report = workspace.report("check", "--compile", "never", *files)
    found = {row["file"] for row in report["kernels"] if row["forward"]["needed"] == 256}
    assert [text for file, text in zip(files, STILL_NEEDED, strict=True) if file not in found] == []
    assert report["findings"] == []
    assert [note["message"].split()[5] for note in report["notes"] if "diverted" in note["message"]] == ["a.npy"]
