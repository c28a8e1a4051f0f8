"""However a job comes by a value, the cache never gives the old one after it has changed."""

import compileall
import os
import shutil
import sqlite3
import sys
import tempfile
import time
from pathlib import Path

import pytest

from smemcheck.support.store import cache_write
from smemcheck.workers.protection import seccomp
from tests.support import Workspace
from tests.workers.jobs import Script

pytestmark = pytest.mark.slow

IMPORTS = "import glob, importlib.util, io, os, pathlib, runpy, shutil, sqlite3, subprocess, sys\n"
BY_PATH = "s = importlib.util.spec_from_file_location('c', 'size.py'); m = importlib.util.module_from_spec(s)\n"
FROM_FILES = [
    "from size import N",
    BY_PATH + "s.loader.exec_module(m); N = m.N",
    "N = runpy.run_path('size.py')['N']",
    "N = open('size.txt', 'r+').read()",
    "f = open('size.txt', 'a+'); f.seek(0); N = f.read()",
    "N = os.read(os.open(b'size.txt', os.O_RDONLY), 9)",
    "N = os.read(os.open('inner.txt', os.O_RDONLY, dir_fd=os.open('data', os.O_RDONLY)), 9)",
    "N = io.FileIO('size.txt').read()",
    "N = pathlib.Path('linked').read_text()",
    "N = os.readlink('linked')",
    "N = os.path.realpath('linked')",
    "N = os.path.getsize('data/inner.txt')",
    "N = os.path.exists('flag')",
    "N = pathlib.Path('flag').is_file()",
    "N = os.access('flag', os.R_OK)",
    "N = sorted(os.listdir('data'))",
    "N = sorted(glob.glob('data/*.txt'))",
    "N = sorted(map(str, pathlib.Path('data').rglob('*')))",
    "N = importlib.util.find_spec('optional') is None",
    "os.rename('size.txt', 'moved.txt'); N = open('moved.txt').read()",
    "shutil.copy('size.txt', 'copy.txt'); N = open('copy.txt').read()",
    "N = sqlite3.connect('sizes.db').execute('select max(n) from sizes').fetchone()",
    "N = sqlite3.connect('file:sizes.db?mode=ro', uri=True).execute('select max(n) from sizes').fetchone()",
]
FROM_VARIABLES = [
    "N = os.getenv('SIM_TILE')",
    "N = 'SIM_TILE' in os.environ",
    "N = os.environb.get(b'SIM_TILE')",
    "N = os.path.expandvars('$SIM_TILE')",
    "N = os.environ.copy().get('SIM_TILE')",
    "N = [name for name in os.environ if name.startswith('SIM_')]",
    "N = 'SIM_TILE' in str(os.environ)",
    "N = [value for name, value in os.environ.items() if name in ('SIM_TILE', 'GIT_AUTHOR_DATE')]",
]
UNACCOUNTABLE = [
    "N = subprocess.check_output(['cat', 'size.txt'])",
    "N = os.system('test -e flag')",
    "import ctypes; N = bool(ctypes.CDLL(None).getenv(b'SIM_TILE'))",
    "N = len(open('/proc/self/environ').read())",
    "import socket; a = socket.create_server(('127.0.0.1', 0)); socket.create_connection(a.getsockname())",
    "from smemcheck.support.accounting import unaccounted; unaccounted('a compile read headers')",
]


def scripts(workspace, texts):
    return [workspace.write(f"script_{at}.py", IMPORTS + text).name for at, text in enumerate(texts)]


def differing(texts, before, after, field):
    assert not [answer.gaps for answer in (*before, *after) if answer.gaps]
    rows = zip(texts, before, after, strict=True)
    return [text for text, one, other in rows if getattr(one, field) != getattr(other, field)]


def set_size(workspace, size):
    workspace.write("size.txt", str(size))
    workspace.write("data/inner.txt", "x" * size)
    workspace.write(f"data/{size}.txt", str(size))
    (workspace.folder / "linked").unlink(missing_ok=True)
    (workspace.folder / "linked").symlink_to(f"data/{size}.txt")
    with sqlite3.connect(workspace.folder / "sizes.db") as database:
        database.executescript(f"create table if not exists sizes (n); insert into sizes values ({size})")
    database.close()
    os.utime(workspace.write("size.py", f"N = {size}"), (1e9, 1e9))  # so Python's own bytecode stays valid


