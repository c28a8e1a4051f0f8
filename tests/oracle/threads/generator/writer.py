"""Writes one program: its functions, its constants, its launch, and the one parameter that may slip."""

import contextlib
import dataclasses
import itertools
import re

BLOCKS = 4
ROW = 1024
PLANE = 72
ARRAYS = {
    "src": "wp.array2d(dtype=float)",
    "grid": "wp.array3d(dtype=float)",
    "table": "wp.array2d(dtype=int)",
    "flags": "wp.array2d(dtype=int)",
    "mask": "wp.array2d(dtype=int)",
    "dst": "wp.array3d(dtype=float)",
    "planes": "wp.array4d(dtype=float)",
    "sums": "wp.array(dtype=float)",
}
_FUNCTIONS = ("helper", "native", "limited", "curve", "sync")
_NO_MATHDX = 'wp.set_module_options({"enable_mathdx_gemm": False, "enable_mathdx_solver": False})'  # the CPU has none
GATE = 'gate = wp.tile_load(mask[b], shape=(BLOCK_DIM,), storage="shared")'
GATE_TYPE = 'wp.tile(dtype=int, shape=(BLOCK_DIM,), storage="shared")'
# Every condition on these data holds somewhere and fails somewhere, and each lane passes `mask` in block 0 or 1.
# Data that a condition looks at are not moved for a finite difference.
LAUNCH = f"""
def run(device, direction=0, step=0.0):
    \"\"\"Return the outputs, their weights in the loss, and the terms of the loss's slope along a direction.\"\"\"
    rng, aim = np.random.default_rng(0), np.random.default_rng(direction + 1)
    block, column = np.indices(({BLOCKS}, {ROW}))
    values = [rng.uniform(1.0, 2.0, shape) for shape in (({BLOCKS}, {ROW}), ({BLOCKS}, {PLANE}, {PLANE}))]
    moves = [aim.uniform(-1.0, 1.0, each.shape) * (abs(abs(each - 1.25) - 0.25) > 0.02) for each in values]

    def floats(values):
        return wp.array(values.astype(np.float32), device=device, requires_grad=BACKWARD)

    def ints(values):
        return wp.array(values.astype(np.int32), device=device)

{{arrays}}
    with wp.Tape() as tape:
        {{call}}, inputs=[{{inputs}}], block_dim=BLOCK_DIM, device=device)
    results, slopes = [{{results}}], []
    weights = [rng.uniform(1.0, 2.0, each.shape) if BACKWARD else np.ones(0) for each in results]
    if BACKWARD and not step:
        tape.backward(grads=dict(zip(results, map(floats, weights))))
        slopes = [each.grad.numpy() * moves[at] for at, each in [{{sources}}]]
    flat = [[each.numpy() for each in results], weights, [np.zeros(0), *slopes]]
    return [np.concatenate([each.ravel() for each in arrays]) for arrays in flat]


def launch(device):
    outputs, _, slopes = run(device)
    return wp.array(slopes if BACKWARD else outputs, dtype=float, device="cpu")
"""
MADE_BY = {
    "src": "floats(values[0] + step * moves[0])",
    "grid": "floats(values[1] + step * moves[1])",
    "table": f"ints((999 + 37 * column) % {ROW})",
    "flags": "ints(block < 2 + column)",
    "mask": "ints((block + column) % 2)",
    "dst": f"floats(np.zeros(({BLOCKS}, OUTPUTS, {ROW})))",
    "planes": f"floats(np.zeros(({BLOCKS}, OUTPUTS, {PLANE}, {PLANE})))",
    "sums": f"floats(np.zeros({BLOCKS} * BLOCK_DIM))",
}


@dataclasses.dataclass(frozen=True)
class Term:
    """An integer expression, with the values that it is meant to take. They only aim the generator."""

    text: str
    values: tuple[int, ...]
    per_lane: bool = False


@dataclasses.dataclass(frozen=True)
class Tile:
    name: str
    shape: tuple[int, ...]


