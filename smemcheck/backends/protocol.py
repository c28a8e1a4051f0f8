"""This module holds what the engine asks of a back end. Nothing above this package names one."""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from msgspec import Struct

from smemcheck.backends.guarding import Referee
from smemcheck.config.project import Project
from smemcheck.config.settings import Settings
from smemcheck.model.gpus import Gpu
from smemcheck.model.kernel import Definition, Kernel
from smemcheck.model.outcome import Outcome
from smemcheck.model.source import Span
from smemcheck.support.accounting import Body

Verdict = Callable[[Kernel, Settings], None]  # stops a launch by raising
Guard = Callable[[], AbstractContextManager[None]]  # can be entered many times, and remembers what it has checked


class Target(NamedTuple):
    file: str
    kernel: str | None = None  # from `file.py:kernel`
    named: bool = False  # by the user, and not found in a folder


class FactoryCalls(NamedTuple):
    call: str  # as the user wrote it
    file: str
    points: tuple[dict[str, Any], ...]  # the arguments of each call
    block_dims: tuple[int, ...]


class Request(NamedTuple):
    """This is the part of a run that is one back end's own."""

    project: Project
    settings: Settings
    search_path: Sequence[str]
    targets: Sequence[Target]
    factories: Sequence[FactoryCalls]
    width: int  # how many processes may work at once
    project_files: Callable[[], Sequence[str]] = list  # all of them, of which the targets may be a part


class LiveKernel(NamedTuple):
    """This is a kernel object that a library call hands over, with what the caller says of its launch."""

    kernel: Any
    block_dim: int | None = None
    inputs: Sequence[Any] | None = None
    dim: tuple[int, ...] | None = None  # as it is passed to the launch
    tiled: bool = True  # whether that launch adds an axis of `block_dim` threads


class Replay(Struct, frozen=True):
    """This is one launch of a dry run, as its back end can analyse it again without the program."""

    definition: Span
    launch: Span | None
    bodies: tuple[Body, ...]  # the device functions that its analysis read
    recipe: bytes  # empty where only the program can make the launch


class Host(Protocol):
    """This is what a worker process offers to a job."""

    @property
    def settings(self) -> Settings: ...

    @property
    def outcome(self) -> Outcome: ...

    def restart_clock(self) -> None:
        """Give the next step the whole of `--timeout`."""

    def start_guess(self) -> None:
        """Give a step with guessed arguments a short clock. If the job dies or hangs from here on, that is no gap."""


class ExecutingDevice(Protocol):
    """This is the stand-in GPU of `sanitize`."""

    def finish(self) -> None:
        """Execute and judge all that has been launched."""

    def forget(self) -> None:
        """Judge each launch again, though its like was let through before."""


class Preparation(Struct, frozen=True, tag=True):
    """This is what a worker does once, for all the jobs that ask for an equal preparation."""

    def start(self, host: Host) -> Any:
        """Load the toolchain. Each job is given the result."""

    def preload(self, started: Any) -> None:
        """Run the user's code that all these jobs begin with. What it reads counts as read by each of them."""


class Preload(Struct, frozen=True, tag=True):
    """This is the user's code that several jobs begin with. A worker runs it once, and forks for each of them."""

    def run(self, started: Any) -> None:
        raise NotImplementedError


class Job(Struct, frozen=True, tag=True):
    """This is work that runs the user's code, and so gets a process of its own. Its fields key its cached result."""

    @property
    def subject(self) -> str:
        """Return what to call it in a message."""
        return "the file"

    @property
    def span(self) -> Span | None:
        return None

    def preparation(self, pending: "Sequence[Job]") -> Preparation:
        """`pending` are all the jobs that are about to run, this one among them."""
        return Preparation()

    def preloads(self, pending: "Sequence[Job]") -> tuple[Preload, ...]:
        """Return the preloads, outermost first. What they read counts as read by this job."""
        return ()

    def without_places(self) -> "tuple[Job, tuple[Span, ...]]":
        """Return what is the same wherever its lines move, and then the lines that it is to work on."""
        return self, ()

    def replaying(self, replays: Sequence[Replay]) -> "Job | None":
        """Return a job that analyses just these of its launches."""
        return None

    def run(self, started: Any, host: Host) -> None:
        raise NotImplementedError


class Survey:
    """This is one back end's work on one run."""

    def jobs(self, outcome: Outcome) -> list[Job]:
        """Return the work for worker processes. What can be told without them goes to `outcome`."""
        return []

    def check(self, outcome: Outcome) -> None:
        """Do the work that runs none of the user's code, and so needs no worker."""

    def definitions(self, imported: Iterable[str]) -> list[Definition]:
        """Return the kernels that the targets define, and the files that dry runs have `imported`."""
        return []

    def backward_switch(self, kernel: Kernel) -> Span | None:
        """Return where some file of the project switches the kernel's backward pass off."""
        return None


class Backend:
    """Importing one is cheap: it loads its toolchain only when it is asked to work."""

    name = ""
    kinds_of_file = ""  # in words, for a message
    hint = ""  # for a run that found no kernel

    def owns(self, file: str) -> bool:
        return False

    def scanned_suffixes(self, project: Project) -> tuple[str, ...]:
        """Return the suffixes of the files that a folder scan picks up."""
        return ()

    def installed_version(self) -> str:
        """Return a text that changes when cached results of this back end's jobs go stale."""
        return ""

    def survey(self, request: Request) -> Survey:
        return Survey()

    def dry_run(self, gpu: Gpu, settings: Settings, outcome: Outcome) -> AbstractContextManager[object]:
        """Inside, the program sees `gpu`, and its launches are checked. With `settings.executes`, they may also run."""
        return contextlib.nullcontext()

    def replay(self, replays: Sequence[Replay], settings: Settings, outcome: Outcome) -> None:
        """Inside a dry run, analyse launches that an earlier one made. Raise where that is not sure to be the same."""

    def sanitize(
        self, gpu: Gpu, settings: Settings, referee: Referee
    ) -> AbstractContextManager[ExecutingDevice] | None:
        """Inside, the process sees `gpu`, and each launch is executed and handed to `referee`. None if it cannot be."""
        return None

    def analyze(self, live: LiveKernel, settings: Settings, outcome: Outcome) -> bool:
        """Tell whether the kernel is this back end's. If so, its facts go to `outcome`."""
        return False

    def guard(self, settings: Settings, referee: Referee, *, lazily: bool) -> Guard:
        """Hand each new launch to `referee`. `lazily` waits for the program to import the back end's library."""
        return contextlib.nullcontext
