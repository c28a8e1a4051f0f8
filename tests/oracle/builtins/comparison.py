"""Execute a group of probes, interpret each, and compare the two line by line."""

import re
import textwrap
import warnings
from collections import defaultdict

import numpy as np
import warp as wp

import smemcheck
from smemcheck.analysis.checks.races import RaceCheck
from smemcheck.analysis.domain import grid
from smemcheck.analysis.domain.sources import Sources
from smemcheck.analysis.events import SOME_THREAD, Access, Barrier
from smemcheck.analysis.interpreter import machine
from smemcheck.analysis.interpreter.run import Run
from smemcheck.analysis.record import Record
from smemcheck.analysis.slicing.slicer import Slicer
from smemcheck.backends.warp.adapter.frontend.building import run_front_end
from smemcheck.backends.warp.adapter.interception.launch_values import Grid, LaunchValues
from smemcheck.backends.warp.execution import tracing
from smemcheck.backends.warp.execution.sites import TileDeclaration, span_of
from smemcheck.ir.program import TileOperation
from tests.oracle.builtins.probes import USED_IN_PART
from tests.oracle.builtins.summaries import Line, differences, static_hazards
from tests.support import load

EVERY_PROBE = -1
_SMALLEST_ITEM = 2
_SQUARE = 6  # the order of the matrices that are factored
_RANDOM = np.random.default_rng(0)
_MATRIX = _RANDOM.uniform(0.1, 0.2, (64, 64)) + 4 * np.eye(64)
_POINTS = _RANDOM.uniform(0.0, 1.0, (300, 3))
# By name: the element type, and the contents or else the shape.
_ARRAYS = {
    "vec": ("float", _RANDOM.uniform(1.0, 2.0, 2049)),
    "mat": ("float", _MATRIX),
    "doubles": ("wp.float64", _MATRIX),
    "ids": ("int", np.arange(80) * 5 % 12),
    "out": ("float", (80,)),
    "dense": ("float", (32, 32)),
    "spaced": ("float", (32, 32)),
    "odd": ("float", (32, 33)),
    "cube": ("float", (4, 4, 8)),
    "halves": ("wp.float16", (16, 16)),
    "points": ("wp.vec3", (12, 8)),
    "matrices": ("wp.mat33", (30,)),
    "blocks": ("wp.mat33", (6, 6)),
    "blocks8": ("wp.mat33", (6, 8)),
}
_PARAMETERS = {
    name: f"wp.array(dtype={dtype}, ndim={len(given) if isinstance(given, tuple) else given.ndim})"
    for name, (dtype, given) in _ARRAYS.items()
}
_PARAMETERS |= {"bvh": "wp.uint64", "mesh": "wp.uint64", "two": "int"}


def module_text(group):
    options = {f"enable_mathdx_{each}": group.mathdx for each in ("gemm", "solver", "fft")}
    text = f"import warp as wp\n\nwp.set_module_options({options | {'enable_backward': group.backward}})\n"
    calls = ""
    for number, program in enumerate(group.programs):
        used = {name: kind for name, kind in _PARAMETERS.items() if re.search(rf"\b{name}\b", program)}
        used["lane"] = "int"
        text += f"\n@wp.func\ndef probe_{number}({_declared(used)}):\n{textwrap.indent(program, '    ')}\n"
        calls += f"    if chosen == {number} or chosen < 0:\n        probe_{number}({', '.join(used)})\n"
    return f"{text}\n@wp.kernel\ndef kernel({_declared(_PARAMETERS)}, chosen: int):\n    _, lane = wp.tid()\n{calls}"


def _declared(parameters):
    return ", ".join(f"{name}: {kind}" for name, kind in parameters.items())


def _arguments(trees):
    found = {}
    for name, (dtype, given) in _ARRAYS.items():
        make = wp.zeros if isinstance(given, tuple) else wp.array
        found[name] = make(given, dtype=eval(dtype), requires_grad=dtype != "int")
    found["spaced"] = found["spaced"][:, :16]
    points = wp.array(_POINTS, dtype=wp.vec3)
    trees += [wp.Bvh(points, points), wp.Mesh(points, wp.array(np.arange(len(_POINTS)), dtype=int))]
    return found | {"bvh": trees[0].id, "mesh": trees[1].id, "two": 2}


