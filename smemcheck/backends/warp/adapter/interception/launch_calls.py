"""This module intercepts `wp.launch` and `wp.launch_tiled`, and so also `Tape.backward`."""

import collections
import contextlib
import sys
import weakref
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import Any, NamedTuple

from smemcheck.backends.warp.adapter import internals
from smemcheck.backends.warp.adapter.frontend.defects import EMPTY_BLOCK_FIXED_IN
from smemcheck.backends.warp.adapter.interception import redirection
from smemcheck.backends.warp.adapter.interception.commands import Commands
from smemcheck.backends.warp.adapter.interception.dispatcher import (
    ActiveListeners,
    Launch,
    LaunchDispatcher,
    Use,
    is_chosen_cpu,
    note_skipped,
)
from smemcheck.backends.warp.adapter.interception.launch_values import (
    Grid,
    LaunchValues,
    effective_block_dim,
    extents_of,
    given_gradients,
)
from smemcheck.backends.warp.adapter.interception.plain_launches import Call, PlainLaunches
from smemcheck.backends.warp.adapter.internals import context
from smemcheck.backends.warp.adapter.releases import DEFAULT_BLOCK_DIM
from smemcheck.support.patching import Patches


class _Taped(NamedTuple):
    """This is what a tape forgets of a launch on the CPU."""

    block_dim: int
    tiled: bool


class _Shape(NamedTuple):
    block_dim: int | None
    grid: Grid
    is_exact: bool = True  # else this block_dim may not be the one that these arguments went with


