"""The checked code goes on as if it could write, and the user's files stay as they are."""

import contextlib
import os
import runpy
import sqlite3
import tempfile
from pathlib import Path

from tests.support import SOUND
from tests.workers.jobs import Script
from tests.workers.systems import state

IMPORTS = "import io, os, shutil, subprocess, sys, tempfile\nfrom pathlib import Path\n"
NEW = "; N = Path('results.txt').read_text()"
CHILD = "open('results.txt', 'w').write('new')"
WRITERS = [
    "Path('results.txt').write_text('new')" + NEW,
    "io.FileIO(b'results.txt', 'w').write(b'new')" + NEW,
    "import posix; os.write(posix.open('results.txt', os.O_WRONLY), b'new')" + NEW,
    "os.write(os.open('../results.txt', os.O_WRONLY, dir_fd=os.open('out', os.O_RDONLY)), b'new')" + NEW,
    "import mmap; f = open('results.txt', 'r+b'); mmap.mmap(f.fileno(), 0)[:] = b'new'" + NEW,
    "import logging; logging.FileHandler('results.txt', 'w').stream.write('new'); logging.shutdown()" + NEW,
    "with tempfile.NamedTemporaryFile('w', dir='.') as f: f.write('new'); f.flush(); N = open(f.name).read()",
    "with tempfile.TemporaryFile('w+', dir='out') as f: f.write('new'); f.seek(0); N = f.read()",
    "f = tempfile.mktemp(); Path(f).write_text('new'); os.replace(f, 'results.txt')" + NEW,
    "f = tempfile.mktemp(); os.symlink(os.path.abspath('results.txt'), f); Path(f).write_text('new')" + NEW,
    "f = tempfile.mktemp(); os.link('results.txt', f); Path(f).write_text('new')" + NEW,
    "shutil.move('out', tempfile.mkdtemp()); os.mkdir('out'); N = 'new' if not os.listdir('out') else ''",
    "os.makedirs('x/y'); os.chdir('x/y'); Path('../../results.txt').write_text('new'); os.chdir('../..')" + NEW,
    "os.chmod('results.txt', 0o600); os.utime('results.txt', (1, 1)); os.chmod('out', 0o700); N = 'new'",
    "f = open('results.txt'); os.fchmod(f.fileno(), 0o600); os.utime(f.fileno(), (1, 1)); N = 'new'",
    "Path('made.py').write_text('N = \"new\"'); from made import N",
    "Path('../beside.txt').write_text('new'); N = Path('../beside.txt').read_text()",
    "import gzip; gzip.open('a.gz', 'wt').write('new'); import gc; gc.collect(); N = gzip.open('a.gz', 'rt').read()",
    "shutil.unpack_archive(shutil.make_archive('all', 'zip', 'out'), 'again'); N = os.listdir('again')[0]",
    "import shelve\nwith shelve.open('shelf') as s: s['n'] = 'new'\nN = shelve.open('shelf')['n']",
    "import numpy as np; np.save('a', ['new']); N = str(np.load('a.npy')[0]); np.zeros(3).tofile('results.txt')\n"
    "np.memmap('results.txt')[0] = 1; np.savez('b', [1]); np.savetxt('results.txt', [1])",
    "import sqlite3\nwith sqlite3.connect('runs.db') as d: d.execute('update runs set name = \"new\"')\n"
    "(N,) = sqlite3.connect('runs.db').execute('select name from runs').fetchone()",
    "import sqlite3\nwith sqlite3.Connection('runs.db') as d: d.execute('update runs set name = \"new\"')\n"
    "assert isinstance(d := sqlite3.connect('runs.db'), sqlite3.Connection)\n"
    "(N,) = d.execute('select name from runs').fetchone()",
    "import socket; os.mkdir('x' * 99); s = socket.socket(socket.AF_UNIX); s.bind('x' * 99 + '/s'); s.listen()\n"
    "socket.socket(socket.AF_UNIX).connect('x' * 99 + '/s'); N = 'new'",
    f"os.mkdir('x'); subprocess.run([sys.executable, '-c', {CHILD!r}], cwd='x', env={{}}, check=True)\n"
    "N = Path('x/results.txt').read_text()",
    f"import threading; t = threading.Thread(target=lambda: {CHILD}); t.start(); t.join()" + NEW,
    f"import multiprocessing as m; p = m.get_context('fork').Process(target=lambda: {CHILD}); p.start(); p.join()"
    + NEW,
    f"subprocess.run([sys.executable, '-c', {CHILD!r}], check=True)" + NEW,
    "subprocess.run(['printf', 'new'], stdout=open('results.txt', 'w'))" + NEW,
]