class Probe:
    """This is one program, as a function of its group's kernel. Its tiles start at address 0."""

    def __init__(self, number, function, text):
        self.number, self.function, self.text = number, function, text
        self.lines = range(function.span.line + 1, function.span.line + 1 + len(text.splitlines()))
        self.operations = [each for each in function.operations if isinstance(each, TileOperation)]
        self.executed = defaultdict(Line)
        self.adjoint_barriers = set()
        self.unused = set()  # the lines and cells that are copied, and have no effect
        self._elements, base = {}, 0
        for value in function.variables:
            if value.owns_shared:
                size = value.tile.itemsize
                self._elements |= {base + at: base + at // size * size for at in range(value.tile.dense_bytes)}
            base += value.allocated

    def cells(self, start, size):
        return [self._elements.get(at, at) for at in range(start, start + size, _SMALLEST_ITEM)]

    def is_in_tile(self, cell):
        return cell in self._elements

    def statement_at(self, line):
        """The two engines put the assignment of a loop's variable on different lines, so a loop counts as one."""
        return self.statement_at(line - 1) if self.source_of(line).startswith(" ") else line

    def source_of(self, line):
        return self.text.splitlines()[line - self.lines.start]


class Comparison:
    def __init__(self, group, folder):
        path = folder / "probes.py"
        path.write_text(module_text(group))
        self._group, self._kernel = group, load(path).kernel
        build = run_front_end([self._kernel], group.block_dim, 90, pristine=True, cache=False)
        self._entry, self._slicer = build.entries[0].function, Slicer(build)
        functions = {each.name: each for each in build.functions}
        self.probes = [Probe(at, functions[f"probe_{at}"], text) for at, text in enumerate(group.programs)]
        trees = []
        with smemcheck.sanitize("sm_90", compile="never"), wp.ScopedDevice("cuda:0"), warnings.catch_warnings():
            warnings.simplefilter("ignore", smemcheck.SharedMemoryWarning)
            self._arguments = _arguments(trees)
            inputs = [*self._arguments.values(), EVERY_PROBE]
            self._values = dict(LaunchValues(self._kernel, Grid.of((1, group.block_dim), group.block_dim), inputs))
            self._read(self._execute(EVERY_PROBE))
            if group.backward:
                self._read_adjoint(self._execute(EVERY_PROBE, adjoint=True))
            for probe in self.probes:
                if USED_IN_PART in probe.text:
                    self._find_unused(probe)
            trees.clear()

    def _execute(self, chosen, *, adjoint=False):
        inputs = [*self._arguments.values(), chosen]
        options = {"adjoint": True, "adj_inputs": [getattr(each, "grad", each) for each in inputs]} if adjoint else {}
        errors = []
        with tracing.recording() as traces:
            try:
                wp.launch_tiled(self._kernel, dim=[1], inputs=inputs, block_dim=self._group.block_dim, **options)
            except smemcheck.SharedMemoryError as error:  # the probes are not written to be sound
                errors += [each.message for each in error.report.findings]
        assert [each.is_complete for each in traces] == [True], errors
        return traces[0]

    def _lines_of(self, trace):
        """By location, give the probe and the line. The allocation of a tile belongs to no builtin."""
        owners = {line: probe for probe in self.probes for line in probe.lines}
        sites = {each: trace.locations.path(each)[0] for each in set(trace.entries["event"]["location"].tolist())}
        lines = {each: span_of(site).line for each, site in sites.items() if not isinstance(site, TileDeclaration)}
        return {each: (owners[line], owners[line].statement_at(line)) for each, line in lines.items()}

    def _read(self, trace):
        places = self._lines_of(trace)
        for (location, _, thread, action), variable, offset, size in trace.entries.tolist():
            probe, number = places[location]
            if action == tracing.BARRIER:
                probe.executed[number].barriers += 1
            else:
                cells = [(variable, offset)] if variable else probe.cells(offset, size)
                probe.executed[number].add(cells, thread, writes=action in tracing.WRITES)

    def _read_adjoint(self, trace):
        places, events = self._lines_of(trace), trace.entries["event"]
        for location in places.keys() & set(events["location"][events["action"] == tracing.BARRIER].tolist()):
            probe, number = places[location]
            probe.adjoint_barriers.add(number)

    def _find_unused(self, probe):
        def result(matrix):
            self._arguments["mat"].assign(matrix.astype(np.float32))
            self._execute(probe.number)
            return self._arguments["dense"].numpy().copy()

        usual, unused = result(_MATRIX), set()
        for row, column in np.ndindex(_SQUARE, _SQUARE):
            changed = _MATRIX.copy()
            changed[row, column] += 0.5
            if np.array_equal(result(changed), usual):
                unused.add(4 * (row * _SQUARE + column))
        (line,) = [probe.executed[each] for each in probe.lines if USED_IN_PART in probe.source_of(each)]
        line.touches = {each: None for each in line.touches if each.cell not in unused}

    def _events(self, probe):
        events, launch = [], grid.Launch(self._group.block_dim, self._values | {"chosen": probe.number}, block=0)
        run = Run(self._entry, self._slicer, launch, Sources(), events.append, frozenset())
        assert machine.run_kernel(run, has_adjoint=self._group.backward)
        return [each for each in events if isinstance(each, Access | Barrier) and not each.context.timeline]

    def mismatches(self, probe):
        static, executed, waiting = defaultdict(Line), probe.executed, set()
        events = self._events(probe)
        for event in events:
            number = probe.statement_at(event.context.site.span.line)
            if isinstance(event, Barrier):
                static[number].barriers += event.scope == "block"
                waiting |= {number} if event.waits != "never" else set()
            elif event.space == "shared" and event.buffer and (event.reads or event.writes or event.kind == "assign"):
                self._add(event, probe, static[number])
        found = [
            f"`{probe.source_of(number).strip()}`: {each}"
            for number in probe.lines
            for each in differences(static[number], executed[number], probe.is_in_tile)
        ]
        found += [
            f"`{probe.source_of(each)}`: the table has it race with itself"
            for each in self._racing_lines(events)
            if not executed[each].has_race()
        ]
        if hazards := static_hazards(static) ^ static_hazards(executed):
            found.append(f"static memory: only one side has a race between the lines and threads {min(hazards)}")
        if self._group.backward:
            found += [
                f"`{probe.source_of(each)}`: a barrier in its adjoint" for each in waiting ^ probe.adjoint_barriers
            ]
        return found

    def _racing_lines(self, events):
        """The steps between a row's barriers are a summary, which must not make up a race."""
        record = Record()
        check = RaceCheck(grid.Launch(self._group.block_dim, {}), Sources(), record)
        for event in events:
            (check.on_access if isinstance(event, Access) else check.on_barrier)(event)
        return {race.first.site.span.line for _, race in record.facts.values() if race.is_one_operation}

    def _add(self, access, probe, line):
        buffer, present = access.buffer, access.context.path.may
        whole = probe.cells(buffer.base, buffer.size * buffer.itemsize)
        if access.kind == "assign":
            line.add(whole, SOME_THREAD, writes=True)
            line.barriers += 1
        elif not access.start.is_exact:
            # The data picks the elements of a gather. With no footprint, each is said to be the thread's own.
            picked = {each.cell for each in probe.executed[access.context.site.span.line].touches} & set(whole)
            for cell in picked:
                owner = (cell - buffer.base) // buffer.itemsize % len(present)
                line.add([cell], SOME_THREAD if access.measure else owner, writes=access.writes)
        else:
            for writes in [False] * access.reads + [True] * access.writes:
                for thread, address in zip(*(each.tolist() for each in access.footprint[:2]), strict=True):
                    if thread == SOME_THREAD or present[thread]:
                        cells = [("static", address)] if buffer.is_scratch else probe.cells(address, buffer.itemsize)
                        line.add(cells, thread, writes=writes)
