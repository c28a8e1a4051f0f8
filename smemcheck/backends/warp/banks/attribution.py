"""This module puts counted instructions down to their source lines, and conflicts to their tiles."""

from collections.abc import Sequence

from smemcheck.backends.warp.adapter.frontend.numbered_source import NumberedBuild, Statement
from smemcheck.backends.warp.banks.stored import BlockCount, InstructionCount
from smemcheck.model.banks import LineCount
from smemcheck.model.frames import Buffer, Frame
from smemcheck.model.source import Span

_OF_ADJOINTS = ("adjoint", "custom-grad")


def by_line(count: BlockCount, numbered: NumberedBuild, frames: Sequence[Frame]) -> tuple[LineCount, ...]:
    groups: dict[tuple[Span, Span, Buffer | None], list[InstructionCount]] = {}
    kernel = numbered.build.entries[0].function.span
    for each in count.instructions:
        path = [numbered.statement_at(line) for line in each.numbered_lines]
        span, function, _ = path[0] if path else Statement(kernel, kernel, is_adjoint=False)
        tile = _buffer_at(each.worst.rivals()[0] - count.dynamic_start, path, frames) if each.worst else None
        groups.setdefault((span, function, tile), []).append(each)
    return tuple(
        LineCount(
            span,
            function,
            wavefronts=sum(each.wavefronts for each in group),
            ideal=sum(each.ideal for each in group),
            worst=max(group, key=lambda each: each.wavefronts - each.ideal).worst,
            tile=tile,
        )
        for (span, function, tile), group in groups.items()
    )


def _buffer_at(offset: int, path: Sequence[Statement], frames: Sequence[Frame]) -> Buffer | None:
    """Go up the stack of dynamic memory, through the frames that the calls on `path` have made."""
    by_key, frame = {each.key: each for each in frames}, next(iter(frames), None)
    calls = reversed(path)
    while frame is not None and offset >= 0:
        for buffer in frame.buffers:
            if offset < buffer.size:
                return buffer
            offset -= buffer.size
        statement = next(calls, None)
        frame = by_key.get(_callee(frame, statement)) if statement else None
    return None


def _callee(frame: Frame, statement: Statement) -> str:
    line = statement.span.file, statement.span.line
    calls = [each for each in frame.calls if (each.span.file, each.span.line) == line]
    likeliest = sorted(calls, key=lambda each: (each.kind in _OF_ADJOINTS) != statement.is_adjoint)
    return likeliest[0].callee if likeliest else ""
