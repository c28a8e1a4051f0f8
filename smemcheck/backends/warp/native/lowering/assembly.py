"""This module lowers inline PTX: barriers, asynchronous copies, accesses to shared memory and special registers."""

import re
from typing import TYPE_CHECKING

from smemcheck.backends.warp.native.lowering import cpp_types as types
from smemcheck.backends.warp.native.lowering.cpp_types import LONG, UNSIGNED, constant
from smemcheck.backends.warp.native.lowering.expressions import Expressions
from smemcheck.backends.warp.native.lowering.places import NOTHING, Memory, Operand, Rvalue
from smemcheck.backends.warp.native.syntax import Unsupported, descendants, field, integer_literal, text_of
from smemcheck.ir import native
from smemcheck.ir.values import Value
from smemcheck.model.gpus import WARP_SIZE

if TYPE_CHECKING:
    from tree_sitter import Node

_INSTRUCTION = re.compile(r"\s*([a-z][\w.:]*)\s*(.*)", re.DOTALL)
_BARRIER = re.compile(r"bar(?:rier)?(?:\.cta)?\.(sync|arrive)(?:\.aligned)?")
_COPY = re.compile(r"cp\.async\.c[ag]\.shared[\w.:]*")
_ACCESS = re.compile(r"(ld|st|atom|red)\.(?=.*shared)(?:.*\.v([24]))?.*\.[bsuf](8|16|32|64)")
_KINDS = {"ld": "read", "st": "write", "atom": "atomic", "red": "atomic"}
_NO_EFFECT = ("membar", "fence", "prefetch", "nanosleep", "griddepcontrol")
_COOPERATES = re.compile(r"bar(?:rier)?\.|\.sync\b|shared|async|matrix|\bbra\b|\bcall\b|\bexit\b|\bret\b")
_REGISTERS = {"%tid.x": ("+", 0), "%laneid": ("%", WARP_SIZE)}


class Assembly(Expressions):
    def _gnu_asm_expression(self, node: "Node") -> Operand:
        pieces = descendants(field(node, "assembly_code"), "string_content", "raw_string_content", "escape_sequence")
        text = "".join(" " if each.type == "escape_sequence" else text_of(each) for each in pieces).replace("%%", "%")
        outputs, inputs = (
            [self.expression(field(each, "value")) for each in descendants(node, f"gnu_asm_{side}_operand")]
            for side in ("output", "input")
        )
        operands = [*outputs, *map(self.load, inputs)]
        instructions = [each.strip("{} ") for each in text.split(";") if each.strip("{} \n")]
        is_done = [self._instruction(each, operands) for each in instructions]
        if all(is_done):
            return NOTHING
        if any(_COOPERATES.search(each) for each, done in zip(instructions, is_done, strict=True) if not done):
            raise Unsupported("PTX that is not followed")
        values = [self.load(each).value for each in operands[len(outputs) :]]
        if "[" in text:
            self.unfollowed("PTX accesses memory in a way that is not followed", values)
        is_function = not re.search(r"%[a-z]|\[|\"\+", text + text_of(node))
        for at, each in enumerate(outputs):
            made = self.compute("other", each.type, *values, name=f"{text} {at}") if is_function else None
            self.store(each, made or self.compute("unknown" if "[" in text else "unread", each.type))
        return NOTHING

    def _instruction(self, text: str, operands: list[Operand]) -> bool:
        """Lower it, and say whether it is followed."""
        if (parts := _INSTRUCTION.fullmatch(text)) is None:
            return False
        name, arguments = parts[1], [each.strip() for each in re.findall(r"\{[^}]*\}|[^,{\s][^,]*", parts[2])]

        def value(at: int) -> Value:
            return self._argument(arguments[at] if at < len(arguments) else "", operands)

        if barrier := _BARRIER.fullmatch(name):
            if len(arguments) == 1:
                self.operate(native.BlockBarrier, name, [])
            else:
                self.operate(native.NamedBarrier, name, [value(0), value(1)], waits=barrier[1] == "sync")
        elif name == "bar.warp.sync":
            self.operate(native.WarpCollective, name, [self.wrap(value(0), UNSIGNED)], kind="sync")
        elif _COPY.fullmatch(name):
            self.copy_async(value(0), value(2))
        elif name in ("cp.async.commit_group", "cp.async.wait_all", "cp.async.wait_group"):
            if name != "cp.async.wait_group":
                self.operate(native.AsyncControl, name, [], kind="commit")
            if name != "cp.async.commit_group":
                self.wait_async(value(0) if arguments else constant(0))
        elif (access := _ACCESS.fullmatch(name)) and len(arguments) > 1:
            kind, gives = _KINDS[access[1]], access[1] in ("ld", "atom")
            place, size = Memory(types.UNKNOWN, value(int(gives))), int(access[2] or 1) * int(access[3]) // 8
            stored = [
                self._argument(each, operands) for each in arguments[-1].strip("{}").split(",") if kind == "write"
            ]
            given = [self.compute("assemble", types.UNKNOWN, *stored)] if len(stored) > 1 else stored
            found = self.access(place, kind, *given, size=size)
            for number in re.findall(r"%(\d+)", arguments[0]) if gives else ():
                target = operands[int(number)]
                self.store(target, self.compute("other", target.type, found, name=number))
        elif name.startswith("mov.") and len(arguments) == 2 and arguments[1] in _REGISTERS and arguments[0] == "%0":
            sign, figure = _REGISTERS[arguments[1]]
            lane = self.arithmetic(sign, self.compute("lane", UNSIGNED), constant(figure))
            self.store(operands[0], self.value(Rvalue(UNSIGNED, lane), operands[0].type))
        else:
            return name.startswith(_NO_EFFECT)
        return True

    def _argument(self, text: str, operands: list[Operand]) -> Value:
        total = None
        for term in text.strip("[] ").split("+"):
            term = term.strip()
            if re.fullmatch(r"%\d+", term) and int(term[1:]) < len(operands):
                part = self.load(operands[int(term[1:])]).value
            elif literal := integer_literal(term):
                part = constant(literal[0], LONG)
            else:
                raise Unsupported("PTX that is not followed")
            total = part if total is None else self.arithmetic("+", total, part)
        assert total is not None
        return total

    def copy_async(self, address: Value, size: Value) -> None:
        if not size.constant:
            raise Unsupported("an asynchronous copy whose size is no constant")
        self.access(Memory(types.UNKNOWN, address), "async", size=int(size.constant))

    def wait_async(self, groups: Value) -> None:
        self.operate(native.AsyncControl, "cp.async.wait_group", [], kind="wait", groups=int(groups.constant or 0))
