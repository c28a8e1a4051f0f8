"""The dispatcher passes each launch to the listeners, and remembers the launches that each has cleared."""

import contextlib
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from smemcheck.backends.warp.adapter import internals
from smemcheck.backends.warp.adapter.internals import context
from smemcheck.support.earlier_threads import predates_dry_run

Key = tuple[object, ...]
Use = Literal["forward", "taped", "adjoint"]
# An empty launch runs nothing, as its caller means it to. One with empty blocks runs nothing by mistake.
# Of a graph that was captured with no listener, only the modules are known for certain.
Occasion = Literal["launch", "empty launch", "empty blocks", "in graph", "maybe in graph"]
MOST_REMEMBERED = 256  # sets of values, for each way in which a kernel is launched


class Launch(NamedTuple):
    kernel: Any  # concrete
    block_dim: int | None  # as the caller passed it; None where Warp has already replaced it for the CPU
    device: Any
    use: Use
    values: Mapping[str, int] = {}  # see launch_values.py; it holds the launch's arrays
    occasion: Occasion = "launch"
    command: Any = None  # the recorded command that is being launched
    is_dry: bool = False
    is_repaired: bool = False  # a guard that repairs has had it first


class Seen(NamedTuple):
    depends_on: tuple[str, ...] = ()  # the listener wants to see the launch again when one of these values changes
    may_execute: bool = False  # a dry run's word that it is safe to run on the CPU


class Listener:
    executes = True
    repairs = False
    withholds = False  # though it executes, it may keep a launch on the CPU from running
    has_seen_a_launch = False  # one that was not executed

    def __init__(self) -> None:
        self.cleared: dict[Key, _Clearance] = {}
        self.graphs: weakref.WeakSet[Any] = weakref.WeakSet()  # whose launches it has seen
        self.stopped: weakref.WeakSet[Any] = weakref.WeakSet()  # kernels of which it has stopped a launch

    def see(self, launch: Launch) -> Seen | None:
        """Stop the launch by raising."""
        raise NotImplementedError

    def miss(self, what: str) -> None:
        """Something is about to run whose kernels cannot be told."""


class _Clearance(NamedTuple):
    stamp: object  # of the kernel's module
    keys: tuple[str, ...]
    may_execute: dict[tuple[int | None, ...], bool]  # by the values of `keys`
    watcher: object


class ActiveListeners(NamedTuple):
    listeners: tuple[Listener, ...]  # innermost first
    is_dry: bool


class Dispatched(NamedTuple):
    is_new: bool
    depends_on: tuple[str, ...]
    may_execute: bool


def watcher(table: dict[Any, Any], key: object, owner: object) -> object:
    """A key that holds an id must go with its object. Keep the result in the entry: it keeps nothing alive."""
    return weakref.ref(owner, lambda _: table.pop(key, None))


class _Executing(threading.local):
    depth = 0


