"""The tutorial gives the output that it shows, and the docs' links lead somewhere."""

import re
import shlex

import pytest

from tests.support import RELEASE, ROOT, rules

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.slow
@pytest.mark.skipif(RELEASE < (1, 20), reason="the tutorial shows the output on the newest Warp")
def test_each_command_of_the_tutorial_prints_what_it_shows(workspace):
    tutorial = ROOT / "docs" / "tutorial.md"
    (program,) = blocks(tutorial, "python")
    path = workspace.write("softmax.py", program)
    steps = "".join(blocks(tutorial, "console")).split("$ smemcheck ")[1:]
    assert len(steps) == 6
    for command, *shown in map(str.splitlines, steps):
        done = workspace.run(*shlex.split(command))
        assert [line for line in shown if line not in done.stdout + done.stderr] == [], done.stdout + done.stderr
    path.write_text(path.read_text().replace("CLASSES = 100", "CLASSES = 30_000"))
    assert rules(workspace.report("check", "--gpu", "rtx4090")) == ["block-mismatch", "over-limit"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], file
