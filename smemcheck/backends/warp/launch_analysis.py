"""This module adds to a kernel's model what the threads of a launch do."""

import re
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import astuple, replace

from smemcheck.analysis.domain import aliases
from smemcheck.analysis.launches import LaunchResult, ThreadAnalysis
from smemcheck.analysis.record import Record
from smemcheck.backends.warp.cpu_blocks import with_one_thread
from smemcheck.backends.warp.sites import SourceLaunch
from smemcheck.model import variables
from smemcheck.model.accesses import AccessSite
from smemcheck.model.kernel import Gap, Kernel
from smemcheck.model.source import Span
from smemcheck.model.threads import OtherBlock, ThreadFacts
from smemcheck.support.errors import InternalError

Values = Mapping[str, int]


class SizedKernel(NamedTuple):
    """This is a kernel at one block_dim, before any launch is known."""

    model: Kernel
    threads: ThreadAnalysis | None = None  # None for one that was not built
    wants_gradients: bool = True
    cpu_threads: Callable[[], ThreadAnalysis | None] = lambda: None  # where the CPU has another block
    targets_cpu: bool = False

    def with_backward(self, *, is_launched: bool) -> "SizedKernel":
        model = replace(self.model, backward_use="launched" if is_launched else "unused")
        threads = self.threads.differentiated if self.threads and is_launched and model.backward else self.threads
        return self._replace(model=model, threads=threads)

    def as_probe(self) -> "SizedKernel":
        return self._replace(threads=self.threads and self.threads.as_probe())

    def at_launch(self, values: Values, *, is_on_cpu: bool = False) -> Kernel:
        on_device = ChainMap({"device.cpu": 1}, values) if is_on_cpu else values  # type: ignore[arg-type]
        return self._at([(on_device, None)], ThreadAnalysis.at_launch)

    def at_sites(self, sites: Sequence[SourceLaunch], *, block_dim_known: bool) -> Kernel:
        """Go by what the source says of its launches. That may be nothing."""
        model = self.model
        if not block_dim_known and model.forward.requested is None:
            return replace(model, gaps=tuple(_advised(gap, model.block_dim) for gap in model.gaps))
        parameters = [each.name for each in self.threads.kernel.parameters] if self.threads else []
        distinct = {repr(values := values_at(site, parameters)): (values, site.span) for site in reversed(sites)}
        analyze = ThreadAnalysis.at_site if block_dim_known else ThreadAnalysis.at_any_block_dim
        return self._at(list(reversed(distinct.values())) or [({}, None)], analyze)

    def _at(
        self, launches: Sequence[tuple[Values, Span | None]], analyze: Callable[[ThreadAnalysis, Values], LaunchResult]
    ) -> Kernel:
        model, threads = self.model, self.threads
        if threads is None:
            return model
        try:
            seen = [_launched_at(self._with_cpu(analyze(threads, values), values), span) for values, span in launches]
            seen.append(threads.at_every_launch)
        except Exception as error:
            return replace(model, gaps=(*model.gaps, Gap.of(InternalError(error))))
        merged = replace(_merged(model, seen), cooperates=any(threads.cooperates(values) for values, _ in launches))
        if self.wants_gradients or model.backward_use == "launched":
            return merged
        return replace(merged, backward=model.backward)

    def _with_cpu(self, seen: LaunchResult, values: Values) -> LaunchResult:
        is_on_cpu = (self.targets_cpu or values.get("device.cpu")) and "dim.tiled" in values
        threads = self.cpu_threads() if is_on_cpu and self.threads and self.threads.cooperates(values) else None
        return with_one_thread(seen, threads, values) if threads else seen


def _launched_at(seen: LaunchResult, span: Span | None) -> LaunchResult:
    """Where a kernel and a launch do not go together, the launch may be the one to mend."""
    facts = {
        key: (direction, replace(fact, launched_at=span) if isinstance(fact, OtherBlock) else fact)
        for key, (direction, fact) in seen.facts.items()
    }
    return seen._replace(facts=facts)


def _advised(gap: Gap, assumed: int | None) -> Gap:
    """Warp's refusal can be the fault of an assumed block_dim only if its words hold that number."""
    if gap.help or not re.search(rf"(?<![:\w/-]){assumed}\b", gap.message):
        return gap
    return replace(gap, help=f"if it is launched with another block_dim than {assumed}, give that one")


def values_at(site: SourceLaunch, parameters: list[str]) -> dict[str, int]:
    values = {parameters[at]: int(value) for at, value in site.arguments.items() if at < len(parameters)}
    values |= {f"{parameters[at]}.sliced": 1 for at in site.sliced if -len(parameters) <= at < len(parameters)}
    for at, name in enumerate(parameters):
        values |= {f"{name}.shape[{axis}]": n for axis, n in enumerate(site.shapes.get(at, ())) if n is not None}
        values |= {f"{name}.requires_grad": int(site.gradients[at])} if at in site.gradients else {}
        values |= {f"{name}.pinned": 1} if site.pinned is None or at in site.pinned else {}
    values |= {"dim.tiled": int(site.tiled), "dim.follows_block": int(site.tiled and not site.is_by_hand)}
    values[aliases.ALIASES] = aliases.encoded({at: first for at, first in site.repeats.items() if at < len(parameters)})
    values["device.cpu"] = int(site.is_on_cpu)
    if site.dim is not None:
        values["dim.rank"] = len(site.dim) + site.tiled
        extents = (*site.dim, site.block_dim) if site.is_by_hand else site.dim
        values |= {f"dim[{axis}]": extent for axis, extent in enumerate(extents) if extent is not None}
    return values


def _merged(model: Kernel, seen: list[LaunchResult]) -> Kernel:
    total = Record()
    for each in seen:
        total.include(each.facts, each.accesses)
    # A doubt sorts after none, and so stands.
    in_backward = sorted((s for each in seen for s in each.with_adjoint), key=lambda s: (astuple(s.span), s.doubt))
    accesses = {
        "forward": tuple(AccessSite(span, doubt) for span, doubt in total.accesses.items()),
        "backward": () if model.backward_use == "unused" else tuple({site.span: site for site in in_backward}.values()),
    }
    passes = {}
    for direction, usage in model.passes():
        facts = [fact for found_in, fact in total.facts.values() if found_in == direction]
        passes[direction] = replace(usage, threads=ThreadFacts.of(facts), accesses=accesses[direction])
    unknowns = [unknown for each in seen for unknown in each.unknowns]
    gaps = [Gap(each.reason, each.span, each.help, yields_to_execution=True) for each in unknowns]
    return replace(
        model,
        forward=replace(
            passes["forward"], variables=variables.merged(found for each in seen for found in each.variables)
        ),
        backward=passes.get("backward"),
        gaps=tuple(dict.fromkeys([*model.gaps, *gaps])),
        depends_on=tuple(dict.fromkeys(key for each in seen for key in each.depends_on)),
    )
