"""This module lowers statements. A `switch`, a `goto` and a lambda's `return` all leave a loop of one iteration."""

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from dataclasses import field as dataclass_field
from typing import TYPE_CHECKING, Literal

from smemcheck.backends.warp.native.cpp import code_only
from smemcheck.backends.warp.native.lowering import cpp_types as types
from smemcheck.backends.warp.native.lowering.calls import Calls
from smemcheck.backends.warp.native.lowering.cpp_types import LONG, UNKNOWN, Type, constant
from smemcheck.backends.warp.native.lowering.declarations import SYNCHRONIZES
from smemcheck.backends.warp.native.lowering.expressions import is_pure
from smemcheck.backends.warp.native.lowering.places import NOTHING, Alias, Closure, Local, Names, Operand, Rvalue
from smemcheck.backends.warp.native.syntax import Unsupported, descendants, field, text_of
from smemcheck.backends.warp.reach import LIBRARY_CALL, text_reaches_shared
from smemcheck.ir import program as ir
from smemcheck.ir.values import BOOL, INT, ScalarType, Value
from smemcheck.model.source import Span

if TYPE_CHECKING:
    from tree_sitter import Node

_TRUE, _FALSE = constant(1, BOOL), constant(0, BOOL)
_BODIES = ("body", "consequence", "alternative")
_DEEPEST_LAMBDAS = 16
JumpKind = Literal["break", "continue"]


@dataclass(eq=False)
class _Target:
    """This is a loop of the IR that is being lowered."""

    kind: Literal["loop", "switch", "label", "lambda"]
    label: str = ""
    step: Callable[[], object] = lambda: None  # what a `continue` must do first
    flags: dict[JumpKind, Value] = dataclass_field(default_factory=dict)  # set by jumps to it from inner loops
    passing: "list[tuple[_Target, JumpKind]]" = dataclass_field(default_factory=list)  # the jumps that leave through it
    result: Local | None = None  # of a lambda
    result_type: Type = types.AUTO


