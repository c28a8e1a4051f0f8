"""Child processes, and the code that runs on Windows: here with fork, the POSIX signals and Landlock taken away."""

import os
import subprocess
import sys
import time

import psutil
import pytest

from tests.support import FACTORY, FAULTY, SOUND, rules

REMOVAL = """
import faulthandler, os, select, signal
from smemcheck.workers.protection import landlock

landlock.version = lambda: 0
for module, names in {
    os: "fork forkpty killpg setsid getpgrp sched_getaffinity O_PATH O_NOFOLLOW",
    signal: "SIGALRM SIGHUP SIGQUIT ITIMER_REAL alarm setitimer pthread_sigmask",
    faulthandler: "register",
    select: "poll",
}.items():
    for name in names.split():
        delattr(module, name)
"""

CHILDREN = f"""
{FACTORY}
import concurrent.futures, multiprocessing, subprocess, sys

def work(n):
    wp.launch_tiled(make(n), dim=1, inputs=[wp.zeros(n), wp.zeros(n)], block_dim=32)
    open("results.txt", "a").write("+")

if __name__ == "__main__":
    work(64)
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context(sys.argv[1])) as pool:
        pool.submit(work, 128).result()
    assert open("results.txt").read() == "old++"
    subprocess.run([sys.executable, "-c", "open('results.txt', 'w')"], check=True)
    multiprocessing.get_context(sys.argv[1]).Process(target=work, args=(20000,)).start()
"""


@pytest.fixture
def without_posix(workspace, tmp_path):
    workspace.write("../site-packages/sitecustomize.py", REMOVAL)
    workspace.environment["PYTHONPATH"] = os.pathsep.join([str(tmp_path / "site-packages"), *sys.path])
    return workspace


def check_children(workspace, method):
    results = workspace.write("results.txt", "old")
    workspace.write("main.py", CHILDREN)
    report = workspace.report("run", "--gpu", "t4", "main.py", method)
    assert (rules(report), rules(report, "unchecked"), results.read_text()) == (["over-limit"], [], "old")
    assert sorted(row["forward"]["needed"] for row in report["kernels"]) == [256, 512, 80000]
    assert sum("were not seen" in note["message"] for note in report["notes"]) == 1


@pytest.mark.parametrize("method", ["fork", "forkserver"])
def test_launches_in_child_processes_are_checked_and_other_programs_named(workspace, method):
    check_children(workspace, method)


def test_what_a_fork_server_preloads_sees_the_gpu(workspace):
    workspace.write("settings.py", "import warp as wp\nSIZE = 20000 if wp.is_cuda_available() else 1")
    program = """
import multiprocessing, sys

def work():
    n = sys.modules["settings"].SIZE
    wp.launch_tiled(make(n), dim=1, inputs=[wp.zeros(n), wp.zeros(n)], block_dim=32)

if __name__ == "__main__":
    multiprocessing.set_forkserver_preload(["__main__", "settings", "missing"])
    multiprocessing.get_context("forkserver").Process(target=work).start()
"""
    workspace.write("main.py", FACTORY + program)
    report = workspace.report("run", "--gpu", "t4", "main.py")
    assert (rules(report), rules(report, "unchecked")) == (["over-limit"], [])


def test_so_are_those_of_spawned_processes_without_fork(without_posix):
    check_children(without_posix, "spawn")


def test_a_child_or_a_thread_that_stops_is_unchecked(workspace):
    program = """
        import multiprocessing, sys, threading
        def in_thread(): raise KeyError("a")
        def in_fork(): raise KeyError("b")
        def in_spawned(): sys.exit(4)
        if __name__ == "__main__":
            threading.Thread(target=in_thread).start()
            for method, target in (("fork", in_fork), ("fork", sys.exit), ("spawn", in_spawned)):
                multiprocessing.get_context(method).Process(target=target).start()
    """
    workspace.write("main.py", program)
    report = workspace.report("run", "main.py")
    assert sorted((each["rule"], each["line"]) for each in report["findings"]) == [("unchecked", n) for n in (2, 3, 4)]


def test_joblibs_workers_are_named(workspace):
    pytest.importorskip("joblib")
    workspace.write("main.py", "import joblib\njoblib.Parallel(2)(joblib.delayed(abs)(n) for n in range(2))")
    (note,) = workspace.report("run", "main.py")["notes"]
    assert (note["line"], "were not seen" in note["message"]) == (2, True)


def test_a_check_without_fork_finds_faults_survives_and_protects(without_posix):
    workspace = without_posix
    results = workspace.write("results.txt", "old")
    workspace.write("faulty.py", FAULTY)
    workspace.write("writes.py", SOUND + "import os\nassert not hasattr(os, 'fork')\nopen('results.txt', 'w')")
    workspace.write("hangs.py", SOUND + "while True: pass")
    workspace.write("crashes.py", SOUND + "import os; os.abort()")
    report = workspace.report("check", "--timeout", "5", "--jobs", "2")
    unchecked = {each["file"]: each for each in report["findings"] if each["rule"] == "unchecked"}
    assert (rules(report), results.read_text()) == (["tile-overrun"], "old")
    assert {file: each["line"] for file, each in unchecked.items()} == {"hangs.py": 9, "crashes.py": 9}
    assert "timed out" in unchecked["hangs.py"]["message"]


@pytest.mark.parametrize("stop", ["terminate", "kill"])
def test_stopping_it_without_process_groups_leaves_no_process(without_posix, stop):
    workspace = without_posix
    workspace.write("a.py", "import subprocess; subprocess.run(['sleep', '600'])")
    command = [sys.executable, "-m", "smemcheck", "run", "a.py"]
    process = psutil.Popen(
        command, cwd=workspace.folder, env=os.environ | workspace.environment, stderr=subprocess.DEVNULL
    )
    deadline = time.monotonic() + 60
    while len(started := process.children(recursive=True)) < 2 and time.monotonic() < deadline:
        time.sleep(0.05)
    getattr(process, stop)()
    process.wait()
    while any(map(is_running, started)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert [is_running(each) for each in started] == [False, False]


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
