"""This module words what goes wrong in a generated adjoint, for `wrong-gradient` and `data-race`."""

from collections.abc import Iterable

from smemcheck.model.diagnostics import Diagnostic
from smemcheck.model.kernel import Kernel
from smemcheck.model.remedies import AuthorsChoice
from smemcheck.model.source import Label
from smemcheck.model.threads import WrongGradient
from smemcheck.rule_support.wording import named, on_threads, operation_text

_MOST_NAMED = 3


def gradients_text(fact: WrongGradient) -> str:
    names = [f"`{each}`" for each in fact.inputs[:_MOST_NAMED]] + ["others"] * (len(fact.inputs) > _MOST_NAMED)
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def on_gradient(
    kernel: Kernel, rule: str, message: str, fact: WrongGradient, labels: Iterable[Label], advice: str
) -> Diagnostic:
    if fact.assumed:
        message += f" (if {' and '.join(map(named, fact.assumed))} {'have' if fact.assumed[1:] else 'has'} a gradient)"
    # On the CPU one thread makes the store, and the source does not show the device.
    may_be_right = fact.is_within_warps or (fact.cause == "repeated-store" and kernel.block_dim_origin != "launch")
    return on_threads(
        kernel,
        rule,
        message,
        direction="backward",
        basis=fact.basis,
        site=fact.site,
        labels=[*labels, *(call for call in fact.other.calls if call not in fact.site.calls)],
        help=advice,
        remedies=[AuthorsChoice("how the backward pass should get what it lacks")],
        at_most="warning" if may_be_right else "error",
    )


def on_gradient_race(kernel: Kernel, rule: str, fact: WrongGradient) -> Diagnostic:
    verb = "race" if fact.basis == "witness" or fact.assumed else "can race"
    who = f"threads of {kernel.subject('backward')} {verb} on"
    if fact.cause == "scratch":
        labels = [
            Label(fact.site.span, "its adjoint has thread 0 overwrite the scratch"),
            Label(fact.other.span, "while other warps still read it for this one, with no barrier between"),
        ]
        advice = f"use the result of the first {operation_text(fact.site)} before the second, or sum a shared tile"
        return on_gradient(kernel, rule, f"{who} the static scratch of a reduction", fact, labels, advice)
    message = f"{who} the gradient of {named(fact.subject)}" + ", within a warp" * fact.is_within_warps
    if fact.cause == "frame":
        labels = [
            Label(fact.site.span, "its adjoint reads the gradient, and the helper then returns with no barrier"),
            Label(fact.other.span, "the next adjoint has other threads clear those bytes, for this tile"),
        ]
        advice = "between the two calls, put a barrier that has an `adj_snippet` and an argument"
        return on_gradient(kernel, rule, message, fact, labels, advice)
    assert fact.barrier is not None
    labels = [
        Label(fact.site.span, "its adjoint takes the gradient of an element"),
        Label(fact.other.span, "its adjoint has another thread use that gradient"),
    ]
    advice = "put a barrier between the two that has an `adj_snippet` and an argument"
    if fact.barrier.span not in (fact.site.span, fact.other.span):
        labels.append(Label(fact.barrier.span, "the reverse sweep does not have this barrier"))
    if fact.barrier.operation.endswith("()"):
        advice = f"give {operation_text(fact.barrier)} an `adj_snippet` with a barrier, and an argument"
    return on_gradient(kernel, rule, message, fact, labels, f"{advice}: Warp calls no adjoint of a function with none")
