"""This module holds the Warp back end's work for worker processes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from smemcheck.backends.protocol import Host, Job, Preload, Preparation
from smemcheck.backends.warp.discovery.work import ProbeWork, Work, most_variants
from smemcheck.model.relocation import relocated
from smemcheck.model.source import Span

if TYPE_CHECKING:
    from smemcheck.backends.warp.discovery.session import Session


class StartWarp(Preparation, frozen=True):
    block_dim: int | None  # from the options

    def start(self, host: Host) -> "Session":
        from smemcheck.backends.warp.discovery.session import Session

        return Session(host, block_dim=self.block_dim)


class ImportPackage(Preload, frozen=True):
    root: str
    package: str

    def run(self, started: "Session") -> None:
        started.preload(self.root, self.package)


class WarpJob(Job, frozen=True):
    work: Work
    block_dim: int | None  # from the options

    @property
    def span(self) -> Span:
        return Span(self.work.module.file, 0)

    def without_places(self) -> tuple[Job, tuple[Span, ...]]:
        work, places = self.work, []

        def taken(span: Span) -> Span:
            places.append(span)
            return Span(span.file, 0)

        lines = [*work.by_line]
        work = relocated(replace(work, by_line=dict(enumerate(work.by_line.values()))), taken)
        if isinstance(work, ProbeWork):
            lines += [line for probe in work.probes for line in probe.lines]
            probes = (
                replace(each, lines=(0,) * len(each.lines), length=most_variants(each.length)) for each in work.probes
            )
            work = replace(work, probes=tuple(probes))
        return replace(self, work=work), (*places, *(Span(work.module.file, line) for line in lines))

    def preparation(self, pending: Sequence[Job]) -> Preparation:
        return StartWarp(self.block_dim)

    def preloads(self, pending: Sequence[Job]) -> tuple[Preload, ...]:
        """Return the packages around its file that another job would import too."""
        root, parts = self.work.module.root, self.work.module.name.split(".")
        others = [job.work.module for job in pending if isinstance(job, WarpJob) and job is not self]
        packages = [".".join(parts[:depth]) for depth in range(1, len(parts))]
        return tuple(
            ImportPackage(root, package)
            for package in packages
            if any(other.root == root and other.name.startswith(f"{package}.") for other in others)
        )

    def run(self, started: "Session", host: Host) -> None:
        started.run(self.work)
