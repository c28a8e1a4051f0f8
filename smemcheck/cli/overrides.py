"""Options take the place of configured values."""

import os
from argparse import Namespace

from msgspec.structs import replace

from smemcheck.cli.shared import refuse_bad_output
from smemcheck.config.project import Cuda, Project
from smemcheck.engine import targets

_PLAIN_OPTIONS = (
    "block_dim",
    "backward",
    "compile",
    "banks",
    "probe",
    "allow_writes",
    "strict",
    "cache",
    "jobs",
    "timeout",
)


def project_for(options: Namespace) -> Project:
    project = targets.project_of(_named(options)).with_options(
        gpus=tuple(options.gpu), **{name: getattr(options, name, None) for name in _PLAIN_OPTIONS}
    )
    if getattr(options, "baseline", None):
        project = project.with_options(baseline=os.path.abspath(options.baseline))
    if hasattr(options, "nvcc"):
        project = project.with_options(cuda=_cuda(project.config.cuda, options))
    for path in filter(None, (options.output, getattr(options, "html", None))):
        refuse_bad_output(path, project)
    return project


def _named(options: Namespace) -> list[str]:
    """Return the files, folders and modules that the command is about."""
    if "program" in options:
        return list((options.module or options.program)[:1])
    return [options.target] if "target" in options else list(getattr(options, "targets", ()))


def _cuda(configured: Cuda, options: Namespace) -> Cuda:
    packed = {name: tuple(filter(None, map(str.strip, types.split(",")))) for name, types in options.arguments}
    return replace(
        configured,
        include=(*map(os.path.abspath, options.include), *configured.include),
        define=(*configured.define, *options.define),
        nvcc=options.nvcc or configured.nvcc,
        nvcc_flags=(*configured.nvcc_flags, *options.nvcc_flag),
        dynamic_bytes=configured.dynamic_bytes | dict(options.dynamic_bytes),
        arguments=configured.arguments | packed,
    )
