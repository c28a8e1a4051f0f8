"""What the campaigns share: results that stay in a folder, and a command with one verb for each step."""

import argparse
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def read_rows(path):
    rows = map(json.loads, path.read_text().splitlines()) if path.exists() else ()
    return {row["case"]: row for row in rows}


def append_rows(path, cases, measure_all):
    """Cases that have a row already are left alone, so an interrupted step can be run again."""
    done = read_rows(path)
    with path.open("a") as rows:
        for case, row in measure_all([case for case in cases if case.name not in done]):
            print(json.dumps({"case": case.name, **row}), file=rows, flush=True)


def in_parallel(measure_one, jobs):
    """A function that gives each of its cases with that case's result."""

    def measure_all(cases):
        with ThreadPoolExecutor(jobs) as pool:
            yield from zip(cases, pool.map(measure_one, cases), strict=True)

    return measure_all


def run_step(module, description, steps):
    """`steps` holds each step's function, with the defaults of its options."""
    parser = argparse.ArgumentParser(
        prog=f"python -m {module}", description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    for step, options in steps.items():
        command = commands.add_parser(step.__name__, help=step.__doc__)
        command.add_argument("folder", type=Path)
        for option, default in options.items():
            command.add_argument(f"--{option}", type=type(default), default=default)
        command.set_defaults(step=step)
    arguments = vars(parser.parse_args())
    return arguments.pop("step")(**arguments)
