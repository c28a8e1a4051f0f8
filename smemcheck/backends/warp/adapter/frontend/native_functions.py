"""This module takes from Warp what the C++ of a native function can name: its parameters, and their structs."""

import ctypes
from typing import Any

from smemcheck.backends.warp.adapter import internals
from smemcheck.backends.warp.adapter.internals import Tile, Var
from smemcheck.backends.warp.native.macros import Target
from smemcheck.ir import program as ir
from smemcheck.ir.values import ElementLayout


def lower(function: ir.Function, owner: Any, target: Target) -> ir.Function:
    # Most programs have no snippet, and are spared these imports.
    from smemcheck.backends.warp.native.snippets import Signature, lower_native

    structs: dict[str, dict[str, str]] = {}
    by_name = {each.label: each.type for each in owner.adj.args}
    parameters = [_spelled(by_name[each.name], structs) for each in function.parameters]
    returned = owner.adj.return_var or []
    result = _spelled(returned[0].type, structs) if len(returned) == 1 else "void"
    snippets: dict[ir.Variant, str] = {"forward": owner.native_snippet}
    snippets |= {"replay": owner.replay_snippet or "", "adjoint": owner.adj_native_snippet or ""}
    return lower_native(function, snippets, Signature(parameters, result, structs), target)


def _spelled(kind: Any, structs: dict[str, dict[str, str]]) -> str:
    kind = internals.codegen.strip_reference(kind)
    if isinstance(kind, Tile):
        return _spelled(kind.dtype, structs)
    if internals.warp_types.is_array(kind):
        element = _spelled(kind.dtype, structs)
        is_plain = Var("", kind).ctype().startswith("wp::array_t")
        return f"array_t<{element}, {int(getattr(kind, 'ndim', 1))}>" if is_plain else ""
    if isinstance(kind, internals.codegen.Struct):
        structs[kind.native_name] = {name: _spelled(each.type, structs) for name, each in kind.vars.items()}
    return str(Var.type_to_ctype(kind))


def layout_of(dtype: Any) -> ElementLayout:
    if isinstance(dtype, internals.codegen.Struct):
        fields = {name: getattr(dtype.ctype, name) for name in dtype.vars}
        parts = {name: range(each.offset, each.offset + each.size) for name, each in fields.items()}
        return ElementLayout(ctypes.sizeof(dtype.ctype), parts)
    size, length = int(internals.warp_types.type_size_in_bytes(dtype)), internals.vector_length(dtype)
    return ElementLayout(size, {str(at): range(size // length * at, size // length * (at + 1)) for at in range(length)})
