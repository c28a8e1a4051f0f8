"""This module holds what the rules on threads share: how grave a fact is, and how its place and its witness are put."""

from collections.abc import Iterable

from smemcheck.model.diagnostics import Diagnostic, Severity, on_kernel
from smemcheck.model.kernel import Direction, Kernel
from smemcheck.model.remedies import Remedy
from smemcheck.model.source import Label
from smemcheck.model.threads import Basis, Site, Witness

_CAVEATS = {
    "assumed-launch": " (if the last index of `wp.tid()` is the thread, which the source does not show)",
    "guessed-sizes": " (at these guessed sizes, which neither its callers nor an assertion rule out)",
}


def shape_text(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))


def named(subject: str, otherwise: str = "a tile") -> str:
    return f"`{subject}`" if subject else otherwise


def operation_text(site: Site) -> str:
    name = site.operation
    if name.endswith("()") or (site.is_native and name.startswith(("__", "bar"))):
        return f"`{name}`"
    if name == "tile_extract":
        return "this read of an element"
    if name == "assign" or (name.startswith("tile_") and name.split("_")[1] in ("add", "sub", "bit")):
        return "this assignment"
    return f"`wp.{name}`" if "tile" in name else "this operation on tiles"


def has_scatters(kernel: Kernel) -> bool:
    """Tell whether its Warp has `tile_scatter_masked` and `tile_scatter_add`."""
    return not kernel.toolchain.startswith(("Warp 1.10.", "Warp 1.11.", "Warp 1.12."))


def witness_text(witness: Witness) -> str:
    """Return a text that is empty or starts with a space."""
    parts = []
    if witness.thread is not None:
        parts.append(f"in thread {witness.thread}")
    if witness.block is not None:
        parts.append(f"in block {witness.block:,}")
    if witness.iteration is not None:
        parts.append(f"on iteration {witness.iteration + 1:,} of the loop")
    return f" {', '.join(parts)}" if parts else ""


def _given_text(given: Iterable[tuple[str, int]]) -> str:
    values = [f"{name} = {value:,}" for name, value in given]
    return f" when {' and '.join(values)}" if values else ""


def on_threads(
    kernel: Kernel,
    rule: str,
    message: str,
    *,
    direction: Direction,
    basis: Basis,
    site: Site,
    labels: Iterable[Label],
    help: str,
    remedies: Iterable[Remedy] = (),
    at_most: Severity = "error",
) -> Diagnostic:
    """An error has a witness. What needs particular data, or rests on a guess at the launch, is a warning."""
    # Warp makes an adjoint unasked, and few of those that would hang are ever run.
    if direction == "backward" and kernel.backward_use == "unknown":
        at_most = "warning"
    return on_kernel(
        kernel,
        rule,
        message + _given_text(site.given) + " on the CPU" * site.is_on_cpu + _CAVEATS.get(basis, ""),
        direction=direction,
        labels=[*labels, *site.calls],
        help=f"{help}; on the CPU a block is one thread, whatever its block_dim" if site.is_on_cpu else help,
        remedies=() if site.is_on_cpu else remedies,
        severity=at_most if basis == "witness" else "warning",
    )
