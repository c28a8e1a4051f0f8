"""The back end for CUDA C++ and PTX."""

from smemcheck.backends.cuda.inputs import check

__all__ = ["check"]
