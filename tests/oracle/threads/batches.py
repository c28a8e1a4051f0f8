"""Compiles the kernels of many programs as one file, so that `sanitize` finds each of them built.

They share their instantiations of Warp's templates, which is several times as quick as a compile for each. The system's
`cc` links them, since the time that LLVM's loader takes grows faster than the file. A batch that does not compile is
halved, and `sanitize` itself compiles and reports the kernel at fault.
"""

import contextlib
import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path

import pytest
import warp as wp

from smemcheck.backends.warp.adapter.executing import device
from smemcheck.backends.warp.execution import compiler, programs
from smemcheck.backends.warp.execution.translation import translate

ARCH = 90
_OWN_PART = "#define SMEMCHECK_SITE_BITS"


@contextlib.contextmanager
def compiled_together(kernels, level):
    """`kernels` holds the block_dim of each, and `level` is that of optimisation."""
    groups, source_of = {}, functools.cache(device.cuda_source)
    for kernel, block_dim in kernels.items():
        source = source_of(kernel, block_dim, ARCH, cache=False)
        for direction in source.entries:
            job = compiler.kernel_job(translate(source, direction, is_watched=True).text, source, is_watched=True)
            groups.setdefault(job._replace(source=""), {})[job.key()] = job.source
    with compiler.Compiler(cache=False) as clang:
        for job, texts in groups.items():
            _build(clang, job._replace(level=level, flags=(*job.flags, f"-DLEVEL_{level}")), list(texts.items()))
    with pytest.MonkeyPatch.context() as patches:
        patches.setattr(device, "cuda_source", source_of)
        yield


def prepare():
    """Do once what processes that are forked from this one can share: the runtime, and the folder for headers."""
    wp.init()
    with compiler.Compiler(cache=True) as clang:
        programs.Machine(clang, block_seconds=1)
    compiler._workshop()


def _build(clang, job, texts):
    parts = [texts[0][1].partition(_OWN_PART)[0]]
    for number, (_, text) in enumerate(texts):
        names = f"#undef SMEMCHECK_SITE_BITS\n#undef smemcheck_entry\n#define smemcheck_entry entry_{number}\n"
        parts.append(f"{names}namespace program_{number} {{\n{text[text.index(_OWN_PART) :]}\n}}\n")
    job = job._replace(source="".join(parts))
    try:
        code = clang.start(job, job.key()).result()
    except compiler.CompileError:
        for half in (texts[: len(texts) // 2], texts[len(texts) // 2 :]) if len(texts) > 1 else ():
            _build(clang, job, half)
        return
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "batch.o").write_bytes(code)
        subprocess.run(["cc", "-shared", "-Wl,-Bsymbolic", "batch.o", "-lm", "-o", "batch.so"], cwd=folder, check=True)
        library = ctypes.CDLL(f"{folder}/batch.so")
    for number, (key, _) in enumerate(texts):
        symbols = (f"entry_{number}", "smemcheck_port")
        programs._linked[key] = [ctypes.cast(library[each], ctypes.c_void_p).value for each in symbols]