def test_every_way_of_reading_is_cached_until_what_it_read_changes(workspace, ask, monkeypatch):
    texts = FROM_FILES + FROM_VARIABLES
    files = scripts(workspace, texts)
    set_size(workspace, 1)
    compileall.compile_file(workspace.folder / "size.py", quiet=1)
    first = ask(*files)
    workspace.write("unrelated.txt", "")
    assert differing(texts, first, ask(*files), "ticket") == []

    set_size(workspace, 2)
    workspace.write("flag", "")
    workspace.write("optional.py", "")
    second = ask(*files)
    assert differing(texts, first, second, "value") == differing(texts, first, second, "ticket") == FROM_FILES

    monkeypatch.setenv("SIM_TILE", "64")
    monkeypatch.setenv("GIT_AUTHOR_DATE", "now")
    third = ask(*files)
    assert differing(texts, second, third, "value") == differing(texts, second, third, "ticket") == FROM_VARIABLES
    monkeypatch.setenv("GIT_AUTHOR_DATE", "later")
    assert differing(texts, third, fourth := ask(*files), "ticket") == []
    assert fourth[-1].value == ["64"]

    monkeypatch.delenv("SIM_TILE")
    assert ask(files[-1]) == second[-1:]


def test_what_cannot_be_accounted_for_is_not_stored(workspace, ask):
    files = scripts(workspace, UNACCOUNTABLE)
    workspace.write("size.txt", "1")
    assert differing(UNACCOUNTABLE, ask(*files), ask(*files), "ticket") == UNACCOUNTABLE


def test_a_failure_is_stored_unless_its_cause_may_pass(workspace, ask):
    lasting = ["import absent", "open('absent')", "sys.exit(3)", "raise RuntimeError"]
    passing = [
        "open('/dev/full', 'wb', 0).write(b'x')",
        "raise MemoryError",
        "raise ValueError from OSError()",
        "import time; host.outcome.start_clock(0.01); time.sleep(9)",
        "os._exit(1)",
    ]
    files = scripts(workspace, lasting + passing)
    first, started = ask(*files), []
    second = ask(*files, watch=lambda activity: started.extend(job.file for job in activity.running))
    assert ([len(each.gaps) for each in second], second[0]) == ([1] * len(files), first[0])
    assert sorted(set(started)) == files[len(lasting) :]
    workspace.write("absent.py", "")
    assert ask(files[0])[0].gaps == []


def test_each_result_is_stored_as_it_arrives(workspace, ask):
    def interrupt(activity):
        if activity.done:
            raise KeyboardInterrupt

    files = scripts(workspace, ["N = 1", "N = 2"])
    with pytest.raises(KeyboardInterrupt):
        ask(*files, watch=interrupt)
    started = set()
    ask(*files, watch=lambda activity: started.update(job.file for job in activity.running))
    assert started == {files[1]}


def test_entries_unused_for_a_month_are_removed_and_nothing_else(tmp_path, monkeypatch):
    monkeypatch.setenv("SMEMCHECK_CACHE_DIR", str(tmp_path))
    old, used, foreign, new = (letter * 32 for letter in "abcd")
    for key in (old, used):
        cache_write("results", key, b"data")
    (tmp_path / "results" / foreign).write_text("the user's")
    for path in (tmp_path / "results").iterdir():
        os.utime(path, (time.time() if path.name == used else 1, 1))
    cache_write("results", new, b"data")
    assert sorted(path.name for path in (tmp_path / "results").glob("[!.]*")) == [used, foreign, new]


def test_a_librarys_start_up_and_an_unused_native_library_do_not_stop_the_cache(workspace, ask, tmp_path, monkeypatch):
    workspace.write("../site-packages/noisy.py", "import subprocess\nN = subprocess.check_output(['echo', '1'])")
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    workspace.write("a.py", "import ctypes, platform\nctypes.CDLL(None)\nplatform.processor()\nfrom noisy import N")
    (first,) = ask("a.py")
    assert (ask("a.py"), first.notes) == ([first], [])


def test_a_module_added_to_an_installed_package_counts(workspace, ask, tmp_path, monkeypatch):
    workspace.write("../site-packages/library/__init__.py", "")
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    workspace.write("a.py", "from library.sizes import N")
    assert len(ask("a.py")[0].gaps) == 1
    workspace.write("../site-packages/library/sizes.py", "N = 1")
    assert ask("a.py")[0].value == 1


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_a_file_that_native_code_read_counts(workspace, ask, tmp_path, monkeypatch):
    import sysconfig

    source = """
        #include <Python.h>
        static PyObject *first(PyObject *self, PyObject *name) {
            FILE *file = fopen(PyUnicode_AsUTF8(name), "r");
            long found = fgetc(file);
            fclose(file);
            return PyLong_FromLong(found);
        }
        static PyMethodDef methods[] = {{"first", first, METH_O}, {0}};
        static PyModuleDef module = {PyModuleDef_HEAD_INIT, "reader", 0, -1, methods};
        PyMODINIT_FUNC PyInit_reader(void) { return PyModule_Create(&module); }
    """
    file = workspace.write("../site-packages/reader.c", source)
    include = sysconfig.get_path("include")
    built = workspace.execute("cc", "-shared", "-fPIC", "-I", include, file, "-o", file.with_suffix(".so"))
    assert built.returncode == 0, built.stderr
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    read = "import reader\nN = chr(reader.first('models/arm.xml'))"
    workspace.write("a.py", read)
    workspace.write("elsewhere.py", f"import sys\nsys.platform = 'darwin'\n{read}")
    binding = """
        import ctypes, sys
        library = ctypes.CDLL("libc.so.6" if sys.platform == "linux" else "libc.dylib")
        def first(name):
            library.read(library.open(name.encode(), 0), buffer := ctypes.create_string_buffer(1), 1)
            return buffer.raw[0]
    """
    workspace.write("../site-packages/binding.py", binding)
    workspace.write("bound.py", read.replace("reader", "binding"))
    workspace.write("models/arm.xml", "1")
    time.sleep(0.02)
    files = "a.py", "elsewhere.py", "bound.py"
    assert ask(*files) == ask(*files)
    workspace.write("models/arm.xml", "2")
    assert [answer.value for answer in ask(*files)] == ["2"] * 3
    if seccomp.is_supported():
        workspace.write("outside.py", read.replace("models/", "../assets/"))
        for text in "12":
            workspace.write("../assets/arm.xml", text)
            (answer,) = ask("outside.py")
            assert (answer.value, ask("outside.py")) == (text, [answer])


