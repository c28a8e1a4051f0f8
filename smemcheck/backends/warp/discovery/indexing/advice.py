"""This module works out why a kernel was not reached, in one line, and then how to reach it."""

import json

from smemcheck.backends.warp.discovery.summaries.reading import NOTEBOOK
from smemcheck.backends.warp.discovery.summaries.summary import Definition, Factory

_STARTING_VALUES = {"": "[32]", "int": "[32]", "bool": "[false, true]", "float": "[1.0]", "type": '["float32"]'}
_DRY_RUN = "Add a test that launches it to `tests` in [tool.smemcheck], or a program to `scripts`."


def advice_on(kernel: Definition, location: str, *, probing: bool) -> str:
    """`location` names the kernel's module as configuration would."""
    if kernel.span.file.endswith(NOTEBOOK):
        return "it is in a notebook\nCall `smemcheck.check(kernel)` in a cell, or move the kernel to a .py file."
    if kernel.factory and kernel.factory.returns_kernel:
        if probing:  # the values that an entry would start with have just failed
            by_entry = f"Or give real arguments for `{location}:{kernel.factory.binding}` under `factories`."
            return f"no guessed arguments suit its factory\n{_DRY_RUN} {by_entry}"
        return f"nothing calls its factory\n{_entry_for(kernel.factory, location) or _DRY_RUN}"
    if kernel.nested:
        return f"it is made inside a function that is no factory\n{_DRY_RUN}"
    if kernel.generic:
        return f"it is generic, and has no overload\nDeclare its types with `wp.overload`. Or: {_DRY_RUN}"
    return f"importing its file does not make it\n{_DRY_RUN}"


def _entry_for(factory: Factory, location: str) -> str:
    """Return nothing where configuration cannot spell an argument."""
    arguments = []
    for parameter in factory.required:
        values = _STARTING_VALUES.get("type" if "dtype" in parameter.name else parameter.annotation)
        if values is None:
            return ""
        arguments.append(f"{parameter.name if parameter.name.isascii() else _quoted(parameter.name)} = {values}")
    lines = ["[[tool.smemcheck.factories]]", f"call = {_quoted(f'{location}:{factory.binding}')}"]
    if arguments:
        lines.append(f"arguments = {{ {', '.join(arguments)} }}  # put the real values here")
    return "\n".join(f"    {line}" for line in lines)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
