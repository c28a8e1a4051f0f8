"""Seeing every launch before it happens, for the guard and the dry run."""

import contextlib
import inspect
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

from smemcheck.backends.warp import internals
from smemcheck.backends.warp.internals import context
from smemcheck.core.patching import Patches

Use = Literal["forward", "taped", "adjoint"]


class Launch(NamedTuple):
    kernel: Any  # concrete
    block_dim: int | None  # as the caller passed it; None where Warp has already replaced it for the CPU
    device: Any
    use: Use


class Listener:
    executes = True
    has_seen_a_launch = False

    def __init__(self) -> None:
        # The launches that need no second look. It keeps no kernel alive.
        self.cleared: dict[tuple[object, ...], tuple[Callable[[], Any], object]] = {}

    def see(self, launch: Launch) -> None:
        raise NotImplementedError


class _Hub:
    """Warp's launch functions are replaced while anyone listens, in any thread, and put back after the last."""

    def __init__(self) -> None:
        self.hearing: tuple[Listener, ...] = ()
        self.executes = True
        self._listeners: list[Listener] = []
        self._patches = Patches()
        self._lock = threading.RLock()
        self._block_dims: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self._names: list[str] = []
        self._tiled_code: object = None

    def update(self, listener: Listener, *, joins: bool) -> None:
        with self._lock:
            if joins and not self._listeners:
                try:
                    self._install()
                except BaseException:
                    self._patches.close()
                    raise
            (self._listeners.append if joins else self._listeners.remove)(listener)
            # A dry run launches nothing, so the guards around it have nothing to stop.
            dry = [index for index, each in enumerate(self._listeners) if not each.executes]
            self.hearing, self.executes = tuple(reversed(self._listeners[dry[-1] if dry else 0 :])), not dry
            if not self._listeners:
                self._patches.close()

    def _install(self) -> None:
        self._names = list(inspect.signature(context.launch).parameters)
        self._tiled_code = inspect.unwrap(context.launch_tiled).__code__
        internals.redirect(self._patches, "launch", lambda original: self._entry(original, tiled=False))
        internals.redirect(self._patches, "launch_tiled", lambda original: self._entry(original, tiled=True))
        self._patches.wrap(context.Launch, "launch", self._command_entry)

    def _entry(self, original: Any, tiled: bool) -> Callable[[tuple[Any, ...], dict[str, Any]], Any]:
        """This runs on every launch, so a repeated one costs a single look-up."""
        names, tiled_code, frame_at = self._names, self._tiled_code, sys._getframe

        def entry(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            runtime = context.runtime
            tape = runtime and runtime.tape
            if not tiled and not tape and frame_at(2).f_code is tiled_code:
                return original(*arguments, **keywords)
            call = dict(zip(names, arguments, strict=False), **keywords) if len(arguments) > 2 else keywords
            kernel, get = arguments[0] if arguments else call.get("kernel"), call.get
            where = get("stream") or get("device") or (runtime and runtime.default_device)
            key = (id(kernel), get("block_dim"), where if type(where) is str else id(where), get("adjoint"), not tape)
            if getattr(kernel, "is_generic", False):
                key += _signature(call)
            for listener in self.hearing:
                known = listener.cleared.get(key)
                if known is None or known[0]() is not kernel or known[1] is not kernel.module.hashers:
                    break
            else:
                if self.executes and not tape and not get("record_cmd"):
                    return original(*arguments, **keywords)
            return self._slowly(original, arguments, keywords, key, tiled, frame_at(2))

        return entry

    def _slowly(
        self, original: Any, arguments: Any, keywords: dict[str, Any], key: tuple[object, ...], tiled: bool, caller: Any
    ) -> Any:
        call = dict(zip(self._names, arguments, strict=False), **keywords)
        complete = "dim" in call and not (tiled and ("dim" not in keywords or "block_dim" not in keywords))
        if not isinstance(call.get("kernel"), internals.Kernel) or not complete:
            return original(*arguments, **keywords)  # Warp says what is wrong with the call
        context.init()
        tape = context.runtime.tape if call.get("record_tape", True) else None
        if caller.f_code is self._tiled_code:
            result = original(*arguments, **keywords)
        else:
            launch = self._describe(call, tape, from_tape=caller.f_globals.get("__name__", "").endswith(".tape"))
            first_time = self._tell(launch, call["kernel"], key if tape is context.runtime.tape else None)
            if not self.executes:
                return _pretend(launch, call, tape)
            # A first launch builds its module, which no other thread's analysis may overlap.
            with internals.front_end_lock if first_time else contextlib.nullcontext():
                result = original(*arguments, **keywords)
            if launch.block_dim is not None:
                self._block_dims[result if call.get("record_cmd") and result else launch.kernel] = launch.block_dim
        recorded = tape.launches[-1] if tape and tape.launches and not tiled else None
        if isinstance(recorded, list) and recorded[-1].get("caller", {}).get("file") == __file__:
            code = caller.f_code
            recorded[-1]["caller"] = {"file": code.co_filename, "lineno": caller.f_lineno, "func": code.co_name}
        return result

    def _describe(self, call: dict[str, Any], tape: Any, from_tape: bool) -> Launch:
        device = call["stream"].device if call.get("stream") else context.runtime.get_device(call.get("device"))
        kernel = internals.overload_for(call["kernel"], [*call.get("inputs", ()), *call.get("outputs", ())])
        passed = call.get("block_dim")
        block_dim = int(passed) if passed and passed > 0 else internals.DEFAULT_BLOCK_DIM
        use: Use = "adjoint" if call.get("adjoint") else "taped" if tape else "forward"
        replaced = from_tape and device.is_cpu and block_dim == 1
        return Launch(kernel, self._block_dims.get(kernel) if replaced else block_dim, device, use)

    def _tell(self, launch: Launch, named: Any, key: tuple[object, ...] | None) -> bool:
        told = False
        for listener in self.hearing:
            known = listener.cleared.get(key) if key else None
            if known is None or known[0]() is not named or known[1] is not internals.module_stamp(named.module):
                with internals.front_end_lock:
                    listener.see(launch)
                told = listener.has_seen_a_launch = True
                if key is not None:
                    listener.cleared[key] = (_forgetting(named, listener, key), internals.module_stamp(named.module))
        if launch.block_dim is not None and not self.executes:
            self._block_dims[launch.kernel] = launch.block_dim
        return told

    def _command_entry(self, original: Any) -> Any:
        def launch(command: Any, *arguments: Any, **keywords: Any) -> Any:
            block_dim = self._block_dims.get(command, command.block_dim)
            key = (id(command.kernel), block_dim, id(command.device), command.adjoint, "command")
            if any(key not in listener.cleared for listener in self.hearing):
                replaced = command.device.is_cpu and block_dim == 1 and command not in self._block_dims
                use: Use = "adjoint" if command.adjoint else "forward"
                self._tell(
                    Launch(command.kernel, None if replaced else block_dim, command.device, use), command.kernel, key
                )
            return original(command, *arguments, **keywords) if self.executes else None

        return launch


def _forgetting(kernel: Any, listener: Listener, key: tuple[object, ...]) -> Callable[[], Any]:
    cleared = listener.cleared
    return weakref.ref(kernel, lambda _: cleared.pop(key, None))


def _signature(call: dict[str, Any]) -> Any:
    """What picks a generic kernel's overload, found more cheaply than Warp does it."""
    arguments = (*call.get("inputs", ()), *call.get("outputs", ()))
    return tuple([(type(each), getattr(each, "dtype", None), getattr(each, "ndim", None)) for each in arguments])


def _pretend(launch: Launch, call: dict[str, Any], tape: Any) -> Any:
    """Do a launch's bookkeeping and none of its work."""
    kernel, inputs, outputs = launch.kernel, call.get("inputs", []), call.get("outputs", [])
    if len(inputs) + len(outputs) != len(kernel.adj.args):
        given = len(inputs) + len(outputs)
        raise RuntimeError(f"kernel '{kernel.key}' takes {len(kernel.adj.args)} arguments, and the launch has {given}")
    block_dim = launch.block_dim or internals.DEFAULT_BLOCK_DIM
    if call.get("record_cmd"):
        return context.Launch(kernel, launch.device, block_dim=block_dim, adjoint=launch.use == "adjoint")
    if tape:
        tape.record_launch(kernel, call["dim"], call.get("max_blocks", 0), inputs, outputs, launch.device, block_dim)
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
