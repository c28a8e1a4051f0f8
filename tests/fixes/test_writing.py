"""A file that smemcheck rewrites stays the same file, and is never lost."""

import os
import subprocess
import sys

import pytest

from smemcheck.engine.fix import Change, write_changes
from smemcheck.support.errors import UsageError
from smemcheck.support.files import write_atomically

pytestmark = pytest.mark.skipif(os.name != "posix", reason="owners and limits are those of POSIX")
# Room for the old contents, and not for the new ones.
ON_A_FULL_DISK = """
import resource, sys
from smemcheck.support.files import write_atomically
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
write_atomically(sys.argv[1], b"new" * 100)
"""


def identity(path):
    status = path.stat()
    return status.st_uid, status.st_gid, status.st_mode, status.st_nlink


@pytest.fixture(params=["one name", "two names"])
def names(request, tmp_path):
    path = tmp_path / "kernels.py"
    path.write_bytes(b"the old text")
    path.chmod(0o750)
    if os.getuid() == 0:
        os.chown(path, 1234, 4321)
    if request.param == "two names":
        os.link(path, tmp_path / "other.py")
    (tmp_path / "pointer.py").symlink_to(path.name)
    return sorted(tmp_path.iterdir())


@pytest.mark.parametrize("data", [b"", b"short", b"a text that is longer than the old one"])
def test_every_name_shows_the_new_contents(names, tmp_path, data):
    before = identity(names[0])
    write_atomically(str(tmp_path / "pointer.py"), data)
    assert sorted(tmp_path.iterdir()) == names and (tmp_path / "pointer.py").is_symlink()
    assert {(each.read_bytes(), identity(each)) for each in names} == {(data, before)}


def test_a_failed_write_leaves_the_old_contents(names, tmp_path):
    done = subprocess.run([sys.executable, "-B", "-c", ON_A_FULL_DISK, names[0]], capture_output=True, text=True)
    assert "File too large" in done.stderr
    assert sorted(tmp_path.iterdir()) == names
    assert {each.read_bytes() for each in names} == {b"the old text"}


def test_a_file_that_cannot_be_written_takes_back_the_others(tmp_path):
    first, second = tmp_path / "first.py", tmp_path / ("n" * 250 + ".py")  # no longer name can stand beside it
    for path in (first, second):
        path.write_bytes(b"old")
    with pytest.raises(UsageError, match="cannot fix"):
        write_changes({str(path): Change(b"old", b"new") for path in (first, second)})
    assert (first.read_bytes(), second.read_bytes()) == (b"old", b"old")
