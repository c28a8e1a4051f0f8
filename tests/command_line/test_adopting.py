"""What lets a project with old findings, or with no use for gradients, keep the hook."""

import os

import pytest

from tests.support import FACTORY, FAULTY, SOUND, rules

RACING = """import warp as wp


@wp.kernel(enable_backward=False)
def reverse(a: wp.array(dtype=float)):
    _, lane = wp.tid()
    row = wp.tile_load(a, shape=64, storage="shared")
    row[lane] = row[63 - lane]  # é
    if lane < 8:
        row[lane] = \\
            1.0


def run(a):
    wp.launch_tiled(reverse, dim=1, inputs=[a], block_dim=64)"""
IGNORED = RACING.replace("# é", "# é  # smemcheck: ignore[data-race]").replace(
    "1.0", "1.0  # smemcheck: ignore[divergent-barrier]"
)
LARGE_BACKWARD = FACTORY + "\n\nkernel = make(20_000)\n"


def severities(report):
    return {each["rule"]: each["severity"] for each in report["findings"]}


def test_severity_raises_lowers_and_switches_off_a_rule(workspace):
    workspace.write("racing.py", RACING.encode())
    workspace.write("stale.py", SOUND.replace("float)):", "float)):  # smemcheck: ignore[over-limit]"))
    table = '[tool.smemcheck]\nseverity = {{ data-race = "warning", divergent-barrier = "ignore"{} }}\n'
    workspace.write("pyproject.toml", table.format(""))
    report = workspace.report("check")
    assert (report["status"], report["ok"]) == (0, True)
    assert severities(report) == {"data-race": "warning", "unused-ignore": "warning"}
    workspace.write("pyproject.toml", table.format(', unused-ignore = "error"'))
    report = workspace.report("check")
    assert (report["status"], rules(report)) == (1, ["unused-ignore"])


@pytest.mark.parametrize(
    ("entry", "said"), [('data_race = "error"', "Did you mean `data-race`?"), ('data-race = "off"', "warning, ignore")]
)
def test_a_wrong_severity_is_refused(workspace, entry, said):
    workspace.write("pyproject.toml", f"[tool.smemcheck.severity]\n{entry}\n")
    done = workspace.run("check")
    assert (done.returncode, said in done.stderr) == (2, True), done.stderr


SAVED_AS = {
    "plain": lambda text: text.encode(),
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "latin-1": lambda text: f"# coding: latin-1\n\f\n{text}\n".encode("latin-1"),
}


def test_add_ignore_changes_only_the_ends_of_the_faulty_lines_and_only_once(workspace):
    paths = {workspace.write(f"k{at}.py", saved(RACING)): saved for at, saved in enumerate(SAVED_AS.values())}
    done = workspace.run("check", "--add-ignore")
    assert (done.returncode, "suppressed 8 findings with comments in 4 files" in done.stdout) == (0, True), done.stdout
    assert workspace.run("check", "--add-ignore", "--strict").returncode == 0
    assert [path.read_bytes() for path in paths] == [saved(IGNORED) for saved in paths.values()]


@pytest.mark.slow
def test_add_ignore_extends_a_list_and_says_what_it_must_leave(workspace):
    listed = FAULTY.replace("same = narrow", "same = narrow  # smemcheck: ignore[unused-ignore] old")
    files = {
        "listed.py": listed,
        "large.py": SOUND.replace("512", "100_000"),
        "locked.py": FAULTY,
        "broken.py": SOUND + "import absent",
    }
    paths = {name: workspace.write(name, text) for name, text in files.items()}
    os.chmod(paths["locked.py"], 0o444)
    before = {name: path.read_text() for name, path in paths.items()}
    diff = workspace.run("check", "--add-ignore", "--diff")
    assert (diff.returncode, "+    same = narrow" in diff.stdout) == (1, True)
    assert {name: path.read_text() for name, path in paths.items()} == before

    done = workspace.run("check", "--add-ignore")
    assert (done.returncode, "no comment: locked.py is read-only" in done.stdout) == (1, True)
    assert {name: path.read_text() for name, path in paths.items()} == before | {
        "listed.py": before["listed.py"].replace("ignore]", "ignore, tile-overrun]"),
        "large.py": before["large.py"].replace("float)):", "float)):  # smemcheck: ignore[over-limit]"),
    }


@pytest.mark.parametrize(
    ("switch", "severity"),
    [
        ("def start(gradients=False):\n    wp.config.enable_backward = gradients", "warning"),
        ('wp.set_module_options({"enable_backward": False}, module=kernels)', "warning"),
        ('wp.set_module_options({"enable_backward": False})', "error"),
        ("# wp.config.enable_backward = False", "error"),
    ],
)
def test_a_backward_pass_that_another_file_switches_off_is_no_error(workspace, switch, severity):
    workspace.write("kernels.py", LARGE_BACKWARD)
    workspace.write("main.py", f"import warp as wp\nimport kernels\n{switch}\n")
    (finding,) = workspace.report("check", "kernels.py", "--gpu", "sm_86")["findings"]
    assert (finding["pass"], finding["severity"]) == ("backward", severity)
    assert ("switches it off" in finding["message"]) == (severity == "warning")


@pytest.mark.slow
def test_a_kernel_that_asks_for_gradients_keeps_its_error(workspace):
    workspace.write("asks.py", LARGE_BACKWARD.replace('"unique"', '"unique", enable_backward=True'))
    workspace.write(
        "taped.py", LARGE_BACKWARD + "def f(a):\n    with wp.Tape():\n        wp.launch(kernel, 1, [a, a])\n"
    )
    workspace.write("main.py", "import warp as wp\ndef start():\n    wp.config.enable_backward = False\n")
    findings = workspace.report("check", "--gpu", "sm_86")["findings"]
    assert {each["file"]: each["severity"] for each in findings} == {"asks.py": "error", "taped.py": "error"}


def test_a_kernel_that_warp_refuses_gives_the_cause_first_and_the_innermost_line(workspace):
    helper = "@wp.func\ndef size():\n    return ABSENT\n\n\n@wp.kernel"
    workspace.write("k.py", SOUND.replace("@wp.kernel", helper) + "    dst[size()] = 1.0\n")
    (finding,) = workspace.report("check")["findings"]
    assert finding["message"] == "Referencing undefined symbol: ABSENT\nso Warp refuses to build `stage`"
    assert finding["related"][0]["source"] == "    return ABSENT"


@pytest.mark.slow
def test_init_writes_gpus_though_no_test_runs_and_names_the_unsized_kernels_largest_first(workspace):
    workspace.write("a.py", FACTORY)
    workspace.write("b.py", FACTORY.replace("shape=n", "shape=size").replace("    @wp", "    size = 9 * n\n    @wp"))
    workspace.write("c.py", FACTORY.replace("    @wp", "    n = n.rows\n    @wp"))
    workspace.write("sized.py", SOUND)
    workspace.write("test_it.py", "import absent\n")
    done = workspace.run("init", "--gpu", "t4", "--tests", "test_it.py")
    assert (workspace.folder / "pyproject.toml").read_text() == '[tool.smemcheck]\ngpus = ["t4"]\n'
    assert [line.split()[1][0] for line in done.stdout.splitlines() if "make.kernel" in line] == ["b", "a", "c"]
    assert (done.returncode, "No real sizes for 3 kernels" in done.stdout) == (0, True)
