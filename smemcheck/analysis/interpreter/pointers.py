"""This module interprets `__shared__` variables, accesses through pointers, and the code that is not followed."""

import math
from typing import Literal

import numpy
from msgspec.structs import replace

from smemcheck.analysis.domain import lanes, numbers
from smemcheck.analysis.domain.arithmetic import limited
from smemcheck.analysis.domain.indexing import Axis, Bounds
from smemcheck.analysis.domain.numbers import Number, exact
from smemcheck.analysis.domain.sources import ARGUMENT, DATA, LANE, MIXED, OPAQUE, TILE_DATA
from smemcheck.analysis.domain.values import AbstractValue, Buffer, Bundle, Contents, Shared
from smemcheck.analysis.events import SOME_THREAD, Access, Barrier, Context, Element, Footprint, PointerUse, Unknown
from smemcheck.analysis.interpreter.address_space import WINDOW, Window
from smemcheck.analysis.interpreter.run import Run, State
from smemcheck.ir.native import ArrayAlignment, AsyncControl, PointerAccess, SharedAddress, TileAddress, Unfollowed
from smemcheck.ir.program import TileOperation

Kind = Literal["read", "write", "atomic", "async"]
_SMALLEST_ADDRESS = 8  # bytes
_ADVICE = "write that with plain branches, loops and lambdas, or have `smemcheck sanitize` execute the kernel"


