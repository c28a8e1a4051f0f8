"""The only file that imports Warp.

The other files of the adapter get Warp's private objects from here. `verify` names what they rely on.
"""

import contextlib
import ctypes
import inspect
import os
import re
import threading
import types
import weakref
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import warp

from smemcheck.support.errors import CannotCheck
from smemcheck.support.patching import Patches

wp: Any = warp
VERSION = str(warp.__version__)
RELEASE = tuple(int(part) for part in re.findall(r"\d+", VERSION)[:2])
TOOLCHAIN = f"Warp {VERSION}"
# Up to 1.16 a module builds its kernels in the order of a set, which varies between runs.
ORDER_VARIES = RELEASE < (1, 17)
TILES_BY_REFERENCE = RELEASE >= (1, 12)  # before that, a helper gets a copy of a view
JAX_MODULE = "warp._src.jax.ffi" if RELEASE >= (1, 14) else "warp._src.jax_experimental.ffi"

try:
    from warp._src import build as _build
    from warp._src import builtins as _builtins
    from warp._src import codegen as _codegen
    from warp._src import context as _context
    from warp._src import types as _types
    from warp._src import utils as _utils
except ImportError as error:
    _problem = "it is older than 1.10" if RELEASE < (1, 10) else f"its internals have moved ({error})"
    raise CannotCheck(f"smemcheck cannot read {TOOLCHAIN}: {_problem}") from None

build: Any = _build
codegen: Any = _codegen
context: Any = _context
warp_types: Any = _types

_SCALAR_SUFFIXES = {
    "float16": "h",
    "float32": "f",
    "float64": "d",
    "int8": "b",
    "int16": "s",
    "int32": "i",
    "int64": "l",
    "uint8": "ub",
    "uint16": "us",
    "uint32": "ui",
    "uint64": "ul",
}
_RELIED_ON = {
    _build: "build_cuda build_lto_dot build_lto_solver build_lto_fft",
    _codegen: "codegen_func_reverse get_arg_type get_full_arg_spec strip_reference Var.type_to_ctype Adjoint.build "
    "Adjoint.eval Adjoint.add_call Adjoint.extract_function_source "
    "Adjoint.add_return Adjoint.resolve_func Adjoint.format_args Adjoint.alloc_shared_extra",
    _context: "launch launch_tiled Launch.launch Device Module.load Kernel.add_overload Function.get_overload "
    "Function.build ModuleBuilder.build_meta ModuleBuilder.codegen",
    _types: "tile type_size_in_bytes type_repr type_is_generic type_is_vector",
}


def moved(detail: str) -> CannotCheck:
    return CannotCheck(f"smemcheck cannot read {TOOLCHAIN}: its internals have moved ({detail})")


def verify() -> None:
    for module, paths in _RELIED_ON.items():
        for path in paths.split():
            owner: Any = module
            for name in path.split("."):
                owner = getattr(owner, name, None)
            if owner is None:
                raise moved(f"{module.__name__}.{path} is missing")


verify()
Adjoint, Var = codegen.Adjoint, codegen.Var
Function, Kernel, Module = context.Function, context.Kernel, context.Module
Tile = warp_types.tile
TileStack = getattr(warp_types, "tile_stack", ())  # an empty tuple is a class that nothing is an instance of
_TAKES_ARCH_SUFFIX = "arch_suffix" in inspect.signature(build.build_cuda).parameters
# From 1.15 Warp serialises its front end; holding its lock keeps other threads' builds out of an analysis.
front_end_lock: Any = getattr(codegen, "_codegen_lock", None) or threading.RLock()


def live_kernels(module: Any) -> list[Any]:
    """A module's concrete kernels, generic ones by their overloads, in the order of their source."""
    concrete = [each for kernel in list(module._live_kernels) for each in overloads_of(kernel)]
    return sorted(concrete, key=lambda kernel: (kernel.adj.filename, first_line(kernel.adj), kernel.key, kernel.sig))


def overloads_of(kernel: Any) -> list[Any]:
    return list(kernel.overloads.values()) if kernel.is_generic else [kernel]


def overload_for(kernel: Any, arguments: Sequence[Any]) -> Any:
    """The kernel that a launch with these arguments runs. Like the launch, this adds the overload if it is new."""
    return kernel.add_overload(kernel.infer_argument_types(list(arguments))) if kernel.is_generic else kernel


def overload_name(kernel: Any) -> str:
    """The types that an overload picks. Baselines are keyed by it, so it must not vary with Warp's own spelling."""
    if not kernel.sig:
        return ""
    declared = codegen.get_full_arg_spec(kernel.func).annotations
    generic = {name for name, kind in declared.items() if name != "return" and warp_types.type_is_generic(kind)}
    return ", ".join(f"{each.label}: {type_name(each.type)}" for each in kernel.adj.args if each.label in generic)


