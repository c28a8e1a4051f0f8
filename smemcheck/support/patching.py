"""This module replaces attributes for a while."""

import contextlib
from collections.abc import Callable
from typing import Any

_ABSENT = object()


class Patches(contextlib.ExitStack):
    """Everything set through it is put back on exit, latest first."""

    def set(self, owner: object, name: str, value: object) -> None:
        own = vars(owner).get(name, _ABSENT)
        setattr(owner, name, value)
        if own is _ABSENT:
            self.callback(delattr, owner, name)
        else:
            self.callback(setattr, owner, name, own)

    def wrap(self, owner: object, name: str, wrapper: Callable[[Any], object]) -> None:
        """Replace an attribute with `wrapper(attribute)`."""
        self.set(owner, name, wrapper(getattr(owner, name)))
