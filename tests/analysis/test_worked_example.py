"""The example in docs/architecture.md is what smemcheck prints."""

import re

import pytest

from tests.support import NEWEST_MEASURED, ROOT, WARP


@pytest.mark.skipif(WARP != NEWEST_MEASURED, reason="the IR is that of one Warp release")
def test_the_source_gives_the_ir_the_events_and_the_finding(workspace):
    page = (ROOT / "docs" / "architecture.md").read_text()
    source, ir, events, finding = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)
    workspace.write("shift.py", source)
    assert workspace.run("check", "shift.py", "--dump", "ir").stderr.endswith(ir)
    done = workspace.run("check", "shift.py", "--dump", "events")
    assert done.stderr.rpartition("run of shift")[2].partition("\n")[2] == events
    assert (finding in done.stdout, "--dump" in done.stdout, done.returncode) == (True, False, 1)
