"""This module holds the back ends that there are."""

from smemcheck.backends.cuda.backend import CudaBackend
from smemcheck.backends.protocol import Backend
from smemcheck.backends.triton.backend import TritonBackend
from smemcheck.backends.warp.backend import WarpBackend

BACKENDS: tuple[Backend, ...] = (WarpBackend(), TritonBackend(), CudaBackend())


def owner_of(file: str) -> Backend | None:
    return next((backend for backend in BACKENDS if backend.owns(file)), None)


def kinds_of_file() -> str:
    return ", ".join(backend.kinds_of_file for backend in BACKENDS if backend.kinds_of_file)
