"""This module implements `smemcheck sweep`."""

import contextlib
import json
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import Any

from smemcheck.cli.grid_syntax import points_from
from smemcheck.cli.overrides import project_for
from smemcheck.cli.shared import exit_status, wants_color, write
from smemcheck.config.settings import Settings
from smemcheck.engine.judge import judge
from smemcheck.engine.policy import Policy, policy_of
from smemcheck.engine.run import Run
from smemcheck.model import occupancy
from smemcheck.model.gpus import Gpu
from smemcheck.model.kernel import Gap, Kernel
from smemcheck.model.outcome import Item, Outcome
from smemcheck.model.report import PassRow, Report
from smemcheck.report.json_format import json_report
from smemcheck.report.prose import wrapped
from smemcheck.report.summary import summary
from smemcheck.report.sweep import Footprint, Point, largest_of, largest_text, ranges_of, sweep_text
from smemcheck.report.text import text_report
from smemcheck.report.view import View

_POINTS_WORTH_A_WORKER = 16


def execute(options: Namespace) -> int:
    project = project_for(options)
    points = points_from(options.grid)
    policy = policy_of(project, with_baseline=False)
    run = Run(project)
    workers = min(run.width, -(-len(points) // _POINTS_WORTH_A_WORKER))
    run.add_factory(options.target, points, [options.block_dim] if options.block_dim else [], workers)
    with _progress(len(points)) as advance:
        run.gather(advance)
    outcomes = {_key(point): Outcome() for point in points}
    found: list[Kernel | Gap] = [*run.outcome.kernels, *run.outcome.gaps]
    for item in found:
        outcomes.get(_key(item.arguments), Outcome()).add(item)
    general = [gap.message for gap in run.outcome.gaps if gap.arguments is None]
    if len(points) == 1:
        outcomes[_key(points[0])] = run.outcome
    swept = [_point(each, outcomes[_key(each)], run.settings, policy, general) for each in points]
    ranges, largest = ranges_of(swept), largest_of(swept)
    tables = "\n\n".join([sweep_text(ranges), *([largest_text(largest)] if largest else [])])
    judged = judge(run.outcome, run.settings, policy)
    report = judged.report
    if options.format == "json":
        text = json_report(report, ranges=ranges, largest=largest)
    elif options.verbose:
        view = View(color=wants_color(options), verbose=True)
        text = f"{tables}\n\n{text_report(report, judged.kernels, judged.settings, view)}"
    else:
        used = ", ".join(sorted({f"{each.block_dim} (from {each.block_dim_origin})" for each in report.kernels}))
        lines = [tables, "", *(wrapped(f"unchecked: {message}") for message in general)]
        if used:
            lines.append(f"block_dim {used}")
        text = "\n".join([*lines, summary(report), ""])
    write(text, options.output)
    return exit_status(report, options, project)


def _key(arguments: dict[str, Any] | None) -> str:
    return json.dumps(arguments)


def _point(
    arguments: dict[str, Any], outcome: Outcome, settings: Settings, policy: Policy, general: list[str]
) -> Point:
    report = judge(outcome, settings, policy).report
    causes = [each.message for each in report.findings if each.severity == "unchecked"]
    if not outcome.kernels and not causes:  # its worker died first
        causes = general or ["it was not reached"]
    verdicts = {gpu.name: _verdict(report, gpu.name, bool(causes)) for gpu in settings.targets}
    footprints = {gpu.name: _footprint(outcome.kernels, gpu) for gpu in settings.targets if outcome.kernels}
    return Point(arguments, verdicts, " ".join(causes[0].split())[:300] if causes else "", footprints)


def _footprint(kernels: list[Kernel], gpu: Gpu) -> Footprint:
    passes = [(usage, gpu, kernel.block_dim) for kernel in kernels for _, usage in kernel.passes()]
    found = [occupancy.occupancy(*each) for each in passes]
    is_certain = not any(occupancy.in_doubt(*each) for each in passes)
    return Footprint(max(each.used for each in found), min(each.blocks for each in found), is_certain)


def _verdict(report: Report, gpu: str, is_unchecked: bool) -> str:
    faults = [each.rule for each in report.findings if each.severity == "error" and each.rule != "over-limit"]
    passes: dict[str, list[PassRow | None]] = {
        "": [row.forward for row in report.kernels],
        " (backward pass)": [row.backward for row in report.kernels],
    }
    over = [name for name, rows in passes.items() if any(each and each.gpus[gpu].fits is False for each in rows)]
    if faults or over:
        return faults[0] if faults else f"over-limit{over[0]}"
    if is_unchecked:
        return "unchecked"
    return (
        "fits" if all(each.gpus[gpu].fits_certain for rows in passes.values() for each in rows if each) else "may fit"
    )


@contextlib.contextmanager
def _progress(total: int) -> Iterator[Callable[[Item], None]]:
    """Show a bar on a terminal, a line for each tenth in a log."""
    from rich.console import Console
    from rich.progress import Progress

    done: set[str] = set()
    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("sweeping", total=total)

        def advance(item: Item) -> None:
            if isinstance(item, Kernel | Gap) and len(done) < total and _key(item.arguments) not in done:
                done.add(_key(item.arguments))
                bar.advance(task)
                if bar.disable and len(done) * 10 // total > (len(done) - 1) * 10 // total:
                    print(f"swept {len(done)} of {total}", file=sys.stderr)

        yield advance
