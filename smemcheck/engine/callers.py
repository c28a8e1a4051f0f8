"""This module finds code that may call a changed helper, and that the run which verifies the change leaves out."""

import ast
import functools
import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from smemcheck.backends.protocol import Target
from smemcheck.config.project import Project
from smemcheck.engine import targets
from smemcheck.fixes.source import Source
from smemcheck.fixes.syntax import is_kernel, names_in
from smemcheck.model.source import Span
from smemcheck.support.modules import is_package
from smemcheck.support.paths import shown_path


class UncheckedCallers:
    """A copy or a barrier that suits the checked kernels may make another one too large, or make it hang."""

    def __init__(self, project: Project, checked: Sequence[Target]) -> None:
        self._project, self._checked = project, checked

    def one_of(self, source: Source, helper: str, unseen: Collection[Span]) -> str | None:
        """Return where the helper, or a function that leads to it, is named.

        `unseen` are kernels that were not analysed.
        """
        path = Path(source.file)
        functions = [each for each in source.parents if isinstance(each, ast.FunctionDef) and not is_kernel(each)]
        leading = {helper}
        while more := {each.name for each in functions if each.decorator_list and names_in(each) & leading} - leading:
            leading |= more
        found = [outer for each in functions if each.name in leading for outer in source.ancestors(each)]
        leading |= {each.name for each in functions if each in found}  # the factories that make them
        modules = {path.stem, path.parent.name} if is_package(str(path.parent)) else {path.stem}
        lines = {each.line: each for each in unseen if each.file == source.file}
        for kernel in source.parents:
            if isinstance(kernel, ast.FunctionDef) and kernel.lineno in lines and names_in(kernel) & leading:
                return f"`{kernel.name}`"
        others = {each.file for each in unseen if each.file != source.file}
        for file, words in (self._words | _words_of(others)).items():
            is_importer = file == os.path.realpath(path) or words & modules
            if is_importer and words & leading:
                return shown_path(file)
        return None

    @functools.cached_property
    def _words(self) -> dict[str, set[str]]:
        """Return the words of each file of the project that is not checked as a whole."""
        whole = {os.path.realpath(each.file) for each in self._checked if each.kernel is None}
        found = [*targets.resolve(["."], self._project.root, self._project), *self._checked]
        return _words_of({os.path.realpath(each.file) for each in found} - whole)


def _words_of(files: set[str]) -> dict[str, set[str]]:
    readable = [each for each in sorted(files) if each.endswith((".py", ".ipynb")) and os.access(each, os.R_OK)]
    return {file: set(re.findall(r"\w+", Path(file).read_text(errors="replace"))) for file in readable}
