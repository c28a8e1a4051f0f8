"""This module repeats what checked code asks git, such as its version, so that the answer can be an input of a job."""

import contextlib
import itertools
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from smemcheck.support.errors import CannotCheck
from smemcheck.support.files import digest
from smemcheck.workers import environment

_OPTIONS = r"((-C|--git-dir|--work-tree)[ =]\S+ |--no-\S+ |-c log\.showSignature=false )*"
_QUERIES = (
    r"(describe|rev-parse|rev-list|log|show -s|status|diff-index|diff --quiet|config --get|tag --points-at)( .*)?"
    r"|branch --show-current|symbolic-ref( -\S+)* HEAD|-*version"
)
_QUERY = re.compile(rf"(?!.*--(output|stdin|ext-diff)){_OPTIONS}({_QUERIES})", re.DOTALL)
_REFRESHES_INDEX = re.compile(r" describe .*--(dirty|broken)| diff ")
_SUBCOMMANDS = "describe|diff"
_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_CEILING_DIRECTORIES", "LC_ALL")
_TIMEOUT_S = 30


def query_for(command: Sequence[Any], folder: Any, variables: Mapping[Any, Any] | None) -> str | None:
    """Return the call as `answer` takes it, or None if it is not a git command that only reads."""
    program, *arguments = map(os.fsdecode, command)
    if os.path.basename(program).removesuffix(".exe") != "git" or not _QUERY.fullmatch(" ".join(arguments)):
        return None
    given = os.environ if variables is None else variables
    kept = {name: os.fsdecode(given[name]) for name in _VARIABLES if name in given}
    with contextlib.suppress(UnicodeError):
        return msgspec.json.encode([[program, *arguments], os.path.abspath(os.fsdecode(folder or ".")), kept]).decode()
    return None


def answer(query: str) -> str:
    from smemcheck.support.processes import Processes

    command, folder, kept = msgspec.json.decode(query)
    inherited = {name: value for name, value in environment.inherited().items() if name not in _VARIABLES}
    variables = inherited | kept | {"GIT_OPTIONAL_LOCKS": "0"}
    try:
        with Processes("git", _TIMEOUT_S, inherits=False, may_fail=True) as git:
            if _REFRESHES_INDEX.search(" ".join(command)):  # and would write it, so it gets a copy
                options = itertools.takewhile(lambda word: not re.fullmatch(_SUBCOMMANDS, word), command)
                asked = [*options, "rev-parse", "--path-format=absolute", "--git-path", "index"]
                index = os.fsdecode(git.run(asked, folder, variables=variables).stdout).strip()
                variables["GIT_INDEX_FILE"] = os.path.join(git.scratch, "index")
                with contextlib.suppress(OSError):
                    shutil.copy2(index, variables["GIT_INDEX_FILE"])
            done = git.run(command, folder, variables=variables)
    except CannotCheck:
        return "failed"
    return digest(str(done.returncode), done.stdout)