def shared_address(run: Run, operation: SharedAddress, state: State) -> None:
    variable, memory = operation.variable, run.memory
    key = "extern" if variable.is_extern else variable  # all of those start at one address
    if key not in memory.windows:
        size = run.number(operation.operands[0], state).constant if operation.operands else None
        count = max(1, int(size or WINDOW // 2) // variable.itemsize)
        shape = (count // math.prod(variable.row), *variable.row)
        buffer = Buffer(memory.origin_of(key), count, variable.itemsize, variable.name, variable.span, Contents())
        buffer.shape, buffer.is_variable = shape, True
        memory.place(key, buffer, is_sized=size is not None)
        if size is not None:
            run.emit(Access(run.context(operation, state.path), "shared", "allocate", buffer))
    run.write(operation.results[0], memory.windows[key].start, state)


def tile_address(run: Run, operation: TileAddress, state: State) -> None:
    tile, indices = run.read(operation.operands[0], state), [run.number(each, state) for each in operation.operands[1:]]
    if isinstance(tile, Shared) and len(indices) < len(tile.shape):
        tile = tile._replace(buffer=tile.buffer if tile.is_dense else None, strides=(1,))
    if isinstance(tile, Shared) and (buffer := tile.buffer) is not None:
        start = run.memory.place((buffer.base, buffer.span), buffer).start
        address = numbers.add(start, numbers.scaled(tile.address_of(indices), buffer.itemsize))
        run.write(operation.results[0], address, state)
    else:
        lose(
            run, run.context(operation, state.path), tile, "native code takes an address in a tile that is not followed"
        )
        run.write(operation.results[0], run.opaque(), state)


def access(run: Run, operation: PointerAccess, state: State) -> None:
    address, *stored = (run.number(each, state) for each in operation.operands)
    context, found = run.context(operation, state.path), None
    if operation in run.slicer.reach_shared:
        use = PointerUse(operation.size, operation.alignment, operation.may_be_discarded)
        found = touch(run, context, operation.kind, address, use, stored[0] if stored else None)
    for result in operation.results:
        run.write(
            result,
            limited(found or value_at(run, context, operation.kind, address, lanes.fresh()), result.scalar),
            state,
        )


def value_at(run: Run, context: Context, kind: Kind, address: Number, contents: object) -> Number:
    value = numbers.function_of(contents, address)
    if kind == "atomic":  # each thread finds another value
        value = numbers.unknown(lanes.fresh(run.threads), LANE)
    value.sources = value.sources & ~(ARGUMENT | MIXED | run.sources.launch | run.memory.sources) | DATA | TILE_DATA
    value.origin = context.site.span
    return value


def touch(
    run: Run, context: Context, kind: Kind, address: Number, use: PointerUse, value: Number | None
) -> Number | None:
    """Emit an access if the address is in shared memory, and return what a read finds there."""
    memory, path = run.memory, context.path
    if value is not None and value.sources & memory.sources and use.size >= _SMALLEST_ADDRESS:
        lose(run, context, value, "an address in shared memory is stored, and not followed from there")
    if not address.sources & memory.sources:
        if address.sources & OPAQUE and memory.windows:
            lose(run, context, address.also_from(memory.sources), "its pointer is not followed", writes=kind != "read")
        return None
    if (located := memory.locate(address, path.may)) is None:
        lose(run, context, address, "which variable it points into is not known", writes=kind != "read")
        return None
    for window, threads in located:
        own = path if len(located) == 1 else replace(path, may=threads, sure=path.sure & threads)
        _touch_window(run, context._replace(path=own), kind, window, address, use, value)
    return value_at(
        run, context, kind, address, (use.size, *((each.buffer.serial, each.buffer.version) for each, _ in located))
    )


def _touch_window(
    run: Run, context: Context, kind: Kind, window: Window, address: Number, use: PointerUse, value: Number | None
) -> None:
    path, buffer = context.path, window.buffer
    if run.is_hasty:
        buffer.version += kind != "read"
        return
    byte = numbers.subtract(address, exact(window.origin))
    byte.sources &= ~run.memory.sources
    axis = Axis(0, byte, use.size, exact(buffer.size * buffer.itemsize) if window.is_sized else None)
    bounds = Bounds("variable", buffer.name, 1, [axis], path, buffer.span)
    doubt = bounds.doubt or ("" if window.is_sized else "the size of its variable is not known")
    if bounds.unproved and byte.is_exact:  # a thread that is out of bounds is reported as that, and as nothing more
        path = replace(path, may=path.may & axis.is_inside, sure=path.sure & axis.is_inside)
        context = context._replace(path=path)
    if not lanes.anywhere(path.may):
        run.emit(Access(context, "shared", "address", doubt=doubt, bounds=bounds))
        return

    def measure() -> Footprint:
        (threads,) = path.may.nonzero()
        firsts = lanes.spread(byte.value_hash, threads) + buffer.base
        if 0 < use.size <= buffer.itemsize:
            return Footprint(threads, firsts, byte.is_exact)
        steps = numpy.arange(0, use.size, buffer.itemsize)
        return Footprint(numpy.repeat(threads, len(steps)), (firsts[:, None] + steps).ravel(), byte.is_exact)

    event = Access(
        context,
        "shared",
        "write" if kind == "async" else kind,
        buffer,
        byte,
        measure,
        byte.sources,
        doubt=doubt,
        element=Element([], value if kind == "write" else None, None),
        bounds=bounds,
        pointer=use,
    )
    if kind == "read" and None not in run.iterations:
        _read_in_flight(run, event)
    run.emit(event)
    buffer.version += kind != "read"
    if kind == "async":
        run.memory.copies[-1].append(event)


def _read_in_flight(run: Run, read: Access) -> None:
    """Not even the thread that started a copy may read it before the wait, so such a read counts as any thread's."""
    copied = [each.footprint.addresses for group in run.memory.copies for each in group if each.buffer is read.buffer]
    if copied and len(early := numpy.intersect1d(read.footprint.addresses, numpy.concatenate(copied))):
        footprint = Footprint(numpy.full(len(early), SOME_THREAD), early, read.footprint.is_exact)
        run.emit(replace(read, measure=lambda: footprint, pointer=None))


def array_alignment(run: Run, operation: ArrayAlignment, state: State) -> None:
    array, byte = run.read(operation.operands[0], state), run.number(operation.operands[1], state)
    # Where a row or a wrapped address starts is not known here.
    if isinstance(array, Bundle) and array.name and not array.indices and array.name not in run.memory.arrays:
        context, use = run.context(operation, state.path), PointerUse(operation.alignment, operation.alignment, False)
        run.emit(Access(context, "global", "address", start=byte, operand=array.name, pointer=use))


def lose(run: Run, context: Context, found: AbstractValue, reason: str, *, writes: bool = True) -> bool:
    """Note a use that is not followed of all the shared memory that a value leads to, and say if there is any."""
    if isinstance(found, Shared):
        buffers = [found.buffer]
    else:
        number = run.as_number(found)
        buffers = [each.buffer for each in run.memory.reached_by(number)]
        if buffers and run.sources.approximations_in(number.sources):
            run.emit(Unknown("approximation", context.site.span, reason, sources=number.sources & ~run.memory.sources))
    for buffer in buffers:
        run.unknown_access(context, reason, buffer if writes else None)
        if buffer is not None:
            buffer.version += writes
    return bool(buffers)


def pass_array(run: Run, operation: TileOperation, state: State) -> None:
    """A builtin may get an array that wraps an address in shared memory."""
    for array in (run.read(each, state) for each in operation.arguments.values() if each.array_rank):
        context, reason = run.context(operation, state.path), "which bytes of the array it touches is not followed"
        lose(run, context, array, reason, writes=operation.role != "load")


def pass_over(run: Run, operation: Unfollowed, state: State) -> None:
    context, extent = run.context(operation, state.path), operation.extent
    reached = [lose(run, context, run.read(each, state), operation.reason) for each in operation.operands]
    if extent == "barrier":
        reason = f"{operation.reason}, so a barrier of `{run.frame.function.name}` is not checked"
        run.emit(Unknown("kernel", context.site.span, reason, _ADVICE))
        run.emit(Unknown("order", context.site.span, reason))
    elif extent != "operands":
        run.emit(Barrier(context, "block", "never"))
        if not any(reached):
            run.unknown_access(context, operation.reason)


def control_copies(run: Run, operation: AsyncControl, state: State) -> None:
    copies = run.memory.copies
    if operation.kind == "commit":
        copies.append([])
    else:
        del copies[: max(0, len(copies) - 1 - operation.groups)]


def land_copies(run: Run) -> None:
    """A barrier does not wait for asynchronous copies, so each of them may still write after it."""
    for group in run.memory.copies:
        if None in run.iterations:  # those that the skipped iterations would have waited for are not known
            group.clear()
        for event in group:
            run.emit(event)
