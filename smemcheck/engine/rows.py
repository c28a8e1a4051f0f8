"""This module holds the report's row for each kernel."""

import functools
from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from smemcheck.config.settings import Settings
from smemcheck.model import fit
from smemcheck.model.diagnostics import Diagnostic
from smemcheck.model.gpus import Gpu
from smemcheck.model.identity import instance
from smemcheck.model.kernel import Kernel, Pass, Static
from smemcheck.model.report import LAUNCHED_HERE, Banks, GpuFit, KernelRow, PassRow, Place
from smemcheck.model.source import Label
from smemcheck.model.specialization import TritonKernel
from smemcheck.support.paths import shown_path


def one_for_launch_sites(kernels: Sequence[Kernel], diagnostics: Sequence[Diagnostic]) -> list[Kernel]:
    """A kernel that the source launches with several block_dims is checked at each, and listed at the worst."""
    faults = Counter(id(each.kernel) for each in diagnostics)

    def weight(kernel: Kernel) -> tuple[int, int, int]:
        return faults[id(kernel)], max(usage.dynamic for _, usage in kernel.passes()), kernel.block_dim or 0

    groups: dict[object, list[Kernel]] = {}
    for index, kernel in enumerate(kernels):
        key: object = instance(kernel) if kernel.block_dim_origin in ("launch site", "--block-dim") else index
        # Two instances can look alike. The second at one block_dim is another kernel.
        if any(each.block_dim == kernel.block_dim for each in groups.get(key, ())):
            key = index
        groups.setdefault(key, []).append(kernel)
    listed = []
    for group in groups.values():
        worst = max(group, key=weight)
        others = tuple(sorted(each.block_dim or 0 for each in group if each is not worst))
        listed.append(replace(worst, other_block_dims=others))
    return listed


def rows_of(kernels: Sequence[Kernel], settings: Settings) -> Iterator[KernelRow]:
    """A specialisation comes once for each launch that adds a fact about it, and has one row."""
    seen: set[object] = set()
    for kernel in kernels:
        key = (instance(kernel), kernel.forward.requested, kernel.only_gpus)
        if not isinstance(kernel, TritonKernel) or key not in seen:
            seen.add(key)
            yield _row(kernel, settings)


def _row(kernel: Kernel, settings: Settings) -> KernelRow:
    targets = settings.targets_of(kernel)
    return KernelRow(
        name=kernel.name,
        file=shown_path(kernel.span.file),
        line=kernel.span.line,
        backend=kernel.backend,
        block_dim=kernel.block_dim,
        arguments=kernel.arguments,
        forward=_pass_row(kernel.forward, targets, kernel.probed),
        backward=_pass_row(kernel.backward, targets, kernel.probed) if kernel.backward else None,
        qualified_name=kernel.qualified_name or kernel.name,
        overload=kernel.overload or None,
        block_dim_origin=kernel.block_dim_origin or None,
        other_block_dims=kernel.other_block_dims,
        launch=Place.of(Label(kernel.launch, LAUNCHED_HERE)) if kernel.launch else None,
        probed=kernel.probed,
    )


def _pass_row(usage: Pass, targets: list[Gpu], is_guessed: bool) -> PassRow:
    if usage.static_by_gpu:
        fits = {gpu.name: _fit(usage, gpu) for gpu in targets}
    else:
        figures = (usage.requested, usage.needed, usage.cpu_needed, usage.static, usage.lifts_static_cap)
        fits = dict(_fits_by_figures(*figures, tuple(targets)))
    if is_guessed:
        fits = {name: replace(each, fits_certain=False) for name, each in fits.items()}
    count = usage.banks
    banks = Banks(count.wavefronts, count.ideal, count.gpu, count.assumptions) if count else None
    return PassRow(usage.requested, usage.needed, usage.needed_exact, fits, banks)


@functools.lru_cache
def _fits_by_figures(
    requested: int | None,
    needed: int | None,
    on_cpu: int | None,
    static: Static,
    lifts_cap: bool,
    gpus: tuple[Gpu, ...],
) -> dict[str, GpuFit]:
    """Thousands of a project's kernels take no memory, and so have the same figures."""
    usage = Pass(requested, needed, static=static, lifts_static_cap=lifts_cap, cpu_needed=on_cpu)
    return {gpu.name: _fit(usage, gpu) for gpu in gpus}


def _fit(usage: Pass, gpu: Gpu) -> GpuFit:
    figures = [usage.cpu_needed] if gpu.is_cpu else [usage.requested, usage.needed]
    if all(figure is None for figure in figures):
        return GpuFit(static=None, static_exact=False, limit=gpu.limit, fits=None, fits_certain=False)
    fits = fit.fits(usage, gpu)
    return GpuFit(
        static=fit.bytes_on(usage, gpu)[1],
        static_exact=gpu.is_cpu or usage.static_on(gpu.name).exact,
        limit=gpu.limit,
        fits=fits,
        fits_certain=not fits or (usage.requested is not None and not fit.in_doubt(usage, gpu)),
    )
