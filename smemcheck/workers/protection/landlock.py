"""This module has Linux refuse the writes of native code and of other programs, where no supervisor can divert them."""

import contextlib
import os
import struct
import sys
from collections.abc import Iterable

from smemcheck.workers.protection.seccomp import forgo_new_privileges, system_call

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # the same on every architecture that Warp runs on
_ASK_VERSION = _PATH_BENEATH = 1

_WRITE_FILE = 1 << 1
_REMOVE_AND_MAKE = sum(1 << bit for bit in range(4, 13))
_MOVE_BETWEEN_FOLDERS = 1 << 13
_TRUNCATE = 1 << 14
_FIRST_COMPLETE_VERSION = 3  # of Linux 6.2; earlier ones let any file be truncated
# Not /dev as a whole, since a project may lie in /dev/shm.
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts", "/proc")


def version() -> int:
    """Return 0 where there is no Landlock."""
    return max(system_call(_CREATE_RULESET, 0, 0, _ASK_VERSION), 0) if sys.platform == "linux" else 0


def allow_writes_only_in(folders: Iterable[str]) -> bool:
    """Restrict this thread and all that it starts, for good. The result is whether Linux could."""
    if version() < _FIRST_COMPLETE_VERSION:
        return False
    rights = _WRITE_FILE | _REMOVE_AND_MAKE | _MOVE_BETWEEN_FOLDERS | _TRUNCATE
    ruleset = system_call(_CREATE_RULESET, struct.pack("=Q", rights), 8, 0)
    if ruleset < 0:
        return False
    allowed = dict.fromkeys(_DEVICES, rights & (_WRITE_FILE | _TRUNCATE)) | dict.fromkeys(folders, rights)
    for path, granted in allowed.items():
        with contextlib.suppress(OSError):  # it is not there
            descriptor = os.open(path, os.O_PATH)
            system_call(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", granted, descriptor), 0)
            os.close(descriptor)
    forgo_new_privileges()
    is_restricted = system_call(_RESTRICT_SELF, ruleset, 0) == 0
    os.close(ruleset)
    return is_restricted
