"""After each kind of edit, the report from the cache is that of a fresh run, and little has run again."""

import os

import pytest

pytestmark = pytest.mark.slow

LOG = 'with open(__import__("os").environ["SMEMCHECK_CACHE_DIR"] + "/log", "a") as log: log.write("{} ")'
LIBRARY = f"""import warp as wp

{LOG.format("import")}
SCALE = 1
SPARE = 1


@wp.func
def rows(n: int):
    return n * 1


@wp.func
def pick(lane: int):
    return lane


@wp.func
def unused(x: float):
    return x + 1.0


@wp.kernel
def plain(a: wp.array(dtype=float)):
    a[wp.tid()] = 1.0


def make(n):
    @wp.kernel(module="unique", enable_backward=False)
    def stage(a: wp.array(dtype=float), turns: int):
        _, lane = wp.tid()
        row = wp.tile_load(a, shape=wp.static(n * SCALE), storage="shared")
        row[lane] = row[pick(lane)]
        wp.tile_store(a, row)

    return stage


def solve(n, turns):
    a = wp.zeros(8, dtype=float, device="cuda:0")
    wp.launch(plain, dim=8, inputs=[a], device="cuda:0")
    wp.launch_tiled(make(rows(n)), dim=[1], inputs=[a, turns], block_dim=64, device="cuda:0")
"""
TESTS = f"""import lib

def test_sizes():
    {LOG.format("test")}
    lib.solve(64, 0)
    lib.solve(128, 0)
    lib.solve(128, 500)
"""
LARGE = 'wp.tile_store(a, wp.tile_load(a, shape=100_000, storage="shared"))'


@pytest.fixture
def after(workspace, tmp_path):
    """Edits the library, and returns what ran again and the rules of the errors."""
    workspace.environment["SMEMCHECK_CACHE_DIR"] = str(cache := tmp_path / "own-cache")
    workspace.write("pyproject.toml", '[tool.smemcheck]\ngpus = ["sm_86"]\njobs = 1\ntests = ["test_lib.py"]\n')
    workspace.write("test_lib.py", TESTS)
    library = workspace.write("lib.py", LIBRARY)

    def editing(old="", new=""):
        if not cache.exists():
            workspace.report("check")
        assert old in library.read_text()
        library.write_text(library.read_text().replace(old, new))
        (cache / "log").write_text("")
        report = workspace.report("check")
        ran = set((cache / "log").read_text().split())
        fresh = workspace.report("check", "--no-cache")
        assert {**report, "kernels": sorted(map(str, report["kernels"]))} == {
            **fresh,
            "kernels": sorted(map(str, fresh["kernels"])),
        }
        return ran, sorted({each["rule"] for each in report["findings"] if each["severity"] != "warning"})

    return editing


def test_a_comment_runs_nothing_and_a_kernels_body_runs_no_test(after):
    assert after("    return lane", "    other = 63 - lane\n    return other") == ({"import"}, ["data-race"])
    assert after("def make", "# why\n\n\ndef make") == (set(), ["data-race"])
    assert after("row[pick(lane)]", "row[lane]") == ({"import"}, [])
    assert after("SCALE = 1", "SCALE = 999") == ({"import", "test"}, ["over-limit"])


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("old", "new", "ran", "errors"),
    [
        ("x + 1.0", "x + 2.0", {"import"}, []),
        ("= 1.0", "= 2.0", {"import"}, []),
        ("wp.tile_store(a, row)", LARGE, {"import"}, ["over-limit"]),
        ("turns: int):", "turns: int):  # smemcheck: ignore[data-race]", {"import"}, []),
        ("wp.tile_store(a, row)", "wp.tile_store(a, absent)", {"import"}, ["unchecked"]),
        ("a[wp.tid()] = 1.0", LARGE, {"import", "test"}, ["over-limit"]),  # its launches were not kept
        ("row[pick(lane)]", "row[lane + turns]", {"import", "test"}, ["tile-overrun"]),  # nor were these values
        ("n * 1\n", "n * 999\n", {"import", "test"}, ["over-limit"]),  # Python calls this one
    ],
)
def test_each_edit_to_device_code_gives_the_fresh_report(after, old, new, ran, errors):
    assert after(old, new) == (ran, errors)


@pytest.mark.parametrize(
    ("constant", "old", "new"),
    [
        ("SCALE", "row[pick(lane)]", "row[lane]"),
        pytest.param("SPARE", "n * SCALE", "n * SPARE", marks=pytest.mark.exhaustive),
    ],
)
def test_a_constant_that_a_test_changes_is_not_lost(workspace, after, constant, old, new):
    workspace.write("test_lib.py", TESTS.replace("    lib.solve(64", f"    lib.{constant} = 999\n    lib.solve(64"))
    assert after(old, new) == ({"import", "test"}, ["over-limit"])


@pytest.mark.exhaustive
@pytest.mark.parametrize("reading", ["open(lib.__file__).read()", "__import__('inspect').getsource(lib)"])
def test_a_comment_counts_for_code_that_reads_the_text(workspace, after, reading):
    workspace.write("test_lib.py", TESTS + f"    lib.solve(64 + 99_999 * ('# large' in {reading}), 0)\n")
    assert after("SPARE = 1", "SPARE = 1  # large") == ({"import", "test"}, ["over-limit"])


def test_a_version_from_git_is_cached_until_it_changes_and_what_cannot_be_is_named(workspace, tmp_path):
    def git(*arguments):
        assert workspace.execute("git", "-c", "user.name=a", "-c", "user.email=a@b", *arguments).returncode == 0

    def check():
        (cache / "log").write_text("")
        report = workspace.report("check")
        return (cache / "log").read_text(), report["kernels"][0]["forward"]["needed"], report["notes"]

    workspace.environment["SMEMCHECK_CACHE_DIR"] = str(cache := tmp_path / "own-cache")
    cache.mkdir()
    text = f"""
        import os, subprocess
        import warp as wp
        {LOG.format("import")}
        N = int(subprocess.check_output(["git", "describe", "--tags", "--dirty=0"]) or os.popen("git log -1").read())

        @wp.kernel(enable_backward=False)
        def stage(a: wp.array(dtype=float)):
            wp.tile_store(a, wp.tile_load(a, shape=N, storage="shared"))
    """
    workspace.write("lib.py", text)
    tracked = workspace.write("notes.txt", "one")
    for arguments in (["init"], ["add", "."], ["commit", "-m", "first"], ["tag", "16"]):
        git(*arguments)
    os.utime(tracked, (1e9, 1e9))  # so that git would like to refresh its index
    index = (workspace.folder / ".git" / "index").read_bytes()
    assert (check(), check()) == (("import ", 64, []), ("", 64, []))
    assert (workspace.folder / ".git" / "index").read_bytes() == index
    tracked.write_text("two")
    assert check() == ("import ", 640, [])

    workspace.write("lib.py", text.replace('"git", "describe", "--tags", "--dirty=0"', '"echo", "4"'))
    assert "not cached, so this runs on every check: it started another process" in str(check()[2])
