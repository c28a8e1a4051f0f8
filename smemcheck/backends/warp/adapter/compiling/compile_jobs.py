"""This module is the process that `compiler` starts. It reads one job, and leaves one answer in its folder."""

import json
import os
import pickle
import struct
import sys
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from smemcheck.backends.warp.adapter import internals

ANSWER = "answer"
MATHDX, COMPILER = "MathDx", "CUDA compiler"  # what a build of Warp can lack
PLACEHOLDER_PREFIX = "smemcheck_mathdx_"
_RESERVED_IN_CUBIN = 1024  # from sm_90 on, a kernel's shared section starts with the driver's reserved bytes
_FIRST_WITH_SUFFIX = {"a": 90, "f": 100}
_REGISTER_COUNT, _SIZED_FORM = 0x2F, 4  # of the records in a cubin's `.nv.info`
_WARPS_HEADER = '#include "builtin.h"\n'

Answer = dict[str, object]


def placeholder(index: int) -> str:
    """Return the name that stands in the source for a MathDx function that has not been built."""
    return f"{PLACEHOLDER_PREFIX}{index}_"


def warp_type(name: str) -> Any:
    return getattr(internals.wp, name)


class FftJob(NamedTuple):
    call: dict[str, Any]  # the arguments of Warp's `build_lto_fft`

    def run(self, archs: set[int], folder: str) -> Answer:
        if not internals.has_mathdx():
            return {"lacks": MATHDX}
        call = {**self.call, "arch": _nearest(archs, self.call["arch"])}
        _symbol, _code, workspace = internals.build.build_lto_fft(**call, builder=_new_links())
        return {"workspace": workspace}


class CompileJob(NamedTuple):
    source: str
    arch: int
    mathdx_calls: dict[int, tuple[str, dict[str, Any]]]  # by placeholder, a function of Warp's and its arguments
    options: dict[str, Any]
    wants_ptx: bool = False  # with line information

    def run(self, archs: set[int], folder: str) -> Answer:
        if self.mathdx_calls and not internals.has_mathdx():
            return {"lacks": MATHDX}
        arch, source, links = _nearest(archs, self.arch), self.source, _new_links()
        for index, (name, arguments) in self.mathdx_calls.items():
            symbol, *_ = getattr(internals.build, name)(**{**arguments, "arch": arch}, builder=links)
            source = source.replace(placeholder(index), symbol)
        declarations = 'extern "C" {\n' + "\n".join(links.ltoirs_decl.values()) + "\n}\n"
        source_path, cubin_path = os.path.join(folder, "kernel.cu"), os.path.join(folder, "kernel.cubin")
        with open(source_path, "w", encoding="utf-8") as stream:
            stream.write(source.replace(_WARPS_HEADER, _WARPS_HEADER + declarations, 1))
        options = self.options | {
            "arch_suffix": _valid_suffix(self.options["arch_suffix"], arch),
            "ltoirs": list(links.ltoirs.values()),
            "fatbins": list(links.fatbins.values()),
        }
        ptx = ""
        if self.wants_ptx:
            ptx_path = Path(folder, "kernel.ptx")
            internals.build_cuda(source_path, arch, str(ptx_path), **options, lineinfo=True)
            ptx = ptx_path.read_text(encoding="utf-8").rstrip("\0")
            internals.assemble(ptx_path, arch, cubin_path, **options)
        else:
            internals.build_cuda(source_path, arch, cubin_path, **options)
        return {**_resources_in_cubin(cubin_path, arch), "arch": arch, "ptx": ptx}


def _nearest(archs: set[int], wanted: int) -> int:
    return min(archs, key=lambda arch: abs(arch - wanted))


def _valid_suffix(suffix: str, arch: int) -> str:
    """A program sets a suffix only for the devices that take it, since Warp refuses it on others."""
    return suffix if arch >= _FIRST_WITH_SUFFIX.get(suffix, 0) else ""


def _new_links() -> Any:
    """Return the part of a module's builder in which Warp collects what MathDx has built."""
    return types.SimpleNamespace(ltoirs={}, ltoirs_decl={}, fatbins={}, shared_memory_bytes={})


def _resources_in_cubin(path: str, arch: int) -> dict[str, dict[str, int]]:
    from elftools.elf.elffile import ELFFile

    with open(path, "rb") as stream:
        sections: dict[str, Any] = {section.name: section for section in ELFFile(stream).iter_sections()}
        counts = _register_counts(sections[".nv.info"].data())
        registers = {sections[".symtab"].get_symbol(number).name: count for number, count in counts}
    sizes = {name: int(section["sh_size"]) for name, section in sections.items()}
    symbols = [name.removeprefix(".text.") for name in sizes if name.startswith(".text.")]
    reserved = _RESERVED_IN_CUBIN if arch >= 90 else 0
    static = {symbol: max(0, sizes.get(f".nv.shared.{symbol}", 0) - reserved) for symbol in symbols}
    return {"sizes": static, "registers": registers}


def _register_counts(attributes: bytes) -> Iterator[tuple[int, ...]]:
    """Yield a symbol's number and its registers, for each such record of the `.nv.info` section."""
    position = 0
    while position < len(attributes):
        form, attribute, size = struct.unpack_from("<BBH", attributes, position)
        if attribute == _REGISTER_COUNT:
            yield struct.unpack_from("<II", attributes, position + 4)
        position += 4 + (size if form == _SIZED_FORM else 0)


def main() -> None:
    job, folder = pickle.load(sys.stdin.buffer), sys.argv[1]
    internals.quiet_start()
    archs = internals.compilable_archs()
    answer = job.run(archs, folder) if archs else {"lacks": COMPILER}
    with open(os.path.join(folder, ANSWER), "w", encoding="utf-8") as stream:
        json.dump(answer, stream)
