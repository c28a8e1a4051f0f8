"""This module implements `smemcheck explain`."""

from argparse import Namespace
from typing import Any

from smemcheck.cli.grid_syntax import points_from
from smemcheck.cli.overrides import project_for
from smemcheck.cli.progress import status_line
from smemcheck.cli.shared import exit_status, wants_color, write
from smemcheck.config.project import Project
from smemcheck.config.settings import Settings
from smemcheck.engine import explaining
from smemcheck.engine.judge import Judged
from smemcheck.model import memory_map
from smemcheck.model.kernel import Kernel, Pass
from smemcheck.model.peak import live_peak
from smemcheck.model.report import Place
from smemcheck.model.source import Label
from smemcheck.report.explain import doubts, explain_text
from smemcheck.report.html import html_page
from smemcheck.report.json_format import json_report
from smemcheck.report.summary import summary
from smemcheck.report.text import finding_sections
from smemcheck.report.view import View
from smemcheck.support.paths import shown_path


def execute(options: Namespace) -> int:
    project = project_for(options)
    judged = _analyse(project, options)
    report, kernels, settings = judged.report, judged.kernels, judged.settings
    shown = [kernel for kernel in kernels if kernel.takes_memory] or kernels
    if options.html and shown:
        write(html_page(shown, report.findings, settings), options.html)
    if options.format == "json":
        text = json_report(report, maps=[_map(kernel, settings) for kernel in kernels])
    else:
        text = "".join(explain_text(kernel, settings) for kernel in shown)
        view = View(color=wants_color(options), verbose=options.verbose)
        text += "\n\n".join([*finding_sections(report.findings, view), summary(report)]) + "\n"
    write(text, options.output)
    return exit_status(report, options, project)


def _analyse(project: Project, options: Namespace) -> Judged:
    with status_line() as status:
        if options.grid:
            return explaining.of_factory(project, options.target, points_from(options.grid), options.block_dim, status)
        return explaining.of_target(project, options.target, options.block_dim, status)


def _map(kernel: Kernel, settings: Settings) -> dict[str, Any]:
    def of_pass(usage: Pass) -> dict[str, Any]:
        rooms = [memory_map.occupancy(usage, gpu) for gpu in settings.targets_of(kernel) if not gpu.is_cpu]
        return {
            "buffers": [
                {"function": frame.name, "file": shown_path(each.span.file), "line": each.span.line, "name": each.name}
                | {"kind": each.kind, "shape": each.shape, "dtype": each.dtype, "bytes": each.size}
                | {"reason": memory_map.reason(each)}
                for frame in usage.frames
                for each in frame.buffers
            ],
            "chain": [frame.name for frame in usage.peak_frames()],
            "live": live_peak(usage.frames) if usage.frames else None,
            "gpus": {each.gpu.name: {"blocks_per_sm": each.blocks, "shed_for_one_more": each.shed} for each in rooms},
        }

    rewrites = [
        {
            "kind": each.kind,
            "file": shown_path(each.span.file),
            "line": each.span.line,
            "saves": each.saves,
            "text": each.text,
        }
        for each in memory_map.rewrites(kernel)
    ]
    backward = of_pass(kernel.backward) if kernel.backward else None
    unproved = [Place.of(Label(site.span, site.doubt)) for site in doubts(kernel)]
    return {"forward": of_pass(kernel.forward), "backward": backward, "rewrites": rewrites, "doubts": unproved}
