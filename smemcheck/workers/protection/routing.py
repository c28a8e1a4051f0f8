"""This module puts a handler in front of a library's function, as soon as the library is imported."""

import contextlib
import functools
import operator
import sys
from collections.abc import Callable
from typing import Any

from smemcheck.support.imports import after_import
from smemcheck.support.patching import Patches
from smemcheck.workers.protection.view import Function

_for_good = contextlib.ExitStack()


def route(module: str, name: str, handler: Function) -> None:
    """Route it for the rest of the process. `handler` gets the real function first, and `name` may be dotted."""

    def routing(real: Function) -> Function:
        @functools.wraps(real)
        def routed(*arguments: Any, **options: Any) -> Any:
            return handler(real, *arguments, **options)

        return routed

    replace(module, name, routing)


def replace(module: str, name: str, replacement_of: Callable[[Any], Any]) -> None:
    def patch() -> Patches:
        patches, (path, _, last) = Patches(), name.rpartition(".")
        with contextlib.suppress(AttributeError):  # a project may have its own module of this name
            owner = operator.attrgetter(path)(sys.modules[module]) if path else sys.modules[module]
            if isinstance(vars(owner).get(last), staticmethod):
                patches.wrap(owner, last, lambda real: staticmethod(replacement_of(real)))
            else:
                patches.wrap(owner, last, replacement_of)
        return patches

    _for_good.enter_context(after_import(module, patch))
