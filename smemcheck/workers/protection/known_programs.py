"""This module works out which programs may start where the system cannot keep them from the user's files."""

import itertools
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from smemcheck.workers.protection import programs, view

_READING_GIT = (
    "(describe|rev-parse|rev-list|log|show|status|diff|diff-index|ls-files|branch --show-current|config --get)"
)
# Each program with the arguments that make it only read.
_READERS = {
    **dict.fromkeys(["cat", "echo", "getconf", "id", "ls", "lscpu", "nproc", "nvdisasm", "printf"], ".*"),
    **dict.fromkeys(["pwd", "sleep", "sw_vers", "true", "uname", "which", "whoami"], ".*"),
    "cuobjdump": r"(-sass|-ptx|--dump-\S+) \S+",
    "file": r"-b \S+",
    "git": rf"(?!.*--output)((-C|--git-dir|--work-tree)[ =]\S+ |--no-\S+ )*{_READING_GIT}( .*)?|--version",
    "hostname": "",
    "ldconfig": "-p",
    "nvidia-smi": r"((-L|-q|--list-gpus|-i \S+|--(query|format|id)\S*) ?)*",
    "sysctl": r"-n [\w.]+",
}
_SHELLS = ("sh", "bash")
_DISCARDED_OUTPUT = re.compile(r"\s[12&]?>\s*(/dev/null|&[12])")
_SHELL_SYNTAX = re.compile(r"[;&|<>`$(){}\n]")
_MORE_OUTPUTS = re.compile(r"-M|-+save-temps|-+keep|-fdump|-Wl,-+Map|--coverage|@")
_WITHOUT_STARTUP = re.compile(r"-[bBdiOPqsuvx]*[EIS]")


def is_harmless(program: Any, command: Sequence[Any], environment: Mapping[Any, Any] | None) -> bool:
    """`command` begins with the program's name. It has been pointed at the copies already."""
    name, arguments = programs.name_of(program), [os.fsdecode(each) for each in command[1:]]
    if programs.is_this_python(program):
        return programs.will_join(environment) and not any(map(_WITHOUT_STARTUP.match, arguments))
    if name in _SHELLS:
        return len(arguments) == 2 and arguments[0] == "-c" and is_harmless_line(arguments[1], environment)
    if name in programs.COMPILERS:
        return arguments == ["--version"] or _writes_only_copies(arguments)
    return name in _READERS and re.fullmatch(_READERS[name], " ".join(arguments), re.DOTALL) is not None


def is_harmless_line(line: str, environment: Mapping[Any, Any] | None) -> bool:
    """Only a single command with no expansions can be judged."""
    line = _DISCARDED_OUTPUT.sub("", line)
    words = words_of(line)
    return not _SHELL_SYNTAX.search(line) and is_harmless(words[0], words, environment)


def without_shell(command: Sequence[Any]) -> Sequence[Any]:
    """Return the words of the one plain command that a shell is to run, or else `command` as it is."""
    if len(command) != 3 or programs.name_of(command[0]) not in _SHELLS or command[1] != "-c":
        return command
    line = _DISCARDED_OUTPUT.sub("", os.fsdecode(command[2]))
    return command if _SHELL_SYNTAX.search(line) else words_of(line)


def words_of(line: str) -> list[str]:
    """Split it into words, of which there is at least one."""
    try:
        return [word.strip('"') for word in shlex.split(line, posix=os.name == "posix")] or [line]
    except ValueError:
        return [line]


def _writes_only_copies(arguments: list[str]) -> bool:
    outputs = [each for before, each in itertools.pairwise(arguments) if before == "-o"]
    is_diverted = all(os.path.isabs(each) and not view.is_protected(each) for each in outputs)
    return bool(outputs) and is_diverted and not any(map(_MORE_OUTPUTS.match, arguments))
