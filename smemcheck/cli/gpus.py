"""This module implements `smemcheck gpus`."""

import json
from argparse import Namespace

import msgspec

from smemcheck.cli.overrides import project_for
from smemcheck.cli.shared import write
from smemcheck.model.gpus import CPU, KNOWN
from smemcheck.report.tables import table


def execute(options: Namespace) -> int:
    project = project_for(options)
    gpus = project.settings().gpus if options.gpu else (*KNOWN, *project.custom_gpus(), CPU)
    if options.format == "json":
        text = json.dumps({"schema": 1, "gpus": msgspec.to_builtins(gpus)}, indent=2)
    else:
        headings = ("name", "limit per block (B)", "per SM (B)", "blocks per SM", "products")
        rows = [
            (gpu.name, gpu.limit, "-", "-", "Warp's tile arena")
            if gpu.is_cpu
            else (gpu.name, gpu.limit, gpu.per_sm, gpu.max_blocks, ", ".join(gpu.products))
            for gpu in gpus
        ]
        text = table(headings, rows)
    write(text + "\n", options.output)
    return 0
