"""This module intercepts recorded commands: `wp.launch(..., record_cmd=True)` and `wp.Launch`."""

import contextlib
import functools
import inspect
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from smemcheck.backends.warp.adapter.interception import redirection
from smemcheck.backends.warp.adapter.interception.dispatcher import (
    MOST_REMEMBERED,
    Launch,
    LaunchDispatcher,
    is_chosen_cpu,
    note_skipped,
)
from smemcheck.backends.warp.adapter.interception.launch_values import (
    UNREADABLE,
    Grid,
    LaunchValues,
    Reader,
    extents_of,
    params_reader,
)
from smemcheck.backends.warp.adapter.internals import context
from smemcheck.backends.warp.adapter.releases import DEFAULT_BLOCK_DIM
from smemcheck.support.patching import Patches

_PLAIN = "_smemcheck_plain"


class _Shape(NamedTuple):
    """This is what a command forgets of its launch."""

    block_dim: int | None
    grid: Grid
    bounds: object  # Warp's form of the grid, which it replaces in `set_dim`


@dataclass(slots=True)
class _Plain:
    """This is a command's attribute once everyone has cleared it, for the code in redirection.py."""

    params: object  # None when it no longer holds, also for a copy of the command
    depends_on: tuple[str, ...]
    read: Reader | None
    known: set[object]


