"""Compiling one source for one target, through the cache."""

import os
import re
import shutil
import time
import uuid
import zlib
from typing import NamedTuple

from smemcheck.backends.cuda.toolchain.processes import Processes
from smemcheck.core.errors import CannotCheck
from smemcheck.core.files import cache_read, cache_write, digest

_SHELF = "ptx"
_ENVIRONMENT = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN")
_DIAGNOSTIC = re.compile(r"^(.+?)(?:\((\d+)\)|:(\d+)(?::\d+)?): (?:fatal |catastrophic )?error", re.MULTILINE)


class Job(NamedTuple):
    nvcc: str
    source: str
    folder: str
    flags: tuple[str, ...]
    target: str


class Compiled(NamedTuple):
    ptx: bytes
    version: str


class CompileError(CannotCheck):
    def __init__(self, job: Job, log: str) -> None:
        lines = [line.rstrip() for line in log.splitlines() if line.strip()]
        errors = [line for line in lines if re.search(r"\b(error|fatal)\b(?!s? detected)", line)] or lines[-3:]
        shown = "\n".join(line[:400] for line in errors[:3]) + (f"\n(and {len(errors) - 3} more)" * (len(errors) > 3))
        super().__init__(f"nvcc failed for {job.target}: {shown or 'it printed no message'}")
        first = _DIAGNOSTIC.search(log)
        self.place = (os.path.join(job.folder, first[1]), int(first[2] or first[3])) if first else None
        self.help = ""
        if "No such file" in log or "cannot open source file" in log:
            self.help = "name the header's folder with -I, or check the build's compile_commands.json"
        elif "Unsupported gpu architecture" in log:
            self.help = "name a GPU that this nvcc supports, or another nvcc with --nvcc"


def find_nvcc(chosen: str | None, from_build: str | None) -> str:
    if chosen:
        if found := shutil.which(chosen):
            return os.path.abspath(found)
        raise CannotCheck(f"nvcc was not found at `{chosen}`")
    homes = [os.path.join(os.environ[name], "bin", "nvcc") for name in ("CUDA_HOME", "CUDA_PATH") if name in os.environ]
    for candidate in (from_build, "nvcc", *homes):
        if candidate and (found := shutil.which(candidate)):
            return os.path.abspath(found)
    raise CannotCheck("nvcc was not found on PATH or under CUDA_HOME. Name it with --nvcc, or check a .ptx file")


def compile_to_ptx(job: Job, processes: Processes, use_cache: bool) -> Compiled:
    def nvcc(*arguments: str) -> bytes:
        result = processes.run([job.nvcc, *arguments], job.folder)
        if result.returncode:
            log = result.stderr + (b"" if "-E" in arguments else result.stdout)
            raise CompileError(job, log.decode(errors="replace"))
        return result.stdout

    banner = nvcc("--version")
    release = re.search(rb"release (\d+\.\d+)", banner)
    if release is None:
        raise CannotCheck(f"{job.nvcc} is not nvcc: its --version names no release")
    version = release[1].decode()
    common = ["-x", "cu", "-arch=" + job.target.replace("sm_", "compute_"), *job.flags, job.source]
    key, preprocessed, started = "", b"", time.time()
    if use_cache:
        # The preprocessed text covers every header, also one that newly hides another of its name.
        preprocessed = nvcc("-E", *common)
        key = digest(banner, preprocessed, *job[:3], *common, *(os.environ.get(name, "") for name in _ENVIRONMENT))
        if cached := cache_read(_SHELF, key):
            return Compiled(zlib.decompress(cached), version)
    output = os.path.join(processes.scratch, f"{uuid.uuid4().hex}.ptx")
    nvcc("-ptx", *(() if {"-G", "--device-debug"} & set(job.flags) else ("-lineinfo",)), *common, "-o", output)
    try:
        with open(output, "rb") as stream:
            ptx = stream.read()
        os.unlink(output)
    except OSError:
        raise CannotCheck("nvcc wrote no PTX") from None
    if use_cache and not _edited_since(started, preprocessed, job.folder):
        cache_write(_SHELF, key, zlib.compress(ptx, 1))
    return Compiled(ptx, version)


def _edited_since(started: float, preprocessed: bytes, folder: str) -> bool:
    """Then the PTX may be of other text than its key."""
    names = set(re.findall(rb'\n#(?:line)? \d+ "([^"<][^"]*)"', b"\n" + preprocessed))
    paths = (os.path.join(folder, os.fsdecode(name)) for name in names)
    return any(os.path.isfile(path) and os.stat(path).st_ctime >= started for path in paths)
