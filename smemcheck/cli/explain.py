"""`smemcheck explain`."""

import os
from argparse import Namespace
from typing import Any

from smemcheck.cli.grid_syntax import points_from
from smemcheck.cli.shared import exit_status, project_for, wants_color, write
from smemcheck.core import fit, memory_map
from smemcheck.core.model import Kernel, Pass
from smemcheck.core.peak import live_peak
from smemcheck.core.settings import Settings
from smemcheck.core.source import shown_path
from smemcheck.project.runner import Run, policy_of
from smemcheck.report.explain import explain_text
from smemcheck.report.findings_text import findings_text
from smemcheck.report.html import html_page
from smemcheck.report.json_format import json_report
from smemcheck.report.text import summary


def execute(options: Namespace) -> int:
    project = project_for(options)
    run = Run(project)
    if options.grid:
        run.add_factory(options.target, points_from(options.grid), [options.block_dim] if options.block_dim else [])
    else:
        run.add_targets([options.target], os.getcwd())
    report, kernels, settings, _ = run.finish(policy_of(project, with_baseline=False))
    shown = [kernel for kernel in kernels if kernel.takes_memory] or kernels
    if options.html and shown:
        write(html_page(shown, report.findings, settings), options.html)
    if options.format == "json":
        text = json_report(report, maps=[_map(kernel, settings) for kernel in kernels])
    else:
        text = "".join(explain_text(kernel, settings) for kernel in shown)
        text += findings_text(report.findings, wants_color(options)) + summary(report) + "\n"
    write(text, options.output)
    return exit_status(report, options, project)


def _map(kernel: Kernel, settings: Settings) -> dict[str, Any]:
    def of_pass(usage: Pass) -> dict[str, Any]:
        rooms = [memory_map.occupancy(usage, gpu) for gpu in fit.targets_of(kernel, settings) if not gpu.is_cpu]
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
    return {"forward": of_pass(kernel.forward), "backward": backward, "rewrites": rewrites}
