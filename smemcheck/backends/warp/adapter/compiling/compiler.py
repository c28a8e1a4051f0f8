"""This module compiles with no GPU, for the two figures that Warp's front end lacks: static bytes and FFT workspace.

They run in a process of their own, which keeps the compiler's output, files and crashes away from the user's.
"""

import contextlib
import io
import json
import os
import pickle
import re
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

from smemcheck.backends.warp.adapter import internals
from smemcheck.backends.warp.adapter.compiling import compile_jobs
from smemcheck.backends.warp.adapter.compiling.compile_jobs import CompileJob, FftJob, placeholder
from smemcheck.backends.warp.native.headers import included_code
from smemcheck.ir.program import Build
from smemcheck.support import clock
from smemcheck.support.errors import CannotCheck
from smemcheck.support.files import digest
from smemcheck.support.processes import Processes
from smemcheck.support.store import cache_read, cache_write

__all__ = ["Compiled", "compile_cuda", "fft_workspace", "lacks_workspace_of", "placeholder"]

CHOLESKY_HAS_ADJOINT = internals.RELEASE >= (1, 14)
_LONGEST_COMPILE_S = 900
_LONGEST_CAUSE = 500
_REFUSED = re.compile(r"'(\S+)' uses too much shared data \((0x[\da-f]+) bytes")
_COMPLEX_TYPES = {"float16": "vec2h", "float32": "vec2f", "float64": "vec2d"}
_answers: dict[str, bytes] = {}
_lacking: set[str] = set()  # what this build of Warp has turned out not to have


class Compiled(NamedTuple):
    sizes: dict[str, int]  # by entry point. If some are refused for their static memory, only those have a figure
    arch: int  # the nearest to the one asked for that the compiler supports
    registers: Mapping[str, int] = {}
    ptx: str = ""


def fft_workspace(call: dict[str, Any], cache: bool) -> int:
    """Return 0 where this Warp has no MathDx to ask. `lacks_workspace_of` then says so."""
    if not _lacking:
        answer = _ask(FftJob(call), cache)
        if "workspace" in answer:
            return int(answer["workspace"])
    return 0


def lacks_workspace_of(fft_statement: str) -> bool:
    """An FFT that does not go through MathDx has a workspace that the front end knows."""
    return bool(_lacking) and compile_jobs.PLACEHOLDER_PREFIX in fft_statement


def compile_cuda(build: Build, source: str, arch: int, cache: bool, *, ptx: bool = False) -> Compiled:
    """Compile `source`, which is some of the build's."""
    used = {index: call for index, call in enumerate(build.mathdx_calls) if placeholder(index) in source}
    if compile_jobs.COMPILER not in _lacking:
        job = CompileJob(source=source, arch=arch, mathdx_calls=used, options=build.compile_options, wants_ptx=ptx)
        headers = included_code(source, build.compile_options["extra_include_dirs"])
        answer = _ask(job, cache, headers)
        if "sizes" in answer:
            return Compiled(**answer)
    lacked = compile_jobs.COMPILER if compile_jobs.COMPILER in _lacking else compile_jobs.MATHDX
    raise CannotCheck(f"it takes a compile, and this build of {internals.TOOLCHAIN} has no {lacked}")


def _ask(job: FftJob | CompileJob, cache: bool, headers: str = "") -> Any:
    key = digest(internals.build_identity(), repr(job), headers)
    if key not in _answers:
        stored = cache_read("builds", key) if cache else None
        _answers[key] = stored or _run(job)
        if cache and not stored:
            cache_write("builds", key, _answers[key])
    answer = json.loads(_answers[key])
    if "lacks" in answer:
        _lacking.add(answer["lacks"])
    return answer


def _run(job: FftJob | CompileJob) -> bytes:
    search = [os.path.dirname(package.__path__[0]) for package in (internals.wp, sys.modules["smemcheck"])]
    if inherited := os.environ.get("PYTHONPATH"):
        search.append(inherited)
    # It stays in this process's group, so that it ends with a worker that is killed.
    with clock.compiling(), Processes("the CUDA compile", _LONGEST_COMPILE_S, own_groups=False) as processes:
        folder = processes.scratch
        variables = {"WARP_CACHE_PATH": folder, "CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": os.pathsep.join(search)}
        command = [sys.executable, "-P", "-c", f"from {compile_jobs.__name__} import main; main()", folder]
        done = processes.run(command, variables=variables, given=_pickled(job))
        with contextlib.suppress(FileNotFoundError), open(os.path.join(folder, compile_jobs.ANSWER), "rb") as stream:
            return stream.read()
    log = (done.stdout + done.stderr).decode(errors="replace").replace(folder + os.sep, "")
    refused = {symbol: int(size, 16) for symbol, size in _REFUSED.findall(log)}
    if refused and isinstance(job, CompileJob):
        return json.dumps({"sizes": refused, "arch": job.arch}).encode()
    raise CannotCheck(f"the CUDA compile failed: {_cause(log) or done.returncode}"[:_LONGEST_CAUSE])


def _cause(log: str) -> str:
    """Return the compiler's first error, or else the last line."""
    lines = [line.strip() for line in log.strip().splitlines()] or [""]
    return next((line for line in lines if re.search(r"\berror ?:", line)), lines[-1])


def _pickled(job: FftJob | CompileJob) -> bytes:
    class Pickler(pickle.Pickler):
        def reducer_override(self, value: object) -> Any:
            # Warp's vector types are made at run time, and equal ones need not be the same class.
            if isinstance(value, type) and hasattr(value, "_wp_scalar_type_") and hasattr(value, "_length_"):
                return compile_jobs.warp_type, (_COMPLEX_TYPES[value._wp_scalar_type_.__name__],)
            return NotImplemented

    stream = io.BytesIO()
    Pickler(stream).dump(job)
    return stream.getvalue()
