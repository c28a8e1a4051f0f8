"""The printer gives the IR as text, for `--dump ir` and the snapshots. Nothing reads that text back."""

from collections import Counter
from collections.abc import Iterable, Iterator

from smemcheck.ir import program as ir
from smemcheck.ir.native import NativeOperation
from smemcheck.ir.values import Value


def text_of(function: ir.Function) -> str:
    return "\n".join(_Printer().function(function))


class _Printer:
    def __init__(self) -> None:
        self._names: dict[Value, str] = {}
        self._counts = Counter[str]()

    def function(self, function: ir.Function) -> Iterator[str]:
        head = f"function {function.name}({self._declared(function.parameters)}):"
        yield f"native {head}  ; line {function.span.line}" if function.native else head
        yield from self._block(function.body, "  ")
        for variant, body in function.native.bodies.items() if function.native else ():
            yield from (f"  {variant} snippet:", *self._block(body.body, "    "))
        yield from (f"  custom {variant}: {each.name}" for variant, each in function.overrides.items())
        for each in function.adjoint or ():
            calls = "".join(f", calls {variant} of {callee.name}" for callee, variant in each.calls)
            yield f"  in the adjoint: {each.operation.name}{calls}  ; line {each.operation.span.line}"

    def _block(self, block: ir.Block, indent: str) -> Iterator[str]:
        for statement in block:
            span = None if isinstance(statement, ir.Assign | ir.Compute) else statement.span
            yield indent + self._statement(statement) + (f"  ; line {span.line}" if span else "")
            parts: dict[str, ir.Block] = {}
            if isinstance(statement, ir.If):
                parts = {"": statement.then, "else:": statement.otherwise}
            elif isinstance(statement, ir.Loop):
                parts = {"": statement.test, "do:" if statement.test else "": statement.body}
            for label, part in parts.items():
                yield from [indent + label] if label and part else ()
                yield from self._block(part, indent + "  ")

    def _statement(self, statement: ir.Statement) -> str:
        match statement:
            case ir.If():
                return f"if {self._name(statement.condition)}:"
            case ir.Loop(counter=Value() as counter, iterator=Value() as iterator):
                return f"for {self._declared([counter])} in {self._name(iterator)}:"
            case ir.Loop():
                return f"while {self._listed(ir.inputs_of(statement))}:"
            case ir.Jump():
                return statement.kind
            case ir.Assign(target, operands, is_whole, field):
                place = ".".join(filter(None, (self._name(target), field)))
                return f"{place} <- {self._listed(operands if is_whole else (target, *operands))}"
            case ir.Compute(opcode, operands, _, name, labels, effect, array, changes):
                text = " ".join([name if opcode == "other" else opcode, *labels, self._listed(operands)])
                notes = [f"{effect} {array}".strip()] * (effect != "none")
                notes += [f"changes {self._name(each)}" for each in changes]
            case ir.TileOperation():
                operands = tuple(each for each in statement.operands if each not in statement.results)
                text, notes = f"{statement.name} {self._listed(operands)}", [statement.role]
                notes += [f"{step.action} {step.operand}".strip() for step in statement.builtin.steps]
            case ir.Call():
                text = f"{'grad' if statement.is_grad else 'call'} {statement.callee.name}"
                text, notes = f"{text}({self._listed(statement.operands)})", []
            case NativeOperation():
                text, notes = f"{statement.name} {self._listed(statement.operands)}", statement.notes
            case _:
                text = f"{statement.name} {self._listed(statement.operands)}"
                notes = [] if isinstance(statement, ir.Return) else ["unknown"]
        results = f"{self._declared(statement.results)} = " if statement.results else ""
        return results + text.strip() + (f" [{', '.join(notes)}]" if notes else "")

    def _declared(self, values: Iterable[Value]) -> str:
        return ", ".join(": ".join(filter(None, (self._name(each), _type_of(each)))) for each in values)

    def _listed(self, values: Iterable[Value]) -> str:
        return ", ".join(map(self._name, values))

    def _name(self, value: Value) -> str:
        if value.constant is not None:
            return repr(value.constant)
        if value not in self._names:
            number = self._counts[value.name]
            self._counts[value.name] += 1
            self._names[value] = (
                f"%{value.name}" if value.name and not number else f"%{value.name}{'.' * bool(value.name)}{number}"
            )
        return self._names[value]


def _type_of(value: Value) -> str:
    if tile := value.tile or value.stack:
        storage = "stack" if value.stack else "view" if value.is_view else "shared" if tile.shared else "registers"
        return f"{storage} {tile.dtype}{list(tile.shape)}" + (f" strides {list(tile.strides)}" if value.is_view else "")
    if scalar := value.scalar:
        prefix = "f" if scalar.kind == "float" else "i" if scalar.is_signed else "u"
        return "bool" if scalar.kind == "bool" else f"{prefix}{scalar.bits}"
    return f"array{value.array_rank}d" if value.array_rank else ""
