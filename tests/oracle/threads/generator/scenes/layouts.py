"""Scenes in which a tile may lie at an odd address, or be walked with strides that it does not have."""

import contextlib

from tests.oracle.threads.generator import control
from tests.oracle.threads.generator.statements import loaded_tile, store, view
from tests.oracle.threads.generator.writer import PLANE


def reshaped_view(code):
    """Rows of 16 bytes are stored with vector reads, and other rows one element at a time."""
    rows, columns = code.rng.choice([(4, 4), (6, 8), (3, 12), (5, 6)])
    size = rows * columns
    tile = loaded_tile(code, (size + 16,))
    step, odd = code.rng.choice([4, 8]), code.rng.choice([1, 2, 3])
    with contextlib.ExitStack() as stack:
        start = code.number(code.either("alignment: reshape", step, odd))
        if code.chance(0.5):
            start = f"({stack.enter_context(control.repeated(code))} % 3) * {start}"
        matrix = f"wp.tile_reshape({view(tile, [start], (size,))}, shape={(rows, columns)})"
        code.emit(f"wp.tile_store({code.output(2)}, {matrix})")


def promised_alignment(code):
    shape = code.rng.choice([(4, 4), (8, 16)])
    column = code.number(code.rng.choice([0, 4, PLANE - 32]) + code.either("alignment: promise", 0, 2))
    options = f'offset=({code.rng.randrange(8)}, {column}), storage="shared", aligned=True'
    store(code, code.tile(f"wp.tile_load(grid[b], shape={shape}, {options})", shape))


def flattened(code):
    rows, columns = code.rng.choice([(8, 8), (4, 6), (12, 5)])
    tile = loaded_tile(code, (rows, columns))
    turned = f"wp.tile_transpose({tile.name})"
    source = code.rng.choice([tile.name, f"wp.tile_transpose({turned})", None, None])
    if source is None:
        dense = code.tile(f'wp.tile_zeros(shape={(columns, rows)}, dtype=float, storage="shared")', (columns, rows))
        code.emit(f"wp.tile_assign({dense.name}, {turned}, offset=(0, 0))")
        source = code.either("strides: reshape", dense.name, turned)
    flat = code.tile(f"wp.tile_reshape({source}, shape=({code.rng.choice([-1, rows * columns])},))", (rows * columns,))
    code.emit(f"acc += float(lane) * {flat.name}[lane % {rows * columns}]")


def broadcast_row(code):
    rows, columns = code.rng.choice([(3, 8), (6, 5)])
    row, matrix = loaded_tile(code, (columns,)), loaded_tile(code, (rows, columns))
    source, shape = code.either("strides: broadcast", (row, matrix.shape), (matrix, row.shape))
    store(code, code.tile(f"wp.tile_broadcast({source.name}, shape={shape})", shape))
