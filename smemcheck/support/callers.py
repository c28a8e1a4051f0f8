"""This module works out whose code is running."""

import functools
import os
import sys
from collections.abc import Iterator
from types import FrameType

from smemcheck.support.paths import OWN_FOLDER, is_installed, is_standard

_MACHINE_QUERIES = ("platform", "ctypes.util", "uuid")  # the programs that they run give the same answer each time
_PASSING_ON = ("smemcheck.workers.protection", "smemcheck.workers.children", "smemcheck.workers.footprint", __name__)


def running_frames() -> Iterator[FrameType]:
    """Yield the frames, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


def module_name(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def is_users(file: str) -> bool:
    if file.startswith(("<", OWN_FOLDER)):
        return False
    return not is_installed(file) or file.startswith(_installed_project())


@functools.cache
def _installed_project() -> tuple[str, ...]:
    """Return the folder that smemcheck was started in, if the user works inside site-packages."""
    here = os.path.join(os.getcwd(), "")
    return (here,) if is_installed(here) and not is_standard(here) else ()


def users_line() -> tuple[str, int]:
    """Return the file and line of the innermost call in the project's own code, or else in a library's."""
    frames = [frame for frame in running_frames() if not frame.f_code.co_filename.startswith(("<", OWN_FOLDER))]
    users = [frame for frame in frames if is_users(frame.f_code.co_filename)]
    libraries = [frame for frame in frames if module_name(frame).partition(".")[0] not in sys.stdlib_module_names]
    if found := users or libraries or frames:
        return os.path.abspath(found[0].f_code.co_filename), found[0].f_lineno
    return "<string>", 0


def is_projects_call(*, directly: bool = False) -> bool:
    """Tell whether the call is neither smemcheck's own, nor what an installed library does whenever it is imported.

    `directly` also leaves out what a library does when the project calls it.
    """
    for frame in running_frames():
        module, file = module_name(frame), frame.f_code.co_filename
        if module.startswith(_PASSING_ON):
            continue
        if is_users(file) or module == "__main__":
            return True
        if file.startswith(OWN_FOLDER) or module in _MACHINE_QUERIES:
            return False
        if is_installed(file) and not is_standard(file) and (directly or frame.f_code.co_name == "<module>"):
            return False
    return not directly  # a thread that the project may have started
