"""Compiling for the host, on all cores, through smemcheck's cache."""

import atexit
import concurrent.futures
import functools
import os
import re
import sys
import tempfile
import threading
from concurrent.futures import Future
from pathlib import Path
from typing import NamedTuple

import smemcheck
from smemcheck.backends.warp.adapter.executing import toolchain
from smemcheck.backends.warp.cuda_source import CudaSource
from smemcheck.backends.warp.execution import warp_headers
from smemcheck.backends.warp.native.headers import included_code
from smemcheck.support.accounting import own_work
from smemcheck.support.errors import CannotCheck, is_debugging
from smemcheck.support.files import digest
from smemcheck.support.processes import Processes, core_count
from smemcheck.support.store import cache_read, cache_write

OWN_HEADERS = Path(__file__).with_name("cpp")
_LONGEST_COMPILE_S = 1800
_ERROR = re.compile(r"^(?P<file>.*?):(?P<line>\d+):\d+: (?:fatal )?error: (?P<message>.*)", re.MULTILINE)
# CUDA code puns types and overflows signed integers freely, and NVRTC lets it.
_FLAGS: tuple[str, ...] = (
    "-w",
    "-relaxed-aliasing",
    "-fwrapv",
    "-fno-threadsafe-statics",
    "-Wno-c++11-narrowing",
    "-march=native",
)
# It also passes and returns variables that only some threads have set. Clang would have all threads set them.
_FLAGS += ("-no-enable-noundef-analysis",)
_SANITIZERS = ("-fsanitize=thread,alignment,array-bounds", "-fsanitize-recover=alignment,array-bounds")
_LLVM_OPTIONS = ("-mllvm=-tsan-instrument-func-entry-exit=0", "-mllvm=-tsan-instrument-read-before-write")
# ThreadSanitizer leaves out a read that a write to the same address follows, unless a call comes between them.
# LLVM's verifier objects to the type of that call's argument where the store is in another address space.
_CALL_BEFORE_EACH_STORE = ("-fsanitize-coverage-type=1", "-fsanitize-coverage-trace-stores", "-disable-llvm-verifier")
_writing_headers = threading.Lock()


class CompileError(CannotCheck):
    def __init__(self, log: str, status: int) -> None:
        found = _ERROR.search(log)
        self.file, self.line = (found["file"], int(found["line"])) if found else ("", 0)
        super().__init__(found["message"] if found else log.strip().partition("\n")[0] or f"status {status}")


class Job(NamedTuple):
    source: str
    flags: tuple[str, ...]
    level: int  # of optimisation
    block_dim: int = 0  # for the precompiled header; 0 for none
    include_folders: tuple[str, ...] = ()

    def key(self) -> str:
        included = included_code(self.source, self.include_folders) if self.include_folders else ""
        return digest(_own_code(), repr(self), included)


RUNTIME_JOB = Job('#include "runtime/runtime.cpp"\n', _FLAGS, 2)


def kernel_job(text: str, source: CudaSource, *, is_watched: bool) -> Job:
    macros = {"ARCH": 10 * source.arch, "WATCHED": is_watched}
    macros |= {f"MATHDX_{name.upper()}": is_watched and name in source.mathdx for name in ("gemm", "solver")}
    flags = (*_FLAGS, "-ffp-contract=on", *(f"-DSMEMCHECK_{name}={value:d}" for name, value in macros.items()))
    if not is_watched:
        return Job(text, flags, 2, 1, source.include_folders)
    reads = _LLVM_OPTIONS if toolchain.TAKES_LLVM_OPTIONS else _CALL_BEFORE_EACH_STORE
    return Job(text, (*flags, *_SANITIZERS, *reads), 1, source.block_dim, source.include_folders)


@functools.cache
def _own_headers() -> dict[str, str]:
    with own_work():
        files = sorted(each for each in OWN_HEADERS.rglob("*") if each.suffix in (".h", ".cpp"))
        return {str(each.relative_to(OWN_HEADERS)): each.read_text(encoding="utf-8") for each in files}


@functools.cache
def _own_code() -> str:
    return digest(toolchain.identity(), repr(warp_headers.EDITS), *_own_headers().values(), smemcheck.__version__)


@functools.cache
def _workshop() -> tempfile.TemporaryDirectory[str]:
    """Write the headers to a folder that lasts as long as the process, and with them their precompiled forms."""
    headers = _own_headers() | {f"warp/{name}": text for name, text in warp_headers.rewritten().items()}
    folder = tempfile.TemporaryDirectory(prefix="smemcheck-", ignore_cleanup_errors=True)
    atexit.register(folder.cleanup)
    for name, text in headers.items():
        path = Path(folder.name, name)
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")
    return folder


class Compiler:
    """Leaving its `with` block stops the compiles that are still running."""

    def __init__(self, *, cache: bool) -> None:
        self._cache = cache
        self.started = self.finished = 0
        self._open()

    def _open(self) -> None:
        self._process_id = os.getpid()
        with own_work():
            # It stays in this process's group, so that it ends with a worker that is killed.
            self._processes = Processes("the compile for the CPU", _LONGEST_COMPILE_S, own_groups=False)
        self._threads = concurrent.futures.ThreadPoolExecutor(core_count(), "smemcheck-compile")

    def __enter__(self) -> "Compiler":
        return self

    def __exit__(self, *error: object) -> None:
        if self._process_id == os.getpid():
            self._processes.stop()
            self._threads.shutdown(cancel_futures=True)
            with own_work():
                self._processes.__exit__()

    def start(self, job: Job, key: str) -> Future[bytes]:
        """The result is an object file."""
        if self._cache and (stored := cache_read("builds", key)):
            done: Future[bytes] = Future()
            done.set_result(stored)
            return done
        if self._process_id != os.getpid():  # a fork has none of the threads
            self._open()
        self.started += 1
        return self._threads.submit(self._compile, job, key)

    def link(self, code: bytes, name: str, symbols: list[str]) -> list[int]:
        with own_work(), tempfile.NamedTemporaryFile(dir=self._processes.scratch) as file:
            file.write(code)
            file.flush()
            return toolchain.link(file.name, f"smemcheck_{name}", symbols)

    def _compile(self, job: Job, key: str) -> bytes:
        with own_work(), tempfile.TemporaryDirectory(dir=self._processes.scratch) as folder:
            source, output = Path(folder, "kernel.cpp"), Path(folder, "kernel.o")
            source.write_text(job.source, encoding="utf-8")
            try:
                done = self._processes.run(_command(job, source, output))
            finally:
                self.finished += 1
            if done.returncode:
                log = done.stderr.decode(errors="replace")
                if is_debugging():
                    sys.stderr.write(log)
                raise CompileError(log, done.returncode)
            code = output.read_bytes()
        if self._cache:
            cache_write("builds", key, code)
        return code


def _command(job: Job, source: Path, output: Path) -> list[str]:
    with _writing_headers:
        headers = Path(_workshop().name)
    precompiled = headers / digest(*job.flags, *job.include_folders)
    precompiled.mkdir(exist_ok=True)
    folders = [headers / "warp", toolchain.header_folder(), *job.include_folders]
    arguments: list[object] = [
        Path(__file__).with_name("clang_process.py"),
        toolchain.library_path(),
        source,
        headers,
        output,
    ]
    arguments += [job.level, job.block_dim, precompiled if job.block_dim else "", *job.flags]
    return [sys.executable, "-I", "-S", *map(str, arguments), *(f"-I{each}" for each in folders)]
