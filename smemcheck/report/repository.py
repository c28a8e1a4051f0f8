"""This module names places as GitHub wants them: in a file of the repository, from its root."""

import os
from pathlib import Path
from typing import NamedTuple

from smemcheck.config.project import repository_root
from smemcheck.model.report import Finding, Place
from smemcheck.support.paths import is_installed


class Repository(NamedTuple):
    root: Path

    @classmethod
    def around_here(cls) -> "Repository":
        here = Path.cwd()
        workspace = Path(os.environ.get("GITHUB_WORKSPACE", here))  # a checkout made from an archive has no .git
        return cls(Path(repository_root(str(here)) or (workspace if here.is_relative_to(workspace) else here)))

    def path(self, file: str) -> str:
        """Return the path from the repository's root, or the absolute one for a file outside."""
        path = Path(os.path.abspath(file))
        return (path.relative_to(self.root) if path.is_relative_to(self.root) else path).as_posix()

    def anchor(self, finding: Finding) -> Place | None:
        """Return the faulty line or, where that is in a library, the nearest line that the repository has."""
        places = [finding.faulty_place] if finding.faulty_place else []
        if finding.file:
            places.append(whole_line(finding.file, finding.line or 0))
        places += finding.related
        own = [each for each in places if self._holds(each.file)]
        return next(iter(own or places), None)

    def _holds(self, file: str) -> bool:
        return not os.path.isabs(self.path(file)) and not is_installed(os.path.abspath(file))


def whole_line(file: str, line: int) -> Place:
    return Place(file, line, column=0, end_column=0, message="", source="")
