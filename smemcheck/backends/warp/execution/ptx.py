"""Turns inline PTX into C++. An instruction that is not known here makes the launch that reaches it `unchecked`."""

import json
import re
from collections.abc import Callable

from smemcheck.backends.warp.native.cpp import arguments_at, code_only

_ASM = re.compile(r"\b(?:asm|__asm__|__asm)\b\s*(?:(?:volatile|__volatile__)\s*)?\(")
_STRING = re.compile(r'"((?:\\.|[^"\\])*)"')
_LITERALS = re.compile(rf"(?:\s*{_STRING.pattern})+\s*", re.DOTALL)
_OPERAND = re.compile(r'"[=+&]*\w"\s*\(')
_TYPES = {"f32": "float", "f64": "double", "s8": "signed char", "s16": "short", "s32": "int", "s64": "long long"}
_TYPES |= {f"{sign}{bits}": f"smemcheck::u{bits}" for sign in "ub" for bits in (8, 16, 32, 64)}
_TYPE = rf"(?P<type>{'|'.join(_TYPES)})"
_HINTS = r"(?:\.(?:nc|ca|cg|cs|cv|lu|wb|wt|volatile|L[12]::\w+))*"
_SPACE = r"(?:\.(?P<space>global|shared)(?:::cta)?)?"
_LANES_BELOW = "((1u << smemcheck::lane()) - 1)"
_REGISTERS = {
    "laneid": "smemcheck::lane()",
    "warpid": "(threadIdx.x / 32)",
    "tid.x": "threadIdx.x",
    "ntid.x": "blockDim.x",
    "ctaid.x": "blockIdx.x",
    "nctaid.x": "gridDim.x",
    "lanemask_eq": "(1u << smemcheck::lane())",
    "lanemask_lt": _LANES_BELOW,
    "lanemask_ge": f"~{_LANES_BELOW}",
    "lanemask_le": f"({_LANES_BELOW} << 1 | 1)",
    "lanemask_gt": f"~({_LANES_BELOW} << 1 | 1)",
}
_FUNCTIONS = {"rcp": "1 / ", "ex2": "exp2", "lg2": "log2"} | {
    each: each for each in ("sqrt", "rsqrt", "sin", "cos", "tanh")
}
_ATOMICS = {
    "add": "Add",
    "min": "Min",
    "max": "Max",
    "and": "And",
    "or": "Or",
    "xor": "Xor",
    "exch": "Exch",
    "cas": "CAS",
}


class _Unknown(Exception):
    pass


def _memory(opcode: re.Match[str], operand: str) -> str:
    return f"smemcheck::ptx::in_{opcode['space'] or 'global'}({operand})"


def _copy_async(opcode: re.Match[str], to: str, source: str, size: str, source_size: str = "") -> str:
    addresses = f"smemcheck::ptx::in_shared({to}), smemcheck::ptx::in_global({source})"
    return f"smemcheck::ptx::copy_async({addresses}, {size}, {source_size or size})"


def _load(opcode: re.Match[str], *operands: str) -> str:
    return (
        f"smemcheck::ptx::load<{_TYPES[opcode['type']]}>({_memory(opcode, operands[-1])}, {', '.join(operands[:-1])})"
    )


def _store(opcode: re.Match[str], address: str, *values: str) -> str:
    return f"smemcheck::ptx::store<{_TYPES[opcode['type']]}>({_memory(opcode, address)}, {', '.join(values)})"


def _atomic(opcode: re.Match[str], *operands: str) -> str:
    result, (address, *values) = (f"{operands[0]} = ", operands[1:]) if opcode[1] == "atom" else ("", operands)
    pointer = f"({_TYPES[opcode['type']]}*){_memory(opcode, address)}"
    return f"{result}atomic{_ATOMICS[opcode['operation']]}({pointer}, {', '.join(values)})"


def _barrier(opcode: re.Match[str], number: str) -> str:
    if number != "0":
        raise _Unknown
    return "__syncthreads()"


