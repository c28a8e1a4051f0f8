"""Trouble with the system gives one line and status 2, and leaves nothing behind."""

import os
import shlex
import signal
import subprocess
import sys
import time

import pytest

from smemcheck.cli import main
from smemcheck.support.commands import split_command
from smemcheck.support.errors import UsageError
from tests.support import SOUND

pytestmark = pytest.mark.slow

SMEMCHECK = f"{shlex.quote(sys.executable)} -m smemcheck"


@pytest.fixture
def temporary(workspace, tmp_path):
    (folder := tmp_path / "temporary").mkdir()
    workspace.environment["TMPDIR"] = str(folder)
    return folder


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{} gpus > /dev/full", "No space left on device"),
        ("{} gpus --output /dev/full", "No space left on device"),
        ("{} gpus >&-", "standard output is closed"),
        ("ulimit -f 0; {} run a.py", "no room for temporary files"),
        ("mkdir gone; cd gone; rmdir ../gone; {} gpus", "the current folder no longer exists"),
    ],
)
def test_the_system_refuses(workspace, temporary, line, cause):
    workspace.write("a.py", "")
    done = workspace.execute("sh", "-c", line.format(SMEMCHECK))
    (said,) = done.stderr.splitlines()
    assert (done.returncode, cause in said, os.listdir(temporary)) == (2, True, [])


@pytest.mark.parametrize("files", [2, 3])
def test_a_disk_that_fills_while_a_worker_starts(workspace, temporary, files):
    workspace.write("a.py", SOUND)
    mounted = f"unshare -rm sh -c 'mount -t tmpfs -o nr_inodes={files} small $TMPDIR && {{}}'"
    if workspace.execute("sh", "-c", mounted.format("true")).returncode:
        pytest.skip("a small file system cannot be mounted")
    done = workspace.execute("sh", "-c", mounted.format(f"{SMEMCHECK} check; echo $?; ls -A $TMPDIR"))
    assert (done.stdout, done.stderr) == (
        "2\n",
        f"smemcheck: error: there is no room for temporary files in {temporary}\n",
    )


def test_a_reader_that_has_gone_and_an_error_that_nobody_can_read(workspace):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*shlex.split(SMEMCHECK), "gpus"], stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert (done.returncode, done.stderr) == (2, "smemcheck: error: cannot write to standard output: Broken pipe\n")
    assert workspace.execute("sh", "-c", f"{SMEMCHECK} check missing.py 2> /dev/full").returncode == 2


def test_output_goes_through_descriptors_and_pipes(workspace):
    (workspace.folder / "link").symlink_to("/dev/fd/3")
    gpus = f"{SMEMCHECK} gpus --output"
    lines = f"{{ echo a; {gpus} /dev/stdout; echo b; {gpus} link 3>&1; mkfifo p; cat p & {gpus} p; wait; }} > log"
    assert workspace.execute("sh", "-c", lines).stderr == ""
    first, table, twice = (
        (workspace.folder / "log").read_text().replace("\nb\n", "\n\0").replace("\n", "\0", 1).split("\0")
    )
    assert (first, "sm_86" in table, twice) == ("a", True, table * 2)


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGHUP, 2), (signal.SIGQUIT, 130), (signal.SIGKILL, -9)])
def test_a_signal_leaves_no_scratch_folder(workspace, temporary, stop, status):
    workspace.write("a.py", "import os, time; open(os.environ['TMPDIR'] + '/started', 'w'); time.sleep(600)")
    process = subprocess.Popen(
        [*shlex.split(SMEMCHECK), "run", "a.py"],
        cwd=workspace.folder,
        env=os.environ | workspace.environment,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: [signal.signal(each, signal.SIG_DFL) for each in (signal.SIGHUP, signal.SIGQUIT)],
    )
    deadline = time.monotonic() + 60
    while not any(temporary.glob("*/started")) and time.monotonic() < deadline:
        time.sleep(0.05)
    process.send_signal(stop)
    assert (len(process.communicate()[1].splitlines()), process.returncode) == (int(status > 0), status)
    while os.listdir(temporary) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert os.listdir(temporary) == []


@pytest.mark.skipif(sys.platform != "linux", reason="other file systems refuse the name")
def test_a_file_name_that_is_not_utf_8_is_never_passed_unseen(workspace):
    workspace.write(os.fsdecode(b"caf\xe9.py"), SOUND.replace("512", "99999"))
    done = workspace.run("check")
    said = done.stdout + done.stderr
    assert (done.returncode > 0, "caf\\udce9.py" in said, "internal error" in said) == (True, True, False)


def test_a_bug_in_the_command_is_called_smemchecks(monkeypatch, capsys):
    monkeypatch.setenv("SMEMCHECK_DEBUG", "")
    monkeypatch.setattr("smemcheck.cli.check.project_for", lambda options: None)
    assert main(["check"]) == 2
    (said,) = capsys.readouterr().err.splitlines()
    assert said.startswith("smemcheck: internal error in smemcheck at ")
    assert main(["check", "--debug"]) == 2
    assert "Traceback" in capsys.readouterr().err


def test_debug_shows_output_and_tracebacks_and_a_bug_in_the_analysis_is_not_blamed_on_warp(workspace):
    planted = "from smemcheck.analysis.sizes import measure\nmeasure.Sizes = None\nprint('my words')\n"
    workspace.write("planted.py", SOUND + planted)
    workspace.write("raises.py", SOUND + "raise KeyError('mine')")
    done = workspace.execute(sys.executable, "-m", "smemcheck", "check", "--debug", "--jobs", "1")
    assert (done.returncode, done.stdout.count("internal error in smemcheck at analysis/sizes/")) == (2, 1)
    assert ("KeyError: 'mine'" in done.stdout, "Warp refuses" in done.stdout) == (True, False)
    assert (done.stderr.count("Traceback"), "my words" in done.stderr) == (2, True)


def test_backslashes_in_a_command_stay():
    words = split_command(r'tools\sim.py C:\new\ \\host\share "C:\My Files\"')
    assert words == [os.path.join("tools", "sim.py"), "C:\\new\\", r"\\host\share", "C:\\My Files\\"]
    assert split_command(r'my\ sim.py "say \"hi\"" #1') == ["my sim.py", 'say "hi"', "#1"]
    with pytest.raises(UsageError, match="no closing quotation"):
        split_command("a 'b")
