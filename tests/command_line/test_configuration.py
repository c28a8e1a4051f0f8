import json

import pytest

from tests.support import FACTORY, FAULTY, SOUND, rules


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('gpu = ["sm_86"]', "unknown key `gpu` in `tool.smemcheck`. Did you mean `gpus`?"),
        ('gpus = "sm_86"', "`tool.smemcheck.gpus` is wrong"),
        ('compile = "NEVER"', "it must be one of auto, always, never"),
        ("block-dim = true", "`tool.smemcheck.block-dim` is wrong"),
        ('budgets = { stage = "big" }', "stage"),
        ('[[tool.smemcheck.factories]]\ncall = "a:b"\nblock_dim = 1', "Did you mean `block-dim`?"),
        ("gpus = [", "cannot read pyproject.toml"),
        ('gpus =\xa0["t4"]', r"""'gpus =\xa0["t4"]'"""),
        ('baseline = "none.json"', "`--update-baseline` writes it"),
    ],
)
def test_wrong_configuration_is_refused_by_name(workspace, line, cause):
    workspace.write("pyproject.toml", f"[tool.smemcheck]\n{line}\n")
    done = workspace.run("check")
    assert done.returncode == 2
    assert cause in done.stderr


@pytest.mark.slow
def test_targets_excludes_and_a_custom_gpu_from_a_windows_file(workspace):
    configuration = """[tool.smemcheck]
targets = ["./lib"]
exclude = ['.\\lib\\old']
gpus = ["tiny"]
custom-gpus.tiny = { like = "sm_86", limit = 2048 }
"""
    workspace.write("pyproject.toml", b"\xef\xbb\xbf" + configuration.replace("\n", "\r\n").encode())
    workspace.write("lib/a.py", SOUND)
    workspace.write("lib/old/b.py", FAULTY)
    workspace.write("c.py", FAULTY)
    assert [(each["rule"], each["gpu"]) for each in workspace.report("check")["findings"]] == [("over-limit", "tiny")]
    assert workspace.run("check", "--gpu", "a100").returncode == 0
    listed = workspace.run("gpus", "--no-cache")
    assert "tiny" in listed.stdout and "ignores `--no-cache`" in listed.stderr


def test_run_sends_a_cuda_file_to_check(workspace):
    workspace.write("a.cu", "__global__ void k() {}\n")
    done = workspace.run("run", "a.cu")
    assert (done.returncode, "`smemcheck check a.cu`" in done.stderr) == (2, True)


def test_suppressions(workspace):
    workspace.write("used.py", FAULTY.replace("False)", "False)  # smemcheck: ignore[tile-overrun]"))
    workspace.write("unused.py", SOUND.replace("float)):", "float)):  # smemcheck: ignore[over-limt]"))
    report = workspace.report("check")
    (finding,) = report["findings"]
    assert (report["status"], finding["rule"], finding["file"]) == (0, "unused-ignore", "unused.py")
    assert "`over-limit`" in finding["help"]


def test_budgets(workspace):
    workspace.write("pyproject.toml", '[tool.smemcheck]\nbudget = 2047\nbudgets = { "b.py:stage" = 2048 }\n')
    workspace.write("a.py", SOUND)
    workspace.write("b.py", SOUND)
    assert [(each["rule"], each["file"]) for each in workspace.report("check")["findings"]] == [("over-budget", "a.py")]


def test_a_baseline_survives_moved_lines_and_fails_growth(workspace):
    workspace.write("pyproject.toml", '[tool.smemcheck]\nbaseline = "smem.json"\n')
    workspace.write("a.py", SOUND)
    workspace.write("b.py", SOUND)
    assert workspace.run("check", "--update-baseline").returncode == 0
    workspace.write("a.py", "# moved\n\n" + SOUND.replace("512", "516"))
    assert [(each["rule"], each["file"]) for each in workspace.report("check")["findings"]] == [("over-budget", "a.py")]
    workspace.run("check", "a.py", "--update-baseline")
    assert json.loads((workspace.folder / "smem.json").read_text()) == {
        "smemcheck_baseline": 1,
        "kernels": {"a.py:stage(block_dim=256)": {"forward": 2064}, "b.py:stage(block_dim=256)": {"forward": 2048}},
    }


@pytest.mark.slow
@pytest.mark.parametrize("content", ['{"notes": "mine"}', '{"smemcheck_baseline": 2}', "<<<<<<< HEAD"])
def test_a_file_that_is_no_baseline_is_not_overwritten(workspace, content):
    workspace.write("a.py", SOUND)
    path = workspace.write("smem.json", content)
    done = workspace.run("check", "--baseline", "smem.json", "--update-baseline")
    assert (done.returncode, path.read_text()) == (2, content)


@pytest.mark.slow
def test_an_unreached_factory_gives_the_configuration_that_reaches_it(workspace):
    workspace.write(
        "lib/helpers.py", "import warp as wp\n@wp.func\ndef total(a: float):\n    return wp.tile_sum(wp.tile(a))[0]\n"
    )
    workspace.write(
        "lib/kernels.py",
        """
        import warp as wp
        from . import helpers

        def make(n):
            @wp.kernel
            def through_import(a: wp.array(dtype=float)):
                a[n] = helpers.total(a[0])
            return through_import

        class Solver:
            def build(self):
                @wp.kernel
                def in_method(a: wp.array(dtype=float)):
                    a[0] = helpers.total(a[0])

                @wp.kernel
                def without_tiles(a: wp.array(dtype=float)):
                    a[0] = 1.0
        """,
    )
    report = workspace.report("check", "--no-probe")
    unreached = [each for each in report["findings"] if each["rule"] == "unreached-kernel"]
    assert [each["kernel"] for each in unreached] == ["through_import", "in_method"]
    lines = unreached[0]["help"].partition("\n")[2]
    workspace.write("pyproject.toml", f'[tool.smemcheck]\ntargets = ["lib"]\n{lines}\n')
    assert "checked 1 of 2" in workspace.run("check").stdout.splitlines()[-1]


def test_factory_grids_of_dtypes_enums_and_tuples_and_a_generator(workspace):
    extra = """
import enum
import functools

class Size(enum.IntEnum):
    SMALL = 4
    LARGE = 8

def positional_only(factory):
    return functools.wraps(factory)(lambda *arguments: factory(*arguments))

@positional_only
def by_shape(size, shape):
    assert isinstance(size, Size) and isinstance(shape, tuple)
    return make(size.value * shape[0] * shape[1])

def harder():
    yield make(12), 32
"""
    workspace.write("lib.py", FACTORY + extra)
    workspace.write(
        "pyproject.toml",
        """
        [tool.smemcheck]
        factories = [
            { call = "lib:make", arguments = { n = [4], dtype = ["float32", "float64"] }, block-dim = [64, 128] },
            { call = "lib:by_shape", arguments = { size = ["Size.LARGE"], shape = [[2, 4]] } },
            { call = "lib:harder" },
        ]
        """,
    )
    report = workspace.report("check")
    found = sorted((row["forward"]["needed"], row["block_dim"]) for row in report["kernels"])
    assert (found, rules(report, "unchecked")) == ([(16, 64), (16, 128), (32, 64), (32, 128), (48, 32), (256, 256)], [])
