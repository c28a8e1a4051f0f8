"""Scenes that are written for one block, and may get another."""

from tests.oracle.threads.generator.statements import loaded_tile
from tests.oracle.threads.generator.writer import BLOCKS


def constant_stride(code):
    """A longer stride leaves items out, and a shorter one counts them twice."""
    size, at, lanes = code.block_dim * code.rng.choice([3, 4]) - code.rng.choice([0, 5]), code.name("i"), code.block_dim
    is_sum = code.chance(0.5)
    stride = code.either("block: constant stride", lanes, code.rng.choice([2 * lanes, lanes // 2 if is_sum else 256]))
    total = code.let("v", "float(0.0)", "float")
    with code.block(f"for {at} in range(lane, {code.number(size)}, {code.rng.choice([str, code.constant])(stride)}):"):
        code.emit(f"{total} += src[b, {at}]" if is_sum else f"{code.element(at)} = 2.0 * src[b, {at}]")
    code.emit(f"acc += wp.tile_sum(wp.tile({total}))[0]")


def part_of_the_block(code):
    """These strides are not the block's, and rightly so."""
    lanes, at = code.rng.choice([8, 16, 32]), code.name("i")
    stride = code.either("block: stride of the first lanes", lanes, 2 * lanes)
    if code.chance(0.5):
        with code.block(f"if lane < {lanes}:"), code.block(f"for {at} in range(lane, 300, {stride}):"):
            code.emit(f"{code.element(at)} = 2.0 * src[b, {at}]")
    else:
        with code.block(f"for {at} in range(lane % {lanes}, 300, {stride}):"):
            code.emit(f"acc += src[b, {at}] * float(lane // {lanes})")


def runs_of_items(code):
    each, at = code.rng.choice([2, 4]), code.name("i")
    stride = code.either("block: stride of runs", each * code.block_dim, 2 * each * code.block_dim)
    with code.block(f"for {at} in range(lane * {each}, 1024, {code.constant(stride)}):"):
        code.emit(*(f"acc += src[b, {at} + {item}]" for item in range(each)))


def one_row_a_lane(code):
    """A test serves in place of a loop, unless there are more rows than lanes."""
    rows = code.rng.choice([24, code.block_dim, code.block_dim + 8, code.block_dim + 8, 2 * code.block_dim])
    tile, count = loaded_tile(code, (rows,)), code.rng.choice([code.constant, code.argument])(rows)
    at = code.name("i")
    loop = (f"for {at} in range(lane, {count}, wp.block_dim()):", at)
    header, row = code.either("block: a test of the lane for a loop", loop, (f"if lane < {count}:", "lane"))
    value = f"src[b, {row}]" if code.backward else f"{tile.name}[{row}]"
    with code.block(header):
        code.emit(f"{code.element(row)} = 2.0 * {value}")


def spelled_out_launch(code):
    """Only as a kernel's first scene. `wp.launch` gives a row its block if the last extent is the block's."""
    code.threads = (BLOCKS, code.either("block: plain launch", code.block_dim, 1))
    code.emit(f"acc += wp.tile_sum({loaded_tile(code, (100,)).name})[0]")
