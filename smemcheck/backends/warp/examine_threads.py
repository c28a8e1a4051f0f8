"""Adding what a block's threads do to a kernel's model."""

import weakref
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import astuple, replace

from smemcheck.analysis.checks.record import Record
from smemcheck.analysis.launches import Seen, ThreadAnalysis
from smemcheck.backends.warp.adapter.inspection.kernels import WarpKernel, file_disables_backward
from smemcheck.backends.warp.sites import SourceLaunch
from smemcheck.backends.warp.sizes.measure import Measured
from smemcheck.model.accesses import AccessSite
from smemcheck.model.kernel import Gap, Kernel
from smemcheck.model.threads import ThreadFacts
from smemcheck.support.errors import InternalError

_ADJOINT = "its adjoint, which the backward pass runs, is not followed"


class _Prepared(NamedTuple):
    analysis: ThreadAnalysis
    parameters: list[str]
    wants_gradients: bool


class ThreadExaminer:
    def __init__(self) -> None:
        self._prepared: weakref.WeakKeyDictionary[WarpKernel, dict[int, _Prepared]] = weakref.WeakKeyDictionary()

    def remember(self, kernel: WarpKernel, block_dim: int, built: Measured, *, has_backward: bool) -> None:
        function = built.entry.function
        analysis = ThreadAnalysis(function, built.build.block_dim, built.slicer, has_backward=has_backward)
        parameters = [each.name for each in function.parameters]
        prepared = _Prepared(analysis, parameters, wants_gradients=not file_disables_backward(kernel))
        self._prepared.setdefault(kernel, {})[block_dim] = prepared

    def at_launch(self, kernel: WarpKernel, model: Kernel, values: Mapping[str, int]) -> Kernel:
        prepared = self._prepared.get(kernel, {}).get(model.block_dim or 0)
        return model if prepared is None else self._with_threads(model, prepared, [values], block_dim_known=True)

    def at_sites(
        self, kernel: WarpKernel, model: Kernel, sites: Sequence[SourceLaunch], *, block_dim_known: bool
    ) -> Kernel:
        prepared = self._prepared.get(kernel, {}).get(model.block_dim or 0)
        if prepared is None:  # it was not built
            return model
        distinct = {repr(values): values for values in (_values_at(site, prepared.parameters) for site in sites)}
        launches = list(distinct.values()) or [{}]
        return self._with_threads(model, prepared, launches, block_dim_known=block_dim_known)

    def _with_threads(
        self, model: Kernel, prepared: _Prepared, launches: Sequence[Mapping[str, int]], *, block_dim_known: bool
    ) -> Kernel:
        analysis = prepared.analysis
        try:
            seen = list(map(analysis.at_launch if block_dim_known else analysis.at_any_block_dim, launches))
        except Exception as error:
            return replace(model, gaps=(*model.gaps, Gap.of(InternalError(error))))
        merged = _merged(model, seen)
        if prepared.wants_gradients or model.backward_use == "launched":
            return merged
        return replace(merged, backward=model.backward)


def _values_at(site: SourceLaunch, parameters: list[str]) -> dict[str, int]:
    values = {parameters[at]: int(value) for at, value in site.arguments.items() if at < len(parameters)}
    values |= {f"{parameters[at]}.sliced": 1 for at in site.sliced if -len(parameters) <= at < len(parameters)}
    values["dim.tiled"] = int(site.tiled)
    if site.dim is not None:
        values["dim.rank"] = len(site.dim) + site.tiled
        values |= {f"dim[{axis}]": extent for axis, extent in enumerate(site.dim) if extent is not None}
    return values


def _merged(model: Kernel, seen: list[Seen]) -> Kernel:
    total = Record()
    for each in seen:
        total.include(each.facts, each.accesses)
    with_adjoint = sorted({span for each in seen for span in each.with_adjoint}, key=astuple)
    accesses = {
        "forward": tuple(AccessSite(span, doubt) for span, doubt in total.accesses.items()),
        "backward": tuple(AccessSite(span, _ADJOINT) for span in with_adjoint),
    }
    passes = {}
    for direction, usage in model.passes():
        facts = [fact for found_in, fact in total.facts.values() if found_in == direction]
        passes[direction] = replace(usage, threads=ThreadFacts.of(facts), accesses=accesses[direction])
    return replace(
        model,
        forward=passes["forward"],
        backward=passes.get("backward"),
        gaps=tuple(
            dict.fromkeys(
                [*model.gaps, *(replace(gap, yields_to_execution=True) for each in seen for gap in each.gaps)]
            )
        ),
        depends_on=tuple(dict.fromkeys(key for each in seen for key in each.depends_on)),
    )
