"""This module holds the commands and their options."""

import argparse
from collections.abc import Callable, Sequence

import smemcheck
from smemcheck.cli.program_arguments import take_program


def _number(kind: Callable[[str], float], lowest: float, highest: float) -> Callable[[str], float]:
    def read(text: str) -> float:
        try:
            if lowest <= (value := kind(text)) <= highest:
                return value
        except ValueError:
            pass
        whole = "whole " if kind is int else ""
        raise argparse.ArgumentTypeError(f"`{text}` is not a {whole}number from {lowest:,} to {highest:,}")

    return read


def _assignment(text: str) -> tuple[str, str]:
    name, _, value = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError(f"`{text}` is not KERNEL=VALUE")
    return name, value


def _dynamic_bytes(text: str) -> tuple[str, float]:
    name, value = _assignment(text)
    return name, _number(int, 0, 1 << 32)(value)


def _file_or_dash(text: str) -> str | None:
    """`-` is standard output."""
    return None if text == "-" else text


def _common(formats: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(add_help=False)
    add = parser.add_argument
    add("--gpu", action="append", default=[], metavar="NAME", help="a target: sm_86, 8.6, rtx4090, cpu; repeatable")
    add(
        "--block-dim", type=_number(int, 1, 1024), metavar="N", help="for kernels with no constant one at a launch site"
    )
    add("--no-backward", action="store_false", dest="backward", default=None, help="leave out backward passes")
    add(
        "--compile",
        choices=("auto", "always", "never"),
        help="compile for static bytes (auto: if the verdict needs it)",
    )
    add("--no-probe", action="store_false", dest="probe", default=None, help="call no factory with guessed arguments")
    add("--format", choices=formats, default="text")
    add("--output", type=_file_or_dash, metavar="FILE", help="write the report there")
    add("--strict", action="store_true", default=None, help="fail on warnings too")
    add("--exit-zero", action="store_true", help="exit with 0 whatever is found")
    add("--no-cache", action="store_false", dest="cache", default=None, help="neither read nor write the cache")
    add("--allow-writes", action="store_true", default=None, help="let the checked code change files")
    add("--jobs", type=_number(int, 1, 1024), metavar="N", help="worker processes (default: the cores, up to 8)")
    add(
        "--timeout",
        type=_number(float, 0.001, 1_000_000),
        metavar="S",
        help="for each file or program (default: 120; sanitize: 3600)",
    )
    add("--verbose", action="store_true", help="list every kernel")
    add("--debug", action="store_true", help="show tracebacks and the checked code's output")
    add("--dump", choices=("ir", "events"), help="also print this stage of the analysis of Warp kernels")
    add("--version", action="version", version=f"smemcheck {smemcheck.__version__}")
    return parser


def _add_cuda(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("for .cu and .ptx files").add_argument
    add("-I", action="append", default=[], dest="include", metavar="DIR", help="an include folder")
    add("-D", action="append", default=[], dest="define", metavar="X", help="a macro")
    add("--nvcc", metavar="PATH", help="the compiler to use")
    add("--nvcc-flag", action="append", default=[], metavar="FLAG", help="as in --nvcc-flag=-G; repeatable")
    add("--dynamic-bytes", action="append", default=[], type=_dynamic_bytes, metavar="KERNEL=N", help="the launch's")
    add("--arguments", action="append", default=[], type=_assignment, metavar="KERNEL=TYPES", help="as packed: ptr,i32")


def _add_fixing(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("fixing").add_argument
    add("--fix", action="store_true", help="apply the safe fixes")
    add("--unsafe-fixes", action="store_true", help="also those that may change what a kernel computes")
    add("--diff", action="store_true", help="print the fixes as a diff, and change nothing")


def _add_init(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--gpu", action="append", default=[], metavar="NAME", help="a GPU that the project supports; repeatable")
    add("--tests", action="append", default=[], metavar="PATH_OR_ID", help="tests to choose from; repeatable")
    seconds = _number(float, 0.001, 1_000_000)
    add("--time-budget", type=seconds, default=120.0, metavar="S", help="for trying tests (default: 120)")
    add("--timeout", type=seconds, metavar="S", help="for each test (default: 60)")
    add("--jobs", type=_number(int, 1, 1024), metavar="N", help="worker processes (default: the cores, up to 8)")
    add("--debug", action="store_true", help="show tracebacks and the checked code's output")


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="smemcheck", description=smemcheck.__doc__)
    parser.add_argument("--version", action="version", version=f"smemcheck {smemcheck.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    every_format, data_formats = _common(("text", "json", "github", "sarif")), _common(("text", "json"))

    def command(name: str, job: str, parent: argparse.ArgumentParser) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=job, description=job, parents=[parent], allow_abbrev=False)

    check = command("check", "check files, folders, dotted modules or file.py:kernel", every_format)
    check.add_argument("targets", nargs="*", metavar="TARGET", help="default: [tool.smemcheck], else this folder")
    _add_fixing(check)
    check.add_argument("--add-ignore", action="store_true", help="write a suppression comment for each finding")
    _add_cuda(check)
    run = command("run", "dry-run a program as a named GPU, and check every launch", every_format)
    _add_fixing(run)
    run.set_defaults(add_ignore=False)
    sanitize = command("sanitize", "execute a program's CUDA kernels on the CPU, and watch every access", every_format)
    for each in (run, sanitize):
        each.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="a module and its arguments")
        each.add_argument("program", nargs=argparse.REMAINDER, help="a script and its arguments")
    for each in (check, run, sanitize):
        each.add_argument("--baseline", metavar="FILE", help="fail kernels that take more than it records")
        each.add_argument("--update-baseline", action="store_true", help="write today's figures to the baseline")
    explain = command("explain", "show where a kernel's shared memory goes", data_formats)
    explain.add_argument("target", metavar="TARGET", help="file.py:kernel, file.py:line, a file, or module:factory")
    explain.add_argument("grid", nargs="*", metavar="NAME=VALUE", help="a factory's arguments")
    explain.add_argument("--html", metavar="FILE", help="also write the memory map as a page")
    _add_cuda(explain)
    for each in (check, run, explain):
        each.add_argument("--banks", action="store_true", default=None, help="compile, and count bank conflicts")
    sweep = command("sweep", "list which arguments of a kernel factory fit which GPU", data_formats)
    sweep.add_argument("target", metavar="MODULE:FACTORY")
    sweep.add_argument("grid", nargs="*", metavar="NAME=VALUES", help="n=1..256, n=16..256:16, dtype=float32,float64")
    command("gpus", "list the known GPUs and their limits", data_formats)
    rule = commands.add_parser("rule", help="explain a rule, or list them all")
    rule.add_argument("name", nargs="?", metavar="NAME")
    _add_init(commands.add_parser("init", help="write [tool.smemcheck], and show the hook and CI lines"))
    server = commands.add_parser("server", help="run the language server on standard input and output")
    server.add_argument("--stdio", action="store_true", help="the default, which some editors ask for")

    # argparse stops taking positional arguments at the first option; these commands let the two mix.
    options, rest = parser.parse_known_args(arguments)
    collector = getattr(options, "targets", getattr(options, "grid", None))
    if rest and (collector is None or any(each.startswith("-") for each in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if collector is not None:
        collector += rest
    options.misplaced = take_program(options, commands.choices[options.command]) if "program" in options else []
    options.typed = list(arguments)
    return options
