"""This module records the bytes of shared memory that an instruction touches."""

from typing import NamedTuple

import numpy as np

from smemcheck.backends.cuda.ptx.body import Instruction
from smemcheck.backends.cuda.trace.arithmetic import signed
from smemcheck.backends.cuda.trace.frame import Frame
from smemcheck.backends.cuda.trace.lanes import Number, numbers_of
from smemcheck.backends.cuda.trace.run import Access, Extent, Stray, ThreadSet, identity
from smemcheck.backends.cuda.trace.values import InstructionSite, Pointer, Region, Value, atoms
from smemcheck.model.gpus import WARP_SIZE

_LANES_USED = {"x1": 8, "x2": 16}


class _Start(NamedTuple):
    offset: int
    thread: int | None


def lanes_with_rows(instruction: Instruction) -> int:
    """`ldmatrix` and `stmatrix` take each matrix's rows from eight lanes, and ignore the addresses in the others."""
    return next((_LANES_USED[word] for word in instruction.op.modifiers if word in _LANES_USED), WARP_SIZE)


def touch(frame: Frame, instruction: Instruction, address: Value, width: int) -> None:
    """`width` is the least that it touches, and 0 if that is not known."""
    run, op = frame.run, instruction.op
    if not run.measures:
        return
    if isinstance(address, Pointer):
        is_shared = address.region.space == "shared"
    else:
        is_shared = op.addresses_shared or any(
            isinstance(each, Pointer) and each.region.space == "shared" for each in atoms(address)
        )
    if not is_shared:
        return
    site = frame.site(instruction)
    offset = address.known_offset if isinstance(address, Pointer) and width else None
    if offset is None or op.reads_tensor_map or op.name == "wmma":  # for those two, `width` is only the first byte
        region = address.region if isinstance(address, Pointer) else None
        run.extents[(*identity(site), region, None)] = Extent(site, region, is_known=False)
        run.left_open = True
        if offset is None and (*identity(site), region) in run.extents and _follows_a_cut_loop(frame):
            run.lost_in_loops[identity(site)] = site
    if isinstance(address, Pointer) and offset is not None and (starts := _starts(frame, instruction, offset)):
        first, last = starts
        _extend(frame, Extent(site, address.region, first.offset, last.offset + width))
        _note_stray(frame, site, address.region, starts, width)
        if address.region.is_dynamic:
            _note_furthest(frame, Access(last.offset + width, site, last.thread))


def _follows_a_cut_loop(frame: Frame | None) -> bool:
    return frame is not None and bool(frame.widened & frame.run.cut_loops or _follows_a_cut_loop(frame.caller))


def _starts(frame: Frame, instruction: Instruction, offset: Number) -> tuple[_Start, _Start] | None:
    """Return the lowest and highest address of any thread."""
    if frame.threads is None:
        assert isinstance(offset, int)
        return (_Start(signed(offset, 4), None),) * 2
    threads = np.flatnonzero(frame.threads)
    if instruction.op.name in ("ldmatrix", "stmatrix"):
        threads = threads[threads % WARP_SIZE < lanes_with_rows(instruction)]
    if not threads.size:
        return None
    offsets = np.broadcast_to(numbers_of(offset), frame.threads.shape)[threads].astype(np.int32)
    low, high = offsets.argmin(), offsets.argmax()
    return _Start(int(offsets[low]), int(threads[low])), _Start(int(offsets[high]), int(threads[high]))


def _extend(frame: Frame, new: Extent) -> None:
    run = frame.run
    known = run.extents.setdefault((*identity(new.site), new.region), new)
    if known is new or new.low < known.low or new.high > known.high or run.thread_set is not ThreadSet.BLOCK:
        run.effects += 1
    known.low, known.high = min(known.low, new.low), max(known.high, new.high)


def _note_stray(frame: Frame, site: InstructionSite, region: Region, starts: tuple[_Start, _Start], width: int) -> None:
    first, last = starts
    # The compiler may round a load up to a whole vector.
    least = 1 if site.instruction.op.name == "ld" and site.instruction.op.lanes > 1 else width
    if region.size is not None and last.offset + least > region.size:
        stray = Stray(last.offset + width - region.size, site, last.thread, region)
    elif first.offset < 0:
        stray = Stray(first.offset, site, first.thread, region)
    else:
        return
    run = frame.run
    if not frame.is_sure or run.thread_set is ThreadSet.ANY:
        run.left_open = True
    elif abs(stray.distance) > abs(run.strays.setdefault(identity(site), stray).distance):
        run.strays[identity(site)] = stray


def _note_furthest(frame: Frame, access: Access) -> None:
    run = frame.run
    if access.end <= (run.furthest.end if run.furthest else 0):
        return
    if frame.is_sure:
        run.furthest = access
        return
    run.left_open = True
    # In the first iteration of a loop over a run-time size, an offset says nothing: the compiler may have unrolled it.
    in_sized_loop = any(loop and loop not in frame.widened for _, loop in frame.state.doubts)
    if not in_sized_loop and access.end > (run.furthest_in_doubt.end if run.furthest_in_doubt else 0):
        run.furthest_in_doubt = access