class Commands:
    """A pretended command is a dry run's. It has no hooks, and its `params` are the arguments as they were given."""

    def __init__(self, dispatcher: LaunchDispatcher) -> None:
        self._dispatcher = dispatcher
        self._shapes: weakref.WeakKeyDictionary[Any, _Shape] = weakref.WeakKeyDictionary()
        self._marked: weakref.WeakSet[Any] = weakref.WeakSet()
        dispatcher.on_change.append(self._forget_all)
        self._signature = inspect.signature(context.Launch.__init__)

    def watch(self, patches: Patches) -> None:
        # Warp makes the class of its deterministic commands on first use, when `patches` has been handed on.
        patches = patches.enter_context(Patches())

        def watch_class(kind: type) -> None:
            if "launch" in vars(kind):
                patches.wrap(kind, "launch", self._checking)

        redirection.watch_commands(patches, self)
        for each in context.Launch.__subclasses__():
            watch_class(each)
        patches.set(context.Launch, "__init_subclass__", classmethod(watch_class))
        patches.wrap(context.Launch, "__init__", _method(self._make))
        patches.wrap(context.Launch, "set_dim", _method(self._set_dim))
        for name in ("set_param_at_index", "set_param_at_index_from_ctype"):
            patches.wrap(context.Launch, name, _method(self._set_parameter))

    def note(self, command: Any, block_dim: int | None, grid: Grid) -> None:
        self._shapes[command] = _Shape(block_dim, grid, command.bounds)

    def pretended(self, launch: Launch, block_dim: int, arguments: Sequence[Any]) -> Any:
        command = object.__new__(context.Launch)
        self._pretend(command, launch.kernel, launch.device, block_dim=block_dim, adjoint=launch.use == "adjoint")
        command.params = [None, *arguments]
        return command

    def _pretend(self, command: Any, *arguments: Any, **keywords: Any) -> None:
        call = self._signature.bind(command, *arguments, **keywords)
        call.apply_defaults()
        vars(command).update(list(call.arguments.items())[1:], hooks=None)
        command.device = context.runtime.get_device(command.device)
        command.block_dim = command.block_dim or DEFAULT_BLOCK_DIM
        command.params = command.params or [None] * (1 + len(command.kernel.adj.args))

    def _make(self, original: Any, command: Any, *arguments: Any, **keywords: Any) -> None:
        given = self._signature.bind(command, *arguments, **keywords).arguments
        context.init()
        if self._dispatcher.is_executing() or is_chosen_cpu(context.runtime.get_device(given["device"])):
            with self._dispatcher.executing():
                original(command, *arguments, **keywords)
        else:
            self._pretend(command, *arguments, **keywords)
        self.note(command, given.get("block_dim") or DEFAULT_BLOCK_DIM, Grid())

    def _set_parameter(self, original: Any, command: Any, index: int, value: Any, *rest: Any, **keywords: Any) -> None:
        if command.hooks is not None:
            original(command, index, value, *rest, **keywords)
        elif not any((*rest, *keywords.values())):  # else it is the parameter's adjoint
            command.params[1 + index] = value

    def _set_dim(self, original: Any, command: Any, dim: Any) -> None:
        block_dim, grid, _ = self._shape_of(command)
        extents = extents_of(dim)
        if command.hooks is not None:
            original(command, dim if extents is None else extents)
        if block_dim is not None:
            is_replaced = bool(grid.tiled and extents and extents[-1] == command.block_dim)
            self.note(command, block_dim, Grid.of(extents, block_dim, is_replaced=is_replaced))
        _forget(command)

    def _shape_of(self, command: Any) -> _Shape:
        shape = self._shapes.get(command)
        if shape is None:
            is_replaced = command.device.is_cpu and command.block_dim == 1
            shape = _Shape(None if is_replaced else command.block_dim, Grid(), None)
        if shape.bounds is command.bounds and shape.grid.dim is not None:
            return shape
        if command.bounds is None or shape.block_dim != command.block_dim:
            return shape._replace(grid=Grid())
        return shape._replace(grid=Grid.of(_extents_in(command.bounds), command.block_dim))

    def _checking(self, original: Any) -> Any:
        @functools.wraps(original)
        def launch(command: Any, stream: Any = None) -> None:
            if self.allows(command):
                original(command, stream)

        return launch

    def allows(self, command: Any) -> bool:
        active = self._dispatcher.listeners_for(command.device)
        block_dim, grid, _ = self._shape_of(command)
        launch = Launch(command.kernel, block_dim, command.device, "adjoint" if command.adjoint else "forward")
        if command.hooks is not None:
            launch = launch._replace(command=command)
        is_empty = command.bounds.size == 0 if command.bounds else 0 in (grid.dim or ())
        if is_empty:
            launch = launch._replace(occasion="empty launch", values=grid.layout())
        elif block_dim is not None:
            launch = launch._replace(values=LaunchValues(command.kernel, grid, command.params[1:]))
        dispatched = self._dispatcher.dispatch(active, launch)
        if dispatched.may_execute and self._dispatcher.may_skip(active) and not is_empty:
            with contextlib.suppress(*UNREADABLE):  # such a command takes the slow path each time
                self._skip_from_now_on(command, dispatched.depends_on)
        if not dispatched.may_execute or (active.is_dry and not (command.device.is_cpu and command.hooks is not None)):
            note_skipped(active)
            return False
        return True

    def _skip_from_now_on(self, command: Any, depends_on: tuple[str, ...]) -> None:
        plain = getattr(command, _PLAIN, None)
        is_usable = plain and plain.params is command.params and plain.depends_on == depends_on
        if plain is None or not is_usable or len(plain.known) >= MOST_REMEMBERED:
            _forget(command)
            read = params_reader(command.kernel, depends_on, command.params)
            plain = _Plain(command.params, depends_on, read, set())
            setattr(command, _PLAIN, plain)
            self._marked.add(command)
        if plain.read is not None:
            plain.known.add(plain.read(command.params))

    def _forget_all(self) -> None:
        while self._marked:
            _forget(self._marked.pop())


def _extents_in(bounds: Any) -> tuple[int, ...]:
    """Newer Warps fold the axes that the kernel does not ask for into one factor."""
    extents = tuple(bounds.shape)[: getattr(bounds, "ndim", None)]
    folded = getattr(bounds, "coord_mult", 1)
    return extents if folded == 1 else (*extents, folded)


def _forget(command: Any) -> None:
    # Not through `vars`, which would slow down every later read of the command's attributes.
    if plain := getattr(command, _PLAIN, None):
        plain.params = None
        delattr(command, _PLAIN)


def _method(replacement: Any) -> Any:
    """Make a wrapper for `Patches.wrap`, whose method calls `replacement(original, self, ...)`."""

    def wrapper(original: Any) -> Any:
        return functools.wraps(original)(lambda *arguments, **keywords: replacement(original, *arguments, **keywords))

    return wrapper
