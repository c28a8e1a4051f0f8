"""This module says where the user's code stopped, and why."""

import os
import re
import traceback

from msgspec.structs import replace

from smemcheck.config.variables import SANITIZE_VARIABLE
from smemcheck.model.kernel import Gap
from smemcheck.model.source import Span, line_span
from smemcheck.support.errors import (
    SHADOW_VARIABLE,
    CannotCheck,
    InternalError,
    TimedOut,
    describe,
    is_full_disk,
    is_own_bug,
    record,
)
from smemcheck.support.paths import OWN_FOLDER, is_installed

_LONGEST_CAUSE = 1000
_TRITON_ADVICE = 'install the `smemcheck[triton]` extra: `pip install ".[triton]"` in a clone of smemcheck'
_REFUSED = re.compile(
    "Permission ?(denied|Error)|CalledProcessError|cannot keep it from writing|not authorized|readonly database"
)
# These hand the user's calls on to native code, whose errors have no frame of their own.
_FORWARDING = ("smemcheck.backends.triton.pytorch", "smemcheck.backends.warp.discovery.importing.factories")


def stopped(subject: str, error: BaseException, file: str | None = None) -> Gap:
    """Return a gap at the innermost line of the user's own code, or of `file`."""
    span = _users_line(error, file)
    where = f" at {span}" if span and span.line else ""
    if _is_ours(error):
        error = InternalError(error)
    else:
        record(error)
    if isinstance(error, TimedOut):
        return Gap(f"{subject} timed out{where}: {error}", span, "raise `--timeout` if it only needs longer")
    cause, advice = describe(error), ""
    if isinstance(error, CannotCheck):
        cause, advice = str(error), error.help
    elif isinstance(error, SystemExit):
        status = "" if error.code is None else repr(error.code)
        cause = f"it called sys.exit({status}), raising SystemExit"
    elif isinstance(error, ModuleNotFoundError) and error.name in ("torch", "triton"):
        advice = _TRITON_ADVICE
    elif is_full_disk(error) and SHADOW_VARIABLE in os.environ:
        advice = "its writes are diverted to the temporary folder: make room there, or name another in TMPDIR"
    elif _REFUSED.search(cause) and SHADOW_VARIABLE in os.environ:
        advice = "native code and other programs are kept from your files; if this one must write, use `--allow-writes`"
    return Gap(f"{subject} stopped{where}: {cause[:_LONGEST_CAUSE]}", span, advice)


def stopped_early(subject: str, error: BaseException) -> Gap | None:
    """Return a gap for a program, thread or process in a dry run. None if it only meant to end."""
    if isinstance(error, SystemExit) and not error.code:
        return None
    gap = stopped(subject, error)
    advice = "launches after this point were not seen"
    if SANITIZE_VARIABLE not in os.environ:
        advice += "; in a dry run, values read back mean nothing"
    return replace(gap, help=gap.help or advice)


def _is_ours(error: BaseException) -> bool:
    modules = [str(frame.f_globals.get("__name__")) for frame, _ in traceback.walk_tb(error.__traceback__)]
    return is_own_bug(error) and not modules[-1].startswith(_FORWARDING)


def _users_line(error: BaseException, file: str | None) -> Span | None:
    places = []
    for frame, line in traceback.walk_tb(error.__traceback__):
        path = frame.f_code.co_filename
        is_warps_core = str(frame.f_globals.get("__name__")).startswith("warp._")  # wherever it is installed
        if os.path.isabs(path) and not path.startswith(OWN_FOLDER) and not is_warps_core:
            places.append((path, line))
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        places.append((error.filename, error.lineno))
    users = [place for place in places if place[0] == file or not is_installed(place[0])] or places
    if users:
        return line_span(*users[-1])
    return Span(file, 0) if file else None
