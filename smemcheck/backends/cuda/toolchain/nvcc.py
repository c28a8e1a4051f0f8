"""This module compiles one source for one target, through the cache."""

import os
import re
import shutil
import tempfile
import time
import zlib
from pathlib import Path
from typing import NamedTuple

import msgspec

from smemcheck.backends.cuda.host import dump, probe
from smemcheck.backends.cuda.host.dump import HostLaunch
from smemcheck.backends.cuda.ptx.module import decode, read_module
from smemcheck.model.gpus import Gpu
from smemcheck.support.errors import CannotCheck
from smemcheck.support.files import digest
from smemcheck.support.processes import Processes
from smemcheck.support.store import cache_read, cache_write

_ENVIRONMENT = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN")
_DIAGNOSTIC = re.compile(r"^(.+?)(?:\((\d+)\)|:(\d+)(?::\d+)?): (?:fatal |catastrophic )?error", re.MULTILINE)


class Job(NamedTuple):
    nvcc: str
    source: str
    folder: str
    flags: tuple[str, ...]
    target: str
    gpu: Gpu | None  # the device that the host code is told of


class Compiled(msgspec.Struct, frozen=True):
    ptx: bytes
    version: str
    launches: dict[str, list[HostLaunch]] = {}  # by symbol
    unread: str = ""  # why they could not be read


class CompileError(CannotCheck):
    def __init__(self, job: Job, log: str) -> None:
        lines = [line.rstrip() for line in log.splitlines() if line.strip()]
        errors = [line for line in lines if re.search(r"\b(error|fatal)\b(?!s? detected)", line)] or lines[-3:]
        shown = "\n".join(line[:400] for line in errors[:3])
        if len(errors) > 3:
            shown += f"\n(and {len(errors) - 3} more)"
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


def compile_source(job: Job, processes: Processes, use_cache: bool) -> Compiled:
    nvcc = _Nvcc(job, processes)
    if not use_cache:
        return nvcc.compile()
    started = time.time()
    try:
        files = nvcc.files_read()
        # The code that reads the launches counts too, since its results are stored.
        contents = [Path(file).read_bytes() for file in (*files, probe.__file__, dump.__file__)]
    except (CompileError, OSError):
        return nvcc.compile()
    key = digest(nvcc.banner, repr(job), *files, *contents, *(os.environ.get(name, "") for name in _ENVIRONMENT))
    if cached := cache_read("builds", key):
        return msgspec.msgpack.decode(zlib.decompress(cached), type=Compiled)
    compiled = nvcc.compile()
    is_unchanged = all(os.path.isfile(file) and os.stat(file).st_ctime < started for file in files)
    if is_unchanged and not compiled.unread:
        cache_write("builds", key, zlib.compress(msgspec.msgpack.encode(compiled), 1))
    return compiled


class _Nvcc:
    def __init__(self, job: Job, processes: Processes) -> None:
        self._job, self._processes = job, processes
        self.banner = self._run("--version")
        release = re.search(rb"release (\d+\.\d+)", self.banner)
        if release is None:
            raise CannotCheck(f"{job.nvcc} is not nvcc: its --version names no release")
        self._version = release[1].decode()
        virtual = job.target.replace("sm_", "compute_")
        self._source = ["-x", "cu", f"-gencode=arch={virtual},code={virtual}", *job.flags, job.source]

    def files_read(self) -> list[str]:
        """List the files that the device and host passes read. A header that newly hides another changes the list."""
        rule = os.fsdecode(self._run("-M", *self._source)).partition(" : ")[2]
        names = (line.strip().removesuffix(" \\").replace("\\ ", " ") for line in rule.splitlines())
        return [os.path.join(self._job.folder, name) for name in names if name]

    def compile(self) -> Compiled:
        lines = () if {"-G", "--device-debug"} & set(self._job.flags) else ("-lineinfo",)
        with tempfile.TemporaryDirectory(dir=self._processes.scratch, ignore_cleanup_errors=True) as name:
            folder = Path(name)
            host = folder / "host.ii"
            # Asking ptxas for its version keeps it from assembling code that nothing needs.
            keep = ("-keep", "-keep-dir", name, "-Xptxas=--version")
            try:
                self._run("-cuda", *keep, *lines, *self._source, "-o", str(host))
            except CompileError as error:  # a source may be meant for the device alone
                self._run("-ptx", *lines, *self._source, "-o", str(folder / "device.ptx"))
                return Compiled(_ptx_in(folder), self._version, unread=_first_line(error))
            ptx = _ptx_in(folder)
            try:
                return Compiled(ptx, self._version, self._launches(host, ptx))
            except CannotCheck as error:
                return Compiled(ptx, self._version, unread=_first_line(error))

    def _launches(self, host: Path, ptx: bytes) -> dict[str, list[HostLaunch]]:
        code = host.read_text("utf-8", "surrogateescape")
        if not probe.has_launches(code):
            return {}
        words = probe.all_words(read_module(decode(ptx)))
        launches = self._fold(code, words, host.parent)
        is_constant = all(launch.is_constant for found in launches.values() for launch in found)
        if not is_constant and (default := probe.without_arguments(code)):
            for symbol, found in self._fold(default, words, host.parent).items():
                launches[symbol] = [*found, *launches.get(symbol, ())]
        return launches

    def _fold(self, code: str, words: list[probe.Word], folder: Path) -> dict[str, list[HostLaunch]]:
        job, probed, optimised = self._job, folder / "probed.cpp", folder / "optimised.txt"
        probed.write_text(probe.probed(code, words, job.gpu), "utf-8", "surrogateescape")
        flags = [f'-Xcompiler="{flag}"' for flag in probe.compiler_flags(code, str(optimised))]
        try:
            self._run("-c", *job.flags, *flags, str(probed), "-o", str(folder / "probed.o"))
            text = optimised.read_text("utf-8", "replace")
        except (CompileError, OSError) as error:
            raise CannotCheck(f"that takes GCC as the host compiler, and {error}") from None
        return dump.read_launches(
            text, words=words, limit=probe.opt_in_limit(job.gpu), source=job.source, folder=job.folder
        )

    def _run(self, *arguments: str) -> bytes:
        result = self._processes.run([self._job.nvcc, *arguments], self._job.folder)
        if result.returncode:
            raise CompileError(self._job, (result.stderr + result.stdout).decode(errors="replace"))
        return result.stdout


def _ptx_in(folder: Path) -> bytes:
    written = sorted(folder.glob("*.ptx"), key=os.path.getmtime)
    if not written:
        raise CannotCheck("nvcc wrote no PTX")
    return written[-1].read_bytes()


def _first_line(error: CannotCheck) -> str:
    return str(error).partition("\n")[0]
