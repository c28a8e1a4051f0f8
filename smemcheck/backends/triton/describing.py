"""This module holds a compiled specialisation as a row of the report."""

import math
from typing import Any

import triton

from smemcheck.model.gpus import Gpu
from smemcheck.model.kernel import Pass
from smemcheck.model.source import Span, ignored_rules
from smemcheck.model.specialization import TritonKernel
from smemcheck.support.paths import absolute

TOOLCHAIN = f"Triton {triton.__version__}"


def definition(function: Any) -> tuple[Span, tuple[str, ...]]:
    """Return the `def` line of a JIT function, and the rules that its header suppresses."""
    lines = function.raw_src
    index = next((index for index, line in enumerate(lines) if line.lstrip().startswith("def ")), 0)
    last = next((at for at in range(index, len(lines)) if lines[at].partition("#")[0].rstrip().endswith(":")), index)
    file = absolute(function.fn.__code__.co_filename)
    return Span(file, function.starting_line_number + index, lines[index].rstrip()), ignored_rules(lines[: last + 1])


def unmeasured_row(source: Any, options: dict[str, Any], gpu: Gpu) -> TritonKernel:
    function = source.fn
    span, ignores = definition(function)
    arguments, specialised = {}, []
    for index, parameter in enumerate(function.params):
        if parameter.is_constexpr:
            arguments[parameter.name] = _as_json(source.constants.get((index,)))
        else:
            kind = source.signature.get(parameter.name, "constexpr")
            specialised.append(f"{parameter.name}={_specialisation(source, (index,), kind)}")
    arguments |= {name: options.get(name) for name in ("num_warps", "num_stages")}
    arguments |= {name: options[name] for name in ("num_ctas", "maxnreg") if options.get(name) not in (None, 1)}
    return TritonKernel(
        function.__name__,
        span,
        "triton",
        Pass(None, None),
        toolchain=TOOLCHAIN,
        qualified_name=f"{function.__module__}.{function.__qualname__}",
        overload=", ".join(specialised),
        arguments=arguments,
        only_gpus=(gpu.name,),
        ignores=ignores,
    )


def _specialisation(source: Any, path: tuple[int, ...], kind: Any) -> str:
    """Return the type, then `:16` for a multiple of 16. An argument that Triton made constant shows as its value."""
    if isinstance(kind, tuple):
        return f"({', '.join(_specialisation(source, (*path, index), each) for index, each in enumerate(kind))})"
    if kind == "constexpr":
        return str(_as_json(source.constants.get(path)))
    divisors = [f":{value}" for name, value in source.attrs.get(path, ()) if name == "tt.divisibility"]
    return "".join([kind, *divisors])


def _as_json(value: Any) -> Any:
    if isinstance(value, triton.language.constexpr):
        return _as_json(value.value)
    if isinstance(value, tuple | list):
        return [_as_json(each) for each in value]
    if value is None or type(value) in (bool, str):
        return value
    if (type(value) is int and abs(value) < 2**63) or (type(value) is float and math.isfinite(value)):
        return value
    return getattr(value, "__name__", None) or str(value)
