"""What the Triton back end knows about a launch, beyond the common model."""

from msgspec import Struct


class TritonFacts(Struct, frozen=True):
    pass
