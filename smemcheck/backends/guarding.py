"""This module holds what a back end's guard may ask of the engine, which has the rules."""

from collections.abc import Callable
from typing import Protocol

from smemcheck.config.settings import Settings
from smemcheck.model.kernel import Direction, Gap, Kernel
from smemcheck.model.outcome import Item, Outcome

# Gives one pass of a launch the bytes that it needs, and says in a few words what it did. Raises CannotRepair.
Resize = Callable[[Direction], str]


class CannotRepair(Exception):
    """The message completes "it cannot be repaired: "."""


class Referee(Protocol):
    @property
    def repairs(self) -> bool: ...

    def __call__(self, kernel: Kernel, settings: Settings, resize: Resize | None = None) -> None:
        """Allow the launch, have it resized, or block it by raising."""

    def errors(self, kernel: Kernel, settings: Settings) -> list[str]:
        """The rules for which a launch would be blocked. Nothing is raised or shown."""

    def cannot_check(self, gap: Gap, settings: Settings) -> None:
        """Say that something runs unchecked, or block it by raising."""


class Refereed(Outcome):
    """It hands each item to a referee as it comes."""

    def __init__(self, referee: Referee, settings: Settings) -> None:
        super().__init__()
        self._referee, self._settings = referee, settings

    def add(self, item: Item) -> None:
        if isinstance(item, Kernel):
            self._referee(item, self._settings)
        elif isinstance(item, Gap):
            self._referee.cannot_check(item, self._settings)
        else:
            super().add(item)
