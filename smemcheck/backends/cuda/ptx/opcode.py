"""This module holds what an instruction's name says about it."""

from functools import lru_cache
from typing import NamedTuple

from smemcheck.backends.cuda.ptx.declarations import scalar_bytes

_WITHOUT_RESULT = {"bar", "barrier", "bra", "brx", "call", "nanosleep", "pmevent", "setmaxnreg", "stackrestore"}


class Opcode(NamedTuple):
    text: str
    name: str
    modifiers: tuple[str, ...]
    size: int  # bytes of the last type, which is that of the sources; 0 for a predicate or no type
    result_size: int  # bytes of the first type
    signed: bool
    is_float: bool
    lanes: int
    has_result: bool  # in its first operand, unless that is an address
    reads_tensor_map: bool
    addresses_shared: bool  # with its first address

    @property
    def brief(self) -> str:
        """Return enough of the name to recognise it by."""
        head, tensor, _ = self.text.partition(".tensor.")
        return head + ".tensor" if tensor else self.text


@lru_cache(maxsize=4096)
def opcode(text: str) -> Opcode:
    name, *modifiers = text.split(".")
    types = [word for word in modifiers if scalar_bytes(word)]
    sizes = [scalar_bytes(word) or 0 for word in types] or [0]
    spaces = [word for word in modifiers if word.startswith(("shared", "global"))]
    return Opcode(
        text,
        name,
        tuple(modifiers),
        size=sizes[-1],
        result_size=sizes[0] * (2 if "wide" in modifiers else 1),
        signed=bool(types) and types[-1][0] == "s",
        is_float=any("f" in word or "x" in word for word in types),
        lanes=next((int(word[1]) for word in modifiers if word in ("v2", "v4", "v8")), 1),
        has_result="red" in modifiers or (name not in _WITHOUT_RESULT and "dealloc" not in modifiers),
        reads_tensor_map={"prefetch": "tensormap", "cp": "tensor"}.get(name) in modifiers,
        addresses_shared=bool(spaces) and spaces[0] != "global",
    )
