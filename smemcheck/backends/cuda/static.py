"""This module holds a kernel's static shared bytes, laid out as ptxas does."""

from functools import lru_cache

from smemcheck.backends.cuda.ptx.declarations import Variable, aligned
from smemcheck.backends.cuda.ptx.module import Function
from smemcheck.backends.cuda.ptx.program import Program
from smemcheck.model.kernel import Static

_DYNAMIC_ALIGN = 16


def static_bytes(program: Program, kernel: Function) -> Static:
    module, reach = program.module, program.reach(kernel)
    callees = sorted(reach.functions[1:], key=lambda function: function.line)
    used = [each for each in program.in_file_order(reach.shared) if not each.is_dynamic]
    linked, private = [each for each in used if each.linkage], [each for each in used if not each.linkage]
    variables = [*linked, *_shared_in([kernel]), *private, *_shared_in(callees)]
    if reach.unseen:
        return Static(sum(each.size for each in variables), None, False)
    if module.is_debug:
        return _in_debug_build(program, kernel, variables)
    # Dynamic memory follows, at the strictest alignment that any `extern __shared__` array in the file asks for.
    aligns = module.dynamic_aligns | {each.align for each in variables if each.is_dynamic}
    total = aligned(_packed(variables), max(_DYNAMIC_ALIGN, *aligns) if aligns else 1)
    return Static(total, total, True)


def _in_debug_build(program: Program, kernel: Function, variables: list[Variable]) -> Static:
    """Each variable, and dynamic memory, gets one offset for all the kernels that use it, which can leave holes."""
    is_dynamic = any(each.is_dynamic for each in shared_variables(program, kernel))
    may_share = is_dynamic or len(variables) > len(_shared_in([kernel]))
    if may_share and len(program.module.kernels) > 1 and (most := _all_static_bytes(program)):
        return Static(sum(each.size for each in variables), most, False)
    ordered = sorted(variables, key=lambda each: (-each.align, each.size))
    total = aligned(_packed(ordered), _DYNAMIC_ALIGN if is_dynamic else 1)
    return Static(total, total, True)


@lru_cache(maxsize=1)
def _all_static_bytes(program: Program) -> int:
    module = program.module
    variables = (*module.shared.values(), *_shared_in(list(module.functions.values())))
    return sum(each.size + each.align + _DYNAMIC_ALIGN for each in variables if not each.is_dynamic)


def _packed(variables: list[Variable]) -> int:
    end = 0
    for variable in variables:
        end = aligned(end, variable.align) + variable.size
    return end


def shared_variables(program: Program, kernel: Function) -> list[Variable]:
    reach = program.reach(kernel)
    return [*program.in_file_order(reach.shared), *_shared_in(reach.functions)]


def _shared_in(functions: list[Function]) -> list[Variable]:
    return [each for function in functions for each in function.variables if each.space == "shared"]
