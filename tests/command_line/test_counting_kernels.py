"""A kernel is reported or named, however it is made, and nothing else in the folder gets in the way."""

import json

import pytest

from tests.support import FACTORY, SOUND, rules

pytestmark = pytest.mark.slow

BODY = """
def big(a: wp.array(dtype=float)):
    wp.tile_store(a, wp.tile_load(a, shape=99_999, storage="shared"))
"""
DECORATED = "\n@wp.kernel" + BODY
WARP = "import warp as wp\n"
HELPERS = """
import functools
import warp as wp

forward_only = functools.partial(wp.kernel, enable_backward=False)


def gpu(function):
    return wp.kernel(function)


def renamed(name):
    def decorate(function):
        function.__qualname__ = name
        return gpu(function)

    return decorate


class Registry:
    def __call__(self, function):
        return wp.kernel(function)

    def add(self, function):
        return wp.kernel(function)


registry = Registry()


def toolkit():
    return wp
"""
MADE_ON_IMPORT = {
    "skipped": "import pytest\nwp = pytest.importorskip('warp')" + DECORATED,
    "dunder": "w = __import__('warp')" + DECORATED.replace("wp.", "w."),
    "optional": "try:\n    import warp as w\nexcept ImportError:\n    w = None" + DECORATED.replace("wp.", "w."),
    "everything": WARP + "from warp import *\n@kernel" + BODY,
    "starred": "from helpers import *" + DECORATED,
    "attribute": "import helpers" + DECORATED.replace("wp.", "helpers.wp."),
    "exported": "from helpers import wp as w" + DECORATED.replace("wp.", "w."),
    "returned": "import helpers\nw = helpers.toolkit()" + DECORATED.replace("wp.", "w."),
    "partial": WARP + "from helpers import forward_only\n@forward_only" + BODY,
    "wrapped": WARP + "import helpers\n@helpers.renamed('other')" + BODY,
    "instance": WARP + "from helpers import registry\n@registry" + BODY,
    "method": WARP + "from helpers import registry\n@registry.add" + BODY,
    "looked_up": WARP + "@getattr(wp, 'kernel')" + BODY,
    "constructed": WARP + BODY + "made = wp.Kernel(func=big)",
    "looped": WARP + BODY + "made = [wp.kernel(each) for each in [big]]",
    "mapped": WARP + BODY + "made = list(map(wp.kernel, [big]))",
    "member": WARP + "class Solver:" + DECORATED.replace("\n", "\n    "),
}
MADE_LATER = {
    "main": WARP + "if __name__ == '__main__':" + DECORATED.replace("\n", "\n    "),
    "lazy": "def test():\n    import warp as wp" + (DECORATED + "wp.launch(big, 1)").replace("\n", "\n    "),
    "in_method": WARP + "class A:\n  def build(self):" + (BODY + "self.k = wp.kernel(big)").replace("\n", "\n    "),
}


def files_of(report, rule):
    return {each["file"] for each in report["findings"] if each["rule"] == rule}


def notebook(*cells):
    code = [{"cell_type": "code", "source": each.splitlines(True), "metadata": {}, "outputs": []} for each in cells]
    return json.dumps({"cells": code, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}, indent=1)


def test_every_spelling_of_a_kernel_is_counted(workspace):
    workspace.write("helpers.py", HELPERS)
    for name, source in (MADE_ON_IMPORT | MADE_LATER).items():
        workspace.write(f"{name}.py", source.encode())
    workspace.write("body.py", WARP + BODY)
    workspace.write("elsewhere.py", WARP + "import body\nmade = wp.kernel(body.big)")
    workspace.write("lab.ipynb", notebook("%pip install warp-lang\n" + WARP, "%%time" + DECORATED, "wp.launch?"))
    report = workspace.report("check", "--compile", "never")
    assert files_of(report, "over-limit") == {f"{name}.py" for name in (*MADE_ON_IMPORT, "body")}
    assert files_of(report, "unreached-kernel") == {"lab.ipynb", *(f"{name}.py" for name in MADE_LATER)}
    assert (rules(report, "unchecked"), report["coverage"]["total"]) == ([], len(MADE_ON_IMPORT) + len(MADE_LATER) + 2)


def test_a_file_that_cannot_be_read_fails_the_check_only_if_it_may_hold_a_kernel(workspace):
    table = "TABLE = [" + "0.123456,\n" * 500_000 + "]\n"
    workspace.write("sound.py", SOUND)
    unrelated = {
        "template.py": "class {{ name }}: pass",
        "old.py": "print 'time warp, launch'",
        "data.py": table,
        "deep.py": "kernel = " + "(" * 500 + ")" * 500,
        "binary.py": b"\xff\xfe\x00kernel",
        "empty.ipynb": "",
    }
    suspect = {"broken.py": SOUND + "def (", "generated.py": table + SOUND, "cut.ipynb": notebook(SOUND)[:-20]}
    for name, content in (unrelated | suspect).items():
        workspace.write(name, content)
    report = workspace.report("check")
    assert (report["status"], {each["file"] for each in report["findings"]}) == (2, set(suspect))


