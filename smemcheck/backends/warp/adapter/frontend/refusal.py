"""This module takes apart the error with which Warp refuses a kernel: what is wrong, and on which line."""

import re

from smemcheck.support.errors import BuildRefused, describe

# Warp puts one of these in front for each function on the way to the fault, outermost first.
_PLACE = re.compile(r'Error while parsing function "[^"\n]*" at ([^\n]*):(\d+):\n.*?\n;', re.DOTALL)
_ADDRESS = re.compile(r" object at 0x[\da-fA-F]+")  # it would make a report differ between runs


def refusal_for(error: Exception) -> BuildRefused:
    # A KeyError quotes its message, and does so again each time that Warp adds a function to it.
    text = str(error.args[0]) if isinstance(error, KeyError) and error.args else str(error)
    if isinstance(error, KeyError):
        text = re.sub(r"""\\+(['"])""", r"\1", re.sub(r"\\+n", "\n", text))
    places = list(_PLACE.finditer(text))
    if not places:
        return BuildRefused(_ADDRESS.sub("", describe(error)))
    cause = text[places[-1].end() :].strip()
    if isinstance(error, KeyError):
        cause = cause.strip("'\"") if cause[:1] in "'\"" or len(places) > 1 else cause
    return BuildRefused(_ADDRESS.sub("", cause) or type(error).__name__, (places[-1][1], int(places[-1][2])))