# Each takes the opcode's match and the operands, and takes no more operands than it can carry out.
_INSTRUCTIONS: dict[str, Callable[..., str]] = {
    r"cp\.async\.c[ag]\.shared(?:::cta)?\.global(?:\.L2::\d+B)?": _copy_async,
    r"cp\.async\.commit_group": lambda _: "smemcheck::ptx::commit_group()",
    r"cp\.async\.wait_group": lambda _, left: f"smemcheck::ptx::wait_group({left})",
    r"cp\.async\.wait_all": lambda _: "smemcheck::ptx::commit_group(); smemcheck::ptx::wait_group(0)",
    rf"ld{_HINTS}{_SPACE}{_HINTS}(?:\.v[24])?\.{_TYPE}": _load,
    rf"st{_HINTS}{_SPACE}{_HINTS}(?:\.v[24])?\.{_TYPE}": _store,
    rf"(atom|red)(?:\.(?:relaxed|cta|gpu|sys))*{_SPACE}\.(?P<operation>{'|'.join(_ATOMICS)})\.{_TYPE}": _atomic,
    r"bar(?:rier)?(?:\.cta)?\.sync(?:\.aligned)?": _barrier,
    r"bar\.warp\.sync": lambda _, mask: f"__syncwarp({mask})",
    r"activemask\.b32": lambda _, result: f"{result} = __activemask()",
    r"membar\.(?:cta|gl|sys)|fence(?:\.sc|\.acq_rel)?\.(?:cta|gpu|sys)": lambda _: "__threadfence()",
    r"prefetchu?\..*|nanosleep\.u32": lambda _, *operands: "",
    r"trap": lambda _: "__trap()",
    r"mov\.[us](?:16|32|64)": lambda _, result, value: f"{result} = {value}",
    rf"({'|'.join(_FUNCTIONS)})\.(?:approx|rn)(?:\.ftz)?\.f(?:32|64)": (
        lambda opcode, result, value: f"{result} = {_FUNCTIONS[opcode[1]]}({value})"
    ),
    r"div\.(?:approx|full|rn)(?:\.ftz)?\.f(?:32|64)": lambda _, result, a, b: f"{result} = {a} / {b}",
    r"fma\.rn(?:\.ftz)?\.f(?:32|64)": lambda _, result, a, b, c: f"{result} = fma({a}, {b}, {c})",
}


def rewrite_ptx(text: str) -> str:
    code, parts, position = code_only(text), [], 0
    for start in _ASM.finditer(code):
        end = arguments_at(code, start.end() - 1)[1]
        inside = slice(start.end(), end - 1)
        parts += [text[position : start.start()], f"do {{ {_translated(text[inside], code[inside])} }} while (0)"]
        position = end
    return "".join(parts) + text[position:]


def _translated(text: str, code: str) -> str:
    """`code` is the text with its strings and comments blanked."""
    colon = code.find(":") if ":" in code else len(code)
    template = re.sub(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/|\\\n', lambda found: found[1] or "", text[:colon])
    if not _LITERALS.fullmatch(template):
        return _unsupported("PTX that a macro puts together")
    operands = []
    for found in _OPERAND.finditer(text, colon):
        if code[found.end() - 1] == "(":
            operands.append(code[found.end() - 1 : arguments_at(code, found.end() - 1)[1]].replace("\\\n", ""))
    statements = []
    for instruction in re.sub(r"\\[nt]|[{}]", " ", "".join(_STRING.findall(template))).split(";"):
        try:
            statements.append(_statement(instruction.strip(), operands))
        except (_Unknown, TypeError, LookupError):  # the last two are for too many operands, and too few
            return _unsupported(f"the PTX `{' '.join(instruction.split()).replace('%%', '%')}`")
    return " ".join(f"{each};" for each in statements if each)


def _statement(instruction: str, operands: list[str]) -> str:
    if not instruction or instruction.startswith(".pragma"):
        return ""
    opcode, *rest = instruction.split(None, 1)
    for pattern, translate in _INSTRUCTIONS.items():
        if found := re.fullmatch(pattern, opcode):
            return translate(found, *(_operand(each.strip(), operands) for part in rest for each in part.split(",")))
    raise _Unknown


def _operand(text: str, operands: list[str]) -> str:
    if found := re.fullmatch(r"\[\s*%(\d+)\s*(?:\+\s*(-?\w+|%\d+))?\s*\]", text):
        return f"(smemcheck::u64){operands[int(found[1])]} + {_operand(found[2] or '0', operands)}"
    if re.fullmatch(r"%\d+", text):
        return operands[int(text[1:])]
    return text if re.fullmatch(r"-?(?:\d+|0x[\da-fA-F]+)", text) else _REGISTERS[text.lstrip("%")]


def _unsupported(what: str) -> str:
    return f"smemcheck::unsupported({json.dumps(what)});"
