"""This module works out which accesses were shown to stay in range."""

from msgspec import Struct

from smemcheck.model.source import Span


class AccessSite(Struct, frozen=True):
    """This is a place in the source that reads or writes memory which the back end watches."""

    span: Span
    doubt: str = ""  # why it was not shown to stay in range; empty if it was