@pytest.mark.parametrize("where", ["/dev/shm", "cache", "temporary", "site-packages"])
def test_a_project_is_watched_and_protected_wherever_it_lies(ask, where, monkeypatch, tmp_path):
    if where == "/dev/shm" and not os.path.isdir(where):
        pytest.skip("there is no /dev/shm")
    (parent := tmp_path / "places" / where).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        monkeypatch.chdir(folder)
        if where == "cache":
            monkeypatch.setenv("SMEMCHECK_CACHE_DIR", folder)
            # With no bytecode, the worker writes to that cache between its jobs.
            monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path / "bytecode"))
        if where == "temporary":
            monkeypatch.setattr(tempfile, "tempdir", folder)
        project = Workspace(Path(folder))
        project.write("b.py", "import os; N = int(os.popen('cat size.txt').read())")
        for size in (1, 2):
            project.write("a.py", f"N = {size}; open('new', 'w')")
            project.write("size.txt", str(size))
            assert ([each.value for each in ask("a.py", "b.py")], os.path.exists("new")) == ([size, size], False)


def test_a_function_that_was_put_aside_at_start_up_is_watched_too(workspace, ask, tmp_path, monkeypatch):
    early = """
        import os
        class Files:
            names = staticmethod(os.listdir)
        def has_flag(access=os.access):
            return access("flag", os.R_OK)
    """
    workspace.write("../site-packages/early.py", early)
    workspace.write("../site-packages/sitecustomize.py", "import early")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site-packages"))
    files = scripts(
        workspace, ["import early; N = 'flag' in early.Files.names()", "import early; N = early.has_flag()"]
    )
    ask(*files)
    workspace.write("flag", "")
    assert [answer.value for answer in ask(*files)] == [True, True]


def test_an_import_hook_that_points_elsewhere_counts(workspace, ask, tmp_path, monkeypatch):
    hook = """
        import importlib.util, os, sys
        HOME = open(os.path.join(os.path.dirname(__file__), "checkout")).read()
        class Finder:
            def find_spec(self, name, path=None, target=None):
                if name == "simlib":
                    return importlib.util.spec_from_file_location(name, os.path.join(HOME, "simlib.py"))
        sys.meta_path.append(Finder())
    """
    workspace.write("../site-packages/sitecustomize.py", hook)
    workspace.environment["PYTHONPATH"] = str(tmp_path / "site-packages")
    workspace.write("a.py", "from simlib import N")
    asking = (
        f"import os, sys; sys.path += [os.getcwd(), {os.path.dirname(os.path.dirname(os.path.dirname(__file__)))!r}]\n"
        "from tests.workers.jobs import Script\n"
        "from smemcheck.workers import dispatch, messages as m\n"
        "setup = m.Setup(m.Settings(), tuple(sys.path), 60.0)\n"
        "print(dispatch.results_of([Script('a.py')], setup, width=1, reuse=True)[0].outcome.notes[0].message)"
    )
    for size in (1, 2):
        workspace.write(f"../{size}/simlib.py", f"N = {size}")
        workspace.write("../site-packages/checkout", str(tmp_path / str(size)))
        done = workspace.execute(sys.executable, "-c", asking)
        assert done.stdout.strip() == str(size), done.stderr


def test_what_a_preload_read_counts_for_its_jobs_only(workspace, ask):
    workspace.write("size.py", "N = 1")
    workspace.write("a.py", "from size import N")
    workspace.write("b.py", "N = 0")
    jobs = Script("a.py", first=("size",)), Script("b.py")
    _, other = ask(*jobs)
    workspace.write("size.py", "N = 2")
    changed, same = ask(*jobs)
    assert (changed.value, same) == (2, other)
