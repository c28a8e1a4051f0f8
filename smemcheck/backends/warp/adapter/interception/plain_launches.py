"""This module sends the launches that every listener has cleared straight to Warp. That is all that a guard costs."""

import weakref
from typing import Any

from smemcheck.backends.warp.adapter import internals
from smemcheck.backends.warp.adapter.interception.dispatcher import MOST_REMEMBERED, Key, watcher
from smemcheck.backends.warp.adapter.interception.launch_values import UNREADABLE, Reader, call_reader
from smemcheck.backends.warp.adapter.interception.redirection import Passed
from smemcheck.backends.warp.adapter.internals import context

Call = dict[str, Any]  # the arguments of `wp.launch`, by name
_LATEST = "_smemcheck_latest"  # a kernel's attribute, for the code in redirection.py


class _Way:
    """This is a way to launch a kernel.

    It is plain while the module has this stamp, if what `read` finds is `known`.
    """

    __slots__ = ("adjoint", "block_dim", "default_device", "device", "known", "passed", "read", "stamp", "watcher")

    def __init__(self, call: Call, read: Reader, watcher: object) -> None:
        self.stamp, self.read, self.watcher = internals.module_stamp(call["kernel"].module), read, watcher
        self.block_dim, self.adjoint, self.device = call["block_dim"], call["adjoint"], _device_of(call)
        self.default_device = context.runtime.default_device
        self.passed: Any = ...
        self.known: set[object] = set()


class PlainLaunches:
    def __init__(self, passed: Passed) -> None:
        self._passed = passed
        self._ways: dict[Key, _Way] = {}
        self._marked: weakref.WeakSet[Any] = weakref.WeakSet()

    def key_of(self, call: Call) -> Key | None:
        """Return None where Warp is not started yet, or the call is odd."""
        kernel = call["kernel"]
        try:
            device = _device_of(call) or context.runtime.default_device
            where = device if isinstance(device, str) else id(device)
            key: Key = (id(kernel), call["block_dim"], self._passed.block_dim, where, call["adjoint"])
            if kernel.is_generic:  # what picks the overload, found more cheaply than Warp does it
                # `len` refuses an iterator, which would be used up.
                key += (len(call["inputs"]) + len(call["outputs"]),)
                for each in (*call["inputs"], *call["outputs"]):
                    key += (type(each), getattr(each, "dtype", None), getattr(each, "ndim", None))
            hash(key)
        except (AttributeError, TypeError):
            return None
        return key

    def holds(self, call: Call) -> bool:
        way = self._ways.get(self.key_of(call) or ())
        if way is None or way.stamp is not internals.module_stamp(call["kernel"].module):
            return False
        if call["record_cmd"] or context.runtime.tape is not None:
            return False
        try:
            if self._read(way.read, call) not in way.known:
                return False
        except UNREADABLE:
            return False
        self._make_latest(way, call)
        return True

    def add(self, key: Key, call: Call, concrete: Any, depends_on: tuple[str, ...]) -> None:
        kernel = call["kernel"]
        try:
            read = call_reader(concrete, depends_on, call)
            values = self._read(read, call)
            hash(values)
        except UNREADABLE:
            return  # such a launch takes the slow path each time
        way = self._ways.get(key)
        is_usable = way and way.stamp is internals.module_stamp(kernel.module) and way.read is read
        if way is None or not is_usable or len(way.known) >= MOST_REMEMBERED:
            way = self._ways[key] = _Way(call, read, watcher(self._ways, key, kernel))
        way.known.add(values)
        self._make_latest(way, call)

    def clear(self) -> None:
        for way in list(self._ways.values()):
            way.stamp = None  # an analysis in another thread may put a kernel's attributes back
        self._ways.clear()
        while self._marked:
            vars(self._marked.pop()).pop(_LATEST, None)

    def _read(self, read: Reader, call: Call) -> object:
        return read(call["dim"], call["inputs"], call["outputs"])

    def _make_latest(self, way: _Way, call: Call) -> None:
        kernel = call["kernel"]
        if not kernel.is_generic:
            way.device, way.default_device = _device_of(call), context.runtime.default_device
            way.passed = self._passed.block_dim
            self._marked.add(kernel)
            setattr(kernel, _LATEST, way)


def _device_of(call: Call) -> Any:
    """Return the device as the caller names it, which may be None."""
    return call["device"] if call["stream"] is None else call["stream"].device
