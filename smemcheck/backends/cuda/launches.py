"""This module holds what the user says about each kernel's launch."""

import textwrap
from collections.abc import Mapping
from typing import TypeVar

from smemcheck.backends.cuda.names import Name
from smemcheck.backends.cuda.parameters import packed_arguments
from smemcheck.config.settings import CudaSettings
from smemcheck.model.binary import PackedArgument
from smemcheck.support.errors import UsageError, suggestion

T = TypeVar("T")


class Launches:
    def __init__(self, settings: CudaSettings) -> None:
        self._bytes = settings.dynamic_bytes
        self._arguments = {kernel: packed_arguments(types) for kernel, types in settings.arguments.items()}
        self._matched = set(settings.optional_names)
        self._known: set[str] = set()
        for kernel, size in self._bytes.items():
            if size < 0:
                raise UsageError(f"the dynamic bytes of `{kernel}` cannot be negative: {size}")

    def dynamic_bytes(self, name: Name) -> int | None:
        return self._entry(self._bytes, name)

    def arguments(self, name: Name) -> tuple[PackedArgument, ...] | None:
        return self._entry(self._arguments, name)

    def _entry(self, table: Mapping[str, T], name: Name) -> T | None:
        """`scale<64>` wins over `ops::scale`, and that over `scale`."""
        self._known.add(name.plain)
        keys = [key for key in table if name.answers_to(key)]
        self._matched.update(keys)
        return table[max(keys, key=lambda key: (key == name.symbol != name.plain, len(key)))] if keys else None

    def require_all_used(self) -> None:
        """A misspelt name must not pass for a check that found nothing."""
        for option, table in (("--dynamic-bytes", self._bytes), ("--arguments", self._arguments)):
            for key in table:
                if key not in self._matched:
                    known = sorted(self._known)
                    listing = f" The kernels are: {textwrap.shorten(', '.join(known), 200)}" if known else ""
                    raise UsageError(
                        f"{option} names `{key}`, which is no kernel here.{suggestion(key, known) or listing}"
                    )
