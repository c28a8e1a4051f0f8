"""This module holds what is sent to worker processes, and what comes back."""

import pickle
import struct
from typing import IO, Any, NamedTuple

import msgspec
from msgspec import Struct

from smemcheck.backends.protocol import Job, Preload, Preparation
from smemcheck.config.settings import Settings
from smemcheck.model.kernel import Gap, Kernel
from smemcheck.model.outcome import AnyKernel, Item
from smemcheck.model.source import Label, Span
from smemcheck.support.accounting import Body
from smemcheck.support.text import encodable
from smemcheck.workers.protection.permissions import Permissions

END_OF_OUTPUT = b"\0"  # printed after the last words of a job that died
_HEADER = struct.Struct("<I")


class Setup(Struct, frozen=True):
    """This is what a worker does once, before any of the user's code."""

    settings: Settings
    path: tuple[str, ...]
    timeout: float
    folder: str = "."  # the current one for the user's code
    preparation: Preparation = Preparation()


class Workplace(Struct, frozen=True):
    """This holds the files as one run's jobs are to see them."""

    run: int  # no two runs share what they have imported
    permissions: Permissions | None  # None where writes are allowed
    edited: dict[str, bytes]
    has_many_jobs: bool


Stage = Workplace | Preload  # a worker forks for each, and the fork stays for later jobs


class Task(Struct, frozen=True):
    stages: tuple[Stage, ...]
    job: Job


class Leave(Struct):
    """End the innermost stage."""


class Found(Struct, tag=True):
    kernel: AnyKernel | None = None
    gap: Gap | None = None
    note: Label | None = None

    @classmethod
    def of(cls, item: Item) -> "Found":
        if isinstance(item, Kernel):
            return cls(kernel=item)
        return cls(gap=item) if isinstance(item, Gap) else cls(note=item)


class Deadline(Struct, tag=True):
    """The worker is to be killed if it has not finished in this time."""

    seconds: float
    compiling: bool = False
    guessing: bool = False


class Inputs(Struct):
    """This is all that a job's result can depend on."""

    files: tuple[bytes, ...]  # packed answers, for each stage and for the job
    variables: tuple[bytes, ...]  # the names of the environment variables that it read
    whole_environment: bool
    bodies: tuple[Body, ...] = ()  # the device functions that it read, but for its replays
    replays: bytes = b"\x90"  # a packed list, since only an edit needs it


class Diverted(Struct, frozen=True):
    path: str
    span: Span | None  # None for native code and other programs


class Done(Struct, tag=True):
    inputs: Inputs | None = None  # None if they cannot all be accounted for
    sources: tuple[str, ...] = ()  # the project's own files that it imported
    diverted: tuple[Diverted, ...] = ()
    refusal: str = ""  # the job itself is wrong
    unstored: str = ""  # why there are no inputs, where the user can do something about it


class Died(Struct, tag=True):
    status: int
    stages_left: int


Request = Setup | Task | Leave
Reply = Found | Deadline | Done | Died


class Activity(NamedTuple):
    done: int  # jobs, with those that the cache answered
    total: int
    running: tuple[Job, ...]
    compiling: int  # how many of those wait for a compiler


def send_request(stream: IO[bytes], request: Request) -> None:
    """Send it pickled, so that the worker loads only the back end whose job it is."""
    _write(stream, pickle.dumps(request))


def receive_request(stream: IO[bytes]) -> Any:
    """Return None when the stream has ended."""
    data = _read(stream)
    return pickle.loads(data) if data else None


def send_reply(stream: IO[bytes], reply: Reply) -> None:
    """Send plain data only, since it comes from a process that runs the user's code."""
    try:
        data = msgspec.msgpack.encode(reply)
    except UnicodeEncodeError:
        data = msgspec.msgpack.encode(encodable(msgspec.to_builtins(reply, builtin_types=[bytes])))
    _write(stream, data)


def receive_reply(stream: IO[bytes]) -> Reply | None:
    data = _read(stream)
    reply: Reply | None = msgspec.msgpack.decode(data, type=Reply) if data else None
    return reply


def _write(stream: IO[bytes], data: bytes) -> None:
    stream.write(_HEADER.pack(len(data)) + data)
    stream.flush()


def _read(stream: IO[bytes]) -> bytes:
    header = _exactly(stream, _HEADER.size)
    return _exactly(stream, *_HEADER.unpack(header)) if header else b""


def _exactly(stream: IO[bytes], size: int) -> bytes:
    """A worker's forks share their input, so it has no buffer, and a read may come back short."""
    data = bytearray()
    while len(data) < size:
        if not (part := stream.read(size - len(data))):
            return b""
        data += part
    return bytes(data)
