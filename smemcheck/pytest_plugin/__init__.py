"""The pytest plugin. Switched off, it is only these options, a marker and a fixture."""

import os
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from smemcheck.pytest_plugin.fixture import Fixture


def pytest_addoption(parser: pytest.Parser) -> None:
    on, gpu = "check the shared memory of every Warp launch", "a target GPU, such as sm_86 or rtx4090"
    group = parser.getgroup("smemcheck")
    group.addoption("--smemcheck", action="store_true", help=on)
    group.addoption("--smemcheck-gpu", action="append", default=[], metavar="NAME", help=f"{gpu}; implies --smemcheck")
    parser.addini("smemcheck", on, type="bool", default=False)
    parser.addini("smemcheck_gpu", f"{gpu}; one a line", type="linelist")


def pytest_configure(config: pytest.Config) -> None:
    marker = "smemcheck(enabled=True, gpus=None, backward=None): opt out of the launch guard, or change its targets"
    config.addinivalue_line("markers", marker)
    if os.environ.get("SMEMCHECK_DRY_RUN"):
        config.pluginmanager.import_plugin("smemcheck.pytest_plugin.dry_run")
    elif config.getoption("smemcheck") or config.getoption("smemcheck_gpu") or config.getini("smemcheck"):
        from smemcheck.pytest_plugin.session import Session

        config.pluginmanager.register(Session(config))


@pytest.fixture(name="smemcheck")
def smemcheck_fixture(request: pytest.FixtureRequest) -> "Fixture":
    """Assert on a kernel without launching it: `smemcheck.check(kernel, block_dim=64, budget=32768)`."""
    from smemcheck.pytest_plugin.fixture import Fixture

    return Fixture(request.node)
