"""This module lowers a native function to the IR: its snippet, and those for its replay and its adjoint."""

import re
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from msgspec.structs import replace

from smemcheck.backends.warp.cuda_source import Snippet
from smemcheck.backends.warp.native.lowering import cpp_types as types
from smemcheck.backends.warp.native.lowering.builder import TooLarge
from smemcheck.backends.warp.native.lowering.declarations import SYNCHRONIZES
from smemcheck.backends.warp.native.lowering.places import Alias, Local, Rvalue
from smemcheck.backends.warp.native.lowering.statements import Abandoned, Statements
from smemcheck.backends.warp.native.lowering.tidying import tidied
from smemcheck.backends.warp.native.macros import Target, TooLong, preprocess
from smemcheck.backends.warp.native.syntax import parse_body
from smemcheck.backends.warp.reach import text_reaches_shared
from smemcheck.backends.warp.snippet_lines import span_of_row
from smemcheck.ir import program as ir
from smemcheck.ir.values import Value


class Signature(NamedTuple):
    """These are types as C++ spells them. That of a tile is its element's."""

    parameters: Sequence[str]
    result: str
    structs: Mapping[str, Mapping[str, str]]  # the type of each field, for the structs among them


def lower_native(
    function: ir.Function, snippets: Mapping[ir.Variant, str], signature: Signature, target: Target
) -> ir.Function:
    outline = replace(function, forward=(), adjoint=None if function.adjoint is None else ())
    bodies: dict[ir.Variant, ir.Function] = {}
    code = ir.NativeCode(MappingProxyType(snippets), MappingProxyType(bodies))
    for variant, snippet in snippets.items():
        parameters, names = function.parameters, list(signature.parameters)
        if variant == "adjoint":
            gradients = [replace(each, name=f"adj_{each.name}") for each in parameters]
            parameters, names = (*parameters, *gradients, Value("adj_ret")), [*names, *names, signature.result]
        body = _lowered(Snippet(snippet, function.span), parameters, signature._replace(parameters=names), target)
        if snippet or variant == "forward":
            bodies[variant] = replace(outline, parameters=parameters, body=body, native=code)
    return bodies.pop("forward")


def _lowered(snippet: Snippet, parameters: Sequence[Value], signature: Signature, target: Target) -> ir.Block:
    if not snippet.code.strip():
        return ()
    lowering, what = _started(snippet, parameters, signature), "braces that do not match"
    try:
        code, doubtful = preprocess(snippet.code, target)
        if SYNCHRONIZES.search(doubtful) or text_reaches_shared(doubtful):
            extent = "barrier" if SYNCHRONIZES.search(doubtful) else "memory"
            lowering.unfollowed("native code has an `#if` that depends on the build", extent=extent)
        if (body := parse_body(code)) is not None:
            lowering.body(body)
            return tidied(tuple(lowering.block), parameters)
    except (TooLong, TooLarge, RecursionError):
        what = "more macros, lambdas or nesting than smemcheck expands"
    except Abandoned as error:
        what = str(error)
    lowering = _started(snippet, parameters, signature)
    lowering.pass_over(re.sub(r"\b(?:return|break|continue|goto)\b", "", snippet.code), what)
    return tuple(lowering.block)


def _started(snippet: Snippet, parameters: Sequence[Value], signature: Signature) -> Statements:
    lowering = Statements(snippet.definition, lambda row: span_of_row(snippet, row), signature.structs)
    lowering.result_type = lowering.named_type(signature.result) or types.UNKNOWN
    kinds = [lowering.named_type(each) or types.UNKNOWN for each in signature.parameters]
    for value, kind in zip(parameters, kinds, strict=True):
        if value.tile is not None:
            tile = types.Tile(value.tile, kind)
            lowering.names |= {value.name: Rvalue(tile, value), f"tile_{value.name}": Alias(tile)}
        else:
            lowering.names[value.name] = Local(kind, value)
            lowering.variables.add(value)
    return lowering
