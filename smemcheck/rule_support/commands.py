"""This module holds the commands that advice names, spelled so that they work when pasted."""

import os
import re
import shlex
from typing import Any

from smemcheck.config.settings import Settings
from smemcheck.model.kernel import Kernel
from smemcheck.support.paths import shown_path

_LONGEST_CALL = 110


def explain_command(kernel: Kernel, gpu: str, settings: Settings) -> str | None:
    """Return None for a kernel that only its program can make."""
    target = _explain_target(kernel)
    if target is None:
        return None
    options = ["--block-dim", str(kernel.block_dim)] if kernel.block_dim else []
    if settings.gpus:
        options += ["--gpu", gpu]
    if not settings.backward:
        options.append("--no-backward")
    return shlex.join(["smemcheck", "explain", *target, *options])


def _explain_target(kernel: Kernel) -> list[str] | None:
    if not kernel.span.file.endswith(".py") or not os.path.isfile(kernel.span.file):
        return None
    file = shown_path(kernel.span.file)
    by_line = [f"{file}:{kernel.span.line}"]
    if kernel.factory:
        call = [f"{file}:{kernel.factory.rpartition(':')[2]}"]
        call += [f"{name}={_typed(value)}" for name, value in kernel.arguments.items()]
        return by_line if kernel.test and len(" ".join(call)) > _LONGEST_CALL else call
    if not kernel.enclosing and not (kernel.overload and kernel.launch):
        return [f"{file}:{kernel.name}"]
    return by_line if kernel.test or not kernel.launch else None


def _typed(value: Any) -> str:
    if isinstance(value, str) and re.fullmatch(r"(?!(?i:true|false)$)[^\W\d]\w*(\.\w+)*", value):
        return value
    return _literal(value)


def _literal(value: Any) -> str:
    if isinstance(value, list | tuple):
        items = ",".join(map(_literal, value))
        return f"({items},)" if len(value) == 1 else f"({items})"
    return repr(value)
