"""This module passes on the results of the processes that the checked code starts. Each leaves them in a file."""

import os
from collections.abc import Iterator

from smemcheck.model.outcome import Item, Outcome
from smemcheck.support.accounting import own_work
from smemcheck.workers.messages import Found, Reply, receive_reply, send_reply

_SUFFIX = ".found"


class Spool(Outcome):
    def __init__(self, folder: str) -> None:
        super().__init__()
        self._folder = folder

    def add(self, item: Item) -> None:
        with own_work(), open(os.path.join(self._folder, f"{os.getpid()}{_SUFFIX}"), "ab") as stream:
            send_reply(stream, Found.of(item))

    def replies(self) -> Iterator[Reply]:
        with own_work():
            for name in sorted(name for name in os.listdir(self._folder) if name.endswith(_SUFFIX)):
                with open(os.path.join(self._folder, name), "rb") as stream:
                    while (found := receive_reply(stream)) is not None:
                        yield found
