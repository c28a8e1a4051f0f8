"""This module holds the worker process.

It loads a toolchain once, then forks for each stage and job, so that none changes another.
"""

import gc
import os
import select
import shutil
import signal
import sys
import tempfile
import threading
from typing import IO, NoReturn

from smemcheck.backends.protocol import Job
from smemcheck.model.kernel import Gap
from smemcheck.model.source import line_span
from smemcheck.support import processes
from smemcheck.support.accounting import own_work, unaccounted
from smemcheck.support.errors import (
    CannotCheck,
    InternalError,
    TimedOut,
    UsageError,
    describe,
    describe_os_error,
    is_full_disk,
    is_own_bug,
    record,
)
from smemcheck.support.store import pin_cache_folder
from smemcheck.workers.bytecode import distrust_stale_bytecode, keep_bytecode_in_cache
from smemcheck.workers.channel import Channel
from smemcheck.workers.children import Children
from smemcheck.workers.footprint import Footprint
from smemcheck.workers.late_imports import LateImports
from smemcheck.workers.messages import (
    END_OF_OUTPUT,
    Died,
    Diverted,
    Done,
    Setup,
    Stage,
    Task,
    Workplace,
    receive_request,
)
from smemcheck.workers.protection import session
from smemcheck.workers.workplace import is_housekeeping

_FINISHED = 86  # tells a finished job from one whose code called os._exit(0)
_GUESS_S = 20  # or a quarter of the timeout, if that is more


def serve(scratch: str) -> NoReturn:
    # The checked code gets an empty standard input, and its prints go where its errors do.
    requests, replies = os.fdopen(os.dup(0), "rb", buffering=0), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    tempfile.tempdir = scratch
    del sys.argv[1:]  # a package may parse them when it is imported
    setup: Setup = receive_request(requests)
    channel = Channel(replies, setup.timeout)
    try:
        _Worker(setup, scratch, requests, channel).serve()
    except Exception as error:
        if is_full_disk(error):
            channel.send(Done(refusal=f"there is no room for temporary files in {os.path.dirname(scratch)}"))
        print(describe_os_error(error) if isinstance(error, OSError) else InternalError(error), file=sys.stderr)
    finally:
        os._exit(1)


