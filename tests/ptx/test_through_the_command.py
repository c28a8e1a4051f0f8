from tests.ptx.harness import HEADER, entry
from tests.support import rules


def test_an_architecture_specific_target_lifts_the_static_cap(workspace):
    kernel = entry(".shared .align 4 .b8 table[60000];\nmov.u32 %r1, table;\nst.shared.u32 [%r1], %r2;")
    workspace.write("plain.ptx", HEADER + kernel)
    workspace.write("specific.ptx", HEADER.replace("sm_90", "sm_90a") + kernel)
    assert rules(workspace.report("check", "plain.ptx", "--gpu", "h100")) == ["over-limit"]
    assert workspace.report("check", "specific.ptx", "--gpu", "h100")["status"] == 0


def test_a_configured_kernel_may_be_missing_from_one_file_but_not_from_the_project(workspace):
    workspace.write("a.ptx", HEADER + entry())
    workspace.write("pyproject.toml", '[tool.smemcheck]\ntargets = ["a.ptx"]\ncuda.dynamic-bytes = { other = 16 }\n')
    assert workspace.run("check", "a.ptx").returncode == 0
    assert "`other`, which is no kernel here" in workspace.run("check").stderr
