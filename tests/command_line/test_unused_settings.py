"""Each setting is applied, or else named."""

import pytest

from smemcheck.cli.idle_options import note_on_idle
from smemcheck.cli.options import parse
from smemcheck.config.project import load_project
from smemcheck.engine.policy import Policy
from smemcheck.model.kernel import Definition
from smemcheck.model.source import Span
from smemcheck.support.errors import UsageError
from tests.support import FACTORY, SOUND, Workspace, rules

LARGE = SOUND.replace("512", "30000")  # too much for sm_86


@pytest.mark.parametrize(
    ("key", "matches"),
    [
        *((key, True) for key in ("factor", "make", "make.factor", "fac*", "src/solver/ldl.py:*", "*ldl.py:make")),
        *((key, True) for key in ("solver.ldl:factor", "solver.*:make", "solver.ldl", "src/solver/ldl.py", "src/")),
        *((key, False) for key in ("factorize", "solver", "ldl.py:factor", "solver.ld", "solver.ldl:other")),
    ],
)
def test_the_keys_of_budgets_that_name_a_kernel(workspace, key, matches):
    workspace.write("src/solver/__init__.py", "")
    kernel = Definition("factor", "make.factor", Span(str(workspace.write("src/solver/ldl.py", "")), 1))
    assert Policy(str(workspace.folder), budgets={key: 1}).budgets_for(kernel) == [key] * matches


@pytest.mark.slow
def test_a_whole_check_names_each_idle_setting_at_its_line_and_a_part_names_none(workspace):
    workspace.write(
        "pyproject.toml",
        """
        [tool.smemcheck]
        targets = ["lib", "docs"]
        scripts = ["idle.py --steps 1"]
        budgets.stage = 4096
        budgets.stages = 4096
        budgets.make = 4096
        cuda.dynamic-bytes.scale = 16
        exclude = ["old", "generated", "elsewhere/*"]
        cuda.include = ["headers"]
        custom-gpus.edge = { like = "sm_87" }
        """,
    )
    for name, text in {"lib/a.py": SOUND, "lib/b.py": FACTORY, "lib/old/c.py": LARGE, "idle.py": ""}.items():
        workspace.write(name, text)
    workspace.write("docs/index.md", "")
    workspace.write("elsewhere/d.py", "")
    report = workspace.report("check", "--strict")
    found = {each["line"]: each["message"] for each in report["findings"] if each["rule"] == "unused-setting"}
    assert (report["status"], len(report["findings"])) == (1, len(found))
    assert found == {
        2: "`docs` in `targets` holds no file to check",
        3: "`idle.py --steps 1` in `scripts` launched no kernel",
        5: "`stages` in `budgets` matches no kernel",
        6: "`make` in `budgets` matches only kernels whose real sizes are not known",
        7: "`scale` in `cuda.dynamic-bytes` matches no kernel, since no CUDA file was checked",
    }
    notes = [(each["line"], each["message"].split("`")[1]) for each in report["notes"]]
    assert notes == [(8, "generated"), (9, "headers"), (10, "edge")]
    part = workspace.report("check", "lib")
    assert (part["findings"], part["notes"]) == ([], [])
    assert rules(workspace.report("check", "lib", "--dynamic-bytes", "other=16"), "warning") == ["unused-setting"]


@pytest.mark.parametrize(
    ("typed", "note"),
    [
        ("run --block-dim=64 --no-probe sim.py", "note: `run` ignores `--block-dim`, `--no-probe`"),
        ("run sim.py --block-dim 64", ""),
        ("run -m sim --no-probe", ""),
        ("gpus --strict --gpu h100", "note: `gpus` ignores `--strict`"),
        ("check --block-dim 64", ""),
    ],
)
def test_an_option_that_its_command_ignores_is_named(typed, note):
    assert note_on_idle(parse(typed.split())) == note


@pytest.mark.slow
def test_a_folder_that_is_the_whole_project_counts_as_such_and_a_subfolder_does_not(workspace):
    workspace.write("pyproject.toml", "[tool.smemcheck]\nbudgets = { renamed = 1 }\n")
    workspace.write("lib/a.py", SOUND)
    assert rules(workspace.report("check", "."), "warning") == ["unused-setting"]
    assert Workspace(workspace.folder / "lib").report("check")["findings"] == []
    (finding,) = workspace.report("check", "lib/a.py:stage", "lib/a.py:N")["findings"]
    assert (finding["rule"], finding["message"]) == ("unchecked", "`N` is not a kernel")


@pytest.mark.slow
def test_the_configuration_of_a_target_is_applied_from_its_root_or_else_named(workspace):
    workspace.write("pyproject.toml", '[tool.smemcheck]\ngpus = ["h100"]\n')
    workspace.write("template/pyproject.toml", "[{{ name }}")
    workspace.write("template/a.py", SOUND)
    workspace.write("solver/pyproject.toml", '[tool.smemcheck]\ngpus = ["sm_86"]\n')
    workspace.write("solver/size.txt", "30000")
    launch = "wp.launch_tiled(stage, dim=1, inputs=[wp.zeros(N)] * 2, block_dim=64)"
    workspace.write("solver/main.py", LARGE + launch)
    workspace.write("solver/lib/read.py", SOUND.replace("512", "int(open('size.txt').read())"))
    for command in ("check solver/lib", "explain solver/lib/read.py:stage --compile never", "run solver/main.py"):
        assert rules(workspace.report(*command.split())) == ["over-limit"], command
    (finding,) = workspace.report("check", "template", "solver/main.py")["findings"]
    assert (finding["rule"], finding["file"]) == ("unused-setting", "solver/pyproject.toml")


@pytest.mark.slow
def test_suppressions_outside_kernels_that_do_nothing(workspace):
    helper = """
# smemcheck: ignore[over-limit]
# N = 1  # smemcheck: ignore[over-limit]
@wp.func
def helper(a: float):
    b = a  # smemcheck: ignore[data-race]
    c = b  # smemcheck: ignore[data-race, unused-ignore]
    return c  # smemcheck: ignore[data-rase]
"""
    workspace.write("a.py", SOUND)
    workspace.write("helpers.py", "import warp as wp" + helper)
    assert [each["line"] for each in workspace.report("check")["findings"]] == [2, 6, 8]
    workspace.write("factory.py", FACTORY)  # with its real sizes, it might need the one in the helper
    assert [each["line"] for each in workspace.report("check")["findings"]] == [2, 8]


@pytest.mark.parametrize("table", ["smemcheck", "tools.smemcheck", "tool.smem-check", "tool.SmemCheck"])
def test_a_table_that_is_nearly_ours_is_refused(workspace, table):
    path = workspace.write("pyproject.toml", f'[{table}]\ngpus = ["t4"]\n')
    with pytest.raises(UsageError, match=rf"`\[{table}\]` is not read"):
        load_project(str(path.parent))


@pytest.mark.slow
def test_a_misspelt_member_of_an_enum_does_not_reach_the_factory_as_text(workspace):
    extra = "import enum\nSize = enum.Enum('Size', 'LARGE')\nsized = lambda size: make(8 if size is Size.LARGE else 4)"
    workspace.write("lib.py", FACTORY + extra)
    report = workspace.report("sweep", "lib:sized", "size=Size.LARGE,Size.LAGRE")
    assert [row["forward"]["needed"] for row in report["kernels"]] == [32]
    assert "`Size` has no member `LAGRE`" in report["findings"][0]["message"]
