"""The source of a generated case, built up one statement at a time."""

import contextlib
import hashlib
import itertools
import re
from dataclasses import dataclass

from hypothesis import strategies as st

FLOATS = ("wp.float32", "wp.float64")
SCALARS = (*FLOATS, "wp.int32")
NUMBERS = (*SCALARS, "wp.vec3")
DTYPES = (*NUMBERS, "wp.float16", "wp.uint8", "wp.int64", "wp.vec2d", "wp.mat33", "wp.quat", "Padded")
EXTENTS = {1: (8, 1, 3, 16, 33, 64, 100), 2: (4, 1, 2, 3, 8, 16), 3: (2, 1, 3, 4), 4: (2, 1, 3)}

# A branch tests the bit of `mode` for its own depth, so launching every mode runs every statement.
BRANCH_DEPTH = 2
EARLY_EXIT = 1 << BRANCH_DEPTH
SHARED_PARAMETERS, SHARED_ARGUMENTS = "<parameters>", "<arguments>"

PADDED = """@wp.struct
class Padded:
    flag: wp.uint8
    weight: wp.float64
    position: wp.vec3"""
GEOMETRY = {
    "bvh": "wp.Bvh(corners, corners)",
    "mesh": "wp.Mesh(corners, wp.array([0, 1, 2], dtype=int, device=device))",
}


@dataclass(frozen=True)
class Tile:
    """Only as much about a tile as it takes to write code that Warp accepts."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    shared: bool = False  # known to be; any other tile may be promoted later
    dense: bool = True
    parameter: bool = False  # or a view of one, whose real strides Warp does not know

    def __str__(self):
        return self.name


@dataclass(frozen=True)
class Case:
    name: str  # unique to the source, since Warp keeps one module for each name
    source: str

    def __repr__(self):
        return self.source

    def save(self, folder):
        path = folder / f"{self.name}.py"
        path.write_text(self.source)
        return path


class Program:
    def __init__(self, draw, builtins):
        self.draw = draw
        self.builtins = builtins  # the names that the installed Warp has
        self.block_dim = self.pick((32, 64))
        self.backward = self.chance(3)
        self.tests_mode = False
        self.definitions = []
        self.options = {}
        self.arrays = {}
        self.geometry = set()
        self._numbers = itertools.count()

    def pick(self, choices):
        return self.draw(st.sampled_from(list(choices)))

    def chance(self, one_in):
        return self.pick(range(one_in)) == one_in - 1

    def name(self, stem):
        return f"{stem}_{next(self._numbers)}"

    def shape(self, ranks=(1, 2, 1, 2, 2, 3, 4)):
        rank = self.pick(ranks)
        return tuple(self.pick(EXTENTS[rank]) for _ in range(rank))

    def array(self, dtype, shape):
        """A kernel argument big enough that no load or store of this shape is clipped."""
        name = f"{dtype.removeprefix('wp.').lower()}_{len(shape)}d"
        _, known = self.arrays.get(name, (dtype, shape))
        self.arrays[name] = dtype, tuple(map(max, shape, known))
        return name

    def define(self, decorator, signature, scope):
        self.definitions.append("\n".join([decorator, f"def {signature}:", *(scope.lines or ["    pass"])]))

    def finish(self, kernel):
        self.define(f"@wp.kernel(enable_backward={self.backward})", f"kernel({SHARED_PARAMETERS})", kernel)
        annotations = {name: f"wp.array(dtype={t}, ndim={len(shape)})" for name, (t, shape) in self.arrays.items()}
        annotations |= dict.fromkeys(sorted(self.geometry), "wp.uint64") | {"mode": "int"}
        code = "\n\n\n".join([*self.definitions, self._launch()])
        code = code.replace(SHARED_PARAMETERS, ", ".join(f"{name}: {kind}" for name, kind in annotations.items()))
        code = code.replace(SHARED_ARGUMENTS, ", ".join(annotations))
        head = f"from typing import Any\n\nimport warp as wp\n\nBLOCK_DIM = {self.block_dim}"
        if self.options:
            head += f"\nwp.set_module_options({self.options})"
        parts = [head, *[PADDED] * ("Padded" in code), code]
        source = "\n\n\n".join(parts) + "\n"
        digest = hashlib.sha256(source.encode()).hexdigest()[:10]
        # Warp numbers functions of one name across a process, and a custom replay can then lose its function.
        return Case(f"case_{digest}", re.sub(r"\bscalar_\d+", rf"\g<0>_{digest}", source))

    def _launch(self):
        inputs = [
            f"wp.zeros({shape}, dtype={dtype}, device=device, requires_grad={self.backward})"
            for dtype, shape in self.arrays.values()
        ]
        lines = ["def launch(device):"]
        if self.geometry:
            lines.append("corners = wp.array([(0, 0, 0), (1, 0, 0), (0, 1, 0)], dtype=wp.vec3, device=device)")
        for name in sorted(self.geometry):
            lines.append(f"{name} = {GEOMETRY[name]}")
            inputs.append(f"{name}.id")
        lines += [
            f"inputs = [{', '.join(inputs)}]",
            f"for mode in range({EARLY_EXIT + 1 if self.tests_mode else 1}):",
            "    with wp.Tape() as tape:",
            "        wp.launch_tiled(kernel, dim=[1], inputs=[*inputs, mode], block_dim=BLOCK_DIM, device=device)",
            *["    tape.backward()"] * self.backward,
        ]
        return "\n    ".join(lines)


class Scope:
    """The body of one function. A scalar function takes only `x`, so it has no arrays and no `mode`."""

    def __init__(self, program, nesting=0, branch_depth=0, scalar=False):
        self.program = program
        self.pick, self.chance = program.pick, program.chance
        self.nesting = nesting  # how many calls and blocks enclose this point
        self.branch_depth = branch_depth
        self.scalar = scalar
        self.lines = []
        self.tiles = []
        self._indent = 1

    def callee(self, scalar=False):
        return Scope(self.program, self.nesting + 1, self.branch_depth, scalar or self.scalar)

    def dtype(self, allowed=DTYPES):
        allowed = [dtype for dtype in allowed if dtype in NUMBERS or not self.scalar]
        return allowed[0] if self.chance(2) else self.pick(allowed)

    def emit(self, line):
        self.lines.append("    " * self._indent + line)

    def bind(self, expression, dtype, shape, **known):
        tile = Tile(self.program.name("t"), dtype, tuple(shape), **known)
        self.emit(f"{tile} = {expression}")
        self.tiles.append(tile)
        return tile

    def use(self, expression):
        self.emit(f"{self.program.name('value')} = {expression}")

    def read_tiles(self, start=0):
        """Read every element of every tile, promoting none, so that a fault cannot go unexercised."""
        for tile in self.tiles[start:]:
            if self.scalar:
                self.use(f"-{tile}")
            else:
                self.emit(f"wp.tile_store({self.program.array(tile.dtype, tile.shape)}, {tile})")
        del self.tiles[start:]

    @contextlib.contextmanager
    def block(self, header, branch=False):
        self.emit(header)
        outer, before = len(self.tiles), len(self.lines)
        self._indent += 1
        self.nesting += 1
        self.branch_depth += branch
        yield
        self.read_tiles(outer)
        if len(self.lines) == before:
            self.emit("pass")
        self._indent -= 1
        self.nesting -= 1
        self.branch_depth -= branch
