"""Seeing every launch before it happens, for the guard and the dry run."""

import contextlib
import sys
import threading
import weakref
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from smemcheck.backends.warp import internals, redirection
from smemcheck.backends.warp.internals import context
from smemcheck.backends.warp.redirection import Key
from smemcheck.core.patching import Patches

Use = Literal["forward", "taped", "adjoint"]


class Launch(NamedTuple):
    kernel: Any  # concrete
    block_dim: int | None  # as the caller passed it; None where Warp has already replaced it for the CPU
    device: Any
    use: Use


# Launches that need no second look while their module keeps its stamp.
Cleared = dict[Key, tuple[object, object]]


def _clear(cleared: Cleared, key: Key, kernel: Any, lives_as_long_as: Any = None) -> None:
    """The key holds an id, so the entry goes with its object. Nothing is kept alive."""
    watcher = weakref.ref(lives_as_long_as or kernel, lambda _: cleared.pop(key, None))
    cleared[key] = (internals.module_stamp(kernel.module), watcher)


class Listener:
    executes = True
    has_seen_a_launch = False

    def __init__(self) -> None:
        self.cleared: Cleared = {}

    def see(self, launch: Launch) -> None:
        raise NotImplementedError


class _Hub:
    """Warp's launch functions are replaced while anyone listens, in any thread, and put back after the last."""

    def __init__(self) -> None:
        self.executes = True
        self._listeners: list[Listener] = []
        self._hearing: list[Listener] = []
        self._plain: Cleared = {}  # cleared by all who hear, and with nothing more to do than launch
        self._patches = Patches()
        self._lock = threading.RLock()
        self._passed = redirection.Passed()
        self._block_dims: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()  # of kernels and commands

    def update(self, listener: Listener, *, joins: bool) -> None:
        with self._lock:
            if joins and not self._listeners:
                self._install()
            (self._listeners.append if joins else self._listeners.remove)(listener)
            # A dry run launches nothing, so the guards around it have nothing to stop. The innermost hears first.
            dry = [index for index, each in enumerate(self._listeners) if not each.executes]
            self._hearing, self.executes = self._listeners[dry[-1] if dry else 0 :][::-1], not dry
            self._plain.clear()
            if not self._listeners:
                self._patches.close()

    def _install(self) -> None:
        with Patches() as patches:
            redirection.watch_launches(patches, self._passed, self._plain, self._slowly)
            patches.wrap(context.Launch, "launch", self._command_entry)
            self._patches.enter_context(patches.pop_all())

    def _slowly(self, original: Any, key: Key, call: dict[str, Any]) -> Any:
        named, hearing = call["kernel"], self._hearing
        if not isinstance(named, internals.Kernel):
            return original(**call)  # Warp says what is wrong with the call
        context.init()
        caller = sys._getframe(2)
        tape = context.runtime.tape if call["record_tape"] else None
        launch = self._describe(call, tape, from_tape=caller.f_globals.get("__name__", "").endswith(".tape"))
        first_time = self._tell(launch, named, (*key, launch.use) if key else ())
        if not self.executes:
            result = _pretend(launch, call, tape)
        else:
            # A first launch builds its module, which no other thread's analysis may overlap.
            with internals.front_end_lock if first_time else contextlib.nullcontext():
                result = original(**call)
            if key and launch.use != "taped" and not call["record_cmd"] and hearing is self._hearing:
                _clear(self._plain, key, named)
        if launch.block_dim is not None and (tape or result):
            self._block_dims[result or launch.kernel] = launch.block_dim
        recorded = tape.launches[-1] if tape and tape.launches else None
        if isinstance(recorded, list) and recorded[-1].get("caller", {}).get("file") == __file__:
            code = caller.f_code
            recorded[-1]["caller"] = {"file": code.co_filename, "lineno": caller.f_lineno, "func": code.co_name}
        return result

    def _describe(self, call: dict[str, Any], tape: Any, from_tape: bool) -> Launch:
        device = call["stream"].device if call["stream"] else context.runtime.get_device(call["device"])
        kernel = internals.overload_for(call["kernel"], [*call["inputs"], *call["outputs"]])
        passed = self._passed.block_dim or call["block_dim"]
        block_dim = int(passed) if passed and passed > 0 else internals.DEFAULT_BLOCK_DIM
        use: Use = "adjoint" if call["adjoint"] else "taped" if tape else "forward"
        replaced = from_tape and device.is_cpu and block_dim == 1
        return Launch(kernel, self._block_dims.get(kernel) if replaced else block_dim, device, use)

    def _tell(self, launch: Launch, named: Any, key: Key) -> bool:
        told = False
        for listener in self._hearing:
            if listener.cleared.get(key, (None,))[0] is not internals.module_stamp(named.module):
                with internals.front_end_lock:
                    listener.see(launch)
                told = listener.has_seen_a_launch = True
                if key:
                    _clear(listener.cleared, key, named)
        return told

    def _command_entry(self, original: Any) -> Any:
        def launch(command: Any, *arguments: Any, **keywords: Any) -> Any:
            key: Key = (id(command),)
            if key not in self._plain:
                block_dim = self._block_dims.get(command, command.block_dim)
                replaced = command.device.is_cpu and block_dim == 1 and command not in self._block_dims
                use: Use = "adjoint" if command.adjoint else "forward"
                seen = Launch(command.kernel, None if replaced else block_dim, command.device, use)
                self._tell(seen, command.kernel, (id(command.kernel), seen.block_dim, id(command.device), use))
                _clear(self._plain, key, command.kernel, command)
            return original(command, *arguments, **keywords) if self.executes else None

        return launch


def _pretend(launch: Launch, call: dict[str, Any], tape: Any) -> Any:
    """Do a launch's bookkeeping and none of its work."""
    kernel, inputs, outputs = launch.kernel, call["inputs"], call["outputs"]
    if (given := len(inputs) + len(outputs)) != len(kernel.adj.args):
        raise RuntimeError(f"kernel '{kernel.key}' takes {len(kernel.adj.args)} arguments, and the launch has {given}")
    block_dim = launch.block_dim or internals.DEFAULT_BLOCK_DIM
    if call["record_cmd"]:
        return context.Launch(kernel, launch.device, block_dim=block_dim, adjoint=launch.use == "adjoint")
    if tape:
        tape.record_launch(kernel, call["dim"], call["max_blocks"], inputs, outputs, launch.device, block_dim)
    return None


_hub = _Hub()


def nothing_executes() -> bool:
    return not _hub.executes


@contextlib.contextmanager
def listening(listener: Listener) -> Iterator[None]:
    _hub.update(listener, joins=True)
    try:
        yield
    finally:
        _hub.update(listener, joins=False)