def test_each_way_of_writing_reads_back_and_changes_nothing(workspace, ask, tmp_path):
    workspace.write("results.txt", "old")
    workspace.write("out/new", "kept")
    workspace.write("journal", "a name that the copies' folder also has\n")
    with sqlite3.connect(workspace.folder / "runs.db") as database:
        database.executescript("create table runs (name); insert into runs values ('old')")
    database.close()
    files = [workspace.write(f"script_{at}.py", IMPORTS + text).name for at, text in enumerate(WRITERS)]
    workspace.write("reader.py", "N = open('results.txt').read()")
    before = state(tmp_path)
    *answers, reader = ask(*files, "reader.py")
    assert {text: each.gaps or each.value for text, each in zip(WRITERS, answers, strict=True)} == dict.fromkeys(
        WRITERS, "new"
    )
    assert (reader.value, state(tmp_path)) == ("old", before)
    (note,) = [note for each in answers for note in each.notes if "diverted" in note]
    assert note.startswith("script_0.py:3: the checked code's writes to results.txt, ")


def test_random_operations_give_what_they_give_on_real_files(workspace, ask):
    for seed in range(int(os.environ.get("FILE_TRIALS", 40))):
        for name in ("a", "b", "d/a", "d/e/a"):
            folder = workspace.write(f"trials/{seed}/{name}", name).parents[name.count("/")]
        (folder / "to_a").symlink_to("a")
        (folder / "to_d").symlink_to("d")
    script = str(Path(__file__).with_name("file_operations.py"))
    before = state(workspace.folder)
    (diverted,) = ask(script, reuse=False, timeout=600.0)
    assert (diverted.gaps, state(workspace.folder)) == ([], before)
    for found, real in zip(diverted.value, runpy.run_path(script)["N"], strict=True):
        assert found == real


def test_temporary_and_cache_folders_are_diverted_but_not_smemchecks(workspace, ask, tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("WARP_CACHE_PATH", str(tmp_path / "cache/warp"))
    shared = [folder for folder in ("/tmp", "/var/tmp", "/dev/shm") if os.access(folder, os.W_OK)]
    with contextlib.ExitStack() as stack:
        folders = [stack.enter_context(tempfile.TemporaryDirectory(dir=each)) for each in (None, *shared)]
        folders += [str(tmp_path / name) for name in ("home/.cache/new", "cache/warp", "cache/own")]
        program = f"""
            import os
            for folder in {folders}:
                os.makedirs(folder, exist_ok=True)
                open(folder + "/a", "w")
            N = all(os.path.exists(folder + "/a") for folder in {folders})
        """
        workspace.write("a.py", program)
        assert ask("a.py")[0].value is True
        assert [folder for folder in folders if os.path.exists(folder + "/a")] == [str(tmp_path / "cache/own")]


def test_a_job_sees_its_preloads_writes_and_no_other_jobs(workspace, ask):
    workspace.write("package.py", "open('log', 'w').write('p')")
    workspace.write("a.py", "open('log', 'a').write('a'); N = open('log').read()")
    assert [each.value for each in ask(*[Script("a.py", first=("package",))] * 2)] == ["pa", "pa"]


def test_nothing_is_said_of_a_file_that_is_only_opened_or_gone_again_or_written_by_a_guess(workspace, ask):
    workspace.write("results.txt", "old")
    workspace.write(
        "a.py", "import os; open('results.txt', 'r+'); open('b', 'w'); os.remove('b'); open(os.devnull, 'w')"
    )
    workspace.write("b.py", "open('results.txt', 'w')")
    assert [each.notes + each.gaps for each in ask("a.py", Script("b.py", guessing=True))] == [[], []]


def test_the_command_keeps_results_and_says_so_also_from_the_cache(workspace):
    results = workspace.write("results.txt", "old")
    workspace.write("sim.py", SOUND + "import numpy\nnumpy.savetxt('results.txt', wp.zeros(1).numpy(), fmt='%g')\n")
    for report in (workspace.report("check"), workspace.report("check")):
        (note,) = [note for note in report["notes"] if "diverted" in note["message"]]
        assert (report["status"], note["line"], results.read_text()) == (0, 10, "old")
    workspace.run("run", "--allow-writes", "sim.py")
    assert results.read_text() == "0\n"
