"""A kernel's static shared bytes, laid out as ptxas does."""

from smemcheck.backends.cuda.ptx.declarations import Variable, aligned
from smemcheck.backends.cuda.ptx.module import Module
from smemcheck.backends.cuda.ptx.program import Reach
from smemcheck.core.model import Static


def static_bytes(module: Module, reach: Reach) -> Static:
    used = [each for each in module.shared if each.name in reach.symbols and not each.is_dynamic]
    own = [each for function in reach.functions for each in function.variables if each.space == "shared"]
    variables = [each for each in used if each.linkage] + own + [each for each in used if not each.linkage]
    total = 0
    for variable in variables:
        total = aligned(total, variable.align) + variable.size
    # Dynamic memory follows, at the strictest alignment that any `extern __shared__` array in the file asks for.
    if dynamic := [each.align for each in (*module.shared, *own) if each.is_dynamic]:
        total = aligned(total, max(16, *dynamic))
    return Static(total, None, False) if reach.unseen else Static(total, total, True)


def dynamic_arrays(module: Module, reach: Reach) -> list[Variable]:
    own = (each for function in reach.functions for each in function.variables)
    return [each for each in (*module.shared, *own) if each.is_dynamic and each.name in reach.symbols]
