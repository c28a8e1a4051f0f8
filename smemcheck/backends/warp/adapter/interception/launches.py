"""This module sees every launch before it happens, for the guard and the dry run.

Warp's ways to launch are replaced while anyone listens, in any thread, and put back after the last.
"""

import contextlib
import threading
from collections.abc import Iterator

from smemcheck.backends.warp.adapter.interception import jax_launches
from smemcheck.backends.warp.adapter.interception.commands import Commands
from smemcheck.backends.warp.adapter.interception.dispatcher import Launch, LaunchDispatcher, Listener, Seen
from smemcheck.backends.warp.adapter.interception.graphs import Graphs
from smemcheck.backends.warp.adapter.interception.launch_calls import LaunchCalls
from smemcheck.support.patching import Patches

__all__ = ["Launch", "Listener", "Seen", "executing", "forget_cleared", "listening"]

_dispatcher = LaunchDispatcher()
_commands = Commands(_dispatcher)
_calls = LaunchCalls(_dispatcher, _commands)
_graphs = Graphs(_dispatcher)
_patches = Patches()
_lock = threading.RLock()


def executing() -> bool:
    """Tell whether this thread really loads and runs kernels just now. In a dry run, it does for a sound CPU launch."""
    return _dispatcher.is_executing()


def forget_cleared(listener: Listener) -> None:
    """Have it see every launch again."""
    with _lock:
        listener.cleared.clear()
        _dispatcher.refresh()


@contextlib.contextmanager
def listening(listener: Listener) -> Iterator[None]:
    with _lock:
        if not _dispatcher.listeners:
            _install()
        _dispatcher.listeners.append(listener)
        _dispatcher.refresh()
    try:
        yield
    finally:
        with _lock:
            _dispatcher.listeners.remove(listener)
            _dispatcher.refresh()
            if not _dispatcher.listeners:
                _patches.close()


def _install() -> None:
    with Patches() as patches:
        _calls.watch(patches)
        _commands.watch(patches)
        _graphs.watch(patches)
        jax_launches.watch(patches, _dispatcher)
        _patches.enter_context(patches.pop_all())
