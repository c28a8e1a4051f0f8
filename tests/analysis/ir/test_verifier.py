import pytest

from smemcheck.ir import program as ir
from smemcheck.ir.builtin import Builtin
from smemcheck.ir.values import INT, TileType, Value
from smemcheck.ir.verifier import violations
from smemcheck.model.source import Span

SPAN = Span("kernel.py", 1)
ONE, X, Y = Value(scalar=INT, constant=1), Value("x", INT), Value("y", INT)
ROW = Value("row", tile=TileType("float32", 4, (8,), (1,), shared=True, owner=True))
RETURN = ir.Return(name="return", span=SPAN)
HELPER = ir.Function("helper", "helper_0", SPAN)


def operation(role, **fields):
    return ir.TileOperation(name="tile_op", span=SPAN, builtin=Builtin(role), **fields)


def violations_of(*body, **fields):
    function = ir.Function("kernel", "kernel", SPAN, body=body, **fields)
    return list(violations(ir.Build(32, 90, (), (function,), "", {}, (), {}, "", {})))


MALFORMED = {
    "`x` is used before its definition": [ir.Compute("neg", (X,), (Y,)), ir.Compute("copy", (ONE,), (X,))],
    "a `break` is outside any loop": [ir.If(ONE, SPAN, (ir.Jump("break", SPAN),), ())],
    "a loop needs a condition, or else a counter and an iterator": [ir.Loop(SPAN, (), (), counter=X)],
    "an assignment lacks its value": [ir.Assign(X, ())],
    "`where` has 2 operands": [ir.Compute("where", (ONE, ONE), (X,))],
    "`tile_op` lacks the argument `a`": [operation("load")],
    "the first operand of `tile_op` is no tile": [operation("read", operands=(ONE,))],
    "an operation makes a shared tile that the function does not allocate": [operation("fill", results=(ROW,))],
    "the steps do not count its operations": [operation("plain"), operation("plain")],
    "it calls a function that its build lacks": [ir.Call(name="helper()", span=SPAN, callee=HELPER)],
}


@pytest.mark.parametrize("message", MALFORMED)
def test_a_malformed_function_is_named(message):
    assert violations_of(*MALFORMED[message]) == [f"in `kernel`, {message}"]


def test_a_pass_may_only_invoke_the_operations_of_its_body():
    assert violations_of(RETURN, forward=(ir.Invocation(RETURN),)) == []
    assert len(violations_of(adjoint=(ir.Invocation(RETURN),))) == 1


@pytest.mark.parametrize(("node", "field"), [(X, "name"), (ROW.tile, "shared"), (RETURN, "step"), (HELPER, "body")])
def test_the_ir_cannot_be_changed(node, field):
    with pytest.raises(AttributeError):
        setattr(node, field, None)