class Writer:
    """`slip` numbers the call of `either` that takes its second value. Both twins must draw the same numbers."""

    def __init__(self, rng, block_dim, slip):
        self.rng = rng
        self.block_dim = block_dim
        self.backward = rng.random() < 0.2
        self.variables = [Term("lane", tuple(range(self.block_dim)), per_lane=True), Term("b", tuple(range(BLOCKS)))]
        self.slip_labels = []
        self.declarations = [_NO_MATHDX]
        self.threads = None  # of a plain wp.launch
        self.loads = itertools.count(rng.randrange(64))
        self._slip = slip
        self._steady = False
        self._types = {"b": "int", "lane": "int", "gate": GATE_TYPE, **ARRAYS}
        self._arguments = {}
        self._rows = {}  # arrays that one scene has to itself
        self._helpers = []
        self._lines = []
        self._depth = 1
        self._numbers = itertools.count()
        self._outputs = itertools.count()

    def either(self, label, meant, slipped):
        if self._steady:
            return meant
        self.slip_labels.append(label)
        return slipped if len(self.slip_labels) - 1 == self._slip else meant

    @contextlib.contextmanager
    def steady(self):
        """Nothing inside may slip."""
        outer, self._steady = self._steady, True
        yield
        self._steady = outer

    def chance(self, probability):
        return self.rng.random() < probability

    def name(self, stem, annotation="int"):
        name = f"{stem}{next(self._numbers)}"
        if stem not in _FUNCTIONS:
            self._types[name] = annotation
        return name

    def emit(self, *lines):
        self._lines += ["    " * self._depth + line for line in lines]

    def let(self, stem, expression, annotation="int"):
        name = self.name(stem, annotation)
        self.emit(f"{name} = {expression}")
        return name

    def tile(self, expression, shape):
        return Tile(self.let("t", expression, f'wp.tile(dtype=float, shape={shape}, storage="shared")'), shape)

    def output(self, rank):
        return f"{'dst' if rank == 1 else 'planes'}[b, {next(self._outputs)}]"

    def row(self, *, is_common=False):
        """A new array's row for the block, or one that all blocks have in common."""
        name = self.name("work", "wp.array2d(dtype=float)")
        self._rows[name] = f"floats(np.zeros(({BLOCKS}, {ROW})))"
        self._arguments[name] = name
        return f"{name}[{0 if is_common else 'b'}]"

    def element(self, index):
        return f"{self.row()[:-1]}, {index}]"

    def array(self, length):
        name = self.name("items", "wp.array(dtype=int)")
        self._arguments[name] = f"wp.zeros({length}, dtype=int, device=device)"
        return name

    def forget(self, name):
        """No helper can be given this variable."""
        del self._types[name]

    def function_in_cpp(self, lines):
        name, snippet = self.name("native"), "\n".join(filter(None, lines))
        self.define(f'@wp.func_native("""\n{snippet}\n""")\ndef {name}(lane: int, value: float) -> float: ...')
        return name

    def define(self, function):
        self._helpers.append(function)

    def native(self, snippet, *parameters):
        """A call of a new function with this C++ as its body."""
        name = self.name("native")
        self.define(f'@wp.func_native("{snippet}")\ndef {name}({self._signature(parameters)}): ...')
        return f"{name}({', '.join(parameters)})"

    def argument(self, value):
        name = self.name("n")
        self._arguments[name] = value
        return name

    def constant(self, value):
        name = f"C{next(self._numbers)}"
        self.declarations.append(f"{name} = {value}")
        return name

    def computed(self, value):
        """`value`, written so that Warp does not see it: Warp itself refuses a literal that is out of range."""
        spellings = [
            lambda: self.argument(value),
            lambda: f"({self.constant(value + 3)} - 3)",
            lambda: f"({self.constant(14)} // 4 + {value - 3})",
            lambda: f"(({self.constant(5)} << 1) + {value - 10})",
            lambda: f"(wp.block_dim() + {value - self.block_dim})",
        ]
        return self.rng.choice(spellings)().replace("+ -", "- ")

    def number(self, value):
        return self.rng.choice([str, str, self.constant, self.computed, self._static])(value)

    def _static(self, value):
        return f"wp.static({self.constant(value + 1)} - 1)"

    @contextlib.contextmanager
    def knowing(self, variables):
        outer, self.variables = self.variables, variables
        yield
        self.variables = outer

    @contextlib.contextmanager
    def block(self, header, *new_variables):
        self.emit(header)
        self._depth += 1
        with self.knowing([*self.variables, *new_variables]):
            yield
        self._depth -= 1

    @contextlib.contextmanager
    def helper(self, calls=1):
        """Moves what is written inside to a function. It is called `calls` times, each with another number."""
        name, parameter = self.name("helper"), self.name("p")
        values = tuple(self.rng.sample(range(6), calls))
        known = list(self._types)
        outer_lines, outer_depth = self._lines, self._depth
        self._lines, self._depth = [], 1
        with self.knowing([*self.variables, Term(parameter, values)]):
            yield
        parameters = self._used(known)
        self.define(self._function("@wp.func", name, parameters, ending="return acc"))
        self._lines, self._depth = outer_lines, outer_depth
        for value in values:
            passed = {parameter: self.number(value)}
            self.emit(f"acc += {name}({', '.join(passed.get(each, each) for each in parameters)})")

    def _used(self, names):
        """Those of `names` that the function being written mentions. Launch arguments are known everywhere."""
        mentioned = set(re.findall(r"\w+", "\n".join(self._lines)))
        return [name for name in dict.fromkeys([*names, *self._arguments]) if name in mentioned]

    def _signature(self, parameters):
        return ", ".join(f"{each}: {self._types[each]}" for each in parameters)

    def _function(self, decorator, name, parameters, *, ending):
        signature = self._signature(parameters)
        lines = [decorator, f"def {name}({signature}):", "    acc = float(0.0)", *self._lines, f"    {ending}"]
        return "\n".join(lines)

    def source(self, summary):
        if "gate" in self._used(["gate"]):
            self._lines.insert(0, f"    {GATE}")
        if isinstance(self.threads, tuple):
            self._lines.insert(0, "    b, lane = wp.tid()")
            call = f"wp.launch(kernel, dim={self.threads}"
        elif self.threads:
            self._lines[:0] = ["    thread = wp.tid()", "    b = thread // BLOCK_DIM", "    lane = thread % BLOCK_DIM"]
            call = f"wp.launch(kernel, dim={self.threads}"
        else:
            self._lines.insert(0, "    b, lane = wp.tid()")
            call = f"wp.launch_tiled(kernel, dim=[{BLOCKS}]"
        parameters = [*self._used(ARRAYS), "sums"]
        decorator = f"@wp.kernel(enable_backward={self.backward})"
        # A sum over the lanes would round away a finite difference, and be a repeated update where they agree.
        kernel = self._function(decorator, "kernel", parameters, ending="sums[b * BLOCK_DIM + lane] = acc")
        inputs = ", ".join(str(self._arguments.get(name, name)) for name in parameters)
        head = [f'"""{summary}"""\n', "import numpy as np", "import warp as wp\n", f"BLOCK_DIM = {self.block_dim}"]
        head += [f"BACKWARD = {self.backward}", f"OUTPUTS = {next(self._outputs)}", *self.declarations]
        made = {name: text for name, text in (MADE_BY | self._rows).items() if name in parameters}
        launch = LAUNCH.format(
            arrays="\n".join(f"    {name} = {text}" for name, text in made.items()),
            call=call,
            inputs=inputs,
            results=", ".join(name for name, text in made.items() if "zeros" in text),
            sources=", ".join(f"({at}, {name})" for at, name in enumerate(("src", "grid")) if name in made),
        )
        return "\n\n\n".join(["\n".join(head), *self._helpers, kernel, launch.lstrip()])
