"""This module holds the command that was typed, for advice to repeat with other options."""

import argparse
import shlex

from msgspec.structs import replace

from smemcheck.model.report import Report

_LONGEST = 120
_UPDATE = "`smemcheck check --update-baseline`"


def command_with(options: argparse.Namespace, flags: str) -> str:
    """Return only `flags` where the command is too long to show."""
    arguments = options.typed[1:]
    if options.command == "check":
        arguments = _presentation().parse_known_args(arguments)[1]
    command = shlex.join(["smemcheck", options.command, *flags.split(), *arguments])
    return command if len(command) <= _LONGEST else flags


def with_own_commands(report: Report, options: argparse.Namespace) -> Report:
    """Rules do not know which targets and which baseline were named."""
    if not any(_UPDATE in finding.help for finding in report.findings):
        return report
    command = command_with(options, "--update-baseline")
    spelled = f"`{command}`" if command.startswith("smemcheck") else f"this again with `{command}`"
    findings = (replace(each, help=each.help.replace(_UPDATE, spelled)) for each in report.findings)
    return replace(report, findings=tuple(findings))


def _presentation() -> argparse.ArgumentParser:
    """Return the options that do not change what is found."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for name in ("--format", "--output", "--dump"):
        parser.add_argument(name)
    for name in ("--verbose", "--debug", "--exit-zero", "--fix", "--add-ignore", "--unsafe-fixes", "--update-baseline"):
        parser.add_argument(name, action="store_true")
    return parser
