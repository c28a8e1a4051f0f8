"""This module keeps the accesses since the last barrier, so that those which share an address are found quickly."""

import functools
from collections.abc import Hashable

import numpy

from smemcheck.analysis.domain import lanes
from smemcheck.analysis.domain.lanes import Vector
from smemcheck.analysis.domain.values import Buffer
from smemcheck.analysis.events import SOME_THREAD, Access, Footprint
from smemcheck.model.source import Span

_FEW = 16  # accesses, which are quicker to compare one by one than to index


class PendingAccess:
    def __init__(self, access: Access, buffer: Buffer, partial_barriers: int) -> None:
        self.event, self.buffer, self.path = access, buffer, access.context.path
        self.partial_barriers = partial_barriers  # how many came before it
        self.conditions = {each.key: each for each in self.path.unknowns}
        self.is_component = bool(access.element and access.element.components)
        self.skipped_barrier: Span | None = None

    @functools.cached_property
    def footprint(self) -> Footprint:
        return among(self.event.footprint, self.path.may) if self.path.conditions else self.event.footprint

    @functools.cached_property
    def owners(self) -> dict[int, int]:
        """For each address, this has the one thread that touches it, else SOME_THREAD."""
        threads, addresses = self.footprint.threads.tolist(), self.footprint.addresses.tolist()
        owners = dict(zip(addresses, threads, strict=True))
        if len(owners) < len(addresses):
            owners |= {
                each: SOME_THREAD for each, thread in zip(addresses, threads, strict=True) if owners[each] != thread
            }
        return owners

    @functools.cached_property
    def only_thread(self) -> int | None:
        threads = set(self.footprint.threads.tolist())
        return threads.pop() if len(threads) == 1 and SOME_THREAD not in threads else None

    def meets(self, other: "PendingAccess") -> bool:
        """Say whether two different threads have one address."""
        own, others = self.owners, other.owners
        return any(own[each] != others[each] or own[each] == SOME_THREAD for each in own.keys() & others.keys())

    @functools.cached_property
    def uniform_value(self) -> int | None:
        """This is the hash of what it stores, if all its threads store the same."""
        value = self.event.element and self.event.element.value
        if not value or not value.is_uniform(self.path.may):
            return None
        return int(lanes.at(value.value_hash, int(numpy.argmax(self.path.may))))

    def sure_footprint(self) -> Footprint:
        return among(self.footprint, self.path.sure) if self.path.conditions else self.footprint

    def as_it_matters_to(self, write: "PendingAccess") -> "PendingAccess":
        """What a thread reads for a scatter that masks it out is thrown away, so its order does not matter."""
        if self.event.element is None or self.event.element.feeds_only is not write.event.context.operation:
            return self
        used = PendingAccess(self.event, self.buffer, self.partial_barriers)
        used.path, used.conditions = write.path, self.conditions | write.conditions
        used.footprint, used.skipped_barrier = among(self.footprint, write.path.may), self.skipped_barrier
        return used

    def without_what_it_wrote(self, write: "PendingAccess") -> "PendingAccess":
        """Threads that all store one value read that back, whichever is last. Unlike values are reported apart."""
        if any(each.varies and key not in self.conditions for key, each in write.conditions.items()):
            return self
        (threads, addresses, is_exact), made, count = self.footprint, write.footprint, len(self.path.may)
        written = set((made.addresses * count + made.threads).tolist())
        is_kept = numpy.array([each not in written for each in (addresses * count + threads).tolist()], bool)
        if is_kept.all():
            return self
        rest = PendingAccess(self.event, self.buffer, self.partial_barriers)
        rest.footprint = Footprint(threads[is_kept], addresses[is_kept], is_exact)
        return rest


def among(footprint: Footprint, present: Vector) -> Footprint:
    threads, addresses, is_exact = footprint
    is_kept = (threads == SOME_THREAD) | present[threads]
    return Footprint(threads[is_kept], addresses[is_kept], is_exact)


class Pending:
    """This holds the reads, or the writes, of one buffer."""

    def __init__(self) -> None:
        self.accesses: list[PendingAccess] = []
        self._indexed = 0
        self._owners: dict[int, int] = {}  # by address, the one thread that touches it, else SOME_THREAD
        self._users: dict[int, list[int]] = {}  # by address, places in `accesses`
        self._distinct: set[Hashable] = set()
        self._kinds: dict[Hashable, int] = {}  # the place of the first of each
        self._inexact: dict[Hashable, int] = {}

    def near(self, access: PendingAccess) -> list[PendingAccess]:
        """Return all that share an address with it from another thread, and one of each kind if either is inexact."""
        if len(self.accesses) <= _FEW:
            return self.accesses
        for place in range(self._indexed, len(self.accesses)):
            self._index(place)
        self._indexed = len(self.accesses)
        places, owners = set((self._inexact if access.footprint.is_exact else self._kinds).values()), self._owners
        entries = access.owners.items()
        met = {each for each, thread in entries if each in owners and (thread == SOME_THREAD or owners[each] != thread)}
        places.update(*(self._users[address] for address in met))
        return [self.accesses[place] for place in sorted(places)]

    def _index(self, place: int) -> None:
        access = self.accesses[place]
        event, (threads, addresses, is_exact) = access.event, access.footprint
        varies = any(each.varies for each in access.conditions.values())
        kind = (event.context.site.span, event.sources, is_exact, len(addresses), varies, access.is_component)
        self._kinds.setdefault(kind, place)
        if not is_exact:
            self._inexact.setdefault(kind, place)
        circumstances = (access.path.may.tobytes(), *access.conditions, access.partial_barriers)
        identity = (kind, circumstances, threads.tobytes(), addresses.tobytes())
        if identity in self._distinct:
            return
        self._distinct.add(identity)
        for address, thread in access.owners.items():
            if self._owners.setdefault(address, thread) != thread:
                self._owners[address] = SOME_THREAD
            self._users.setdefault(address, []).append(place)
