"""This module holds the guard that is in force from pytest's start to its end, and the launches that it has refused."""

import contextlib
from collections.abc import Callable

from smemcheck.backends.guarding import Resize
from smemcheck.backends.protocol import ExecutingDevice, Guard
from smemcheck.config.project import Project
from smemcheck.config.settings import Settings
from smemcheck.engine.guard import Referee, SharedMemoryError, reusable_guard, sanitizing
from smemcheck.engine.judge import Judged
from smemcheck.engine.policy import policy_of
from smemcheck.model.kernel import Kernel


class _Referee(Referee):
    is_off = False

    def __call__(self, kernel: Kernel, settings: Settings, resize: Resize | None = None) -> None:
        if not self.is_off or any(gap.stopped_launch for gap in kernel.gaps):
            super().__call__(kernel, settings, resize)


class Guards:
    def __init__(self, project: Project, *, repairs: bool, on_verdict: Callable[[Judged], None]) -> None:
        self._refusals: list[str] = []
        self._referee = _Referee(
            strict=project.config.strict,
            repairs=repairs,
            policy=policy_of(project),
            on_verdict=on_verdict,
            on_refusal=lambda error: self._refusals.append(str(error)),
        )
        self._by_targets: dict[object, Guard] = {}  # kept across tests, so that each kernel is analysed once
        self._current: Guard | None = None
        self._entered = contextlib.ExitStack()

    def switch_to(self, settings: Settings | None) -> None:
        """None switches it off."""
        guard = None if settings is None else self._guard_for(settings)
        if guard is self._current:
            return
        entered = contextlib.ExitStack()
        if guard is not None:
            entered.enter_context(guard())  # before the other is left, so that no thread launches in between
        self._entered.close()
        self._current, self._entered = guard, entered

    def finish(self) -> None:
        """Judge the launches that are still under way."""

    def close(self) -> None:
        self.switch_to(None)

    def take_refusals(self) -> str:
        """Return the findings of those since the last call, whatever has caught their exceptions."""
        taken = [self._refusals.pop(0) for _ in range(len(self._refusals))]
        return "\n\n".join(dict.fromkeys(taken))

    def _guard_for(self, settings: Settings) -> Guard:
        key = (settings.gpus, settings.backward)
        if key not in self._by_targets:
            self._by_targets[key] = reusable_guard(settings, self._referee, lazily=True)
        return self._by_targets[key]


class SanitizingGuards(Guards):
    """The device stays for the whole run, since tests choose their devices as they are collected."""

    def __init__(self, project: Project, *, on_verdict: Callable[[Judged], None]) -> None:
        super().__init__(project, repairs=False, on_verdict=on_verdict)
        self._devices = self._entered.enter_context(sanitizing(project.settings(), self._referee))

    def switch_to(self, settings: Settings | None) -> None:
        if self._referee.is_off and settings is not None:
            for device in self._devices:
                device.forget()
        self._referee.is_off = settings is None

    def finish(self) -> None:
        for device in self._devices:
            while not _finishes(device):
                pass

    def close(self) -> None:
        self.finish()
        self._entered.close()


def _finishes(device: ExecutingDevice) -> bool:
    """A refusal has been kept by the time that it is raised, and the rest of the queue is still to run."""
    try:
        device.finish()
    except SharedMemoryError:
        return False
    return True
