"""This module diverts the writes that Python does not make: those of native code and of other programs, on Linux.

The process forks. The child goes on, with each system call that changes a file held until the parent has answered it.
The supervisor is the parent since Linux commonly lets a process read only the memory of its descendants.
"""

import contextlib
import os
import select
import signal
import socket
import struct
import sys
from collections.abc import Callable
from typing import NoReturn

from smemcheck.support import accounting
from smemcheck.support.errors import InternalError
from smemcheck.workers.protection import seccomp, system_calls
from smemcheck.workers.protection.permissions import Permissions

_PIDFD_OPEN = 434  # on every architecture; conda's builds of Python lack `os.pidfd_open`


def start(permissions: Permissions, choose_shadow: Callable[[], None]) -> bool:
    """Tell whether the process is supervised from here on. It may return in a fork, whose parent ends when it does.

    The supervisor calls `choose_shadow` before each answer.
    """
    if not (hasattr(os, "fork") and seccomp.is_supported()):
        return False
    parents_end, childs_end = socket.socketpair()
    if child := os.fork():
        childs_end.close()
        _supervise(child, parents_end, permissions, choose_shadow)
    parents_end.close()
    with childs_end:
        if not childs_end.recv(1):
            return False
        held = {number: system_calls.condition_of(call) for number, call in system_calls.by_number().items()}
        if (listener := seccomp.hold_calls(held, system_calls.UNSUPPORTED)) is None:
            return False
        # Not `socket.send_fds`, which may import a module: nobody answers an `open` before this has arrived.
        childs_end.sendmsg([b"+"], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", listener))])
        os.close(listener)
    return True


def _supervise(
    child: int, line: socket.socket, permissions: Permissions, choose_shadow: Callable[[], None]
) -> NoReturn:
    status = 1
    try:
        accounting.ledger, accounting.this_thread.is_own_work = accounting.Ledger(), False
        listeners: list[int] = []
        with line, contextlib.suppress(OSError):
            if (ended := seccomp.system_call(_PIDFD_OPEN, child, 0)) < 0:
                raise OSError("Linux refuses to watch the child")
            open(f"/proc/{child}/mem", "rb").close()  # a filter cannot be taken off again, so try this first
            line.send(b"+")
            listeners = socket.recv_fds(line, 1, 1)[1]
        for listener in listeners:
            _answer_until(ended, listener, permissions, choose_shadow)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status < 0:
            with contextlib.suppress(OSError):  # SIGKILL has no handler
                signal.signal(-status, signal.SIG_DFL)
            signal.raise_signal(-status)
    except Exception as error:
        with accounting.own_work():  # the view may be what failed
            print(InternalError(error), file=sys.stderr)
    finally:
        os._exit(status)


def _answer_until(ended: int, listener: int, permissions: Permissions, choose_shadow: Callable[[], None]) -> None:
    calls, watch = system_calls.by_number(), select.poll()
    for descriptor in (ended, listener):
        watch.register(descriptor, select.POLLIN)
    while watch.poll() == [(listener, select.POLLIN)]:
        with contextlib.suppress(OSError):  # the caller was killed or interrupted
            held = seccomp.HeldCall(listener)
            choose_shadow()
            system_calls.serve(held, calls[held.number], permissions)