class LaunchCalls:
    def __init__(self, dispatcher: LaunchDispatcher, commands: Commands) -> None:
        self._dispatcher, self._commands = dispatcher, commands
        self.passed = redirection.Passed()
        self._plain = PlainLaunches(self.passed)
        self._taped: weakref.WeakKeyDictionary[Any, set[_Taped]] = weakref.WeakKeyDictionary()
        self._original: Any = None
        dispatcher.on_change.append(self._plain.clear)

    def watch(self, patches: Patches) -> None:
        self._original = redirection.copy_of(context.launch)
        redirection.watch_launches(patches, self)

    def is_plain(self, call: Call) -> bool:
        return self._plain.holds(call)

    def slowly(self, call: Call) -> Any:
        named = call["kernel"]
        if not isinstance(named, internals.Kernel):
            return self._original(**call)  # Warp says what is wrong with the call
        context.init()
        for name in ("dim", "inputs", "outputs"):
            if isinstance(call[name], Iterator):  # it is read twice
                call[name] = tuple(call[name])
        device = call["stream"].device if call["stream"] else context.runtime.get_device(call["device"])
        active, caller = self._dispatcher.listeners_for(device), _caller_of(sys._getframe(1))
        tape = context.runtime.tape if call["record_tape"] else None
        from_tape = _module_of(caller).endswith(".tape")
        extents = extents_of(call["dim"])
        is_empty = extents is not None and any(extent <= 0 for extent in extents)
        kernel = _kernel_if_any(call) if is_empty else _kernel_of(call, active)
        if kernel is None:
            return self._call_warp(call, caller)

        shape = self._taped_shape(kernel, call, device) if from_tape else self._shape(call, extents)
        launch = Launch(kernel, shape.block_dim, device, _use_of(call, tape))
        if extents and self._has_empty_blocks(call, extents):
            launch = launch._replace(occasion="empty blocks", values={"dim.tiled": 1, "dim.rank": len(extents)})
        elif is_empty:
            launch = launch._replace(occasion="empty launch", values=shape.grid.layout())
        elif shape.is_exact:
            launch = launch._replace(values=LaunchValues(kernel, shape.grid, _arguments_of(call)))
            if call["adjoint"] and not from_tape:
                given = given_gradients(kernel, [*call["adj_inputs"], *call["adj_outputs"]])
                launch = launch._replace(values=collections.ChainMap(given, launch.values))  # type: ignore[arg-type]
        key = self._plain.key_of(call)
        # An empty launch's overload is made anew each time.
        dispatched = (
            self._dispatcher.dispatch(active, launch, named, key)
            if is_empty
            else self._dispatcher.dispatch(active, launch)
        )

        is_chosen = is_chosen_cpu(device, named=call["device"] is not None and not from_tape)
        if not dispatched.may_execute or (active.is_dry and not is_chosen):
            note_skipped(active)
            result = self._pretend(launch, call, tape)
        else:
            # A first launch builds its module, which no other thread's analysis may overlap.
            with internals.front_end_lock if dispatched.is_new else contextlib.nullcontext():
                result = self._call_warp(call, caller)

        if result is not None and shape.block_dim is not None:
            self._commands.note(result, shape.block_dim, shape.grid)
        elif tape and shape.block_dim is not None:
            self._taped.setdefault(kernel, set()).add(_Taped(shape.block_dim, bool(shape.grid.tiled)))
        # On the CPU, a tape's launches at different block_dims have one key.
        is_plain = not (tape or call["record_cmd"] or is_empty or (from_tape and device.is_cpu))
        if key and is_plain and dispatched.may_execute and self._dispatcher.may_skip(active):
            self._plain.add(key, call, kernel, dispatched.depends_on)
        return result

    def _shape(self, call: Call, extents: tuple[int, ...] | None) -> _Shape:
        block_dim = effective_block_dim(self._given_block_dim(call))
        return _Shape(block_dim, Grid.of(extents, block_dim, is_replaced=self.passed.block_dim is not ...))

    def _given_block_dim(self, call: Call) -> Any:
        return call["block_dim"] if self.passed.block_dim is ... else self.passed.block_dim

    def _has_empty_blocks(self, call: Call, extents: tuple[int, ...]) -> bool:
        """Tell whether a GPU runs nothing only because this Warp's `launch_tiled` accepts a block_dim of 0."""
        if internals.RELEASE >= EMPTY_BLOCK_FIXED_IN or self._given_block_dim(call) != 0 or len(extents) < 2:
            return False
        return min(extents[:-1]) > 0 and (extents[-1] == 0 or self.passed.block_dim is not ...)

    def _taped_shape(self, kernel: Any, call: Call, device: Any) -> _Shape:
        block_dim, extents = effective_block_dim(call["block_dim"]), extents_of(call["dim"])
        if not device.is_cpu or block_dim != 1:
            return _Shape(block_dim, Grid.of(extents, block_dim))
        taped = list(self._taped.get(kernel, ()))
        if len(taped) == 1:
            return _Shape(taped[0].block_dim, Grid.of(extents, taped[0].block_dim, is_replaced=taped[0].tiled))
        return _Shape(max((each.block_dim for each in taped), default=None), Grid(), is_exact=False)

    def _call_warp(self, call: Call, caller: FrameType) -> Any:
        with self._dispatcher.executing():
            result = self._original(**call)
        tape = context.runtime.tape
        recorded = tape.launches[-1] if tape and tape.launches else None
        if isinstance(recorded, list) and recorded[-1].get("caller", {}).get("file") == __file__:
            code = caller.f_code
            recorded[-1]["caller"] = {"file": code.co_filename, "lineno": caller.f_lineno, "func": code.co_name}
        return result

    def _pretend(self, launch: Launch, call: Call, tape: Any) -> Any:
        """Do a launch's bookkeeping and none of its work."""
        block_dim = launch.block_dim or DEFAULT_BLOCK_DIM
        if call["record_cmd"]:
            return self._commands.pretended(launch, block_dim, _arguments_of(call))
        if tape:
            inputs, outputs = call["inputs"], call["outputs"]
            tape.record_launch(
                launch.kernel, call["dim"], call["max_blocks"], inputs, outputs, launch.device, block_dim
            )
        return None


def _module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _caller_of(frame: FrameType) -> FrameType:
    caller = frame.f_back or frame
    while caller.f_back and _module_of(caller) == "warp._src.function_dispatch":
        caller = caller.f_back
    return caller


def _use_of(call: Call, tape: Any) -> Use:
    if call["adjoint"]:
        return "adjoint"
    return "taped" if tape else "forward"


def _arguments_of(call: Call) -> list[Any]:
    return [*call["inputs"], *call["outputs"]]


def _kernel_of(call: Call, active: ActiveListeners) -> Any:
    """Return None for a call that Warp will refuse."""
    named, arguments = call["kernel"], _arguments_of(call)
    if len(arguments) == len(named.adj.args):
        return internals.overload_for(named, arguments)
    if active.is_dry:
        counts = f"takes {len(named.adj.args)} arguments, and the launch has {len(arguments)}"
        raise RuntimeError(f"kernel '{named.key}' {counts}")
    return None


def _kernel_if_any(call: Call) -> Any:
    """Return the kernel of an empty launch, whose arguments Warp does not read.

    They may be anything, and add no overload.
    """
    named = call["kernel"]
    if not isinstance(call["inputs"], Iterable) or not isinstance(call["outputs"], Iterable):
        return None
    if not named.is_generic:
        return named
    try:
        return internals.overload_for(internals.snapshot_kernel(named), _arguments_of(call))
    except (RuntimeError, TypeError):
        return None
