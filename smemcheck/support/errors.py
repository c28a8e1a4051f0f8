"""This module holds the errors that reach the user as one message, and tells smemcheck's own bugs from the user's."""

import dis
import errno
import os
import sys
import traceback
from types import TracebackType

from smemcheck.support import accounting
from smemcheck.support.paths import OWN_FOLDER

DEBUG_VARIABLE = "SMEMCHECK_DEBUG"
SHADOW_VARIABLE = "SMEMCHECK_SHADOW"  # set where writes are diverted
_MISTAKES = (ArithmeticError, AssertionError, AttributeError, LookupError, NameError, TypeError, ValueError)


class UsageError(ValueError):
    """The call or the configuration is wrong."""


class CannotCheck(Exception):
    """The analysis cannot finish. This becomes an `unchecked` finding."""

    help = ""


class BuildRefused(CannotCheck):
    """The kernel's own toolchain finds a mistake in it, at this file and line if it says so."""

    def __init__(self, cause: str, place: tuple[str, int] | None = None) -> None:
        super().__init__(cause)
        self.place = place


class InternalError(CannotCheck):
    """A bug in smemcheck stopped the analysis."""

    help = "this is a bug in smemcheck, not in the checked code; `--debug` shows the traceback to report"

    def __init__(self, error: BaseException) -> None:
        record(error)
        own = [each for each in traceback.extract_tb(error.__traceback__) if each.filename.startswith(OWN_FOLDER)]
        place = ""
        if own:
            file = own[-1].filename.removeprefix(OWN_FOLDER).replace(os.sep, "/")
            place = f" at {file}:{own[-1].lineno}"
        super().__init__(f"internal error in smemcheck{place}: {describe(error)}")


class TimedOut(BaseException):
    """A worker's alarm raises this in the checked code. It is no Exception, which that code might swallow."""


_REPEATABLE = (*_MISTAKES, CannotCheck, FileNotFoundError, ModuleNotFoundError, SyntaxError, SystemExit)


def is_debugging() -> bool:
    return bool(os.environ.get(DEBUG_VARIABLE))


def show_if_debugging(error: BaseException) -> None:
    if is_debugging():
        traceback.print_exception(error)


def record(error: BaseException) -> None:
    """Note an error that is reported. Its job is tried again next time, unless the code and its inputs explain it."""
    show_if_debugging(error)
    seen: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and link not in seen:
        seen.append(link)
        link = link.__cause__ or link.__context__
    if any(map(_may_pass, seen)):
        accounting.unaccounted(f"it failed with {type(error).__name__}, and may not next time")


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, _REPEATABLE):
        return False
    entry = error.__traceback__
    if entry is None or isinstance(error, OSError | MemoryError | TimedOut):
        return True
    while entry.tb_next is not None:
        entry = entry.tb_next
    return _instruction(entry) not in ("RAISE_VARARGS", "IMPORT_FROM")  # native code raised it


def _instruction(entry: TracebackType) -> str:
    return dis.opname[entry.tb_frame.f_code.co_code[entry.tb_lasti]]


def is_own_bug(error: BaseException, *, through_libraries: bool = False) -> bool:
    """Tell whether smemcheck's own code failed, where it did not mean to raise.

    With `through_libraries`, so does a failure inside the standard library or NumPy when smemcheck called it.
    """
    innermost, entry = None, error.__traceback__
    while entry is not None:
        package = str(entry.tb_frame.f_globals.get("__name__")).partition(".")[0]
        if not through_libraries or (package not in sys.stdlib_module_names and package != "numpy"):
            innermost = entry
        entry = entry.tb_next
    if innermost is None or not isinstance(error, _MISTAKES):
        return False
    was_meant = _instruction(innermost) == "RAISE_VARARGS" and not isinstance(error, AssertionError)
    return innermost.tb_frame.f_code.co_filename.startswith(OWN_FOLDER) and not was_meant


def is_full_disk(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def describe(error: BaseException) -> str:
    """Return an exception as the last line of its traceback would show it."""
    text = str(error).strip()
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def describe_os_error(error: OSError) -> str:
    cause = error.strerror or describe(error)
    return f"{cause}: {error.filename}" if isinstance(error.filename, str) else cause


def suggestion(word: str, known: list[str]) -> str:
    """Return a sentence that offers the nearest known word, or nothing."""
    import difflib

    close = difflib.get_close_matches(word, known, n=1, cutoff=0.6)
    return f" Did you mean `{close[0]}`?" if close else ""