class _Worker:
    """It is also the jobs' `Host`."""

    def __init__(self, setup: Setup, scratch: str, requests: IO[bytes], channel: Channel) -> None:
        self.settings, self.outcome = setup.settings, channel
        self._preparation, self._scratch, self._requests = setup.preparation, scratch, requests
        self._footprint, self._children = (
            Footprint(scratch, setup.settings.cache),
            Children(channel, lambda: channel.spool),
        )
        self._timeout, self._folder = setup.timeout, setup.folder
        self._started: object = None
        self._stages, self._late_imports = 0, LateImports()
        self._diverted: tuple[Diverted, ...] = ()

    def restart_clock(self) -> None:
        self.outcome.start_clock()

    def start_guess(self) -> None:
        self._note_diverted()
        self.outcome.is_guessing = True
        self.outcome.start_clock(max(_GUESS_S, self._timeout / 4))

    def serve(self) -> NoReturn:
        self._footprint.watch()
        distrust_stale_bytecode()
        gc.disable()  # importing makes no garbage, and collecting would take a fifth of the time
        with own_work():  # its modules are noted afterwards, which costs less than watching each import
            if self.settings.cache:
                pin_cache_folder()
            self._started = self._load_toolchain()
        self._footprint.end_stage()
        gc.freeze()
        gc.set_threshold(1_000_000)  # ASTs by the million, and few cycles among them
        gc.enable()
        sys.dont_write_bytecode = True
        if self.settings.cache:
            keep_bytecode_in_cache()
        while isinstance(task := receive_request(self._requests), Task):
            if any(isinstance(each, Workplace) and each.has_many_jobs for each in task.stages):
                self._late_imports.expect_all()
            if self._late_imports.load():
                self._footprint.end_stage()
            self._carry_out(task)
        if not self._stages:
            self._abandon()
        os._exit(_FINISHED)

    def _carry_out(self, task: Task) -> None:
        """It returns in the innermost stage after the job, and in each outer one when the next has been left."""
        for stage in task.stages:
            if not (folder := self._fork()):
                return
            self._stages += 1
            self._enter(stage, folder)
        if folder := self._fork():
            session.branch(folder)
            self._finish(self._run(task.job))

    def _load_toolchain(self) -> object:
        """Return what the preparation gives, or why it cannot."""
        try:
            return self._preparation.start(self)
        except CannotCheck as error:
            return error
        except Exception as error:
            if is_full_disk(error):
                raise
            if is_own_bug(error):
                return InternalError(error)
            record(error)
            return CannotCheck(f"the toolchain cannot be loaded: {describe(error)}")

    def _enter(self, stage: Stage, folder: str) -> None:
        if isinstance(stage, Workplace):
            os.chdir(self._folder)
            session.begin(folder, stage.permissions, stage.edited)
            self.outcome.adopt(folder)  # it may have forked
            self._footprint.begin_users_code(stage.edited)
            self._children.watch()
            preload = self._preparation.preload
        else:
            session.branch(folder)
            preload = stage.run
        if not isinstance(self._started, CannotCheck):
            preload(self._started)
        self.outcome.stop_clock()
        self._footprint.end_stage()
        gc.freeze()  # or each job would go through all that the stage has made, and so copy its pages

    def _run(self, job: Job) -> str:
        """Return why the job itself is wrong, or nothing."""
        if isinstance(self._started, CannotCheck):
            unaccounted("the toolchain did not load")
            self.outcome.add(Gap.of(self._started))
            return ""
        try:
            job.run(self._started, self)
            self._children.finish()
        except UsageError as error:
            return str(error)
        except TimedOut as error:
            self.outcome.add(Gap(f"the analysis timed out: {error}", job.span, "raise `--timeout`"))
        except CannotCheck as error:
            record(error)
            self.outcome.add(Gap.of(error, job.span))
        except OSError as error:
            record(error)
            self.outcome.add(Gap(f"{job.subject} could not be checked: {describe_os_error(error)}", job.span))
        except BaseException as error:  # a job reports the errors of the user's code itself
            self.outcome.add(Gap.of(InternalError(error), job.span))
        return ""

    def _finish(self, refusal: str) -> NoReturn:
        self.outcome.stop_clock()
        if not self.outcome.is_owner():  # the checked code forked, and both halves ran to its end
            os._exit(0)
        for reply in self.outcome.spool.replies():
            self.outcome.send(reply)
        self._note_diverted()
        self._late_imports.tell()
        inputs, sources = self._footprint.inputs(), self._footprint.sources()
        self.outcome.send(Done(inputs, sources, self._diverted, refusal, unstored=self._footprint.obstacle))
        os._exit(_FINISHED)

    def _note_diverted(self) -> None:
        """What guessed arguments make the code write is not worth a word."""
        if not self.outcome.is_guessing:
            self._diverted = tuple(
                Diverted(each.path, line_span(each.file, each.line) if each.line else None)
                for each in session.changes()
                if not is_housekeeping(each.path)
            )

    def _fork(self) -> str | None:
        """Fork. Return an empty folder in the new process, and None in this one once the other has ended.

        Where there is no fork, this process goes on as the new one, and the pool gives it no second job.
        """
        with own_work():
            folder = tempfile.mkdtemp(dir=self._scratch)
        if not hasattr(os, "fork"):
            if not self._stages:
                threading.Thread(target=self._abandon_when_input_ends, daemon=True).start()
        elif child := os.fork():
            self._await(child)
            session.resume()
            with own_work():
                shutil.rmtree(folder, ignore_errors=True)
            return None
        self.outcome.adopt(folder)
        return folder

    def _await(self, child: int) -> None:
        ended, tell_ended = os.pipe()

        def reap() -> None:
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            if status != _FINISHED:
                os.write(2, END_OF_OUTPUT)
                self.outcome.send(Died(status, self._stages))
            os.close(tell_ended)

        reaper = threading.Thread(target=reap)
        reaper.start()
        watch = select.poll()
        watch.register(ended, select.POLLIN)
        if not self._stages:
            watch.register(self._requests, select.POLLHUP)
        if any(descriptor != ended for descriptor, _ in watch.poll()):
            self._abandon()
        reaper.join()
        os.close(ended)

    def _abandon_when_input_ends(self) -> None:
        while self._requests.read(1):
            pass
        self._abandon()

    def _abandon(self) -> NoReturn:
        """The input has ended, so smemcheck itself was killed, and nobody else will clean up."""
        with own_work():
            processes.kill_descendants(os.getpid())
            shutil.rmtree(self._scratch, ignore_errors=True)
        if hasattr(os, "killpg"):
            os.killpg(0, signal.SIGKILL)
        os._exit(1)
