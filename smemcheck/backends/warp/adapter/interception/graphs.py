"""A graph's launches are seen as it is captured. Less is known of a graph that was captured earlier."""

import functools
import weakref
from collections.abc import Iterator
from typing import Any

from smemcheck.backends.warp.adapter import internals
from smemcheck.backends.warp.adapter.inspection.screening import may_use_shared
from smemcheck.backends.warp.adapter.interception import redirection
from smemcheck.backends.warp.adapter.interception.dispatcher import (
    ActiveListeners,
    Launch,
    LaunchDispatcher,
    is_chosen_cpu,
)
from smemcheck.backends.warp.adapter.internals import context
from smemcheck.support.patching import Patches

_BODIES = ("on_true", "on_false", "while_body")


class Graphs:
    def __init__(self, dispatcher: LaunchDispatcher) -> None:
        self._dispatcher = dispatcher
        self._repaired: weakref.WeakSet[Any] = weakref.WeakSet()  # captured under a guard that repairs

    def watch(self, patches: Patches) -> None:
        original = context.Graph.__init__

        @functools.wraps(original)
        def make(graph: Any, *arguments: Any, **keywords: Any) -> None:
            original(graph, *arguments, **keywords)
            for listener in self._dispatcher.listeners_for(graph.device).listeners:
                listener.graphs.add(graph)
                if listener.repairs:
                    self._repaired.add(graph)

        patches.set(context.Graph, "__init__", make)
        redirection.surround(patches, context.capture_launch, self._replay)
        for function in (context.capture_if, context.capture_while):
            redirection.surround(patches, function, self._nest)

    def _replay(self, original: Any, graph: Any, *arguments: Any, **keywords: Any) -> None:
        if not isinstance(graph, context.Graph) or self._allows(graph):
            original(graph, *arguments, **keywords)

    def _nest(self, original: Any, /, *arguments: Any, **keywords: Any) -> Any:
        """During a capture, a graph that is given as a body becomes part of the new one, and is never replayed."""
        for body in (*arguments, *map(keywords.get, _BODIES)):
            if isinstance(body, context.Graph) and body.device.is_capturing:
                self._allows(body)
        return original(*arguments, **keywords)

    def _allows(self, graph: Any) -> bool:
        """Tell whether it is to be executed."""
        active = self._dispatcher.listeners_for(graph.device)
        is_loaded = getattr(graph, "_native_graph", None) is not None
        unaware = tuple(each for each in active.listeners if is_loaded or graph not in each.graphs)
        may_execute = self._dispatch(active._replace(listeners=unaware), graph, is_loaded) if unaware else True
        return not active.is_dry or bool(may_execute and is_chosen_cpu(graph.device) and graph.module_execs)

    def _dispatch(self, active: ActiveListeners, graph: Any, is_loaded: bool) -> bool:
        """Tell whether a dry run may execute it."""
        owners = _owners_of(graph)
        may_execute = True
        for launch in _launches_in(graph, owners):
            launch = launch._replace(is_repaired=graph in self._repaired)
            may_execute &= self._dispatcher.dispatch(active, launch).may_execute
        for listener in active.listeners:
            if is_loaded:
                listener.miss("this graph was loaded from a file, which does not hold its kernels' source")
            elif len(owners) < len(graph.module_execs):
                listener.miss("this graph was captured earlier, from a module that has changed since")
            listener.graphs.add(graph)
        return may_execute


def _owners_of(graph: Any) -> dict[Any, Any]:
    """Return the module of each executable that the graph holds, unless the module has gone on to another build."""
    return {
        executable: module
        for module in list(context.user_modules.values())
        for executable in list(module.execs.values())
        if executable in graph.module_execs
    }


def _launches_in(graph: Any, owners: dict[Any, Any]) -> Iterator[Launch]:
    """Any kernel that has been launched from one of its executables may be in it."""
    for executable, module in owners.items():
        block_dim = next(key[1] for key, each in module.execs.items() if each is executable)
        is_replaced = graph.device.is_cpu and block_dim == 1
        launched = [kernel for kernel in internals.live_kernels(module) if _has_hooks(executable, kernel)]
        is_certain = len(launched) == len(executable.kernel_hooks) == 1
        for kernel in filter(may_use_shared, launched):
            launch = Launch(kernel, None if is_replaced else block_dim, graph.device, "forward")
            yield launch._replace(occasion="in graph" if is_certain else "maybe in graph")


def _has_hooks(executable: Any, kernel: Any) -> bool:
    if hasattr(executable, "kernel_names"):
        return executable.kernel_names.get(kernel) in executable.kernel_hooks
    return any(key is kernel.adj or str(key).rpartition("_")[0] == kernel.key for key in executable.kernel_hooks)
