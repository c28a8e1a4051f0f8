"""This module turns the flags of a real build into those of a compile that writes nothing but PTX."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from smemcheck.support.errors import CannotCheck

_TARGET = {"-arch", "--gpu-architecture", "-gencode", "--generate-code", "-code", "--gpu-code"}
_OPTIONS_FILE = {"-optf", "--options-file"}
_DROPPED_WITH_VALUE = {
    *("-o", "--output-file", "-odir", "--output-directory", "-keep-dir", "--keep-dir", "-time", "--time"),
    *("-MF", "--dependency-output", "-MT", "--dependency-target-name", "-MQ", "-x", "--x", "-t", "--threads"),
    *("-Werror", "--Werror", "-fdevice-time-trace", "--fdevice-time-trace"),
}
_DROPPED = {
    *("-c", "--compile", "-dw", "--device-w", "-ptx", "--ptx", "-cubin", "--cubin", "-fatbin", "--fatbin"),
    *("-E", "--preprocess", "-cuda", "--cuda", "-optix-ir", "--optix-ir", "-ltoir", "--ltoir", "-run", "--run"),
    *("-dlto", "--dlink-time-opt", "-lto", "--lto", "-lib", "--lib", "-link", "--link", "-dlink", "--device-link"),
    *("-keep", "--keep", "-save-temps", "--save-temps", "-v", "--verbose", "-dryrun", "--dryrun"),
    *("-M", "-MM", "-MD", "-MMD", "-MP", "--generate-dependencies", "--generate-nonsystem-dependencies"),
    *("--generate-dependencies-with-compile", "--generate-nonsystem-dependencies-with-compile"),
    *("--generate-dependency-targets", "-lineinfo", "--generate-line-info", "-src-in-ptx", "--source-in-ptx"),
}
# The next word belongs to another tool, however much it looks like one of nvcc's options.
_PASSED_ON = re.compile(r"-X(compiler|ptxas|linker|nvlink|archive|cudafe|fatbin|cicc)|--\w+-options")
_PORTABLE = re.compile(r"-[IDU].+|-std=c\+\+\d+")


class Flags(NamedTuple):
    words: tuple[str, ...]
    targets: tuple[str, ...]  # such as sm_90a


def for_ptx(arguments: Sequence[str], folder: str) -> Flags:
    kept: list[str] = []
    targets: list[str] = []
    words = _expanded(arguments, folder, depth=0)
    for word in words:
        option, joined, value = word.partition("=")
        if _PASSED_ON.fullmatch(word):
            kept += [word, next(words, "")]
        elif option in _TARGET:
            found = re.findall(r"(?:compute|sm|lto)_(\d{2,3}[af]?)\b", value if joined else next(words, ""))
            targets += [] if "code" in option and "gen" not in option else [f"sm_{each}" for each in found[:1]]
        elif option in _DROPPED_WITH_VALUE:
            if not joined:
                next(words, None)
        elif word in ("-dc", "--device-c"):
            kept.append("-rdc=true")
        elif word not in _DROPPED:
            kept.append(word)
    return Flags(tuple(kept), tuple(dict.fromkeys(targets)))


def from_clang(arguments: Sequence[str], folder: str) -> list[str]:
    """Return those of another compiler's flags that mean the same to nvcc."""
    kept: list[str] = []
    words = _expanded(arguments, folder, depth=0)
    for word in words:
        if word in ("-I", "-D", "-U", "-isystem", "-include"):
            kept += [word, next(words, "")]
        elif word.startswith("-isystem"):
            kept += ["-isystem", word.removeprefix("-isystem").removeprefix("=")]
        elif word.startswith(("--cuda-gpu-arch=", "--offload-arch=")):
            kept.append("-arch=" + word.partition("=")[2])
        elif word == "-fgpu-rdc":
            kept.append("-rdc=true")
        elif _PORTABLE.fullmatch(word := word.replace("-std=gnu", "-std=c")):
            kept.append(word)
    return kept


def _expanded(arguments: Sequence[str], folder: str, depth: int) -> Iterator[str]:
    """Return the flags with options files read in, so that those are filtered too and count towards the cache's key."""
    words = iter(arguments)
    for word in words:
        option, joined, value = word.partition("=")
        if option not in _OPTIONS_FILE and not word.startswith("@"):
            yield word
            continue
        for name in [word[1:]] if word.startswith("@") else (value if joined else next(words, "")).split(","):
            path = os.path.join(folder, name)
            if depth > 10:
                raise CannotCheck(f"the options file {path} includes itself")
            try:
                with open(path, encoding="utf-8-sig", errors="surrogateescape") as stream:
                    inner = shlex.split(stream.read())
            except (OSError, ValueError) as error:
                raise CannotCheck(f"cannot read the options file {path}: {getattr(error, 'strerror', error)}") from None
            yield from _expanded(inner, folder, depth + 1)
