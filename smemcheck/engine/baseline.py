"""This module reads and writes the baseline file: each kernel's dynamic bytes, as they were last accepted."""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from smemcheck.config.project import Project
from smemcheck.model.kernel import Definition, Direction, Kernel
from smemcheck.support.errors import UsageError
from smemcheck.support.files import write_atomically
from smemcheck.support.modules import module_of
from smemcheck.support.paths import is_installed, shown_path

FORMAT = 1
Figures = dict[Direction, int]
_KEY = re.compile(r"(?P<path>.+?):(?P<name>[^:(]+)\((?P<details>.*?)(?:(?:, )?block_dim=\d+)?\)", re.DOTALL)


class _File(msgspec.Struct, forbid_unknown_fields=True):
    smemcheck_baseline: float  # some tools write 1.0
    kernels: dict[str, Any]


class KeyParts(NamedTuple):
    path: str
    name: str
    details: str  # arguments and overload, without block_dim


class Baseline(NamedTuple):
    file: str
    root: str  # where its keys' paths start
    entries: dict[str, Figures]


def kernel_path(kernel: Kernel | Definition, root: str) -> str:
    """Return its path from the project's root or, if it is installed, from the import path: alike on every machine."""
    file = kernel.span.file
    return os.path.relpath(file, module_of(file)[0] if is_installed(file) else root).replace(os.sep, "/")


def key_of(kernel: Kernel, root: str) -> str:
    """It holds no line number and no name that Warp makes up."""
    details = [f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in sorted(kernel.arguments.items())]
    if kernel.overload:
        details.append(kernel.overload)
    if kernel.block_dim:
        details.append(f"block_dim={kernel.block_dim}")
    return f"{kernel_path(kernel, root)}:{kernel.qualified_name or kernel.name}({', '.join(details)})"


def parts_of(key: str) -> KeyParts:
    found = _KEY.fullmatch(key)
    return KeyParts(**found.groupdict()) if found else KeyParts(key, "", "")


def is_recordable(kernel: Kernel) -> bool:
    return not kernel.gaps and not kernel.probed


def read(project: Project) -> Baseline:
    path = _file_of(project)
    try:
        entries = _entries_in(Path(path).read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        raise UsageError(f"there is no baseline {shown_path(path)}; `--update-baseline` writes it") from None
    except UnicodeDecodeError:
        raise UsageError(f"cannot read the baseline {shown_path(path)}: it is not UTF-8; save it as UTF-8") from None
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"cannot read the baseline {shown_path(path)}: {error}") from None
    return Baseline(path, _root_of(entries, project), entries)


def _entries_in(text: str) -> dict[str, Figures]:
    if not text.strip():
        raise ValueError("it is empty; `--update-baseline` fills it")
    if re.search(r"^<{7} ", text, re.MULTILINE):
        raise ValueError("it has a merge conflict; keep either side, and run `--update-baseline`")
    try:
        content = json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        line = text.split("\n")[error.lineno - 1].strip()[:100]
        raise ValueError(
            f"line {error.lineno} is not JSON, which has no comments or trailing commas: {line!a}"
        ) from None
    version = content.get("smemcheck_baseline") if isinstance(content, dict) else None
    if isinstance(version, int | float) and version > FORMAT:
        raise ValueError(f"it has format {version}, and this smemcheck reads up to {FORMAT}; upgrade smemcheck")
    entries = {}
    for key, figures in msgspec.convert(content, _File).kernels.items():
        try:
            entries[key] = msgspec.convert(figures, Figures, strict=False)
        except ValueError as error:
            raise ValueError(f"the entry `{key}` is wrong: {str(error).partition(' - at ')[0]}") from None
    return entries


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table and table[key] != value:
            raise ValueError(f"`{key}` is there twice, with different figures; remove one")
        table[key] = value
    return table


def _file_of(project: Project) -> str:
    assert project.config.baseline
    return project.path(project.config.baseline)


def _root_of(keys: Iterable[str], project: Project) -> str:
    """With no configuration, keys start from wherever the file was written, which it does not record."""
    paths = {parts_of(key).path for key in keys}
    root = Path(project.root)
    folders = [root, *Path(_file_of(project)).parents, *root.parents]
    return str(max(folders, key=lambda folder: sum(os.path.isfile(folder / path) for path in paths)))


def update(project: Project, kernels: Iterable[Kernel], prune: bool) -> None:
    """Entries of kernels that this run did not see are kept, unless it saw the whole project."""
    path = _file_of(project)
    # Reading first refuses to overwrite a file that is no baseline.
    old = read(project) if os.path.exists(path) and os.path.getsize(path) else Baseline(path, project.root, {})
    measured: dict[str, Figures] = {}
    for kernel in filter(is_recordable, kernels):
        figures = measured.setdefault(key_of(kernel, old.root), {})
        for direction, usage in kernel.passes():
            figures[direction] = max(figures.get(direction, 0), usage.dynamic)
    entries = {key: old.entries.get(key, {}) | figures for key, figures in measured.items()}
    if not prune or old.root != project.root:
        entries = old.entries | entries
    lines = [f"    {json.dumps(key, ensure_ascii=False)}: {json.dumps(entries[key])}" for key in sorted(entries)]
    text = f'{{\n  "smemcheck_baseline": {FORMAT},\n  "kernels": {{\n' + ",\n".join(lines) + "\n  }\n}\n"
    try:
        write_atomically(path, text.encode(errors="backslashreplace"))
    except OSError as error:
        raise UsageError(f"cannot write the baseline {shown_path(path)}: {error.strerror}") from None
