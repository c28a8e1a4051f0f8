"""This module intercepts `wp.jax_kernel`, which calls the driver by itself.

`wp.jax_callable` goes through `wp.launch`.
"""

import functools
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from smemcheck.backends.warp.adapter import internals
from smemcheck.backends.warp.adapter.interception import redirection
from smemcheck.backends.warp.adapter.interception.dispatcher import Launch, LaunchDispatcher, note_skipped
from smemcheck.backends.warp.adapter.interception.launch_values import Grid, LaunchValues, extents_of
from smemcheck.backends.warp.adapter.internals import context
from smemcheck.backends.warp.adapter.releases import DEFAULT_BLOCK_DIM
from smemcheck.support.imports import after_import
from smemcheck.support.patching import Patches

_MODULE = "warp._src.jax.ffi" if internals.RELEASE >= (1, 14) else "warp._src.jax_experimental.ffi"


def watch(patches: Patches, dispatcher: LaunchDispatcher) -> None:
    patches.enter_context(after_import(_MODULE, lambda: _watching(sys.modules[_MODULE], dispatcher)))


def _watching(ffi: Any, dispatcher: LaunchDispatcher) -> AbstractContextManager[object]:
    original_call = ffi.FfiKernel.__call__

    @functools.wraps(original_call)
    def call(wrapper: Any, *arguments: Any, **keywords: Any) -> Any:
        """Handle the program's own call, or JAX's while it traces."""
        dim = keywords.get("launch_dims") or wrapper.launch_dims or _first_shape(wrapper, arguments)
        _dispatch(dispatcher, wrapper, dim, arguments)
        return original_call(wrapper, *arguments, **keywords)

    def callback(original: Any, wrapper: Any, frame: Any, *arguments: Any, **keywords: Any) -> Any:
        """Handle XLA's call, which is the only one for a function that was traced earlier. It cannot raise."""
        extension = frame.contents.extension_start
        is_query = extension and extension.contents.type == ffi.XLA_FFI_Extension_Type.Metadata
        if not is_query and dispatcher.is_executing():
            try:
                traced = wrapper.launch_descriptors[int(ffi.decode_attrs(frame.contents.attrs)["launch_id"])]
                scalars = [traced.static_inputs.get(each.name) for each in wrapper.input_args]
                _dispatch(dispatcher, wrapper, traced.launch_dims, scalars)
            except Exception as error:
                message = f"{type(error).__name__}: {error}"
                return ffi.create_ffi_error(frame.contents.api, ffi.XLA_FFI_Error_Code.FAILED_PRECONDITION, message)
        return original(wrapper, frame, *arguments, **keywords)

    patches = Patches()
    patches.set(ffi.FfiKernel, "__call__", call)
    redirection.surround(patches, ffi.FfiKernel.ffi_callback, callback)  # XLA holds the bound method
    return patches


def _first_shape(wrapper: Any, arguments: Sequence[Any]) -> Any:
    """Return Warp's default for the grid."""
    for parameter, argument in zip(wrapper.input_args, arguments, strict=False):
        if parameter.is_array:
            return getattr(argument, "shape", ())[: parameter.type.ndim]
    return None


def _dispatch(dispatcher: LaunchDispatcher, wrapper: Any, dim: Any, arguments: Sequence[Any]) -> None:
    context.init()
    on_cpu = sys.modules["jax"].default_backend() == "cpu" or not context.runtime.cuda_devices
    device = context.runtime.get_device("cpu" if on_cpu else "cuda")
    active = dispatcher.listeners_for(device)
    block_dim = getattr(wrapper, "block_dim", None) or DEFAULT_BLOCK_DIM
    # Under `vmap` these are the values for one member of the batch.
    values = LaunchValues(wrapper.kernel, Grid.of(extents_of(dim), block_dim), arguments)
    dispatcher.dispatch(active, Launch(wrapper.kernel, block_dim, device, "forward", values))
    if active.is_dry:
        note_skipped(active)
