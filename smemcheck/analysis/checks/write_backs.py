"""This module recognises a write that cannot change what another thread takes from its earlier read.

Since a write of an element holds a barrier, kernels have every thread write, and most write back what they read.
"""

import numpy

from smemcheck.analysis.domain import constraints, lanes
from smemcheck.analysis.events import SOME_THREAD, Access, Footprint


def only_writes_back(write: Access, read: Footprint, written: Footprint) -> bool:
    """Say whether each element that another thread reads keeps its value, unless that thread replaces what it read too.

    The second is how a matrix is mirrored and padded in one sweep: both threads of a pair make the same test.
    """
    value, old = (write.element.value, write.element.old) if write.element else (None, None)
    if value is None or old is None or not len(written.threads) or (read.threads == SOME_THREAD).any():
        return False
    order = numpy.argsort(written.addresses)
    places = order[numpy.minimum(numpy.searchsorted(written.addresses[order], read.addresses), len(order) - 1)]
    is_met = written.addresses[places] == read.addresses
    readers, writers = read.threads[is_met], written.threads[places[is_met]]
    if not is_met.any() or len(numpy.unique(written.addresses)) < len(order):
        return False
    before = lanes.spread(old.value_hash, writers)
    is_harmless = (readers == writers) | (lanes.spread(value.value_hash, writers) == before)
    if is_harmless.all() or value.test is None or value.test.kind != "select":
        return bool(is_harmless.all())
    test, *options = value.test.operands
    readers, writers, before = readers[~is_harmless], writers[~is_harmless], before[~is_harmless]
    for replaces, kept in zip((False, True), options, strict=True):
        if all((lanes.spread(kept.value_hash, each) == before).all() for each in (readers, writers)):
            pairs = zip(writers.tolist(), readers.tolist(), strict=True)
            return all(constraints.carries_over(test, replaces, *pair, write.context.path) for pair in pairs)
    return False
