"""The part of `misaligned-access` that is about tensor descriptors."""

from collections.abc import Iterator

from smemcheck.model.diagnostics import Diagnostic, on_kernel
from smemcheck.model.source import Label
from smemcheck.model.specialization import DESCRIPTOR_ALIGN
from smemcheck.rule_support.rule import Evidence

# By the part that is misaligned: the fault, and its fix.
_WORDING = {
    "base": ("starts {size:,} B into its storage", "slice `{name}` at a multiple of {step} elements, or copy it"),
    "stride": ("has a stride of {size:,} B", "pad the rows of `{name}` to a multiple of {step} elements"),
    "start": ("is accessed from byte {size:,} of a row", "make the last offset a multiple of {step} elements"),
}


def check_descriptors(evidence: Evidence) -> Iterator[Diagnostic]:
    """One finding for each argument and fault, however many lines and configs share it."""
    said = set()
    for kernel in evidence.kernels:
        if kernel.specialization is None:
            continue
        for found in kernel.specialization.misaligned:
            key = (kernel.span, found.argument, found.part)
            if key in said:
                continue
            said.add(key)
            step = DESCRIPTOR_ALIGN // found.element
            fault, advice = (
                text.format(size=found.size, name=found.argument, step=step) for text in _WORDING[found.part]
            )
            yield on_kernel(
                kernel,
                "misaligned-access",
                f"`{kernel.name}`: the descriptor of `{found.argument}` {fault}",
                direction="forward",
                labels=[Label(found.span, f"TMA needs a multiple of {DESCRIPTOR_ALIGN} B")],
                help=advice,
            )
