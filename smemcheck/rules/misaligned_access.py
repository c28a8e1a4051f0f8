"""This module defines the `misaligned-access` rule."""

from collections.abc import Iterator

from smemcheck.model import remedies
from smemcheck.model.diagnostics import Diagnostic, on_kernel
from smemcheck.model.execution import Misalignment
from smemcheck.model.kernel import Direction, Kernel
from smemcheck.model.source import Label
from smemcheck.model.specialization import DESCRIPTOR_ALIGN, TritonKernel
from smemcheck.model.threads import Alignment
from smemcheck.rule_support.rule import Evidence, Example, Rule
from smemcheck.rule_support.witnesses import memory_text, on_execution, thread_text
from smemcheck.rule_support.wording import named, on_threads, witness_text

EXPLANATION = """A vector, `aligned=True` or TMA access is at an address or pitch that does not allow it.

Warp stores a dense shared tile of two or more axes in 16-byte pieces, and tests only the array's address first. With
`aligned=True` it tests nothing. A piece that does not start at a multiple of 16 B ends the launch with "misaligned
address". So does a native snippet's pointer that is no multiple of its type's alignment. In Triton, a tensor
descriptor's base, its strides and each access's offset in the last dimension must be multiples of 16 B.

Start the view or the window at a multiple of 16 B, store a dense copy, or drop `aligned=True`."""

EXAMPLE = Example.edited(
    """
import warp as wp


@wp.kernel(enable_backward=False)
def kernel(src: wp.array2d(dtype=float), dst: wp.array2d(dtype=float)):
    inner = wp.tile_load(src, shape=(16, 16), offset=(1, 1), storage="shared", aligned=True)
    wp.tile_store(dst, inner)


def launch(src, dst):
    wp.launch_tiled(kernel, dim=[1], inputs=[src, dst], block_dim=128)
""",
    old=", aligned=True",
    new="",
)

_WHAT_IS_WRONG = {
    "view": "the tile starts {remainder} B past a multiple of {required} B",
    "address": "the window starts {remainder} B past a multiple of {required} B",
    "pitch": "the array's rows are {remainder:,} B apart, which is no multiple of {required} B",
    "gaps": "the array's elements are {remainder:,} B apart, and not next to each other",
}
# By the part that is misaligned: the fault, and its fix.
_DESCRIPTOR_WORDING = {
    "base": ("starts {size:,} B into its storage", "slice `{name}` at a multiple of {step} elements, or copy it"),
    "stride": ("has a stride of {size:,} B", "pad the rows of `{name}` to a multiple of {step} elements"),
    "start": ("is accessed from byte {size:,} of a row", "make the last offset a multiple of {step} elements"),
}


def _check_descriptors(evidence: Evidence) -> Iterator[Diagnostic]:
    """Give one finding for each argument and fault, however many lines and configs share it."""
    said = set()
    for kernel in evidence.kernels_of(TritonKernel):
        for found in kernel.specialization.misaligned:
            key = (kernel.span, found.argument, found.part)
            if key in said:
                continue
            said.add(key)
            step = DESCRIPTOR_ALIGN // found.element
            fault, advice = (
                text.format(size=found.size, name=found.argument, step=step) for text in _DESCRIPTOR_WORDING[found.part]
            )
            yield on_kernel(
                kernel,
                "misaligned-access",
                f"`{kernel.name}`: the descriptor of `{found.argument}` {fault}",
                direction="forward",
                labels=[Label(found.span, f"TMA needs a multiple of {DESCRIPTOR_ALIGN} B")],
                help=advice,
            )


def _check_executions(evidence: Evidence) -> Iterator[Diagnostic]:
    for kernel, direction, fault in evidence.executed(Misalignment):
        memory, required = memory_text(fault.memory), fault.required
        yield on_execution(
            kernel,
            RULE.name,
            f"{kernel.subject(direction)} moves {memory} in {required}-byte pieces that are not aligned",
            direction=direction,
            events=[(fault.event, f"{thread_text(fault.event)} starts one at byte {fault.memory.offset:,}")],
            help=f"make the offset and the pitch multiples of {required} B, or move one element at a time",
        )


def check(evidence: Evidence) -> Iterator[Diagnostic]:
    yield from _check_executions(evidence)
    yield from _check_descriptors(evidence)
    for kernel, direction, usage in evidence.passes():
        out_of_bounds = {window.site.span for window in usage.threads.out_of_bounds if window.kind == "array"}
        for alignment in usage.threads.alignments:
            yield _diagnostic(kernel, direction, alignment, is_out_of_bounds=alignment.site.span in out_of_bounds)


def _diagnostic(kernel: Kernel, direction: Direction, alignment: Alignment, *, is_out_of_bounds: bool) -> Diagnostic:
    site, required = alignment.site, alignment.required
    if alignment.kind == "pointer":
        return _on_pointer(kernel, direction, alignment)
    text = _WHAT_IS_WRONG[alignment.kind].format(remainder=alignment.remainder, required=required)
    labels = [Label(site.span, text + witness_text(alignment.witness))]
    remedy: remedies.Remedy = remedies.DropArgument(site.span, "aligned", is_out_of_bounds)
    array = named(alignment.subject, "the array")
    advice = f"drop `aligned=True`, or make the address, rows and offset of {array} multiples of {required} B"
    if alignment.kind == "view":
        remedy = remedies.DenseCopy(site.span, "t", 1)
        advice = (
            f"start {named(alignment.subject, 'the view')} at a multiple of {required} B, or store a dense copy of it"
        )
    if alignment.made_at is not None:
        labels.append(Label(alignment.made_at, "this view is dense, so Warp takes it for aligned"))
    return on_threads(
        kernel,
        RULE.name,
        f"{kernel.subject(direction)} moves {named(alignment.subject)} in {required}-byte pieces that are not aligned",
        direction=direction,
        basis=alignment.basis,
        site=site,
        labels=labels,
        help=advice,
        remedies=[remedy],
    )


def _on_pointer(kernel: Kernel, direction: Direction, alignment: Alignment) -> Diagnostic:
    site, required = alignment.site, alignment.required
    text = f"this is {alignment.remainder} B past a multiple of {required} B{witness_text(alignment.witness)}"
    return on_threads(
        kernel,
        RULE.name,
        f"{kernel.subject(direction)} accesses {named(alignment.subject)} through a pointer that is not aligned",
        direction=direction,
        basis=alignment.basis,
        site=site,
        labels=[Label(site.span, text)],
        help=f"round the offset up to a multiple of {required} B, or access it with a narrower type",
    )


RULE = Rule("misaligned-access", "error", EXPLANATION, EXAMPLE, check)
