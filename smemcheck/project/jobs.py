"""What is sent to worker processes, and what comes back."""

import struct
from typing import IO, Any

import msgspec
from msgspec import Struct

from smemcheck.core.model import Gap, Kernel
from smemcheck.core.settings import Settings
from smemcheck.core.source import Label


class Setup(Struct, frozen=True):
    """What a worker does once, before it forks for each job."""

    settings: Settings
    path: tuple[str, ...]
    timeout: float
    block_dim: int | None = None
    imports_warp: bool = True
    many_jobs: bool = False
    package: tuple[str, str] | None = None  # the folder and name of one that all its jobs would import first


class ImportJob(Struct, frozen=True, tag=True):
    file: str
    root: str
    module: str
    only: tuple[str, ...] = ()
    # Constant block_dims from launch sites, with 0 for a run-time value.
    by_line: dict[int, tuple[int, ...]] = {}
    by_name: dict[str, tuple[int, ...]] = {}
    in_file: tuple[int, ...] = ()  # those of all the file's launches, commonest first


class FactoryJob(Struct, frozen=True, tag=True):
    call: str
    file: str
    root: str
    module: str
    points: tuple[dict[str, Any], ...]
    block_dims: tuple[int, ...] = ()
    by_line: dict[int, tuple[int, ...]] = {}


class RunJob(Struct, frozen=True, tag=True):
    command: tuple[str, ...]
    folder: str
    gpu: str


Job = ImportJob | FactoryJob | RunJob


class Found(Struct, tag=True):
    kernel: Kernel | None = None
    gap: Gap | None = None
    note: Label | None = None


class Deadline(Struct, tag=True):
    """The worker is to be killed if it has not finished in this time."""

    seconds: float


class Done(Struct, tag=True):
    files: dict[str, str] | None = None  # fingerprints of all that the job read; None if one changed under it
    sources: tuple[str, ...] = ()  # the project's own files that it imported
    variables: tuple[str, ...] = ()  # the environment variables that it read
    refusal: str = ""  # the job itself is wrong
    status: int | None = None  # of a job that died


Message = Found | Deadline | Done


def send(stream: IO[bytes], value: Struct) -> None:
    data = msgspec.msgpack.encode(value)
    stream.write(struct.pack("<I", len(data)) + data)
    stream.flush()


def receive(stream: IO[bytes], kind: Any) -> Any:
    """The next value, or None when the stream has ended."""
    header = stream.read(4)
    size = struct.unpack("<I", header)[0] if len(header) == 4 else 0
    data = stream.read(size)
    return msgspec.msgpack.decode(data, type=kind) if size and len(data) == size else None