class LaunchDispatcher:
    def __init__(self) -> None:
        self.listeners: list[Listener] = []
        self.on_change: list[Callable[[], None]] = []  # they forget the launches that were skipping the dispatcher
        self._active = self._guards = ActiveListeners((), False)
        self._executing = _Executing()

    def refresh(self) -> None:
        """Call this when `listeners` has changed."""
        # A dry run launches nothing, so the guards around it have nothing to stop.
        dry = [index for index, each in enumerate(self.listeners) if not each.executes]
        notified = self.listeners[dry[-1] :] if dry else self.listeners
        self._active = ActiveListeners(tuple(reversed(notified)), bool(dry))
        self._guards = ActiveListeners(tuple(each for each in reversed(self.listeners) if each.executes), False)
        for forget in self.on_change:
            forget()

    def listeners_for(self, device: Any) -> ActiveListeners:
        """Return the listeners for what this thread is about to run on `device`."""
        if not self._active.is_dry or not predates_dry_run():
            return self._active
        if not device.is_cpu:
            raise RuntimeError(
                "another thread is in `smemcheck.dry_run`, which replaces the process's CUDA devices; "
                "to make this thread part of the dry run, start it inside the block"
            )
        return self._guards

    def may_skip(self, active: ActiveListeners) -> bool:
        """Tell whether what these listeners have cleared may skip the dispatcher from now on."""
        return active is self._active and not active.is_dry

    def is_executing(self) -> bool:
        return not self._active.is_dry or self._executing.depth > 0 or predates_dry_run()

    @contextlib.contextmanager
    def executing(self) -> Iterator[None]:
        """Inside, a dry run lets this thread load and run modules."""
        self._executing.depth += 1
        try:
            yield
        finally:
            self._executing.depth -= 1

    def dispatch(
        self, active: ActiveListeners, launch: Launch, named: Any = None, key: Key | None = None
    ) -> Dispatched:
        """`named` is the kernel as the caller has it, perhaps generic, and `key` then tells its overloads apart."""
        named = named or launch.kernel
        is_tiled = launch.values.get("dim.tiled")  # which makes any kernel one that cooperates
        way = (key or id(launch.kernel), launch.block_dim, is_tiled, id(launch.device), launch.use, launch.occasion)
        launch = launch._replace(is_dry=active.is_dry)
        is_new, may_execute = False, True
        depends_on: dict[str, None] = {}
        for listener in active.listeners:
            own_key = (*way, launch.is_repaired, launch.command and id(launch.command.hooks))
            clearance = listener.cleared.get(own_key)
            answer = _recall(clearance, launch, named)
            if clearance is None or answer is None:
                with internals.front_end_lock:
                    seen = _show(listener, launch)
                    clearance = _remember(listener, own_key, seen, launch=launch, named=named)
                is_new, answer = True, seen.may_execute
            depends_on |= dict.fromkeys(clearance.keys)
            may_execute &= answer or (listener.executes and not listener.withholds)
            if listener.repairs:
                launch = launch._replace(is_repaired=True)
        return Dispatched(is_new, tuple(depends_on), may_execute)


def is_chosen_cpu(device: Any, *, named: bool = False) -> bool:
    """Tell whether a dry run executes on `device`: the program has picked the CPU, and not just got it by default."""
    return bool(device.is_cpu and (named or context.runtime.cuda_devices))


def note_skipped(active: ActiveListeners) -> None:
    """From now on, what the program reads back may be missing a kernel's results."""
    for listener in active.listeners:
        listener.has_seen_a_launch = True


def _recall(clearance: _Clearance | None, launch: Launch, named: Any) -> bool | None:
    if clearance is None or clearance.stamp is not internals.module_stamp(named.module):
        return None
    return clearance.may_execute.get(tuple(map(launch.values.get, clearance.keys)))


def _show(listener: Listener, launch: Launch) -> Seen:
    try:
        return listener.see(launch) or Seen()
    except Exception:
        listener.stopped.add(launch.kernel)
        raise


def _remember(listener: Listener, key: Key, seen: Seen, *, launch: Launch, named: Any) -> _Clearance:
    stamp, cleared = internals.module_stamp(named.module), listener.cleared
    clearance = cleared.get(key)
    earlier = clearance.keys if clearance is not None and clearance.stamp is stamp else None
    is_full = clearance is not None and len(clearance.may_execute) >= MOST_REMEMBERED
    # Which values matter can depend on the values, so the keys grow. Where values keep changing, the analysis stops
    # asking for them, and so may we, unless that would let through a launch that was stopped before.
    may_shrink = is_full and launch.kernel not in listener.stopped
    keys = seen.depends_on if may_shrink else tuple(dict.fromkeys((*(earlier or ()), *seen.depends_on)))
    if clearance is None or keys != earlier or is_full:
        clearance = cleared[key] = _Clearance(stamp, keys, {}, watcher(cleared, key, named))
    clearance.may_execute[tuple(map(launch.values.get, keys))] = seen.may_execute
    return clearance
