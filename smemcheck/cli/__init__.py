"""This package is the command line."""

import contextlib
import gc
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from importlib import import_module
from types import FrameType

from smemcheck.cli.idle_options import note_on_idle
from smemcheck.cli.program_arguments import note_on
from smemcheck.support.dumps import DUMP_VARIABLE
from smemcheck.support.errors import (
    DEBUG_VARIABLE,
    CannotCheck,
    InternalError,
    UsageError,
    describe_os_error,
    show_if_debugging,
)
from smemcheck.support.text import encodable

_ENDING_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK")


class _HungUp(KeyboardInterrupt):
    pass


def main(arguments: Sequence[str] | None = None) -> int:
    gc.set_threshold(100_000)  # parsing a large project makes millions of objects, and next to no cycles
    if sys.stderr is None:  # closed, which costs only the messages
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    try:
        with _ending_cleanly():
            return _execute(sys.argv[1:] if arguments is None else arguments)
    except _HungUp:
        return _fail("error: stopped by SIGHUP, as when the terminal is closed")
    except KeyboardInterrupt:
        return _fail("interrupted", status=130)
    except (UsageError, CannotCheck, OSError, UnicodeEncodeError) as error:
        show_if_debugging(error)
        return _fail(f"error: {_cause(error)}")
    except Exception as error:
        return _fail(f"{InternalError(error)}; {InternalError.help}")
    finally:
        gc.freeze()  # or Python walks every object once more on its way out


def _execute(arguments: Sequence[str]) -> int:
    from smemcheck.cli.options import parse

    try:
        options = parse(arguments)
    finally:
        if sys.stdout is not None:
            sys.stdout.flush()  # --help
    if getattr(options, "dump", None):
        os.environ[DUMP_VARIABLE], options.debug = options.dump, True
    if getattr(options, "debug", False):
        os.environ[DEBUG_VARIABLE] = "1"  # for the workers too
    try:
        os.getcwd()
    except FileNotFoundError:
        raise UsageError("the current folder no longer exists") from None
    command = "check" if options.command in ("run", "sanitize") else options.command
    if command == "check":  # it ends with its report, and frees next to nothing before
        gc.set_threshold(10_000_000)
    status = int(import_module(f"smemcheck.cli.{command}").execute(options))
    # Last, where the program's output does not bury them.
    for note in filter(None, (note_on_idle(options), options.misplaced and note_on(options.misplaced))):
        print(f"smemcheck: {note}", file=sys.stderr)
    return status


def _cause(error: Exception) -> str:
    if isinstance(error, UnicodeEncodeError) and error.encoding != "utf-8":
        return f"this locale cannot spell {error.object[:200]}; set PYTHONUTF8=1"
    if isinstance(error, UnicodeEncodeError):
        return f"a name is not valid UTF-8, and needs changing: {error.object[:200]}"
    return describe_os_error(error) if isinstance(error, OSError) else str(error)


def _fail(message: str, status: int = 2) -> int:
    for stream, text in ((sys.stdout, ""), (sys.stderr, f"smemcheck: {encodable(message)}\n")):
        if stream is None:
            continue
        try:
            stream.write(text)
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # or Python tries again as it exits
    return status


@contextlib.contextmanager
def _ending_cleanly() -> Iterator[None]:
    """Each signal cleans up as Ctrl-C does, unless it was set to be ignored, as by nohup."""
    numbers = [getattr(signal, name) for name in _ENDING_SIGNALS if hasattr(signal, name)]
    before = {each: signal.getsignal(each) for each in numbers if signal.getsignal(each) != signal.SIG_IGN}

    def stop(number: int, frame: FrameType | None) -> None:
        for each in before:
            signal.signal(each, signal.SIG_IGN)  # a second one would cut the cleaning short
        raise _HungUp if signal.Signals(number).name == "SIGHUP" else KeyboardInterrupt

    try:
        for number in before:
            signal.signal(number, stop)
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
