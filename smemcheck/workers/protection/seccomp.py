"""With seccomp's user notification, chosen system calls of a process wait until another process answers them."""

import ctypes
import os
import re
import struct
import sys
from collections.abc import Iterable, Mapping
from errno import ENAMETOOLONG, ENOSYS
from typing import NamedTuple


class Architecture(NamedTuple):
    audit_code: int
    seccomp_call: int


ARCHITECTURES = {"x86_64": Architecture(0xC000003E, 317), "aarch64": Architecture(0xC00000B7, 277)}

_FIRST_KERNEL = [5, 9]  # that can hand a descriptor to the waiting process
_SET_NO_NEW_PRIVILEGES, _SET_FILTER = 38, 1
_NEW_LISTENER, _IGNORE_SIGNALS_ONCE_RECEIVED = 1 << 3, 1 << 5  # the second from Linux 5.19
_RECEIVE, _SEND, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40182103
_CONTINUE = 1
_NOTIFICATION, _RESPONSE, _DESCRIPTOR = struct.Struct("=QIIiIQ6Q"), struct.Struct("=QqiI"), struct.Struct("=QIIII")
_LONGEST_PATH = 4096

# Classic BPF, over `struct seccomp_data`.
_INSTRUCTION = struct.Struct("=HBBI")
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16
_ALLOW, _NOTIFY, _NO_SUCH_CALL = 0x7FFF0000, 0x7FC00000, 0x00050000 | ENOSYS


class Condition(NamedTuple):
    """By the bits of the argument at `position`, a call is held if it has one of `always`, or none of `unless`."""

    position: int
    always: int
    unless: int


def is_supported() -> bool:
    if sys.platform != "linux" or os.uname().machine not in ARCHITECTURES:
        return False
    return [int(part) for part in re.findall(r"\d+", os.uname().release)[:2]] >= _FIRST_KERNEL


def forgo_new_privileges() -> None:
    """Linux asks this of a process that restricts itself."""
    ctypes.CDLL(None).prctl(*map(ctypes.c_long, (_SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0)))


def hold_calls(held: Mapping[int, Condition | None], missing: Iterable[int]) -> int | None:
    """Filter this thread and all that it starts, for good. Calls are given by number; `missing` ones fail.

    The result is the descriptor that receives the held calls, or None if Linux refuses the filter.
    """
    architecture = ARCHITECTURES[os.uname().machine]
    steps = [(_LOAD, 0, 0, _ARCHITECTURE_AT), (_IF_EQUAL, 1, 0, architecture.audit_code)]
    steps += [(_RETURN, 0, 0, _NO_SUCH_CALL), (_LOAD, 0, 0, _NUMBER_AT)]
    for number in missing:
        steps += [(_IF_EQUAL, 0, 1, number), (_RETURN, 0, 0, _NO_SUCH_CALL)]
    for number, condition in held.items():
        verdict = [(_RETURN, 0, 0, _NOTIFY)]
        if condition is not None:
            load = (_LOAD, 0, 0, _ARGUMENTS_AT + 8 * condition.position)
            tests = [(_IF_ANY_BIT, 1, 0, condition.always), (_IF_ANY_BIT, 1, 0, condition.unless)]
            verdict = [load, *tests, *verdict, (_RETURN, 0, 0, _ALLOW)]
        steps += [(_IF_EQUAL, 0, len(verdict), number), *verdict]
    steps.append((_RETURN, 0, 0, _ALLOW))
    code = ctypes.create_string_buffer(b"".join(_INSTRUCTION.pack(*step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    forgo_new_privileges()
    for flags in (_NEW_LISTENER | _IGNORE_SIGNALS_ONCE_RECEIVED, _NEW_LISTENER):
        if (listener := system_call(architecture.seccomp_call, _SET_FILTER, flags, program)) >= 0:
            return listener
    return None


def system_call(*arguments: int | bytes) -> int:
    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    return int(ctypes.CDLL(None).syscall(*words))


class HeldCall:
    """This is the next system call that waits on `listener`. Each method raises OSError if the caller has gone."""

    def __init__(self, listener: int) -> None:
        self._listener = listener
        data = bytearray(_NOTIFICATION.size)
        self._control(_RECEIVE, data)
        self._id, self.thread, _, self.number, _, _, *self.arguments = _NOTIFICATION.unpack(data)

    def text_at(self, address: int) -> str:
        with open(f"/proc/{self.thread}/mem", "rb", buffering=0) as memory:
            text, end, _ = os.pread(memory.fileno(), _LONGEST_PATH, address).partition(b"\0")
        if not end:
            raise OSError(ENAMETOOLONG, os.strerror(ENAMETOOLONG))
        return os.fsdecode(text)

    def let_through(self) -> None:
        self._control(_SEND, bytearray(_RESPONSE.pack(self._id, 0, 0, _CONTINUE)))

    def answer(self, result: int = 0, *, error: int = 0) -> None:
        self._control(_SEND, bytearray(_RESPONSE.pack(self._id, result, -error, 0)))

    def hand_over(self, descriptor: int, flags: int) -> int:
        """Give the caller a duplicate of `descriptor`, and return its number there."""
        return self._control(_ADD_DESCRIPTOR, bytearray(_DESCRIPTOR.pack(self._id, 0, descriptor, 0, flags)))

    def _control(self, request: int, data: bytearray) -> int:
        import fcntl  # Windows has none

        return int(fcntl.ioctl(self._listener, request, data))
