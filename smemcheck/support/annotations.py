"""This module reads the annotations of the user's code, which may name what only a type checker imports."""

import contextlib
import inspect
import sys
from collections.abc import Callable
from typing import Any

_LENIENT: dict[str, Any] = {}
if sys.version_info >= (3, 14):  # reading an annotation now evaluates it, and a missing name raises
    import annotationlib

    _LENIENT["annotation_format"] = annotationlib.Format.FORWARDREF


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """Return the signature with each annotation evaluated by itself. One that cannot be stays text."""
    signature = inspect.signature(function, **_LENIENT)
    parameters = [
        each.replace(annotation=_evaluated(each.annotation, _namespace_of(function, name)))
        for name, each in signature.parameters.items()
    ]
    return signature.replace(parameters=parameters)


def _namespace_of(function: Any, parameter: str) -> dict[str, Any]:
    """A field's annotation belongs to the module of the class that declares it."""
    owner = inspect.unwrap(function)
    if isinstance(owner, type):
        owner = next((each for each in owner.__mro__ if parameter in _annotated_names(each)), owner)
    return getattr(owner, "__globals__", None) or getattr(inspect.getmodule(owner), "__dict__", {})


def _annotated_names(kind: type) -> dict[str, Any]:
    if sys.version_info >= (3, 14):
        return annotationlib.get_annotations(kind, format=annotationlib.Format.FORWARDREF)
    return inspect.get_annotations(kind)


def _evaluated(annotation: Any, namespace: dict[str, Any]) -> Any:
    written = getattr(annotation, "__forward_arg__", annotation)
    if isinstance(written, str):
        with contextlib.suppress(Exception):
            return eval(written, namespace)
    return written
