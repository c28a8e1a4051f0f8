"""Native code and other programs lose nothing, whatever means the system has against them."""

import shutil
import sqlite3
import subprocess
import sys

import pytest

from tests.workers.systems import keep_only, state

IMPORTS = "import ctypes, os, sqlite3, subprocess, sys, tempfile\nfrom pathlib import Path\n"
NEW = "; N = Path('results.txt').read_text()"
CHILD = "open('results.txt', 'w').write('new')"
SHELL = "['/bin/sh', '-c', 'printf new > results.txt']"
LIBC = "c = ctypes.CDLL(None); "
# Each leaves N as "new" if its writes are diverted.
HARMFUL = [
    "os.system('printf new > results.txt')" + NEW,
    "os.popen('echo; printf new > results.txt').read()" + NEW,
    "os.system('rm -rf out && mkdir out'); N = 'new' if os.listdir('out') == [] else ''",
    "subprocess.run(['mv', 'out/kept', 'results.txt'])" + NEW,
    "subprocess.run(['cp', 'out/kept', os.path.abspath('results.txt')])" + NEW,
    "subprocess.run(['sed', '-i', 's/old/new/', 'link'])" + "; N = Path('link').read_text()",
    "subprocess.run('ln results.txt $TMPDIR/hard; printf new > $TMPDIR/hard', shell=True)" + NEW,
    "subprocess.run('ln -s $PWD/results.txt $TMPDIR/soft; printf new > $TMPDIR/soft', shell=True)" + NEW,
    "os.mkdir('x'); subprocess.run('cat ../out/kept > ../results.txt', shell=True, cwd='x')" + NEW,
    "subprocess.run(['git', 'diff', '--no-index', '--output=results.txt', 'link', 'out/kept']); N = 'new'",
    "os.system('printf new > /proc/self/cwd/results.txt')" + NEW,
    "os.remove('results.txt'); os.symlink(os.devnull, 'results.txt'); os.system('echo > results\\\\.txt'); N = 'new'",
    f"os.waitpid(os.posix_spawn('/bin/sh', {SHELL}, {{}}), 0)" + NEW,
    f"os.spawnv(os.P_WAIT, '/bin/sh', {SHELL})" + NEW,
    f"os.wait() if os.fork() else os.execv('/bin/sh', {SHELL})" + NEW,
    f"subprocess.run([sys.executable, '-I', '-c', {CHILD!r}])" + NEW,
    f"subprocess.run([sys.executable, '-BS', '-c', {CHILD!r}])" + NEW,
    f"os.waitpid(os.posix_spawn(sys.executable, [sys.executable, '-c', {CHILD!r}], {{}}), 0)" + NEW,
    "subprocess.run([sys.executable, '-c', 'import os; os.system(\"printf new > results.txt\")'])" + NEW,
    LIBC + "c.write(c.creat(os.path.abspath('results.txt').encode(), 0o666), b'new', 3)" + NEW,
    LIBC + "c.truncate(b'results.txt', 0); N = 'new' + Path('results.txt').read_text()",
    LIBC + "c.rename(b'out/kept', b'results.txt')" + NEW,
    LIBC + "c.unlink(b'results.txt'); N = 'old' if os.path.exists('results.txt') else 'new'",
    LIBC + "Path('a').write_text('new'); b = ctypes.create_string_buffer(3); c.read(c.open(b'a', 0), b, 3)\n"
    "N = b.value.decode()",
]
# SQLite notices that the file which it has open is not the one of that name, and refuses to write.
FAILING = [
    "import _sqlite3\nwith _sqlite3.connect('runs.db') as d: d.execute('delete from runs')",
    "with sqlite3.connect(':memory:') as d: d.execute('attach \"runs.db\" as r'); d.execute('delete from runs')",
]
HARMLESS = [
    "N = subprocess.check_output(['git', '-C', '.', 'rev-parse', '--sq-quote', 'new'], text=True).strip(\" '\\n\")",
    "N = os.popen('echo new 2>/dev/null').read().strip()",
    "try: subprocess.run(['no-such-program'])\nexcept FileNotFoundError: N = 'new'",
    "import platform, ctypes.util; platform.processor(); ctypes.util.find_library('m'); N = 'new'",
    f"os.environ['PYTHONPATH'] = ''; subprocess.run([sys.executable, '-c', {CHILD!r}], check=True)" + NEW,
    "import multiprocessing as m; from multiprocessing.shared_memory import SharedMemory\n"
    "s = SharedMemory(create=True, size=3); s.buf[:3] = b'new'\n"
    "same = SharedMemory(s.name); N = bytes(same.buf).decode(); s.unlink()\n"
    "e = m.get_context('spawn').Event(); m.get_context('spawn').Process(target=e.set).start(); assert e.wait(60)",
    "from smemcheck.support.processes import Processes; from smemcheck.support.store import cache_folder\n"
    "file = os.path.join(cache_folder(), 'built')\n"
    "with Processes('sh', 60) as own: own.run(['sh', '-c', f'printf new > {file}'])\nN = open(file).read()",
]
if shutil.which("cc"):
    HARMLESS.append(
        "os.mkdir('x'); Path('x/a.c').write_text('int n;')\n"
        "subprocess.run(['cc', '-shared', 'x/a.c', '-o', 'a.so'], check=True); ctypes.CDLL('./a.so'); N = 'new'"
    )


