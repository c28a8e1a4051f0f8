"""The Hypothesis strategy for whole case files."""

import hypothesis
from hypothesis import strategies as st

from tests.oracle.generator.operations import OPERATIONS
from tests.oracle.generator.program import Program, Scope
from tests.oracle.generator.structures import statements, write_structure

SETTINGS = hypothesis.settings(database=None, deadline=None, suppress_health_check=list(hypothesis.HealthCheck))


def tile_builtins():
    """The installed Warp's builtins that have "tile" in their name or take a tile."""
    from warp._src import context, types

    def takes_tile(function):
        overloads = getattr(function, "overloads", ())
        return any(isinstance(kind, types.tile) for overload in overloads for kind in overload.input_types.values())

    return {name for name, function in context.builtin_functions.items() if "tile" in name or takes_tile(function)}


@st.composite
def cases(draw, builtins, using=()):
    """Random kernels, or with `using` ones that hold just those operations and structures."""
    program = Program(draw, builtins)
    kernel = Scope(program)
    for name in using:
        OPERATIONS[name].write(kernel) if name in OPERATIONS else write_structure(kernel, name)
    if not using:
        for _ in range(2):
            statements(kernel, at_most=3)
    kernel.read_tiles()
    return program.finish(kernel)


def sample(strategy, seed, count):
    """Distinct cases. Hypothesis opens with its simplest and then varies earlier ones, so few come from each run."""
    found, run = {}, []
    while len(found) < count:

        @hypothesis.seed(f"{seed}/{len(run)}")
        @hypothesis.settings(SETTINGS, max_examples=2, phases=[hypothesis.Phase.generate])
        @hypothesis.given(strategy)
        def collect(case):
            run.append(case)

        collect()
        found[run[-1].source] = run[-1]
    return list(found.values())
