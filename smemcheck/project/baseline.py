"""The baseline file: each kernel's dynamic bytes, as they were last accepted."""

import json
import os
from collections.abc import Iterable

import msgspec

from smemcheck.core.errors import UsageError
from smemcheck.core.files import write_atomically
from smemcheck.core.model import Direction, Kernel
from smemcheck.core.source import shown_path
from smemcheck.project.targets import is_installed, module_of

FORMAT = 1
Figures = dict[str, dict[Direction, int]]


class _File(msgspec.Struct, forbid_unknown_fields=True):
    smemcheck_baseline: int
    kernels: Figures


def kernel_path(kernel: Kernel, root: str) -> str:
    """From the project's root, or from the import path for an installed package, so alike on every machine."""
    file = kernel.span.file
    return os.path.relpath(file, module_of(file)[0] if is_installed(file) else root).replace(os.sep, "/")


def key_of(kernel: Kernel, root: str) -> str:
    """It holds no line number and no name that Warp makes up."""
    details = [f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in sorted(kernel.arguments.items())]
    details += [kernel.overload] * bool(kernel.overload) + [f"block_dim={kernel.block_dim}"] * bool(kernel.block_dim)
    return f"{kernel_path(kernel, root)}:{kernel.qualified_name or kernel.name}({', '.join(details)})"


def read(path: str) -> Figures:
    try:
        with open(path, encoding="utf-8-sig") as stream:
            content = json.load(stream)
        version = content.get("smemcheck_baseline") if isinstance(content, dict) else None
        if isinstance(version, int) and version > FORMAT:
            raise ValueError(f"it has format {version}, and this smemcheck reads up to {FORMAT}; upgrade smemcheck")
        return msgspec.convert(content, _File).kernels
    except FileNotFoundError:
        raise UsageError(f"there is no baseline {shown_path(path)}; `--update-baseline` writes it") from None
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"cannot read the baseline {shown_path(path)}: {error}") from None


def update(path: str, root: str, kernels: Iterable[Kernel], prune: bool) -> None:
    """Entries of kernels that this run did not see are kept, unless it saw the whole project."""
    recorded = read(path) if os.path.exists(path) else {}  # refuses to overwrite a file that is no baseline
    measured: Figures = {}
    for kernel in kernels:
        for direction, usage in () if kernel.gaps else kernel.passes():
            figures = measured.setdefault(key_of(kernel, root), {})
            figures[direction] = max(figures.get(direction, 0), usage.dynamic)
    entries = {key: recorded.get(key, {}) | figures for key, figures in measured.items()}
    lines = [
        f"    {json.dumps(key, ensure_ascii=False)}: {json.dumps(figures)}"
        for key, figures in sorted((entries if prune else recorded | entries).items())
    ]
    text = f'{{\n  "smemcheck_baseline": {FORMAT},\n  "kernels": {{\n' + ",\n".join(lines) + "\n  }\n}\n"
    try:
        write_atomically(path, text.encode())
    except OSError as error:
        raise UsageError(f"cannot write the baseline {shown_path(path)}: {error.strerror}") from None
