"""One value of a launch says which of its arrays are one and the same, as an input and its output often are.

It has a digit for each parameter: 0, or one more than the position of the first parameter with the same array.
"""

from collections.abc import Hashable, Mapping, Sequence

ALIASES = "arrays.alias"
_BASE = 1 << 10


def encoded(identities: Mapping[int, Hashable]) -> int:
    """`identities` are those of the arrays, by their parameters' positions."""
    first = {identity: at for at, identity in sorted(identities.items(), reverse=True)}
    return sum(_BASE**at * (first[identity] + 1) for at, identity in identities.items() if first[identity] != at)


def decoded(value: int, parameters: Sequence[str]) -> dict[str, str]:
    """Return, for each parameter that repeats an array, the first one that has it."""
    digits = {name: value // _BASE**at % _BASE for at, name in enumerate(parameters)}
    return {name: parameters[digit - 1] for name, digit in digits.items() if digit}
