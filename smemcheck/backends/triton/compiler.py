"""This module gets a kernel's bytes from Triton's own compiler, stopped as soon as it has laid out memory."""

import contextlib
import functools
import os
import tempfile
import threading
from typing import Any, NamedTuple

import msgspec
import triton
from triton import knobs
from triton._C import libtriton
from triton.compiler import compiler as pipeline

from smemcheck.config.settings import Settings
from smemcheck.model.gpus import Gpu
from smemcheck.model.specialization import TENSOR_MEMORY_COLUMNS
from smemcheck.support.errors import CannotCheck
from smemcheck.support.files import digest
from smemcheck.support.fingerprints import own_version
from smemcheck.support.patching import Patches
from smemcheck.support.store import cache_read, cache_write

LIBRARY = os.path.dirname(triton.__file__)
_LAST_ALLOCATION = "add_allocate_tensor_memory"  # the pass after the one for shared memory
_ONE_AT_A_TIME = threading.RLock()  # stopping early and moving the cache both change Triton's globals


class Measurement(msgspec.Struct, frozen=True):
    shared: int
    tensor_memory: int  # columns
    warps: int  # more than `num_warps` where they are specialised
    ir: str  # after inlining and simplification, before layouts
    needs_scratch: bool  # global memory, which the launcher takes from the program's allocator


def fits(found: Measurement | None, gpu: Gpu) -> bool:
    return found is not None and found.shared <= gpu.limit and found.tensor_memory <= TENSOR_MEMORY_COLUMNS


class _Allocated(Exception):
    """This exception ends the lowering to LLVM, which takes most of a compile."""


class Recipe(NamedTuple):
    """This is what Triton's `compile` takes."""

    source: Any
    target: Any
    options: dict[str, Any]


def most_stages(recipe: Recipe, gpu: Gpu, settings: Settings) -> int:
    """Return the largest `num_stages` below the recipe's own that fits, or 0."""
    for stages in range(recipe.options["num_stages"] - 1, 0, -1):
        fewer = Compilation(recipe.source, recipe.target, {**recipe.options, "num_stages": stages})
        if fits(fewer.measure(settings), gpu):
            return stages
    return 0


class Compilation:
    """This is one specialisation of a kernel. Constructing it runs Triton's front end."""

    def __init__(self, source: Any, target: Any, options: dict[str, Any]) -> None:
        self._source, self._target, self._given = source, target, options
        self._backend = backend = pipeline.make_backend(target)
        self.options = backend.parse_options(dict(options))
        self._context = libtriton.ir.context()
        libtriton.ir.load_dialects(self._context)
        backend.load_dialects(self._context)
        generators = backend.get_codegen_implementation(self.options)
        # Outside debug mode the overflow checks are dead code, and half of the front end's time.
        lean = backend.parse_options(options if options.get("debug") else {**options, "sanitize_overflow": False})
        self._module = source.make_ir(target, lean, generators, backend.get_module_map(), self._context)
        # Triton's hash of the source misses globals that are not constexpr. The IR misses nothing.
        environment = sorted(libtriton.get_cache_invalidating_env_vars().items())
        self.key = digest(own_version(), _installation(), repr((target, self.options, environment)), self._module.str())

    def measure(self, settings: Settings) -> Measurement:
        if self._is_customised() or settings.compile == "always":
            return self._measure_in_full(settings)
        if settings.cache and (stored := cache_read("builds", self.key)) is not None:
            return msgspec.msgpack.decode(stored, type=Measurement)
        measurement = self._measure_early() or self._measure_in_full(settings)
        if settings.cache:
            cache_write("builds", self.key, msgspec.msgpack.encode(measurement))
        return measurement

    def _is_customised(self) -> bool:
        """Tell whether something may replace the IR, or add to its memory after the allocation."""
        options = (
            getattr(self.options, name, None) for name in ("ir_override", "instrumentation_mode", "min_shared_mem")
        )
        return any(options) or knobs.compilation.override or knobs.runtime.add_stages_inspection_hook is not None

    def _measure_early(self) -> Measurement | None:
        """Return None if there is no place to stop at which the figure is final."""
        passes = getattr(libtriton.nvidia.passes, "ttnvgpuir", None)
        stages: dict[str, Any] = {}
        self._backend.add_stages(stages, self.options, self._source.language)
        allocate = getattr(passes, _LAST_ALLOCATION, None)
        if "llir" not in stages or allocate is None or self.options.num_ctas > 1:  # clusters get barriers later
            return None
        module, ir = self._module, ""
        metadata = {"target": self._target, **vars(self.options)}

        def stop(manager: Any, *arguments: object) -> None:
            allocate(manager, *arguments)
            manager.run(module, "smemcheck")
            raise _Allocated

        with _ONE_AT_A_TIME, Patches() as patches, contextlib.suppress(_Allocated):
            patches.set(passes, _LAST_ALLOCATION, stop)
            for name, stage in stages.items():
                module = stage(module, metadata)
                if name in ("ttir", "ttgir") and not ir:
                    ir = module.str()
                elif name == "llir":
                    return None
        if (shared := module.get_int_attr("ttg.shared")) is None:
            return None
        warps = module.get_int_attr("ttg.total-num-warps") or self.options.num_warps
        columns = module.get_int_attr("ttg.tensor_memory_size") or 0
        needs_scratch = "tensordesc" in ir and "global_scratch_alloc" in module.str()
        return Measurement(shared, tensor_memory=columns, warps=warps, ir=ir, needs_scratch=needs_scratch)

    def _measure_in_full(self, settings: Settings) -> Measurement:
        if settings.compile == "never":
            raise CannotCheck("only a full compile gives its bytes, and `--compile never` forbids one")
        kernel = compile_in_full(self._source, self._target, self._given)
        metadata, ir = kernel.metadata, kernel.asm.get("ttir") or kernel.asm.get("ttgir", "")
        return Measurement(
            metadata.shared,
            tensor_memory=getattr(metadata, "tmem_size", None) or 0,
            warps=metadata.num_warps,
            ir=ir,
            needs_scratch=bool(getattr(metadata, "global_scratch_size", 0)),
        )


def compile_in_full(source: Any, target: Any, options: dict[str, Any] | None) -> Any:
    """Run Triton's own `compile`, away from the user's cache."""
    with _ONE_AT_A_TIME, tempfile.TemporaryDirectory(prefix="smemcheck-") as folder, knobs.cache.scope():
        knobs.cache.dir = folder
        vars(knobs.cache)["manager_class"] = None  # a remote cache is the user's too
        return pipeline.compile(source, target=target, options=options)


@functools.cache
def _installation() -> str:
    """Return what tells two builds of one version apart. Triton's own key reads half a gigabyte."""
    files = (libtriton.__file__, os.path.join(LIBRARY, "backends", "nvidia", "compiler.py"))
    stamps = [(status.st_size, status.st_mtime_ns) for status in map(os.stat, filter(os.path.exists, files))]
    return f"{triton.__version__} {stamps}"
