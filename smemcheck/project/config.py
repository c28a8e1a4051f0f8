"""`[tool.smemcheck]` in pyproject.toml."""

import os
import re
import shlex
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from smemcheck.core.errors import UsageError, suggestion
from smemcheck.core.gpus import Gpu, find_gpu, find_gpus
from smemcheck.core.settings import CompileMode, CudaSettings, Settings
from smemcheck.core.source import shown_path

Bytes = Annotated[int, Meta(ge=0)]
Count = Annotated[int, Meta(ge=1)]
BlockDim = Annotated[int, Meta(ge=1, le=1024)]
LONGEST_TIMEOUT = 1_000_000


class _Table(Struct, frozen=True, forbid_unknown_fields=True, rename="kebab"):
    pass


class Factory(_Table, frozen=True):
    call: str
    arguments: dict[str, Any] = {}
    block_dim: BlockDim | tuple[BlockDim, ...] = ()

    @property
    def block_dims(self) -> tuple[int, ...]:
        return (self.block_dim,) if isinstance(self.block_dim, int) else self.block_dim


class CustomGpu(_Table, frozen=True):
    like: str
    limit: Count | None = None
    per_sm: Count | None = None


class Cuda(_Table, frozen=True):
    scan: bool = False
    include: tuple[str, ...] = ()
    define: tuple[str, ...] = ()
    nvcc: str | None = None
    nvcc_flags: tuple[str, ...] = ()
    dynamic_bytes: dict[str, Bytes] = {}
    arguments: dict[str, tuple[str, ...]] = {}


class Config(_Table, frozen=True):
    targets: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    gpus: tuple[str, ...] = ()
    custom_gpus: dict[str, CustomGpu] = {}
    scripts: tuple[str, ...] = ()
    factories: tuple[Factory, ...] = ()
    block_dim: BlockDim | None = None
    backward: bool = True
    compile: CompileMode = "auto"
    strict: bool = False
    cache: bool = True
    jobs: Count | None = None
    timeout: Annotated[float, Meta(gt=0, le=LONGEST_TIMEOUT)] | None = None
    budget: Bytes | None = None
    budgets: dict[str, Bytes] = {}
    baseline: str | None = None
    cuda: Cuda = Cuda()


class Project(Struct, frozen=True):
    """A configuration, with the folder that its paths start from."""

    root: str
    config: Config = Config()
    optional_cuda_names: tuple[str, ...] = ()

    def path(self, relative: str) -> str:
        return os.path.normpath(os.path.join(self.root, relative))

    def with_options(self, **options: Any) -> "Project":
        """Options that were given take the place of configured ones."""
        given = {name: value for name, value in options.items() if value not in (None, [], ())}
        return replace(self, config=replace(self.config, **given))

    def custom_gpus(self) -> list[Gpu]:
        found = []
        for name, custom in self.config.custom_gpus.items():
            like = find_gpu(custom.like)
            limit = custom.limit or like.limit
            per_sm = custom.per_sm or max(like.per_sm, limit + like.reserved)
            found.append(replace(like, name=name, limit=limit, per_sm=per_sm, products=()))
        return found

    def settings(self) -> Settings:
        config, cuda = self.config, self.config.cuda
        include = tuple(map(self.path, cuda.include))
        toolchain = CudaSettings(
            include,
            cuda.define,
            cuda.nvcc,
            cuda.nvcc_flags,
            cuda.dynamic_bytes,
            cuda.arguments,
            self.optional_cuda_names,
        )
        gpus = find_gpus(config.gpus, self.custom_gpus())
        return Settings(gpus, config.backward, config.compile, config.cache, toolchain)


def load_project(start: str) -> Project:
    """The nearest pyproject.toml with a `[tool.smemcheck]` table, from `start` up to the repository's root."""
    folder = os.path.abspath(start)
    while True:
        path = os.path.join(folder, "pyproject.toml")
        if os.path.isfile(path) and (config := _read(path)) is not None:
            return Project(folder, config, (*config.cuda.dynamic_bytes, *config.cuda.arguments))
        if os.path.exists(os.path.join(folder, ".git")) or folder == os.path.dirname(folder):
            return Project(os.path.abspath(start))
        folder = os.path.dirname(folder)


def _read(path: str) -> Config | None:
    import tomllib

    try:
        with open(path, encoding="utf-8-sig") as stream:
            tools = tomllib.loads(stream.read()).get("tool")
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"cannot read {shown_path(path)}: {error}") from None
    if not isinstance(tools, dict) or "smemcheck" not in tools:
        return None
    try:
        config = msgspec.convert(tools["smemcheck"], Config)
        for script in config.scripts:
            if not shlex.split(script):
                raise ValueError("`scripts` has an empty entry")
    except ValueError as error:
        raise UsageError(f"{shown_path(path)}: {_explained(str(error), tools['smemcheck'])}") from None
    return config


def _explained(message: str, table: Any) -> str:
    problem, _, place = message.partition(" - at `$")
    place = place.rstrip("`")
    if "[...]" in place:  # the validator does not say which entry of a table
        entries = table
        for name in place.partition("[")[0].split(".")[1:]:
            entries = entries[name]
        place = place.replace("[...]", f".<one of {', '.join(entries)}>")
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem):
        known = [key for kind in (Config, Factory, CustomGpu, Cuda) for key in kind.__struct_encode_fields__]
        return f"unknown key `{unknown[1]}` in `tool.smemcheck{place}`.{suggestion(unknown[1], known)}"
    return f"`tool.smemcheck{place}` is wrong: {problem}"