class Statements(Calls):
    def __init__(
        self, definition: Span, span_at: Callable[[int], Span], structs: Mapping[str, Mapping[str, str]]
    ) -> None:
        super().__init__(definition)
        self._definition, self._span_at, self.structs = definition, span_at, structs
        self.names, self.escaped, self.reassigned, self.shared = {}, set(), set(), {}
        self.result_type: Type = types.VOID
        self._targets: list[_Target] = []
        self._depth = 0

    def body(self, node: "Node") -> None:
        for each in descendants(node, "assignment_expression", "update_expression"):
            self.reassigned.add(text_of(each.named_children[0]))
        self._compound_statement(node)

    def statement(self, node: "Node") -> None:
        self.span, start = self._span_at(node.start_point.row), len(self.block)
        try:
            if node.has_error and not _has_sound_head(node):
                raise Unsupported("text that does not parse")
            if (method := getattr(self, f"_{node.type}", None)) is None:
                raise Unsupported(f"a {node.type.replace('_', ' ')}")
            method(node)
        except Unsupported as error:
            del self.block[start:]
            self.span = self._span_at(node.start_point.row)
            self.pass_over(text_of(node), str(error))

    def pass_over(self, text: str, what: str) -> None:
        """Lower code that may do anything with each name that it has."""
        names = list(dict.fromkeys(re.findall(r"\w+", code_only(text))))
        for name in names:
            if isinstance(closure := self.names.get(name), Closure):
                text += text_of(closure.node)
                names += [each for each in re.findall(r"\w+", text_of(closure.node)) if each not in names]
        reached = [value for name in names if name in self.names for value in self.give_away(self.names[name])]
        extent = "memory" if text_reaches_shared(text) or LIBRARY_CALL.search(text) or "shared" in text else "operands"
        if SYNCHRONIZES.search(text.replace("async", "")):
            extent = "barrier"
        self.unfollowed(f"native code has {what}", reached, extent)
        for word in ("return", "break", "continue", "goto"):
            if word in names:
                with self.nested() as block, contextlib.suppress(Unsupported):
                    self._leave(word)
                self.branch(self.unread(BOOL), block)

    def _leave(self, word: str) -> None:
        if word in ("break", "continue"):
            self._jump(self._innermost("loop", "switch" if word == "break" else "loop"), word)  # type: ignore[arg-type]
        else:
            self._return(Rvalue(UNKNOWN, self.unread(UNKNOWN)))

    def _substatement(self, node: "Node") -> list[ir.Statement]:
        with self.nested() as block, self.scope():
            self.statement(node)
        return block

    def _compound_statement(self, node: "Node") -> None:
        with self.scope():
            self._sequence(node.named_children)

    def _sequence(self, nodes: Sequence["Node"]) -> None:
        labels = [at for at, each in enumerate(nodes) if each.type == "labeled_statement"]
        if labels:
            before, nodes = nodes[: labels[-1]], nodes[labels[-1] :]
            with self._loop(_Target("label", text_of(field(nodes[0], "label")))):
                self._sequence(before)
        for each in nodes:
            self.statement(each)

    def _labeled_statement(self, node: "Node") -> None:
        self.statement(node.named_children[-1])

    def _expression_statement(self, node: "Node") -> None:
        for each in node.named_children:
            self.expression(each)

    def _declaration(self, node: "Node") -> None:
        self.declaration(node)

    def _alias_declaration(self, node: "Node") -> None:
        self.alias(node)

    def _struct_specifier(self, node: "Node") -> None:
        self.define(node)

    def _static_assert_declaration(self, node: "Node") -> None:
        """The compiler settles it."""

    _type_definition = _alias_declaration
    _union_specifier = _class_specifier = _enum_specifier = _struct_specifier
    _using_declaration = _static_assert_declaration

    def _subject(self, clause: "Node") -> Operand:
        if clause.type != "condition_clause":
            return self.expression(clause)
        if first := clause.child_by_field_name("initializer"):
            self.statement(first.named_children[0])
        value = field(clause, "value")
        return self.declaration(value) if value.type == "declaration" else self.expression(value)

    def _if_statement(self, node: "Node") -> None:
        with self.scope():
            condition = self.value(self._subject(field(node, "condition")), BOOL)
            otherwise = node.child_by_field_name("alternative")
            sides = [field(node, "consequence"), otherwise and otherwise.named_children[0]]
            if condition.constant is None:
                self.branch(condition, *(self._substatement(each) for each in sides if each))
            elif taken := sides[not condition.constant]:
                self.block += self._substatement(taken)

    @contextlib.contextmanager
    def _loop(self, target: _Target, test: Sequence[ir.Statement] = (), **head: Value) -> Iterator[None]:
        """With no head, the loop makes one iteration."""
        self._targets.append(target)
        try:
            with self.nested() as body:
                yield
                if not head:
                    self.emit(ir.Jump("break", self.span))
        finally:
            self._targets.pop()
        for flag in target.flags.values():
            self.assign(flag, _FALSE)
        self.emit(ir.Loop(self.span, tuple(test), tuple(body), **(head or {"condition": _TRUE})))
        for outer, kind in dict.fromkeys(target.passing):
            with self.nested() as block:
                self._jump(outer, kind)
            self.branch(outer.flags[kind], block)

    def _jump(self, target: _Target, kind: JumpKind) -> None:
        if target is not self._targets[-1]:
            self.assign(target.flags.setdefault(kind, self.variable(BOOL)), _TRUE)
            self._targets[-1].passing.append((target, kind))
            kind = "break"
        elif kind == "continue":
            if kind in target.flags:
                self.assign(target.flags[kind], _FALSE)
            target.step()
        self.emit(ir.Jump(kind, self.span))

    def _innermost(self, *kinds: str, label: str = "") -> _Target:
        for target in reversed(self._targets):
            if target.kind in kinds and target.label == label:
                return target
        raise Unsupported("a jump backwards or into a block")

    def _break_statement(self, node: "Node") -> None:
        self._leave("break")

    def _continue_statement(self, node: "Node") -> None:
        self._leave("continue")

    def _goto_statement(self, node: "Node") -> None:
        try:
            self._jump(self._innermost("label", label=text_of(field(node, "label"))), "break")
        except Unsupported as error:
            raise Abandoned(str(error)) from None

    def _while_statement(self, node: "Node") -> None:
        with self.scope():
            self._tested_loop(field(node, "condition"), field(node, "body"), None)

    def _tested_loop(self, condition: "Node | None", body: "Node", update: "Node | None") -> None:
        names = self.names

        def step() -> None:
            with self.scope(names):
                if update is not None:
                    self.expression(update)

        with self.nested() as test:
            goes_on = self.value(self._subject(condition), BOOL) if condition else _TRUE
        with self._loop(_Target("loop", step=step), test, condition=goes_on):
            self.block += self._substatement(body)
            step()

    def _do_statement(self, node: "Node") -> None:
        again, names = self.temporary(Rvalue(BOOL, _TRUE)).variable, self.names

        def step() -> None:
            with self.scope(names):
                self.span = self._span_at(field(node, "condition").start_point.row)
                self.assign(again, self.condition(field(node, "condition")))

        with self._loop(_Target("loop", step=step), condition=again):
            self.block += self._substatement(field(node, "body"))
            step()

    def _for_statement(self, node: "Node") -> None:
        first, test, update = map(node.child_by_field_name, ("initializer", "condition", "update"))
        with self.scope():
            outer = dict(self.names)
            if first is not None and first.type == "declaration":
                self.declaration(first)
            elif first is not None:
                self.expression(first)
            if not (test and update and self._counted_loop(test, update, field(node, "body"), outer)):
                self._tested_loop(test, field(node, "body"), update)

    def _counted_loop(self, test: "Node", update: "Node", body: "Node", outer: Names) -> bool:
        """Lower it as a range if it is one, since the interpreter then knows its count and its last iterations."""
        if test.type != "binary_expression" or update.type not in ("update_expression", "assignment_expression"):
            return False
        name, sign, change = text_of(field(test, "left")), field(test, "operator").type, field(update, "operator").type
        counter, is_rising = self.names.get(name), change in ("++", "+=")
        if (
            not isinstance(counter, Local)
            or counter is outer.get(name)
            or text_of(update.named_children[0]) != name
            or change[0] not in "+-"
        ):
            return False
        if not types.is_integer(counter.type) or sign not in (("<", "<=") if is_rising else (">", ">=")):
            return False
        with self.nested() as head:
            bound = self.load(self.expression(field(test, "right")))
            stop = self.arithmetic("+", bound.value, constant({"<=": 1, ">=": -1}.get(sign, 0)))
            step = self.index(self.expression(update.named_children[1])) if "=" in change else constant(1)
            step = step if is_rising else self.arithmetic("-", constant(0), step)
            inputs = {counter.variable, *(value for each in head for value in ir.inputs_of(each))}
            uses_counter = any(counter.variable in ir.inputs_of(each) for each in head)
            iterator = self.compute("range", UNKNOWN, counter.variable, stop, step)
        is_signed = isinstance(counter.type, ScalarType) and counter.type.is_signed
        if uses_counter or not is_pure(head) or not types.is_integer(bound.type):
            return False
        if not is_rising and (step.constant is None or not is_signed):
            return False
        own = types.new_value(counter.type, name)
        passing = list(self._targets[-1].passing) if self._targets else []
        with self.nested() as loop, self.scope(), self._loop(_Target("loop"), counter=own, iterator=iterator):
            self.names[name] = self.temporary(Rvalue(counter.type, own), name)
            inputs.add(self.names[name].variable)  # type: ignore[union-attr]
            self.block += (inner := self._substatement(body))
        changed = {value for each in ir.walk(tuple(inner)) for value in ir.changed_by(each)} | self.escaped
        if changed.isdisjoint(inputs):
            self.block += head + loop
        elif self._targets:
            self._targets[-1].passing = passing
        return changed.isdisjoint(inputs)

    def _for_range_loop(self, node: "Node") -> None:
        whole, counter = self.expression(field(node, "right")), types.new_value(INT)
        length = whole.type.length if isinstance(whole.type, types.Array) else None
        iterator = self.compute("range", UNKNOWN, length or self.unread(INT))
        declared = self.described(node)
        with self.scope(), self._loop(_Target("loop"), counter=counter, iterator=iterator):
            self.names[declared.name] = self.bind(declared, self.subscript(whole, counter))
            self.block += self._substatement(field(node, "body"))

    def _switch_statement(self, node: "Node") -> None:
        with self.scope():
            subject, cases = self.index(self._subject(field(node, "condition"))), field(node, "body").named_children
            if len(list(descendants(node, "case_statement"))) > len(cases) and text_of(node).count("switch") == 1:
                raise Unsupported("a `case` inside another statement")
            tests, is_listed = {}, _FALSE
            for case in cases:
                if (value := case.child_by_field_name("value")) is not None:
                    tests[case] = self.compare("==", subject, self.value(self.expression(value), LONG))
                    is_listed = self.compute("or", BOOL, is_listed, tests[case])
            is_entered = _FALSE
            with self._loop(_Target("switch")):
                for case in cases:
                    is_entered = self.compute("or", BOOL, is_entered, tests.get(case) or self.negation(is_listed))
                    with self.nested() as block:
                        self._sequence(case.named_children[case in tests :])
                    self.branch(is_entered, block)

    def _return_statement(self, node: "Node") -> None:
        self._return(self.expression(node.named_children[0]) if node.named_children else None)

    def _return(self, result: Operand | None) -> None:
        if self._depth == 0:
            operands = () if result is None else (self.value(result, self.result_type),)
            # With the function's own span, a check can tell that these threads have left the snippet.
            self.emit(ir.Return(name="return", span=self._definition, operands=operands))
            return
        target = self._innermost("lambda")
        if result is not None:
            result = self.decayed(result)
            kind = result.type if target.result_type is types.AUTO else target.result_type
            target.result = target.result or Local(kind, self.variable(kind))
            self.assign(target.result.variable, self.value(result, target.result.type))
        self._jump(target, "break")

    def invoke(self, closure: Closure, arguments: Sequence[Operand] | None) -> Operand:
        """Lower a lambda where it is called. With no arguments, code that is not followed calls it."""
        if self._depth >= _DEEPEST_LAMBDAS:
            raise Abandoned("lambdas that nest too deeply")
        span, head = self.span, closure.node.child_by_field_name("declarator")
        captures = closure.node.child_by_field_name("captures")
        self._depth += 1
        try:
            with self.scope(closure.names):
                for each in descendants(captures, "lambda_capture_initializer") if captures else ():
                    self.names[text_of(field(each, "left"))] = self.expression(field(each, "right"))
                listed = head and head.child_by_field_name("parameters")
                for at, parameter in enumerate(listed.named_children if listed else ()):
                    declared, default = self.described(parameter), parameter.child_by_field_name("default_value")
                    given = arguments[at] if arguments and at < len(arguments) else default and self.expression(default)
                    given = given or Rvalue(declared.type, self.unread(declared.type))
                    self.names[declared.name] = given if isinstance(given, Alias) else self.bind(declared, given)
                trailing = head and next(descendants(head, "trailing_return_type"), None)
                written = trailing.named_children[0] if trailing else None if captures else closure.node
                return self._lambda_body(field(closure.node, "body"), written)
        finally:
            self._depth -= 1
            self.span = span

    def _lambda_body(self, body: "Node", result_type: "Node | None") -> Operand:
        declared, nodes = result_type and self.described(result_type), body.named_children
        declared = None if declared and declared.type is types.VOID else declared
        last = nodes[-1] if nodes and nodes[-1].type == "return_statement" else None
        if len(re.findall(r"\breturn\b", text_of(body))) > (last is not None) or body.has_error:
            target = _Target("lambda", result_type=declared.type if declared else types.AUTO)
            with self._loop(target):
                self._sequence(nodes)
            return self.load(target.result) if target.result else NOTHING
        self._sequence(nodes[:-1] if last else nodes)
        if last is None or not last.named_children:
            return NOTHING
        self.span = self._span_at(last.start_point.row)
        result = self.decayed(self.expression(last.named_children[0]))
        if isinstance(result, Closure) or (declared and declared.is_reference):
            return result
        if declared and declared.type is not types.AUTO:
            return self.cast(result, declared)
        return result if isinstance(result.type, types.Pointer) and not isinstance(result, Local) else self.load(result)


class Abandoned(Exception):
    """No statement of the snippet can be trusted. The message says what it has."""


def _has_sound_head(node: "Node") -> bool:
    """Say whether all that does not parse lies in statements of their own, inside this one."""
    if node.type == "compound_statement":
        return True
    bodies = [node.child_by_field_name(name) for name in _BODIES] if node.type.endswith("_statement") else []
    return bool(bodies) and all(each in bodies for each in node.children if each.has_error)
