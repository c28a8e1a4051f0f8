import shutil

import pytest


@pytest.fixture(scope="session", autouse=True)
def _needs_nvcc():
    if shutil.which("nvcc") is None:
        pytest.skip("nvcc is not on PATH")


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("SMEMCHECK_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
