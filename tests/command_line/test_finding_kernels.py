import pytest

from tests.support import FAULTY, SOUND, rules


def rows(report, *fields):
    return sorted(tuple(row[field] for field in fields) for row in report["kernels"])


def counts(report):
    return tuple(report["coverage"][field] for field in ("checked", "probed", "total"))


@pytest.mark.slow
def test_a_package_in_a_src_layout_by_folder_file_and_dotted_name(workspace):
    workspace.write("src/solver/__init__.py", "")
    workspace.write("src/solver/sizes.py", "N = 100\nTHREADS = 2 * 16\n")
    workspace.write("src/solver/tiles/stage.py", SOUND.replace("N = 512", "from ..sizes import N"))
    workspace.write(
        "src/solver/main.py",
        """
        import warp as wp
        from . import sizes
        from .tiles.stage import stage as renamed
        raise SystemExit("this file defines no kernel, so it must not be imported")
        wp.launch_tiled(renamed, dim=[1], block_dim=sizes.THREADS)
        """,
    )
    for target, block_dim in (
        (".", 32),
        ("solver", 32),
        ("solver.tiles.stage", 256),
        ("src/solver/tiles/stage.py:stage", 256),
    ):
        report = workspace.report("check", target)
        assert (report["status"], rows(report, "file", "block_dim")) == (0, [("src/solver/tiles/stage.py", block_dim)])
        assert report["kernels"][0]["forward"]["needed"] == 400
    assert not list(workspace.folder.rglob("__pycache__"))


@pytest.mark.slow
def test_block_dim_comes_from_the_launch_site_then_the_option_then_warp(workspace):
    launch = "\n\ndef go(threads):\n    wp.launch_tiled(stage, dim=[1], block_dim={})\n"
    workspace.write("constant.py", SOUND + launch.format("N // 4"))
    workspace.write("variable.py", SOUND + launch.format("threads"))
    fields = ("file", "block_dim", "block_dim_origin")
    assert rows(workspace.report("check"), *fields) == [
        ("constant.py", 128, "launch site"),
        ("variable.py", 256, "Warp's default"),
    ]
    assert rows(workspace.report("check", "--block-dim", "32"), *fields)[1] == ("variable.py", 32, "--block-dim")


def test_every_constant_block_dim_is_checked_and_the_worst_is_listed(workspace):
    workspace.write(
        "a.py",
        """
        import warp as wp

        @wp.kernel(enable_backward=False)
        def per_thread(dst: wp.array(dtype=float)):
            dst[0] = float(wp.tile(wp.mat44d(), preserve_type=True)[0][0, 0])

        def go():
            wp.launch_tiled(per_thread, dim=[1], block_dim=1024)
            wp.launch_tiled(per_thread, dim=[1], block_dim=32)
        """,
    )
    report = workspace.report("check", "--gpu", "sm_86")
    assert (rules(report), rows(report, "block_dim", "other_block_dims")) == (["over-limit"], [(1024, [32])])


@pytest.mark.slow
def test_overloads_are_rows_and_a_generic_kernel_without_any_is_probed(workspace):
    generic = "from typing import Any\n" + SOUND.replace("dtype=float", "dtype=Any")
    workspace.write("bare.py", generic)
    workspace.write(
        "declared.py", generic + "for t in (wp.float16, wp.float64):\n    wp.overload(stage, [wp.array(dtype=t)] * 2)\n"
    )
    report = workspace.report("check")
    assert sorted((row["forward"]["needed"], row["probed"]) for row in report["kernels"]) == [
        (1024, False),
        (2048, True),
        (4096, False),
    ]
    assert (report["findings"], counts(report)) == ([], (1, 1, 2))
    report = workspace.report("check", "--no-probe", "--strict")
    assert (report["status"], rules(report, "warning"), counts(report)) == (1, ["unreached-kernel"], (1, 0, 2))


def test_a_bug_reports_script(workspace):
    script = """
print("chatter")
threads = int("64")
a = wp.zeros((32, 32), dtype=float, device="cuda:0")
wp.launch_tiled(strip, dim=[1], inputs=[a, a], block_dim=threads, device="cuda:0")
wp.synchronize()
assert a.numpy().all(), "wrong result"
"""
    workspace.write("bug.py", FAULTY + script + SOUND)
    report = workspace.report("check", "bug.py")
    assert (report["status"], rows(report, "name", "block_dim")) == (1, [("stage", 256), ("strip", 64)])
    stopped = report["findings"][1]
    assert stopped["related"][0]["source"].startswith("assert a.numpy()")
    assert "AssertionError: wrong result" in stopped["message"]


