"""This module gives the project's configuration, under pytest's options and a test's marker."""

import pytest

from smemcheck.config.project import Project, load_project
from smemcheck.pytest_plugin import option

_PROJECT = pytest.StashKey[Project]()


def project_of(config: pytest.Config) -> Project:
    if _PROJECT not in config.stash:
        gpus = option(config, "smemcheck_gpu") or config.getini("smemcheck_gpu")
        config.stash[_PROJECT] = load_project(str(config.rootpath)).with_options(gpus=tuple(gpus))
    return config.stash[_PROJECT]


def project_for(item: pytest.Item) -> tuple[bool, Project]:
    """Tell whether the guard is on for this test, and with which settings."""

    def read(enabled: bool = True, gpus: list[str] | str = "", backward: bool | None = None) -> tuple[bool, Project]:
        named = (gpus,) if gpus and isinstance(gpus, str) else tuple(gpus)
        return enabled, project_of(item.config).with_options(gpus=named, backward=backward)

    marker = item.get_closest_marker("smemcheck")
    try:
        return read(*marker.args, **marker.kwargs) if marker else read()
    except TypeError:
        pytest.fail("the smemcheck marker takes `enabled`, `gpus` and `backward`", pytrace=False)
