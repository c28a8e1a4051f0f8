"""This module implements `smemcheck explain`."""

from argparse import Namespace
from typing import Any

from smemcheck.cli.grid_syntax import points_from
from smemcheck.cli.overrides import project_for
from smemcheck.cli.progress import status_line
from smemcheck.cli.shared import exit_status, wants_color, write
from smemcheck.config.settings import Settings
from smemcheck.engine import explaining
from smemcheck.engine.judge import Judged
from smemcheck.engine.savings import measured_rewrites
from smemcheck.model import memory_map, occupancy
from smemcheck.model.gpus import Gpu
from smemcheck.model.kernel import Pass
from smemcheck.model.peak import live_peak
from smemcheck.model.report import Place
from smemcheck.model.source import Label
from smemcheck.report.explain import Explained, doubts, explain_text
from smemcheck.report.html import html_page
from smemcheck.report.json_format import json_report
from smemcheck.report.summary import summary
from smemcheck.report.text import finding_sections
from smemcheck.report.view import View
from smemcheck.support.paths import shown_path
from smemcheck.workers.pool import Pool


def execute(options: Namespace) -> int:
    project = project_for(options)
    with status_line() as status, Pool() as pool:
        judged = _analyse(explaining.Explainer(project, status, pool), options)
        quick = explaining.Explainer(project.with_options(compile="never", banks=False), status, pool)
        rewrites = measured_rewrites(judged.kernels, judged, lambda: _analyse(quick, options))
    report, settings = judged.report, judged.settings
    explained = list(map(Explained, judged.kernels, rewrites))
    shown = [each for each in explained if each.kernel.takes_memory] or explained
    if options.html and shown:
        write(html_page(shown, report.findings, settings), options.html)
    if options.format == "json":
        text = json_report(report, maps=[_map(each, settings) for each in explained])
    else:
        text = "".join(explain_text(each, settings) for each in shown)
        view = View(color=wants_color(options), verbose=options.verbose)
        text += "\n\n".join([*finding_sections(report.findings, view), summary(report)]) + "\n"
    write(text, options.output)
    return exit_status(report, options, project)


def _analyse(explainer: explaining.Explainer, options: Namespace) -> Judged:
    if options.grid:
        return explainer.of_factory(options.target, points_from(options.grid), options.block_dim)
    return explainer.of_target(options.target, options.block_dim)


def _occupancy(usage: Pass, gpu: Gpu, block_dim: int | None) -> dict[str, Any]:
    found, is_certain = occupancy.occupancy(usage, gpu, block_dim), not occupancy.in_doubt(usage, gpu, block_dim)
    return {
        "blocks_per_sm": found.blocks,
        "blocks_certain": is_certain,
        "registers": found.registers,
        "blocks_allowed_by": found.allowed,
        "limited_by": found.limits if is_certain else [],
        "shed_for_one_more": found.shed if is_certain else None,
    }


def _map(explained: Explained, settings: Settings) -> dict[str, Any]:
    kernel = explained.kernel

    def of_pass(usage: Pass) -> dict[str, Any]:
        gpus = [gpu for gpu in settings.targets_of(kernel) if not gpu.is_cpu]
        return {
            "buffers": [
                {"function": frame.name, "file": shown_path(each.span.file), "line": each.span.line, "name": each.name}
                | {"kind": each.kind, "shape": each.shape, "dtype": each.dtype, "bytes": each.size}
                | {"reason": memory_map.reason(each)}
                for frame in usage.frames
                for each in frame.buffers
            ],
            "bank_lines": [
                {"file": shown_path(each.span.file), "line": each.span.line, "tile": each.tile and each.tile.name}
                | {"wavefronts": each.wavefronts, "ideal": each.ideal}
                for each in (usage.banks.lines if usage.banks else ())
            ],
            "chain": [frame.name for frame in usage.peak_frames()],
            "live": live_peak(usage.frames) if usage.frames else None,
            "gpus": {gpu.name: _occupancy(usage, gpu, kernel.block_dim) for gpu in gpus},
        }

    rewrites = [
        {
            "kind": each.kind,
            "file": shown_path(each.span.file),
            "line": each.span.line,
            "saves": each.saves,
            "text": each.text,
        }
        for each in explained.rewrites
    ]
    backward = of_pass(kernel.backward) if kernel.backward else None
    unproved = [Place.of(Label(site.span, site.doubt)) for site in doubts(kernel)]
    return {"forward": of_pass(kernel.forward), "backward": backward, "rewrites": rewrites, "doubts": unproved}
