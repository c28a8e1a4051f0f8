import os
import signal
import subprocess
import sys
import time

import pytest

from tests.support import SOUND

pytestmark = pytest.mark.slow

ENDINGS = {
    "syntax": ("def broken(:", "SyntaxError"),
    "imports": ("import not_installed_anywhere", "not_installed_anywhere"),
    "exits": ("import sys; sys.exit(0)", "sys.exit(0)"),
    "exits_hard": ("import os; os._exit(0)", "exited with status 0"),
    "segfaults": ("import ctypes; ctypes.string_at(0)", "SIGSEGV"),
    "killed": ("import os; os.kill(os.getpid(), 9)", "SIGKILL"),
    "loops": ("while True: pass", "timed out"),
    "hangs_in_c": ("sum(iter(int, 1))", "timed out"),
    "asks": ("input()", "EOFError"),
    "refused": ("@wp.kernel\ndef broken(a: float):\n    return a + undefined", "Warp refuses"),
    "huge": ("# padding\n" * 500_000, "limit of 4 MiB"),
    "deep": ("x = " + "+".join("1" * 5000), "limit of 400 levels"),
}


def test_each_failure_is_unchecked_with_its_cause_and_the_rest_is_reported(workspace):
    workspace.write("sound.py", SOUND)
    for name, (ending, _) in ENDINGS.items():
        workspace.write(f"{name}.py", f"{SOUND}\n\n{ending}\n")
    report = workspace.report("check", "--timeout", "3", "--jobs", "2")
    found = {each["file"]: each for each in report["findings"] if each["rule"] == "unchecked"}
    assert report["status"] == 2
    assert {name: cause in found[f"{name}.py"]["message"] for name, (_, cause) in ENDINGS.items()} == dict.fromkeys(
        ENDINGS, True
    )
    assert {found[f"{name}.py"]["line"] for name in ("syntax", "imports", "segfaults", "loops", "hangs_in_c")} == {11}
    assert {"sound.py", "imports.py", "exits.py", "loops.py"} <= {row["file"] for row in report["kernels"]}


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_stopping_it_leaves_no_process_and_no_half_written_file(workspace, stop):
    tell = "import os, time\nopen('pids.tmp', 'w').write(f'{os.getpid()} {os.getppid()}')\n"
    workspace.write("a.py", SOUND + tell + "os.rename('pids.tmp', 'pids')\ntime.sleep(600)\n")
    earlier = workspace.write("report.txt", "earlier")
    command = [sys.executable, "-m", "smemcheck", "check", "--allow-writes", "--output", "report.txt"]
    restore = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731  (a background job ignores it)
    process = subprocess.Popen(command, cwd=workspace.folder, stderr=subprocess.PIPE, text=True, preexec_fn=restore)
    deadline = time.monotonic() + 60
    while not (workspace.folder / "pids").exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    process.send_signal(stop)
    assert "Traceback" not in process.communicate()[1]
    pids = (workspace.folder / "pids").read_text().split()
    while any(map(is_running, pids)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not any(map(is_running, pids))
    assert (earlier.read_text(), sorted(os.listdir(workspace.folder))) == (
        "earlier",
        [".git", "a.py", "pids", "report.txt"],
    )
