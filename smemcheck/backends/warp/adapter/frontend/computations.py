"""This table gives the opcode and the effects of Warp's builtins that take no tile.

Warp has hundreds, named by family. So the table goes by family, and holds for those of a later release too.
"""

import functools
from typing import NamedTuple, get_args

from smemcheck.backends.warp.adapter.internals import RELEASE
from smemcheck.ir.program import Effect, Opcode
from smemcheck.ir.values import SCALAR_TYPES

_OPCODES: dict[str, Opcode] = {each: each for each in get_args(Opcode)}
_OPCODES |= {"unot": "not", "load": "copy", "address": "load", "view": "subarray", "zeros": "unknown"}
_OPCODES |= dict.fromkeys(SCALAR_TYPES, "cast")
_OPCODES |= dict.fromkeys(("transform_get_translation", "transform_get_rotation"), "part")
_OPCODES |= dict.fromkeys(("spatial_top", "spatial_bottom"), "part")
if RELEASE < (1, 18):
    _OPCODES["floordiv"] = "div"  # `//` rounds towards zero there
_ASSEMBLERS = ("transformation", "spatial_vector", "quaternion", "matrix")
# The first four change part of a variable, which an `Assign` records.
_WRITE_NO_OPERAND = ("assign_inplace", "add_inplace", "sub_inplace", "store", "array_store", "print", "printf")


class Computation(NamedTuple):
    opcode: Opcode
    effect: Effect
    may_write_operands: bool
    has_span: bool  # it touches an array, or its result can be where a value starts to differ between threads


@functools.cache
def describe(name: str, *, has_results: bool) -> Computation:
    effect: Effect = "none"
    if name.startswith("atomic_"):
        effect = "atomic"
    elif name in ("address", "array_store"):
        effect = "read" if name == "address" else "write"
    elif "query" in name:
        effect = "query"
    elif name.startswith(("rand", "volume_", "mesh_", "texture_")):
        effect = "sample"
    # Queries and random numbers advance their state, and a builtin with no result has output parameters.
    has_outputs = not has_results or effect == "query" or name.startswith(("rand", "sample_"))
    only_reads = name in _WRITE_NO_OPERAND or name.startswith(("atomic_", "expect_"))
    opcode = _OPCODES.get(name, "assemble" if name.startswith(_ASSEMBLERS) else "other")
    has_span = name.startswith(("tid", "address", "array", "atomic_", "rand"))
    return Computation(opcode, effect, has_outputs and not only_reads, has_span)
