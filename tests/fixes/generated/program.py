"""A generated kernel, and the one that its author meant."""

import textwrap
from typing import NamedTuple

THREADS = 32
SHIFT = -3  # the value of each kernel's `shift`

# `big` is infinite from element 20 on, where the guards keep threads from it.
HEADER = f'''import warp as wp

BACK = {SHIFT}
Row = wp.array(dtype=float)
Grid = wp.array2d(dtype=float)
Line = wp.tile(dtype=float, shape=(32,), storage="shared")
Square = wp.tile(dtype=float, shape=(4, 4), storage="shared")
FILL = "line.data(lane) = value;"
SCRATCH = """
    float* scratch = (float*)wp::tile_shared_storage_t::alloc(256);
    scratch[lane] = value;
    float kept = scratch[lane];
    wp::tile_shared_storage_t::alloc(-256);
    return kept;
"""


@wp.struct
class Ray:
    energy: float


@wp.func_native("WP_TILE_SYNC();", adj_snippet="WP_TILE_SYNC();")
def wait(lane: int): ...


@wp.func_native(FILL)
def fill(line: Line, lane: int, value: float): ...


@wp.func_native(SCRATCH)
def park(lane: int, value: float) -> float: ...


@wp.func
def halve(value: wp.ref[float]):
    value = value * 0.5


@wp.func
def squared(value: float):
    return value * value


@wp.func
def peek(line: Line, at: int):
    return line[at]


@wp.func
def peek_wide(line: wp.tile(dtype=float, shape=(64,), storage="shared"), at: int):
    return line[at]


@wp.func
def tile_double(square: Square):
    square += square
    return 1.0
'''


class Program(NamedTuple):
    """`meant` is None where the author can have meant several things, so that no fix is safe."""

    faulty: list[str]
    meant: list[str] | None
    has_gradients: bool
    helper: tuple[str, ...] = ()  # of the faulty kernel, named `helper`
    is_too_large: bool = False  # its only fault is to pass a budget
    threads: int = THREADS

    def text(self, name, *, meant=False):
        """Every top-level name in it ends in `name`."""
        decorator = "@wp.kernel" if self.has_gradients else "@wp.kernel(enable_backward=False)"
        lines = [
            *(("@wp.func", *self.helper) if self.helper and not meant else ()),
            decorator,
            f"def {name}(src: Row, big: Row, grid: Grid, shift: int, dst: Row, out: Grid):",
            *indented("_, lane = wp.tid()", *(self.meant if meant else self.faulty)),
            f"def launch_{name}(inputs):",
            f"    wp.launch_tiled({name}, dim=[1], inputs=inputs, block_dim={self.threads})",
        ]
        return "\n\n" + "\n".join(lines).replace("helper(", f"helper_{name}(") + "\n"


def indented(*lines):
    return [textwrap.indent(line, "    ") for line in lines]


def block(header, *lines):
    return [header, *indented(*lines)] if lines else []


def some(random, choices, most=2):
    return random.sample(choices, random.randint(0, most))
