"""These limits bound the work of the thread analysis. A kernel that passes one is reported as unchecked."""

from smemcheck.support.errors import CannotCheck

MOST_STEPS = 300_000  # of one run, and again of all the runs that refine it
DEEPEST_CALLS = 60
MOST_COMPARISONS = 100_000  # in one run, of two accesses with no barrier between them
MOST_CONDITIONAL_WRITES = 1_024  # sets of conditions under which one `tile_empty` is written
# A kernel's launches get runs of their own until both of these are passed.
MOST_LAUNCHES = 256
MOST_STEPS_OF_LAUNCHES = 1_000_000


class PastLimit(CannotCheck):
    """This ends a run. The message names the limit."""

    help = "split the kernel, or check it yourself and add `# smemcheck: ignore[unchecked]` to its `def` line"
