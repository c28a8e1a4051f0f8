"""This is the pytest plugin. Switched off, it is only these options, a marker and a fixture."""

import os
from typing import TYPE_CHECKING, Any

import pytest

from smemcheck.config.variables import DRY_RUN_VARIABLE, SANITIZE_VARIABLE

if TYPE_CHECKING:
    from smemcheck.pytest_plugin.fixture import Fixture

_SESSION = "smemcheck-session"
_SWITCHES = ("smemcheck", "smemcheck_gpu", "smemcheck_repair", "smemcheck_sanitize")


def pytest_addoption(parser: pytest.Parser) -> None:
    on, gpu = "check the shared memory of every Warp launch", "a target GPU, such as sm_86 or rtx4090"
    repair = "give under-allocated launches the bytes that they need, with a warning"
    sanitize = "give the tests a CUDA device, whose launches are executed on the CPU and watched"
    group = parser.getgroup("smemcheck")
    group.addoption("--smemcheck", action="store_true", help=on)
    group.addoption("--smemcheck-gpu", action="append", default=[], metavar="NAME", help=f"{gpu}; implies --smemcheck")
    group.addoption("--smemcheck-repair", action="store_true", help=f"{repair}; implies --smemcheck")
    group.addoption("--smemcheck-sanitize", action="store_true", help=f"{sanitize}; implies --smemcheck")
    parser.addini("smemcheck", on, type="bool", default=False)
    parser.addini("smemcheck_gpu", f"{gpu}; one a line", type="linelist")


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    _start(early_config)  # a conftest.py may launch as it is imported


def pytest_configure(config: pytest.Config) -> None:
    marker = "smemcheck(enabled=True, gpus=None, backward=None): opt out of the launch guard, or change its targets"
    config.addinivalue_line("markers", marker)
    if os.environ.get(DRY_RUN_VARIABLE):
        config.pluginmanager.import_plugin("smemcheck.pytest_plugin.dry_run")
    _start(config)  # a conftest.py may have switched it on


def option(config: pytest.Config, name: str) -> Any:
    """Read an option, also before pytest has parsed the whole command line."""
    return config.getoption(name, None) or getattr(config.known_args_namespace, name, None)


def _start(config: pytest.Config) -> None:
    is_checked_already = os.environ.get(DRY_RUN_VARIABLE) or os.environ.get(SANITIZE_VARIABLE)
    if is_checked_already or config.pluginmanager.has_plugin(_SESSION):
        return
    if any(option(config, name) for name in _SWITCHES) or config.getini("smemcheck"):
        from smemcheck.pytest_plugin.session import Session

        config.pluginmanager.register(Session(config), _SESSION)


@pytest.fixture(name="smemcheck")
def smemcheck_fixture(request: pytest.FixtureRequest) -> "Fixture":
    """Assert on a kernel without launching it: `smemcheck.check(kernel, block_dim=64, budget=32768)`."""
    from smemcheck.pytest_plugin.fixture import Fixture

    return Fixture(request.node)
