"""This module handles Warp calls from JAX in a dry run. JAX would run them later, in its own thread and memory."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from smemcheck.backends.warp.adapter.internals import JAX_MODULE, wp
from smemcheck.support.imports import after_import
from smemcheck.support.patching import Patches

_RESULTS = "the results of a Warp call from JAX, as zeros"


def install(patches: Patches, invented: Callable[[str], None]) -> None:
    patches.enter_context(after_import(JAX_MODULE, lambda: _standing_in(sys.modules[JAX_MODULE], invented)))


def _standing_in(ffi: Any, invented: Callable[[str], None]) -> Patches:
    def answered_here(call: Any) -> Any:
        def answer(target: Any, *arguments: Any, **keywords: Any) -> Any:
            with Patches() as bypass:
                bypass.set(target, "module_preload_mode", ffi.ModulePreloadMode.NONE)
                bypass.wrap(sys.modules["jax"].ffi, "ffi_call", lambda real: _without_target(real, target.name))
                results = call(target, *arguments, **keywords)
            invented(_RESULTS)
            if isinstance(target, ffi.FfiCallable):  # its launches are seen only if its function runs
                parameters = [*target.input_args, *target.output_args]
                values = [*arguments, *results[target.num_in_out :]]
                target.func(*map(_argument, parameters, values))
            return results

        return answer

    def forget_traces() -> None:
        """A function that JAX traced before the dry run would execute in it. One traced in it would keep its zeros."""
        if ffi._FFI_KERNEL_REGISTRY or ffi._FFI_CALLABLE_REGISTRY:
            sys.modules["jax"].clear_caches()

    forget_traces()
    patches = Patches()
    patches.callback(forget_traces)
    patches.wrap(ffi.FfiKernel, "__call__", answered_here)
    patches.wrap(ffi.FfiCallable, "__call__", answered_here)
    return patches


def _without_target(ffi_call: Any, name: str) -> Any:
    def bypassing(target_name: str, result_types: Sequence[Any], **options: Any) -> Any:
        if target_name != name:  # another thread's call
            return ffi_call(target_name, result_types, **options)

        def results(*inputs: Any, **attributes: Any) -> list[Any]:
            found = [sys.modules["jax"].numpy.zeros(each.shape, each.dtype) for each in result_types]
            for given, returned in options["input_output_aliases"].items():
                found[returned] = inputs[given]
            return found

        return results

    return bypassing


def _argument(parameter: Any, value: Any) -> Any:
    """Under `jax.jit` an array has only a shape, so none of them is given its values."""
    if not parameter.is_array:
        return value
    return wp.zeros(value.shape[: parameter.type.ndim], dtype=parameter.type.dtype)