def test_what_git_ignores_is_skipped_unless_it_is_named(workspace):
    workspace.execute("git", "init", "-q")
    workspace.write(".gitignore", "scratch*\n")
    for name in ("kept.py", "scratch.py", "scratch_folder/a.py", "scratch_tracked.py"):
        workspace.write(name, SOUND)
    workspace.execute("git", "add", "-f", "scratch_tracked.py")
    report = workspace.report("check", ".", "scratch_folder")
    assert {row["file"] for row in report["kernels"]} == {"kept.py", "scratch_tracked.py", "scratch_folder/a.py"}


def test_a_factory_entry_leaves_the_folder_scan_on(workspace):
    workspace.write("pyproject.toml", '[[tool.smemcheck.factories]]\ncall = "made:make"\narguments = { n = [8] }\n')
    workspace.write("made.py", FACTORY)
    workspace.write("other.py", SOUND)
    assert [(row["file"], row["probed"]) for row in workspace.report("check")["kernels"]] == [
        ("made.py", False),
        ("other.py", False),
    ]


def test_a_script_gets_the_neighbour_that_python_would_give_it(workspace):
    script = SOUND.replace("N = 512", "from sizes import N")
    for folder, size in (("", 4), ("package/examples/", 8), ("tools/", 16), ("tools/inner/", 32)):
        workspace.write(f"{folder}sizes.py", f"N = {size}")
        workspace.write(f"{folder}script.py", script)
    workspace.write("package/__init__.py", "")
    workspace.write("package/sizes.py", "N = 64")
    workspace.write("package/module.py", script)  # it is imported, so the root comes first
    workspace.write("package/program.py", script + "if __name__ == '__main__':\n    pass\n")
    report = workspace.report("check")
    assert {row["file"]: row["forward"]["needed"] // 4 for row in report["kernels"]} == {
        "script.py": 4,
        "package/examples/script.py": 8,
        "tools/script.py": 16,
        "tools/inner/script.py": 32,
        "package/module.py": 4,
        "package/program.py": 64,
    }


def test_names_that_go_round_in_circles_end(workspace):
    swaps = "".join(f"    other_{at} = chosen; chosen = other_{at}\n" for at in range(30))
    doubled = "".join(f"size_{at + 1} = size_{at} + size_{at}\n" for at in range(200))
    workspace.write("one.py", "from two import *\nfrom two import kernel_of\nfrom one.one import one\n")
    workspace.write("two.py", "from one import *\nfrom one import kernel_of\n")
    workspace.write(
        "a.py",
        f"{SOUND}size_0 = 1\n{doubled}"
        f"def go():\n    from one import kernel_of, one, missing\n    chosen = stage\n{swaps}"
        "    wp.launch_tiled(chosen, dim=size_200, block_dim=32)\n"
        "    wp.launch_tiled(kernel_of(), dim=one.one.size, block_dim=missing)\n"
        "    wp.launch_tiled(stage, dim=9**9**9**9, block_dim=1 << 10**9)\n",
    )
    report = workspace.report("check")
    assert (report["status"], [row["block_dim"] for row in report["kernels"]]) == (0, [32])


def test_only_a_snippet_that_is_spelled_out_and_plain_saves_the_import(workspace):
    plain, shared = '"return 1;"', '"__shared__ int t[8]; return t[0];"'
    snippets = {  # by file, what stands before the function and in its decorator
        "literal": ("", plain),
        "named": (f"CODE = {plain}", "snippet=CODE"),
        "library_call": ("", '"return wp::bvh_query_aabb(0, p, p).count;"'),
        "in_adjoint": ("", f"{plain}, adj_snippet={shared}"),
        "joined": ('CODE = "__sha" + "red__ int t[8]; return t[0];"', "CODE"),
        "rebound": (f"CODE = {plain}\ndef pick():\n    global CODE\n    CODE += ' '\npick()", "CODE"),
    }
    for name, (before, arguments) in snippets.items():
        native = f"@wp.func_native({arguments})\ndef one() -> int: ...\n"
        kernel = f"@wp.kernel\ndef {name}(a: wp.array(dtype=int)):\n    a[0] = one()\n"
        workspace.write(f"{name}.py", f"import warp as wp\n{before}\n{native}{kernel}raise SystemExit('imported')\n")
    report = workspace.report("check", "--compile", "never")
    assert {row["name"] for row in report["kernels"]} == set(snippets)
    imported = {each["file"].removesuffix(".py") for each in report["findings"] if "importing" in each["message"]}
    assert imported == snippets.keys() - {"literal", "named"}
