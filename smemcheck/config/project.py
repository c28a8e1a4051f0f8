"""This module reads `[tool.smemcheck]` in pyproject.toml."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from smemcheck.config.settings import CompileMode, CudaSettings, Settings
from smemcheck.model.gpus import Gpu, find_gpu, find_gpus
from smemcheck.model.kernel import LARGEST_BLOCK
from smemcheck.support.commands import split_command
from smemcheck.support.errors import UsageError, suggestion
from smemcheck.support.paths import is_installed, shown_path

Bytes = Annotated[int, Meta(ge=0)]
Count = Annotated[int, Meta(ge=1)]
BlockDim = Annotated[int, Meta(ge=1, le=LARGEST_BLOCK)]
Level = Literal["error", "warning", "ignore"]
PROJECT_FILE = "pyproject.toml"
DEFAULT_TIMEOUT = 120.0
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
    tests: tuple[str, ...] = ()
    factories: tuple[Factory, ...] = ()
    probe: bool = True
    allow_writes: bool = False
    block_dim: BlockDim | None = None
    backward: bool = True
    compile: CompileMode = "auto"
    banks: bool = False
    strict: bool = False
    severity: dict[str, Level] = {}
    cache: bool = True
    jobs: Count | None = None
    timeout: Annotated[float, Meta(gt=0, le=LONGEST_TIMEOUT)] | None = None
    budget: Bytes | None = None
    budgets: dict[str, Bytes] = {}
    baseline: str | None = None
    cuda: Cuda = Cuda()


class Project(Struct, frozen=True):
    """This is a configuration, with the folder that its paths start from."""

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

    def settings(self, whole: bool = False) -> Settings:
        """In a run of the `whole` project, every kernel that the configuration names must exist."""
        config, cuda = self.config, self.config.cuda
        include = tuple(map(self.path, cuda.include))
        toolchain = CudaSettings(
            include=include,
            define=cuda.define,
            nvcc=cuda.nvcc,
            nvcc_flags=cuda.nvcc_flags,
            dynamic_bytes=cuda.dynamic_bytes,
            arguments=cuda.arguments,
            optional_names=() if whole else self.optional_cuda_names,
        )
        gpus = find_gpus(config.gpus, self.custom_gpus())
        return Settings(
            gpus=gpus,
            backward=config.backward,
            compile=config.compile,
            banks=config.banks,
            cache=config.cache,
            allow_writes=config.allow_writes,
            block_seconds=(config.timeout or DEFAULT_TIMEOUT) / 4,
            cuda=toolchain,
        )


def repository_root(start: str) -> str | None:
    folder = Path(start)
    return next((str(each) for each in (folder, *folder.parents) if (each / ".git").exists()), None)


def load_project(start: str) -> Project:
    """Return the nearest pyproject.toml with a `[tool.smemcheck]` table, from `start` up to the repository's root."""
    for path in _project_files(start):
        if (config := _read(path)) is not None:
            return Project(os.path.dirname(path), config, (*config.cuda.dynamic_bytes, *config.cuda.arguments))
    return Project(os.path.abspath(start))


def owners_of(paths: Iterable[str]) -> set[str | None]:
    """Return the roots of the configured projects that hold them, and None for a path that is in none."""
    chains = {() if is_installed(path) else tuple(_project_files(path)) for path in set(paths)}
    return set(map(_first_configured, chains))


def _first_configured(project_files: Iterable[str]) -> str | None:
    """A configuration counts even if it is wrong."""
    for path in project_files:
        try:
            is_configured = _read(path) is not None
        except UsageError:  # which is no concern of ours in a template, say
            is_configured = os.access(path, os.R_OK) and b"tool.smemcheck" in Path(path).read_bytes()
        if is_configured:
            return os.path.dirname(path)
    return None


def _project_files(start: str) -> Iterator[str]:
    first = Path(os.path.abspath(start))
    for folder in (first, *first.parents):
        if os.path.isfile(folder / PROJECT_FILE):
            yield str(folder / PROJECT_FILE)
        if os.path.exists(folder / ".git"):
            return


def _read(path: str) -> Config | None:
    import tomllib

    try:
        text = Path(path).read_text(encoding="utf-8-sig")
        document = tomllib.loads(text)
    except UnicodeDecodeError:
        raise UsageError(f"cannot read {shown_path(path)}: it is not UTF-8, as TOML must be") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"cannot read {shown_path(path)}: {error}{_quoted_line(text, str(error))}") from None
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"cannot read {shown_path(path)}: {error}") from None
    tools = document.get("tool")
    _refuse_misspelt_table(document, path)
    if not isinstance(tools, dict) or "smemcheck" not in tools:
        return None
    try:
        config = msgspec.convert(tools["smemcheck"], Config)
        for script in config.scripts:
            if not split_command(script):
                raise ValueError("`scripts` has an empty entry")
        if not all(map(str.strip, config.tests)):
            raise ValueError("`tests` has an empty entry")
    except ValueError as error:
        raise UsageError(f"{shown_path(path)}: {_explained(str(error), tools['smemcheck'])}") from None
    return _with_plain_paths(config)


def _refuse_misspelt_table(document: dict[str, Any], path: str) -> None:
    """Other tools' tables are none of our business, but one that is nearly ours would be skipped in silence."""
    inner = [f"{name}.{key}" for name, table in document.items() if isinstance(table, dict) for key in table]
    for name in (*document, *inner):
        if name != "tool.smemcheck" and re.fullmatch(r"(tools?\.)?smem[-_ ]?check", name, re.IGNORECASE):
            spelled = f'"{name}"' if name in document and "." in name else name
            raise UsageError(f"{shown_path(path)}: the table `[{spelled}]` is not read; write `[tool.smemcheck]`")


def _quoted_line(text: str, message: str) -> str:
    """Quote the line with escapes, since the cause is often a character that looks like another."""
    found = re.search(r"at line (\d+)", message)
    return ": " + ascii(text.split("\n")[int(found[1]) - 1][:100]) if found else ""


def _with_plain_paths(config: Config) -> Config:
    r"""`./lib/old` and `lib\old` mean `lib/old`, on every system."""

    def plain(path: str) -> str:
        return path.replace("\\", "/").removeprefix("./") or "."

    return replace(
        config,
        targets=tuple(map(plain, config.targets)),
        exclude=tuple(map(plain, config.exclude)),
        factories=tuple(replace(each, call=plain(each.call)) for each in config.factories),
        budgets={plain(pattern): size for pattern, size in config.budgets.items()},
        baseline=config.baseline and plain(config.baseline),
    )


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
    if place == ".compile":
        problem += f"; it must be one of {', '.join(get_args(CompileMode))}"
    if place.startswith(".severity"):
        problem += f"; give each rule one of {', '.join(get_args(Level))}"
    return f"`tool.smemcheck{place}` is wrong: {problem}"
