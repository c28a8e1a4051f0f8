"""This module lists the CUDA sources of a `compile_commands.json`."""

import os
import shlex
from typing import NamedTuple

import msgspec

from smemcheck.backends.cuda.toolchain.flags import from_clang
from smemcheck.support.errors import CannotCheck


class Source(NamedTuple):
    path: str
    folder: str  # where its relative flags hold
    arguments: tuple[str, ...] = ()
    nvcc: str | None = None


class _Entry(msgspec.Struct):
    file: str
    directory: str = "."
    command: str | None = None
    arguments: list[str] | None = None


def cuda_sources(path: str, text: str) -> list[Source]:
    try:
        entries = msgspec.json.decode(text.encode(errors="replace"), type=list[_Entry])
    except msgspec.DecodeError as error:
        raise CannotCheck(f"this is not a compilation database: {error}") from None
    sources = [source for entry in entries if (source := _source(entry, os.path.dirname(path)))]
    if not sources:
        raise CannotCheck("it lists no CUDA source")
    return list(dict.fromkeys(sources))


def _source(entry: _Entry, beside: str) -> Source | None:
    folder = os.path.normpath(os.path.join(beside, entry.directory))
    path = os.path.normpath(os.path.join(folder, entry.file))
    line = " ".join(entry.arguments) if entry.arguments else entry.command or ""
    if not path.endswith(".cu") and not any(mark in f"{line} " for mark in ("-x cu ", "-x=cu ", "-x cuda ", "-xcuda ")):
        return None
    try:
        words = entry.arguments or shlex.split(line)
    except ValueError as error:
        raise CannotCheck(f"the command for {entry.file} cannot be read: {error}") from None
    if not words or "\0" in line + path:
        raise CannotCheck(f"the entry for {entry.file!r} has no usable `command` or `arguments`")
    # Launchers such as ccache come before the compiler, and a shell's `&&` may follow its flags.
    start = next((i for i, word in enumerate(words) if os.path.basename(word) in ("nvcc", "nvcc.exe")), None)
    if start is None:
        return Source(path, folder, tuple(from_clang(words[1:], folder)))
    end = next((i for i, word in enumerate(words) if i > start and word in ("&&", ";", "|", ">")), len(words))
    flags = [word for word in words[start + 1 : end] if not _names(word, folder, path)]
    nvcc = os.path.join(folder, words[start]) if os.path.dirname(words[start]) else None
    return Source(path, folder, tuple(flags), nvcc)


def _names(word: str, folder: str, path: str) -> bool:
    return not word.startswith("-") and os.path.realpath(os.path.join(folder, word)) == os.path.realpath(path)
