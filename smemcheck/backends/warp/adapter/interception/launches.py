"""Seeing every launch before it happens, for the guard and the dry run.

Warp's ways to launch are replaced while anyone listens, in any thread, and put back after the last.
"""

import contextlib
import threading
from collections.abc import Iterator

from smemcheck.backends.warp.adapter.interception import jax_launches
from smemcheck.backends.warp.adapter.interception.commands import Commands
from smemcheck.backends.warp.adapter.interception.dispatcher import Hub, Launch, Listener, Seen
from smemcheck.backends.warp.adapter.interception.graphs import Graphs
from smemcheck.backends.warp.adapter.interception.launch_calls import LaunchCalls
from smemcheck.support.patching import Patches

__all__ = ["Launch", "Listener", "Seen", "executing", "forget_cleared", "listening"]

_hub = Hub()
_commands = Commands(_hub)
_calls = LaunchCalls(_hub, _commands)
_graphs = Graphs(_hub)
_patches = Patches()
_lock = threading.RLock()


def executing() -> bool:
    """Whether this thread really loads and runs kernels just now. In a dry run, it does for a sound CPU launch."""
    return _hub.is_executing()


def forget_cleared(listener: Listener) -> None:
    """Have it hear every launch again."""
    with _lock:
        listener.cleared.clear()
        _hub.seat()


@contextlib.contextmanager
def listening(listener: Listener) -> Iterator[None]:
    with _lock:
        if not _hub.listeners:
            _install()
        _hub.listeners.append(listener)
        _hub.seat()
    try:
        yield
    finally:
        with _lock:
            _hub.listeners.remove(listener)
            _hub.seat()
            if not _hub.listeners:
                _patches.close()


def _install() -> None:
    with Patches() as patches:
        _calls.watch(patches)
        _commands.watch(patches)
        _graphs.watch(patches)
        jax_launches.watch(patches, _hub)
        _patches.enter_context(patches.pop_all())
