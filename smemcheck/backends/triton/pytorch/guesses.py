"""This module holds what comparisons of unknown tensors come to.

The guess is what a healthy program would see: results equal their references, errors are within tolerance, and
nothing is NaN. That gets the program past its own checks, to the launches after them.
"""

import math
from typing import Any

import numpy as np
import torch

from smemcheck.backends.triton.pytorch.memory import is_known, is_stand_in, memory_of, on_host

_TRUE = {"eq", "le", "lt", "isclose", "isfinite"}
_FALSE = {"ne", "gt", "isnan", "isinf", "isposinf", "isneginf"}


def guess_for(name: str, arguments: Any) -> bool:
    """Return the guess for the result of the operator `name`."""
    name = name.strip("_").removeprefix("logical_").removeprefix("bitwise_")
    if name in ("lt", "ge") and isinstance(arguments[1], int | float):
        return (arguments[1] > 0) == (name == "lt")
    if name in ("eq", "ne") and isinstance(arguments[1], float) and math.isinf(arguments[1]):
        return name == "ne"
    if name in _TRUE or name in _FALSE or name == "ge":
        return name not in _FALSE
    guesses = [_guess(each) for each in arguments if isinstance(each, torch.Tensor) and each.dtype == torch.bool]
    if name == "not":
        return not any(guesses)
    return bool(guesses) and (all(guesses) if name in ("and", "mul") else any(guesses))


def _guess(tensor: Any) -> bool:
    if not is_stand_in(tensor):
        return bool(tensor.all())
    return bool(on_host(tensor).all()) if is_known(tensor) else memory_of(tensor).guess


class InventedArray(np.ndarray[Any, Any]):
    """This is zeros that equal whatever array they are compared with."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: Any, *operands: Any, **options: Any) -> Any:
        real = [each for each in operands if type(each) is np.ndarray]
        if real and ufunc in (np.subtract, np.equal, np.not_equal):
            operands = np.broadcast_arrays(real[0], self)[:1] * 2
        if "out" in options:
            options["out"] = tuple(map(np.asarray, options["out"]))
        plain = [np.asarray(each) if isinstance(each, InventedArray) else each for each in operands]
        return getattr(ufunc, method)(*plain, **options)