def type_name(kind: Any) -> str:
    if isinstance(kind, codegen.Struct):
        return str(kind.cls.__name__)
    if not isinstance(kind, type) and hasattr(kind, "ndim"):
        family = "array" if kind.ndim == 1 else f"array{kind.ndim}d"
        return f"{family}[{type_name(kind.dtype)}]"
    if not hasattr(kind, "_wp_generic_type_str_"):
        return str(warp_types.type_repr(kind)).removeprefix("warp._src.types.")
    family, scalar = kind._wp_generic_type_str_.removesuffix("_t"), kind._wp_scalar_type_.__name__
    size = "".join(map(str, kind._shape_)) if family in ("vec", "mat") else ""
    alias = f"{family}{size}{_SCALAR_SUFFIXES.get(scalar, '?')}"
    if alias in vars(wp) or not size:
        return alias
    return f"vector({size}, {scalar})" if family == "vec" else f"matrix({kind._shape_}, {scalar})"


def vector_length(kind: Any) -> int:
    """0 for any other type."""
    return int(kind._length_) if warp_types.type_is_vector(kind) else 0


def value_size(kind: Any) -> int:
    """Return the bytes of a number, a vector or a matrix, and 0 for any other type."""
    element = getattr(kind, "_type_", None) if isinstance(kind, type) else None
    return ctypes.sizeof(element) * int(getattr(kind, "_length_", 1)) if isinstance(element, type) else 0


def module_stamp(module: Any) -> object:
    """An object that Warp replaces whenever the module's kernels, functions or options change."""
    return module.hashers


def first_line(adj: Any) -> int:
    # Overloads are built from a copy of the source, and Warp numbers that from 0.
    return int(adj.fun_lineno or inspect.unwrap(adj.func).__code__.co_firstlineno)


def module_options(module: Any, block_dim: int) -> dict[str, Any]:
    # Asked of the class: on 1.12 a missing attribute of a module recurses.
    resolved = module.resolve_options(wp.config) if hasattr(Module, "resolve_options") else module.options
    return {**resolved, "block_dim": block_dim}


def has_backward(kernel: Any) -> bool:
    return bool({**kernel.module.options, **kernel.options}["enable_backward"])


def file_disables_backward(kernel: Any) -> bool:
    """A kernel with `module="unique"` does not inherit that option, and so gets an adjoint that nobody asked for."""
    home = context.user_modules.get(kernel.func.__module__)
    is_off = home is not None and not home.options["enable_backward"]
    return is_off and "enable_backward" not in kernel.options


def cpu_block_dim(block_dim: int) -> int:
    return block_dim if getattr(wp.config, "enable_cpu_blocks", False) else 1


def new_builder(
    module: Any, kernels: Sequence[Any], block_dim: int, arch: int | None, overrides: Mapping[str, Any] = {}
) -> Any:
    """Run the front end over some of a module's kernels, as loading the module would. No `arch` means the CPU."""
    double = object.__new__(Module)
    # The double has its own copy of each table, since a build leaves notes in them.
    tables = {name: dict(value) for name, value in vars(module).items() if type(value) is dict}
    vars(double).update(vars(module), **tables, _live_kernels=list(kernels))
    options = {**module_options(module, block_dim), **overrides}
    double.options = {**module.options, "block_dim": block_dim, **overrides}
    owners = (*kernels, *module.functions.values())
    if any(getattr(owner.adj, "has_unresolved_static_expressions", False) for owner in owners):
        context.ModuleBuilder(double, {**options, "output_arch": None})  # Warp hashes such a module by building it
    target = {"target": "cpu" if arch is None else "cuda"} if RELEASE >= (1, 19) else {}
    return context.ModuleBuilder(double, {**options, "output_arch": arch}, **target)


def entry_point(kernel: Any, direction: str) -> str:
    name = getattr(codegen, f"cuda_kernel_{direction}_name", None)
    return str(name(kernel) if name else f"{kernel.get_mangled_name()}_cuda_kernel_{direction}")


def is_function_parameter(annotation: object) -> bool:
    """Such a parameter picks a specialisation of its helper, and is no C++ argument."""
    test = getattr(warp_types, "is_warp_function_annotation", None)
    return bool(test and test(annotation))


