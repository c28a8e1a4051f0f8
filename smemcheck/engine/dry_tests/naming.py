"""This module reads tests' names: `path`, `path::Class::test[parameters]` as in pytest, or dotted as in unittest."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from smemcheck.support.errors import UsageError
from smemcheck.support.modules import find_module


class TestName(NamedTuple):
    path: str  # absolute: a file or a folder
    inside: str = ""  # what follows `::`

    def includes(self, test: "TestName") -> bool:
        if not self.inside:
            return os.path.join(test.path, "").startswith(os.path.join(self.path, ""))
        is_part = test.inside.startswith((f"{self.inside}::", f"{self.inside}["))
        return test.path == self.path and (test.inside == self.inside or is_part)

    def spelled(self, root: str) -> str:
        path = os.path.relpath(self.path, root).replace(os.sep, "/")
        return f"{path}::{self.inside}" if self.inside else path


def name_from(text: str, base: str, search_path: Sequence[str]) -> TestName:
    location, _, inside = text.partition("::")
    path = os.path.normpath(os.path.join(base, location.replace("\\", "/")))
    if location and (os.path.isdir(path) or (os.path.isfile(path) and path.endswith(".py"))):
        return TestName(path, inside)
    parts = location.split(".")
    if all(map(str.isidentifier, parts)) and parts[-1] != "py":
        for length in range(len(parts), 0, -1):
            found = find_module(".".join(parts[:length]), search_path)
            names = [*parts[length:], inside] if inside else parts[length:]
            if found and (not names or os.path.isfile(found[0])):
                return TestName(found[0], "::".join(names))
    raise UsageError(f"there is no test file, folder or module `{location}`")
