"""GPU-free compiles, for the two figures that Warp's front end does not know: static bytes and FFT workspace.

They run in a process of their own, which keeps the compiler's output, files and crashes away from the user's.
"""

import contextlib
import io
import json
import os
import pickle
import re
import subprocess
import sys
import tempfile
import types
from typing import Any

from smemcheck.backends.warp import internals
from smemcheck.core.errors import CannotCheck
from smemcheck.core.files import cache_read, cache_write, digest

_LONGEST_COMPILE_S = 900
_RESERVED_IN_CUBIN = 1024  # from sm_90 on, a kernel's shared section starts with the driver's reserved bytes
_answers: dict[str, bytes] = {}


def placeholder(index: int) -> str:
    """The name that stands in the source for a MathDx function that has not been built."""
    return f"smemcheck_mathdx_{index}_"


def fft_workspace(call: dict[str, Any], cache: bool) -> int:
    return int(_ask({"fft": call}, cache))


def static_bytes(
    source: str, arch: int, mathdx_calls: list[Any], options: dict[str, Any], cache: bool
) -> tuple[dict[str, int], bool]:
    """By entry point, and whether they are for `arch` itself and not for the nearest that compiles.

    If entry points are refused for their static memory, only those have a figure.
    """
    used = {index: call for index, call in enumerate(mathdx_calls) if placeholder(index) in source}
    job = {"source": source, "arch": arch, "mathdx": used, "options": options}
    sizes, compiled_for = _ask(job, cache and not options["extra_include_dirs"])  # such headers are not in the key
    return sizes, compiled_for == arch


def _ask(job: dict[str, Any], cache: bool) -> Any:
    key = digest(internals.VERSION, internals.wp.__file__, repr(job))
    if key not in _answers:
        stored = cache_read("compiled", key) if cache else None
        _answers[key] = stored or _run(job)
        if cache and not stored:
            cache_write("compiled", key, _answers[key])
    return json.loads(_answers[key])


def _run(job: dict[str, Any]) -> bytes:
    with tempfile.TemporaryDirectory(prefix="smemcheck-") as folder:
        packages = (internals.wp.__path__[0], sys.modules["smemcheck"].__path__[0])
        search = [*map(os.path.dirname, packages), *filter(None, [os.environ.get("PYTHONPATH")])]
        changed = {"WARP_CACHE_PATH": folder, "CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": os.pathsep.join(search)}
        try:
            done = subprocess.run(
                [sys.executable, "-P", "-m", __name__, folder],
                input=_pickled(job),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env={**os.environ, **changed},
                timeout=_LONGEST_COMPILE_S,
            )
        except subprocess.TimeoutExpired:
            raise CannotCheck(f"the CUDA compile did not finish in {_LONGEST_COMPILE_S} s") from None
        with contextlib.suppress(FileNotFoundError), open(os.path.join(folder, "answer"), "rb") as stream:
            return stream.read()
    log = done.stdout.decode(errors="replace")
    if refused := re.findall(r"'(\S+)' uses too much shared data \((0x[\da-f]+) bytes", log):
        return json.dumps([{symbol: int(size, 16) for symbol, size in refused}, job["arch"]]).encode()
    lines = [line.strip().replace(folder + os.sep, "") for line in log.splitlines() if line.strip()]
    cause = next((line for line in lines if re.search(r"\berror ?:", line)), None)
    raise CannotCheck(f"the CUDA compile failed: {cause or (lines[-1] if lines else done.returncode)}"[:500])


def _pickled(job: dict[str, Any]) -> bytes:
    class Pickler(pickle.Pickler):
        def reducer_override(self, value: object) -> Any:
            # Warp's vector types are made at run time, and equal ones need not be the same class.
            if isinstance(value, type) and hasattr(value, "_wp_scalar_type_") and hasattr(value, "_length_"):
                return _complex_type, (value._wp_scalar_type_.__name__,)
            return NotImplemented

    stream = io.BytesIO()
    Pickler(stream).dump(job)
    return stream.getvalue()


def _complex_type(scalar: str) -> Any:
    return getattr(internals.wp, {"float16": "vec2h", "float32": "vec2f", "float64": "vec2d"}[scalar])


def _work(job: dict[str, Any], folder: str) -> Any:
    internals.quiet_start()
    linked = types.SimpleNamespace(ltoirs={}, ltoirs_decl={}, fatbins={}, shared_memory_bytes={})
    archs = internals.compilable_archs()
    if not archs:
        raise SystemExit("error: this build of Warp has no CUDA compiler")
    if "fft" in job:
        arch = min(archs, key=lambda each: abs(each - job["fft"]["arch"]))
        return internals.build.build_lto_fft(**{**job["fft"], "arch": arch}, builder=linked)[2]
    arch = min(archs, key=lambda each: abs(each - job["arch"]))
    source = job["source"]
    for index, (name, arguments) in job["mathdx"].items():
        symbol = getattr(internals.build, name)(**{**arguments, "arch": arch}, builder=linked)[0]
        source = source.replace(placeholder(index), symbol)
    header = '#include "builtin.h"\n'
    declarations = 'extern "C" {\n' + "\n".join(linked.ltoirs_decl.values()) + "\n}\n"
    source_path, cubin_path = os.path.join(folder, "kernel.cu"), os.path.join(folder, "kernel.cubin")
    with open(source_path, "w", encoding="utf-8") as stream:
        stream.write(source.replace(header, header + declarations, 1))
    libraries = {"ltoirs": list(linked.ltoirs.values()), "fatbins": list(linked.fatbins.values())}
    internals.build_cubin(source_path, arch, cubin_path, **job["options"], **libraries)
    return [_static_in_cubin(cubin_path, arch), arch]


def _static_in_cubin(path: str, arch: int) -> dict[str, int]:
    from elftools.elf.elffile import ELFFile

    with open(path, "rb") as stream:
        sizes = {section.name: int(section["sh_size"]) for section in ELFFile(stream).iter_sections()}
    symbols = [name.removeprefix(".text.") for name in sizes if name.startswith(".text.")]
    reserved = _RESERVED_IN_CUBIN if arch >= 90 else 0
    return {symbol: max(0, sizes.get(f".nv.shared.{symbol}", 0) - reserved) for symbol in symbols}


if __name__ == "__main__":
    _answer = _work(pickle.load(sys.stdin.buffer), sys.argv[1])
    with open(os.path.join(sys.argv[1], "answer"), "w") as _stream:
        json.dump(_answer, _stream)
