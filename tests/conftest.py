import compileall
import os
import shutil
import tempfile

import pytest

from tests.support import ROOT, Workspace


def pytest_configure(config):
    # Set before Warp is imported, so that no test reads or fills the developer's own caches.
    folder = tempfile.mkdtemp(prefix="smemcheck-tests-")
    os.environ["SMEMCHECK_CACHE_DIR"] = os.path.join(folder, "smemcheck")
    os.environ["WARP_CACHE_PATH"] = os.path.join(folder, "warp")
    os.environ["SMEMCHECK_VERIFY_IR"] = "1"
    config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
    # The tests start hundreds of processes, which may not be allowed to write bytecode.
    compileall.compile_dir(ROOT / "smemcheck", quiet=2)


def pytest_itemcollected(item):
    if item.get_closest_marker("exhaustive"):  # so that the README's command leaves it out
        item.add_marker("slow")


@pytest.fixture
def workspace(tmp_path):
    folder = tmp_path / "project"
    (folder / ".git").mkdir(parents=True)  # ends the search for configuration
    return Workspace(folder)