def silence(patches: Patches) -> None:
    """Keep Warp's warnings for the real build: it shows some of them only once."""
    for module in (_codegen, _context, _builtins, _build, _utils):
        for name in ("log_warning", "warn"):
            if name in vars(module):
                patches.set(module, name, lambda *arguments, **keywords: None)


def has_mathdx() -> bool:
    return bool(context.runtime.core.wp_is_mathdx_enabled())


@contextlib.contextmanager
def mathdx_assumed() -> Iterator[None]:
    """MathDx builtins ask the runtime whether MathDx is there. Answer for the target, without starting Warp.

    Warp's builds for CUDA have it. One that lacks it is the target only where it drives a real GPU.
    """
    runtime = context.runtime
    with Patches() as patches:
        if runtime is None:
            core = types.SimpleNamespace(wp_is_mathdx_enabled=lambda: True)
            patches.set(context, "runtime", types.SimpleNamespace(core=core))
        elif not has_mathdx() and not (isinstance(runtime.core, ctypes.CDLL) and runtime.cuda_devices):
            patches.set(runtime.core, "wp_is_mathdx_enabled", lambda: True)
        yield


def build_identity() -> str:
    """Tells this Warp from another build of the same release that takes its place."""
    folder = os.path.join(wp.__path__[0], "bin")
    libraries = sorted((each.name, each.stat().st_size) for each in os.scandir(folder)) if os.path.isdir(folder) else []
    return f"{VERSION} {folder} {libraries}"


def compile_options(options: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `build_cuda` that follow from a module's options."""
    level = options.get("optimization_level")
    return {
        "config": options.get("mode") or wp.config.mode,
        "optimization_level": 3 if level is None else level,
        "verify_fp": options.get("verify_fp", wp.config.verify_fp),
        "fast_math": options["fast_math"],
        "fuse_fp": options["fuse_fp"],
        "extra_include_dirs": tuple(options.get("extra_cuda_include_dirs", ())),
        "arch_suffix": (getattr(wp.config, "cuda_arch_suffix", None) or "") if _TAKES_ARCH_SUFFIX else "",
    }


def build_cuda(source_path: str, arch: int, output_path: str, **options: Any) -> None:
    """The output is PTX or a cubin, as its suffix says."""
    accepted = inspect.signature(build.build_cuda).parameters
    options |= {"pch_dir": None, "use_precompiled_headers": False}
    build.build_cuda(source_path, arch, output_path, **{name: options[name] for name in options if name in accepted})


def assemble(ptx_path: Path, arch: int, cubin_path: str, **options: Any) -> None:
    """Warp has no call for this, but its linker takes PTX. Only a compiler's own process may call it."""
    build.nvJitLink_input_type["fatbin"] = build.nvJitLink_input_type["ptx"]
    empty = ptx_path.with_name("empty.cu")
    empty.touch()
    build_cuda(str(empty), arch, cubin_path, **options | {"ltoirs": [], "fatbins": [ptx_path.read_bytes() + b"\0"]})


def compilable_archs() -> set[int]:
    """Before 1.12 the runtime lists them only where there is a driver, so the library is asked directly."""
    core = context.runtime.core
    archs = (ctypes.c_int * core.wp_nvrtc_supported_arch_count())()
    core.wp_nvrtc_supported_archs(archs)
    return set(archs)


def quiet_start() -> None:
    if hasattr(wp.config, "log_level"):
        wp.config.log_level = wp.LOG_WARNING
    else:
        wp.config.quiet = True
    wp.init()


def cached_source_path(module: Any, block_dim: int) -> str:
    """Where Warp keeps the CUDA of a module that it has loaded."""
    takes_block_dim = "block_dim" in inspect.signature(Module.get_module_identifier).parameters
    name = module.get_module_identifier(block_dim) if takes_block_dim else module.get_module_identifier()
    return f"{wp.config.kernel_cache_dir}/{name}/{name}.cu"


def loaded_static(device: Any, function: object) -> int | None:
    """The driver's figure for a loaded kernel's static bytes, where this Warp can ask for it."""
    ask = getattr(context.runtime.core, "wp_cuda_get_kernel_static_shared_memory", None)
    found = ask(device.context, function) if ask and function else -1
    return int(found) if found >= 0 else None


def snapshot_kernel(kernel: Any) -> Any:
    """A double of a generic kernel, to which an overload can be added without the module noticing."""
    double = object.__new__(Kernel)
    module = object.__new__(Module)
    vars(module).update(vars(kernel.module), _live_kernels=weakref.WeakSet(kernel.module._live_kernels))
    vars(double).update(vars(kernel), overloads=dict(kernel.overloads), module=module)
    module._live_kernels.discard(kernel)
    module._live_kernels.add(double)
    return double
