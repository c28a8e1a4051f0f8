"""The command line."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from smemcheck.cli.options import parse
from smemcheck.core.errors import CannotCheck, UsageError


def main(arguments: Sequence[str] | None = None) -> int:
    options = parse(sys.argv[1:] if arguments is None else arguments)
    gc.set_threshold(100_000)  # parsing a large project makes millions of objects, and next to no cycles
    # Being terminated cleans up as Ctrl-C does.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        command = "check" if options.command == "run" else options.command
        return int(import_module(f"smemcheck.cli.{command}").execute(options))
    except (UsageError, CannotCheck) as error:
        print(f"smemcheck: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("smemcheck: interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again as it exits
        return 2
    finally:
        gc.freeze()  # or Python walks every object once more on its way out
        signal.signal(signal.SIGTERM, before)
