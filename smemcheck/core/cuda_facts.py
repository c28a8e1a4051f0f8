"""What the CUDA back end knows about a kernel, beyond the common model."""

from msgspec import Struct


class CudaFacts(Struct, frozen=True):
    pass