def test_one_file_cannot_change_anothers_result(workspace):
    unrolled = SOUND.replace("    wp.tile_store", "    for _ in range(4):\n        wp.tile_store")
    workspace.write("a/kernels.py", "import warp\nwarp.config.max_unroll = 0\n" + unrolled)
    workspace.write("b/kernels.py", unrolled)
    assert [row["forward"]["needed"] for row in workspace.report("check", "--jobs", "1")["kernels"]] == [2048, 8192]


def test_source_as_people_save_it(workspace):
    source = FAULTY.lstrip()
    files = {
        "bom crlf.py": b"\xef\xbb\xbf" + source.replace("\n", "\r\n").encode(),
        "tabs.py": source.replace("    ", "\t").encode(),
        "latin.py": ("# -*- coding: latin-1 -*-\n" + source.replace("same", "même")).encode("latin-1"),
        "a folder/größe.py": source.replace("same", "幅").encode(),
        "alias.py": source.replace("wp", "w").encode(),
        "names.py": ("from warp import kernel as entry\n" + source.replace("@wp.kernel", "@entry")).encode(),
        "future.py": ("from __future__ import annotations\n" + source).encode(),
        "called.py": (
            source.replace("@wp.kernel(enable_backward=False)\n", "") + "strip = wp.kernel(strip)\n"
        ).encode(),
        "sub/types.py": source.encode(),
    }
    for name, content in files.items():
        workspace.write(name, content)
    (workspace.folder / "sub" / "loop").symlink_to(workspace.folder)
    (workspace.folder / "self").symlink_to("self")
    report = workspace.report("check")
    assert sorted((each["file"], each["rule"]) for each in report["findings"]) == sorted(
        (name, "tile-overrun") for name in files
    )


def test_carets_stand_under_wide_characters(workspace):
    workspace.write("a.py", FAULTY.replace("narrow = ", "幅é = ").replace("= narrow", "= 幅é"))
    lines = workspace.run("check").stdout.splitlines()
    at = next(number for number, line in enumerate(lines) if "幅é = wp.tile_view" in line)
    assert lines[at + 1].index("-") == lines[at].index("wp.tile_view") + 1  # the first character takes two cells


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["check", "missing.py"], "no file, folder or module `missing.py`"),
        (["check", "a.py:stgae"], "Did you mean `stage`"),
        (["check", "--gpu", "h1000"], "Did you mean `h100`"),
        (["check", "--block-dim", "0"], "from 1 to 1,024"),
        (["check", "--output", "a.py"], "refusing to overwrite"),
        (["check", "--output", "no/such/report.txt"], "no such folder"),
        (["run", "missing.py"], "no script"),
        (["run"], "name a script"),
    ],
)
def test_a_wrong_call_names_its_cause(workspace, arguments, cause):
    source = workspace.write("a.py", SOUND).read_text()
    done = workspace.run(*arguments)
    assert (done.returncode, done.stdout, (workspace.folder / "a.py").read_text()) == (2, "", source)
    assert cause in done.stderr


def test_finding_no_kernel_is_no_pass(workspace):
    workspace.write("plain.py", "x = 1\n")
    assert workspace.run("check").returncode == 2
    assert workspace.run("check", "--exit-zero").returncode == 0


def test_a_linked_script_gets_the_modules_beside_its_target(workspace):
    helper = "import warp as wp\n@wp.func\ndef copy(a: wp.array(dtype=float)):\n"
    workspace.write("../real/helper.py", helper + "    wp.tile_store(a, wp.tile_load(a, shape=8, storage='shared'))")
    kernel = "@wp.kernel(enable_backward=False)\ndef k(a: wp.array(dtype=float)):\n    copy(a)\n"
    launch = "wp.launch_tiled(k, dim=1, inputs=[wp.zeros(8)], block_dim=32)"
    target = workspace.write("../real/k.py", f"import warp as wp\nfrom helper import copy\n{kernel}{launch}")
    (workspace.folder / "k.py").symlink_to(target)
    for command in ("check", "run"):
        report = workspace.report(command, "k.py")
        assert (report["status"], report["coverage"]["total"]) == (0, 1)