def results(workspace, ask, programs):
    workspace.write("results.txt", "old")
    workspace.write("out/kept", "new")
    (workspace.folder / "link").symlink_to("results.txt")
    with sqlite3.connect(workspace.folder / "runs.db") as database:
        database.executescript("create table runs (name); insert into runs values ('old')")
    database.close()
    files = [workspace.write(f"script_{at}.py", IMPORTS + text).name for at, text in enumerate(programs)]
    before = state(workspace.folder)
    answers = dict(zip(programs, ask(*files), strict=True))
    assert state(workspace.folder) == before
    return answers


def failures(answers, programs):
    return {text: answers[text].gaps or answers[text].value for text in programs if answers[text].value != "new"}


def test_a_supervisor_diverts_them(workspace, ask, tmp_path, monkeypatch):
    keep_only("seccomp", tmp_path, monkeypatch)
    programs = [*HARMFUL, *HARMLESS, "os.system('chmod 600 results.txt; touch -d 2001-01-01 link out'); N = 'new'"]
    answers = results(workspace, ask, programs + FAILING)
    assert failures(answers, programs) == {}
    assert any("writes to results.txt, " in note for note in answers[HARMFUL[0]].notes)


@pytest.mark.slow
def test_landlock_refuses_them(workspace, ask, tmp_path, monkeypatch):
    keep_only("landlock", tmp_path, monkeypatch)
    failing = "subprocess.run(['rm', 'results.txt'], check=True)"
    harmless = [each for each in HARMLESS if "SharedMemory" not in each]  # that depends on what /dev/shm holds
    answers = results(workspace, ask, [failing, *HARMFUL, *FAILING, *harmless])
    assert failures(answers, harmless) == {}
    assert "--allow-writes" in answers[failing].gaps[0].help


def test_with_neither_they_are_not_run(workspace, ask, tmp_path, monkeypatch):
    keep_only("nothing", tmp_path, monkeypatch)
    answers = results(workspace, ask, [*HARMFUL, *FAILING, *HARMLESS])
    assert failures(answers, HARMLESS) == {}
    shell, move = answers[HARMFUL[0]], answers[HARMFUL[3]]
    assert (shell.value, shell.gaps) == ("old", [])
    assert shell.notes[0].startswith("script_0.py:3: `printf` was not started")
    assert "--allow-writes" in move.gaps[0].help


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize("means", ["seccomp", "nothing"])
def test_an_unknown_extension_module(workspace, ask, tmp_path, monkeypatch, means):
    source = """
        #include <Python.h>
        static PyObject *save(PyObject *self, PyObject *none) { fclose(fopen("results.txt", "w")); Py_RETURN_NONE; }
        static PyMethodDef methods[] = {{"save", save, METH_NOARGS}, {0}};
        static PyModuleDef module = {PyModuleDef_HEAD_INIT, "saver", 0, 0, methods};
        PyMODINIT_FUNC PyInit_saver(void) { return PyModule_Create(&module); }
    """
    include = f"-I{sys.base_prefix}/include/python3.{sys.version_info.minor}"
    command = ["cc", "-shared", "-fPIC", include, workspace.write("saver.c", source), "-o", "saver.so"]
    if subprocess.run(command, cwd=workspace.folder).returncode:
        pytest.skip("needs Python's headers")
    keep_only(means, tmp_path, monkeypatch)
    programs = ["from saver import save\nN = 'new'", "import saver\nsaver.save()" + NEW]
    imports, calls = results(workspace, ask, programs).values()
    assert imports.value == "new"
    if means == "seccomp":
        assert calls.value == ""
    else:
        assert (calls.gaps[0].span.line, "`saver` was not loaded" in calls.gaps[0].message) == (4, True)
