"""Scenes in which lanes or blocks may touch one element of a global array with nothing to order them."""

from tests.oracle.threads.generator import control
from tests.oracle.threads.generator.statements import barrier, load
from tests.oracle.threads.generator.writer import BLOCKS


def _neighbour(code):
    lanes = code.block_dim
    return code.rng.choice(
        [f"(lane + {code.number(1)}) % {lanes}", f"{lanes - 1} - lane", "lane ^ 5", "lane // 2", "0"]
    )


def store_then_read(code):
    row = code.row()
    if code.chance(0.6):
        code.emit(f"{row}[lane] = 2.0 * src[b, lane]")
    else:
        code.emit(f"wp.tile_store({row}, {load(code, (code.block_dim,), 'register')})")
    if code.chance(0.6):
        at = _neighbour(code)
        barrier(code, "array, no barrier between a store and a load")
    else:
        harmless = code.rng.choice(["lane", f"lane + {code.block_dim}"])
        at = code.either("race: array, loads a neighbour", harmless, _neighbour(code))
    with control.nested(code, code.rng.choice([0, 0, 1]), split=True):
        code.emit(f"acc += float(lane + 1) * {row}[{at}]")


def relax(code):
    """Each turn reads a neighbour and then writes the lane's own element."""
    row = code.row()
    code.emit(f"{row}[lane] = src[b, lane]")
    with code.steady():
        barrier(code, "")
    with control.repeated(code):
        value = code.let("v", f"{row}[{_neighbour(code)}]", "float")
        barrier(code, "array, no barrier between a load and a store")
        code.emit(f"{row}[lane] = 0.5 * {value} + src[b, lane]")
        barrier(code, "array, no barrier between turns")


def one_element(code):
    row, test = code.row(), code.rng.choice(["lane == 0", "lane == wp.block_dim() - 1"])
    meant = [
        [f"if {test}:", f"    {row}[3] = src[b, lane]"],
        [f"{row}[3] = src[b, 7]"],
        [f"wp.atomic_add({row}, 3, src[b, lane])"],
        [f"{row}[3] += src[b, lane]"],
    ]
    slipped = [[f"{row}[3] = src[b, lane]"], [f"{row}[3] = {row}[3] + src[b, lane]"]]
    code.emit(*code.either("race: array, one element", code.rng.choice(meant), code.rng.choice(slipped)))


def clear_then_add(code):
    row = code.row()
    with code.block("if lane < 4:"):
        code.emit(f"{row}[lane] = 1.5")
    barrier(code, "array, no barrier between clearing and adding")
    code.emit(f"wp.atomic_add({row}, (lane + 1) % 4, src[b, lane])")


def runs_of_lanes(code):
    row, length, item = code.row(), code.rng.choice([2, 3, 5]), code.name("k")
    pitch = code.number(length - code.either("race: array, overlapping runs", 0, 1))
    with code.block(f"for {item} in range({code.number(length)}):"):
        code.emit(f"{row}[lane * {pitch} + {item}] = src[b, lane] + float({item})")


def stretches_of_blocks(code):
    row, size = code.row(is_common=True), code.rng.choice([code.block_dim, 100])
    pitch = code.number(size - code.either("race: blocks, overlapping stretches", 0, code.rng.choice([1, size // 2])))
    if size == code.block_dim and code.chance(0.6):
        code.emit(f"{row}[b * {pitch} + lane] = src[b, lane]")
    else:
        code.emit(f"wp.tile_store({row}, {load(code, (size,), 'register')}, offset=(b * {pitch},))")


def result_of_each_block(code):
    row, total = code.row(is_common=True), code.let("v", "wp.tile_sum(wp.tile(1.0 * src[b, lane]))[0]", "float")
    meant = [f"{row}[b] = {total}", f"wp.atomic_add({row}, 0, {total})", f"{row}[0] = src[0, 3]"]
    slipped = [f"{row}[0] = {total}", f"{row}[b // 2] = {total}", f"{row}[b % {BLOCKS - 1}] = {total}"]
    with code.block("if lane == 0:"):
        code.emit(code.either("race: blocks, one element", code.rng.choice(meant), code.rng.choice(slipped)))


def first_block_clears(code):
    row = code.row(is_common=True)
    with code.block("if b == 0 and lane == 0:"):
        code.emit(f"{row}[{code.either('race: blocks, cleared while others add', 1, 0)}] = 0.5")
    with code.block("if b > 0:"):
        code.emit(f"wp.atomic_add({row}, 0, src[b, lane])")
